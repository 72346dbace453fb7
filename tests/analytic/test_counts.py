"""Closed-form traffic and the lower bound, against arithmetic and against the simulator."""

from math import prod

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import comet_sim
from benchmarks.common import is_regular
from comet_sim.analytic.bound import limits, lower_bound_cycles
from comet_sim.analytic.exchanges import least_elements, volume
from comet_sim.analytic.traffic import traffic_bytes
from comet_sim.lowering.collectives.lower import Request, algorithms_for, lower_collective
from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import joining
from comet_sim.plan.build import plan
from comet_sim.plan.model import Participant
from comet_sim.program.data import Piece, Region, Store
from comet_sim.program.instructions import Compute, Label, Transfer
from comet_sim.program.program import Draft
from comet_sim.spec.collective import KINDS
from comet_sim.spec.mapping import Collective
from tests.analytic.mappings import READ_BOUND, collective, document, load, load_case
from tests.reference import comet_cases


def assert_agrees_with_the_simulator(job, name=""):
    result = comet_sim.simulate(job)
    algorithms = {pick.node: pick.algorithm for pick in result.report.setting.picks}
    counted = traffic_bytes(build_machine(job.hardware), job.workloads[0], algorithms)
    assert counted == result.to_dict()["traffic_bytes"], name
    assert 0 < lower_bound_cycles(job) <= result.cycles, name


def test_partial_sums_are_read_back_on_every_visit_but_the_first():
    job = load(document(dram={"M": 3, "K": 4}))
    found = traffic_bytes(build_machine(job.hardware), job.workloads[0], {})
    a, b, c = 4096, 4096, 8192
    assert found["DRAM"] == {"read": 12 * a + 4 * b + 3 * 3 * c, "write": 12 * c}


@pytest.mark.parametrize(("multicast", "copies"), [(True, 1), (False, 4)])
def test_a_multicast_is_read_once_and_written_everywhere(multicast, copies):
    job = load(document(clusters={"M": 4}), GB__broadcast_support=multicast)
    found = traffic_bytes(build_machine(job.hardware), job.workloads[0], {})
    assert found["DRAM"]["read"] == (4 + copies) * 4096
    assert found["GB"]["write"] == 4 * (4096 + 4096 + 8192)


@pytest.mark.parametrize(
    ("written", "figures", "kind", "cycles"),
    [
        (READ_BOUND, {}, "port", (2**23 + 2**13) // 25),
        # The A of two clusters, and B, pass through one link of 32 bytes a cycle.
        (READ_BOUND, {"DRAM__bw": 64, "GB__queuing_delay": 8}, "link", (2**22 + 2**13) // 8),
        # Ten leaves of eight primitives, each with its first A and its last C at 64 bytes a cycle.
        (
            {"dram": {"M": 10}, "leaf": {"K": 8}},
            {"DRAM__bw": 64},
            "unit",
            10 * (64 + 8 * 158 + 128),
        ),
    ],
)
def test_the_bound_is_that_of_the_busiest_resource(written, figures, kind, cycles):
    job = load(document(**written), **figures)
    assert lower_bound_cycles(job) == pytest.approx(cycles, abs=1)
    assert max(limits(job)).kind == kind


def factors(most):
    """Factors in a drawn order, whose product is at most `most`."""
    drawn = st.dictionaries(st.sampled_from("MNK"), st.integers(1, 3))
    return drawn.filter(lambda found: prod(found.values()) <= most)


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "primitive": st.tuples(*[st.sampled_from([1, 5, 16])] * 3),
            "dram": factors(6),
            "clusters": factors(4),
            "gb": factors(6),
            "cores": factors(4),
            "leaf": factors(9),
            "binding": st.sampled_from(["sequential", "pipeline"]),
            "after": st.none()
            | st.builds(
                collective,
                st.sampled_from(["allreduce", "reduction"]),
                st.sampled_from(["GB", "OB"]),
                algorithm=st.sampled_from(["auto", "ring", "tree", "halving-doubling"]),
                chunks=st.integers(1, 2),
            ),
        }
    ),
    st.fixed_dictionaries(
        {
            "DRAM__bw": st.sampled_from([2, 25, 1000]),
            "DRAM__ports": st.integers(1, 2),
            "DRAM__half_duplex": st.booleans(),
            "GB__broadcast_support": st.booleans(),
            "OB__reduction_support": st.booleans(),
            "IB__queuing_delay": st.sampled_from([1, 64]),
        }
    ),
)
def test_any_gemm_agrees_with_the_simulator(written, figures):
    assume(not written["after"] or written["after"]["target"] == "OB" or written["clusters"])
    assert_agrees_with_the_simulator(load(document(**written), **figures))


