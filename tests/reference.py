"""The reference data, which is not part of the repository. A test is skipped without it."""

import pytest

from benchmarks import common

ROOT = common.ROOT


def reference(name):
    return common.reference(name, pytest.skip)


def comet_cases():
    return common.comet_cases(pytest.skip)
