"""The names of the Python interface."""

from importlib import import_module

import pytest

import comet_sim


@pytest.mark.parametrize("name", comet_sim.__all__)
def test_a_public_name_is_not_hidden_by_a_subpackage(name):
    import_module("comet_sim.verify.check")
    assert callable(getattr(comet_sim, name))