@pytest.mark.parametrize(
    ("workload", "constants", "chips"),
    [
        ("attention", {"dataflow": "flash", "causal": True}, None),
        ("gemm", {"M": 100, "N": 70, "K": 33}, None),
        ("gemm-softmax", {"dataflow": "gather", "M": 32, "N": 256}, None),
        ("gemm-gemm", {"parallel": "tensor", "M": 64}, 2),
    ],
)
def test_built_mappings_agree_with_the_simulator(workload, constants, chips):
    job = comet_sim.load(arch="edge", workload=workload, constants=constants, chips=chips)
    assert_agrees_with_the_simulator(job)


def test_short_recorded_cases_agree_with_the_simulator():
    """`benchmarks.cross_check` runs them all."""
    families = set()
    own = [c for c in comet_cases().values() if c["mapping"].startswith("own/mappings")]
    for case in filter(is_regular, own[::6]):
        job, name = load_case(case), case["id"]
        statements = plan(job.hardware, job.workloads[0]).statements
        if sum(s.runs() * len(s.layout.instances(s.level_depth, ())) for s in statements) < 1500:
            assert_agrees_with_the_simulator(job, name)
            families.add(case["family"])
    assert len(families) >= 8


MACHINES = [
    build_machine(comet_sim.load(arch="edge", constants=figures).hardware)
    for figures in (
        {"OB.meshX": 3, "OB.meshY": 3, "OB.broadcast_support": True},
        {"OB.meshX": 3, "OB.meshY": 3, "OB.topology": "torus", "OB.reduction_support": True},
    )
]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(
    torus=st.booleans(),
    cores=st.sampled_from([9, 36]).flatmap(
        lambda n: st.lists(st.integers(0, n - 1), min_size=2, max_size=9, unique=True)
    ),
    size=st.integers(1, 50),
    shards=st.integers(2, 9),
    chunks=st.integers(1, 3),
)
def test_every_algorithm_moves_what_its_formula_says(kind, torus, cores, size, shards, chunks):
    machine = MACHINES[torus]
    sharded = kind in ("gather", "scatter", "allgather", "reducescatter")
    members = [
        Participant((0, *divmod(core, 9)), (rank % shards * size * sharded,), (size,))
        for rank, core in enumerate(cores)
    ]
    memories = tuple(machine.at("OB", member.position) for member in members)
    pieces = tuple(Piece(0, Region(member.base, member.size)) for member in members)
    request = Request(Label(kind, "collective"), kind, memories, pieces, 1, chunks=chunks)
    node = Collective(0, kind, "OB", (), (), "N", "T", "T", 1, chunks=chunks)
    for algorithm in algorithms_for(machine, request):
        draft = Draft()
        draft.store(Store("T"))
        bodies = lower_collective(draft, machine, request._replace(algorithm=algorithm))
        steps = [step for body in bodies for step in body]
        moves = [step for step in steps if isinstance(step, Transfer)]
        sent = [sum(move.bits for move in moves if m in move.sources) for m in memories]
        received = [sum(move.bits for move in moves if m in move.targets) for m in memories]
        streams = [s for step in steps if isinstance(step, Compute) for s in step.streams]
        combined = sum(stream.bits for stream in streams if stream.written)
        expected = volume(node, algorithm, members, joining(machine, memories))
        assert (sum(sent), sum(received), combined) == expected, algorithm
        for least, *moved in zip(least_elements(kind, members), sent, received, strict=True):
            assert least[0] <= moved[0], algorithm
            assert least[1] <= moved[1], algorithm
