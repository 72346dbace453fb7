"""Whole models against real systems. A row takes seconds, so only a few are held."""

import pytest

from benchmarks.accuracy_models import MODEL_SETS
from tests.reference import reference


# Rows on which no host cost was fitted, each against the goal for the mean error of its set.
@pytest.mark.parametrize(
    ("name", "row", "most_error"),
    [("models-h100", 4, 0.10), ("models-h100", 38, 0.10), ("models-wormhole", 7, 0.20)],
)
def test_a_row_that_was_held_out(name, row, most_error):
    measurements = MODEL_SETS[name]
    reference(measurements.path)
    (point,) = measurements.points(sample=slice(row, row + 1))
    assert abs(point.error) < most_error
