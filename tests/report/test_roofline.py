import pytest

from comet_sim.program.instructions import Compute, Label, Transfer
from comet_sim.report.roofline import roofline
from tests.report.runs import DRAM, NEAR, run_bodies, scenario


def step(group, size_bytes, cycles, macs):
    fill = Transfer(Label("A", "fill", "A", group=group), (DRAM,), (NEAR,), 8 * size_bytes)
    return fill, Compute(Label("GEMM", "compute", group=group), 0, cycles, cycles, macs)


def test_roofs_and_points_follow_from_bytes_and_macs():
    # DRAM gives 8 bytes a cycle, so the steps take 100 + 100 and 10 + 40 cycles.
    result = run_bodies([*step("first", 800, 100, 80), *step("second", 80, 40, 30)])
    found = roofline(result.report, result.to_dict())
    assert found.macs_per_cycle == pytest.approx(110 / 250)
    # There are two buffers, each with a port of 8 bytes a cycle.
    assert [(roof.level, roof.bytes_per_cycle) for roof in found.roofs] == [
        ("DRAM", 8),
        ("Buf", 16),
    ]
    assert found.roofs[0].macs_per_byte == pytest.approx(110 / 880)
    assert found.points == [("first", 80 / 800, 80 / 200), ("second", 30 / 80, 30 / 50)]


def test_a_run_without_macs_has_none():
    result = scenario(("a", 0, 1, 640))
    assert roofline(result.report, result.to_dict()) is None
