"""`estimate` and `compare` answer even where the builder's own mapping is beyond COMET's model."""

import re

import pytest

import comet_sim

ATTENTION = {"tokens": 256, "heads": 1, "context": 512}


def test_a_plainer_mapping_is_priced_and_the_warning_says_how_to_build_it():
    job = comet_sim.load(arch="edge", workload="attention", constants=ATTENTION)
    assert "dataflow flash" in job.notes[0]
    comparison = comet_sim.compare(job)
    (warning,) = [text for text in comparison.warnings if "cannot express" in text]
    settings = dict(re.findall(r"--set (\w+)=(\S+)", warning))
    plain = comet_sim.load(arch="edge", workload="attention", constants=ATTENTION | settings)
    assert comparison.simulated.cycles == comet_sim.simulate(plain).cycles
    assert comet_sim.estimate(job).root_cycles == comet_sim.estimate(plain).root_cycles
    assert warning not in comet_sim.estimate(plain).warnings


def test_a_dataflow_that_was_asked_for_is_not_swapped():
    job = comet_sim.load(arch="edge", workload="attention", constants={"dataflow": "flash"})
    with pytest.raises(comet_sim.InputError, match="cannot price"):
        comet_sim.estimate(job)
