"""Recorded data. A test that needs a set which is not in the repository is skipped without it."""

import pytest

from benchmarks import common

ROOT = common.ROOT
HAS_COMETS_EXAMPLES = (common.REFERENCE / "comet/inputs/upstream").exists()


def reference(name):
    return common.reference(name, pytest.skip)


class _Cases(dict):
    def __missing__(self, name):
        reference("comet/inputs/upstream")
        raise KeyError(name)


def comet_cases():
    return _Cases(common.comet_cases())
