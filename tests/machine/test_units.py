import pytest

from benchmarks.arrays import GEMM, array_cycles, read, scalesim_differences
from comet_sim.machine.leaf import block_cost
from comet_sim.machine.units.integer_mac import IntegerMac
from comet_sim.machine.units.systolic_array import SystolicArray
from comet_sim.machine.units.vector import VectorUnit
from comet_sim.spec.mapping import Step
from tests.reference import reference


@pytest.mark.parametrize(
    ("dataflow", "cycles"),
    [
        # 10 x 20 x 30 on 4 rows and 8 columns: folds x (load + skew + stream).
        ("ws", 8 * 3 * (4 + 10 + 10)),
        ("os", 3 * 3 * (10 + 30)),
        ("is", 8 * 2 * (4 + 10 + 20)),
    ],
)
def test_array_dataflows(dataflow, cycles):
    assert array_cycles(4, 8, dataflow, 10, 20, 30) == cycles


def test_arrays_take_one_cycle_more_than_scalesim_reports():
    assert scalesim_differences(read(reference("scalesim") / "cycles.csv")) == [1] * 126


def test_every_primitive_of_a_step_is_run():
    step = Step(0, "GEMM", "gemm", {"M": 4, "N": 4, "K": 4}, {})
    block = {"M": 8, "N": 12, "K": 4}
    assert block_cost(SystolicArray(), step, GEMM, block) == (6 * (94 + 4), 8 * 12 * 4)
    assert block_cost(IntegerMac(compute_latency=2), step, GEMM, block) == (6 * 128, 6)


def test_vector_costs_and_their_overrides():
    plain = VectorUnit(lanes=16)
    changed = VectorUnit(lanes=16, op_cycles={"exp": 7}, op_energy_pj={"exp": 2})
    # 33 elements are three vectors; a tree over 16 lanes is four deep.
    assert [plain.elementwise_cost(op, 33) for op in ("add", "exp", "rowsum")] == [
        (3, 3),
        (9, 3),
        (12, 3),
    ]
    assert changed.elementwise_cost("add+exp", 33) == (3 * (1 + 7), 3)
    assert changed.energy_pj("add+exp", 3) == pytest.approx(3 * 16 * (0.11 + 2))
