"""Stages that are taken on trust, and the run of the whole that checks them."""

import pytest

import comet_sim
from comet_sim.mapper.builder import trials
from comet_sim.mapper.builder.trust import Trust
from comet_sim.run.simulate import rehearse
from tests.mapper.builder.cases import job_of

LAYER = {"heads": 16, "head_size": 128, "hidden": 8192, "batch": 8, "tokens": 1, "context": 512}


def after(*outcomes):
    """With trials that were each estimated at 1,000 cycles, and had a slack of 200."""
    trust = Trust()
    for cycles in outcomes:
        trust.note(1000, cycles, 200)
    return trust


@pytest.mark.parametrize(
    ("outcomes", "trusts"),
    [((1000,), False), ((1000, 950), True), ((900, 1100), False), ((1201, *[1000] * 9), False)],
)
def test_trust_needs_two_trials_a_small_mean_error_and_none_past_its_slack(outcomes, trusts):
    assert after(*outcomes).covers("next", 500) is trusts


def test_only_stages_that_kept_to_their_time_stay_trusted():
    trust = after(1000, 1000)
    assert all(trust.covers(stage, 500) for stage in "abc")
    assert not trust.upheld(["tried", "a", "b"], [9999, 500, 501])
    assert [trust.covers(stage, 500) for stage in "abcd"] == [True, False, False, False]


def test_a_run_that_failed_vouches_for_nothing():
    trust = after(1000, 1000)
    trust.covers("a", 500)
    assert not trust.upheld(["a"], [])
    assert not trust.covers("a", 500)


def built(**patched):
    """The layer's job, and the operations of each stage that had a trial."""
    tried, simulate = set(), trials.StageTrials._simulated

    def watched(own, stage, cycles):
        tried.add(stage.operations)
        return simulate(own, stage, cycles)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials.StageTrials, "_simulated", watched)
        for name, value in patched.items():
            patch.setattr(Trust, name, value)
        return job_of("transformer-layer", **LAYER), tried


def test_trust_spares_trials_and_costs_the_layer_no_time():
    (job, tried), (wary, all_tried) = built(), built(covers=lambda *_: False)
    assert tried < all_tried
    cycles, best = (comet_sim.simulate(each).cycles for each in (job, wary))
    assert cycles == pytest.approx(best, rel=0.015)


def test_stages_that_take_longer_than_granted_get_their_trials():
    def grudging(trust, key, _, covers=Trust.covers):
        return covers(trust, key, 1)

    (job, tried), (wary, all_tried) = built(covers=grudging), built(covers=lambda *_: False)
    assert tried == all_tried
    assert job.workloads == wary.workloads


def test_the_stages_of_a_rehearsal_add_up_to_the_run():
    run = rehearse(job_of("gemm-softmax", dataflow="unfused"))
    # The product, and the five steps of the softmax.
    assert len(run.stage_cycles) == 6
    assert min(run.stage_cycles) > 0
    assert sum(run.stage_cycles) == pytest.approx(run.cycles)
