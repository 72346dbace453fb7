"""Equal workloads in a chain are simulated once. `exact` runs them all, and is the reference."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.run.repeats import without_repeats
from comet_sim.trace import store
from comet_sim.trace.window import window

SIZES = {"a": (32, 32, 32), "b": (64, 32, 96), "c": (32, 64, 64)}


@cache
def gemm(letter):
    sizes = dict(zip("MNK", SIZES[letter], strict=True))
    return comet_sim.load(arch="edge", workload="gemm", constants=sizes)


def chain(letters, launch_cycles=0):
    workloads = [
        replace(gemm(letter).workloads[0], name=f"{letter}{at}")
        for at, letter in enumerate(letters)
    ]
    workloads[1:] = [replace(w, after=(workloads[at].name,)) for at, w in enumerate(workloads[1:])]
    hardware = replace(gemm("a").hardware, launch_cycles=launch_cycles)
    return replace(gemm("a"), hardware=hardware, work=tuple(workloads))


def simulated_names(job):
    return [each.name for each in without_repeats(job)[0].workloads]


@pytest.mark.parametrize(
    ("letters", "kept"),
    [
        ("abc", "a0 b1 c2"),
        ("aaaa", "a0"),
        ("cabababa", "c0 a1 b2 a7"),
        ("aabaabaabc", "a0 b2 c9"),
        ("ababcbcb", "a0 b1 c4 b5"),
    ],
)
def test_only_the_first_block_of_a_run_is_kept(letters, kept):
    assert simulated_names(chain(letters)) == kept.split()


@settings(max_examples=12, deadline=None)
@given(st.text("ab", min_size=2, max_size=7), st.sampled_from([0, 50]))
@example("cbaabaabaac", 50)
@example("baabaa", 0)
def test_the_report_is_that_of_running_every_copy(letters, launch_cycles):
    job = chain(letters, launch_cycles)
    quick, full = comet_sim.simulate(job), comet_sim.simulate(job, exact=True)
    ours, exact = quick.to_dict(), full.to_dict()
    for key in ("cycles", "macs", "tasks", "traffic_bytes", "ends", "buffers"):
        assert ours[key] == exact[key]
    for key in ("energy_pj", "critical_path"):
        assert ours[key] == pytest.approx(exact[key], abs=0.01)
    for key in ("groups", "units"):
        assert list(ours[key]) == list(exact[key])
        for name, row in exact[key].items():
            assert ours[key][name] == pytest.approx(row)
    rows = window(quick.report.trace, 0, quick.report.trace.end_ticks).rows
    assert np.array_equal(np.sort(rows.end), np.sort(full.report.trace.rows.end))
    assert quick.report.trace.rows.weight.sum() == exact["tasks"]


def test_workloads_that_may_overlap_are_all_simulated():
    job = chain("aaa")
    first, second, third = job.workloads
    for other in (replace(third, after=(first.name,)), replace(third, start=10_000)):
        assert len(simulated_names(job.with_workloads(first, second, other))) == 3


def test_workloads_beside_traffic_are_all_simulated():
    traffic = {"transfers": [{"src": "DRAM", "dst": "GB[0]", "bytes": 4096}]}
    (scenario,) = comet_sim.load({"scenario": traffic}, arch="edge").work
    job = chain("aaa")
    assert len(simulated_names(replace(job, work=(*job.work, scenario)))) == 3


def test_a_saved_run_keeps_its_copies(tmp_path):
    report = comet_sim.simulate(chain("aaa")).report
    store.save(tmp_path / "trace.npz", report.trace, report.setting)
    third = report.trace.end_ticks // 3
    copies = store.load(tmp_path / "trace.npz")[1].copies
    assert {name: tuple(copy) for name, copy in copies.items()} == {
        "a1": ("a0", third),
        "a2": ("a0", 2 * third),
    }


def test_a_model_of_32_equal_blocks_simulates_one():
    job = comet_sim.load(Path(__file__).parents[1] / "cases/repeated-layers.mlir", arch="edge")
    result = comet_sim.simulate(job)
    # The first group reads DRAM and the last writes it. The others keep their values on the chip.
    assert len({task.label.group for task in result.report.trace.tasks}) == 2 + 2
    assert result.macs == 64 * 40 * 4096 * 11008
