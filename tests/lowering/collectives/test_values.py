"""Real numbers go through every algorithm, and NumPy says what each participant should end with."""

from collections import Counter
from itertools import accumulate, pairwise
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.lowering.collectives.lower import Request, algorithms_for, lower_collective
from comet_sim.machine.build import build_machine
from comet_sim.program.data import Piece, Region, Store
from comet_sim.program.instructions import Delay, Give, Label, Loop, Take, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.sim.engine import run
from comet_sim.spec.collective import ALGORITHMS, KINDS
from comet_sim.verify.interpreter import move_values
from tests.lowering.networks import machine_of, nodes_of

JOIN = {"add": np.sum, "max": np.max}
CAPABLE = {"broadcast_support": True, "reduction_support": True}


def request_for(kind, memories, sizes, **options):
    """The tensor has two rows; shard i has `sizes[i]` columns."""
    bounds = [0, *accumulate(sizes)]
    regions = [Region((0, low), (2, high - low)) for low, high in pairwise(bounds)]
    if kind in ("broadcast", "reduction", "allreduce"):
        regions = [Region((0, 0), (2, bounds[-1]))] * len(sizes)
    pieces = tuple(Piece(0, region) for region in regions)
    return Request(Label("c", "collective"), kind, tuple(memories), pieces, 16, **options)


def program_for(machine, request, repeats=1, with_values=True):
    draft = Draft(with_values=with_values)
    draft.store(Store("T"))
    loop = draft.loop("again")
    bodies = lower_collective(draft, machine, request)
    draft.threads += [Thread(str(i), (Loop(loop, repeats, b),)) for i, b in enumerate(bodies)]
    return draft.finish()


def columns(piece):
    return slice(piece.region.base[1], piece.region.base[1] + piece.region.size[1])


def check(machine, request):
    count, kind = len(request.memories), request.kind
    shape = (2, max(columns(piece).stop for piece in request.pieces))
    own = np.random.default_rng(count).integers(1, 10**6, (count, *shape)).astype(float)
    mine = np.zeros(own.shape, bool)
    for rank, piece in enumerate(request.pieces):
        mine[rank, :, columns(piece)] = True
    root = np.zeros(own.shape, bool)
    root[0] = True
    if kind in ("reduction", "allreduce", "reducescatter"):
        start, truth = own, JOIN[request.combine or "add"](own, axis=0)
    else:
        truth = own[0]
        start = np.where(root if kind in ("broadcast", "scatter") else mine, truth, np.nan)
    wanted = {"reduction": root, "gather": root, "allgather": root | True}.get(kind, mine)
    if kind == "alltoall":
        wanted = np.zeros(own.shape, bool)
        for source, sizes in enumerate(request.pair_elements):
            places = np.argwhere(mine[source])
            for target, (low, high) in enumerate(pairwise([0, *accumulate(sizes)])):
                wanted[target][tuple(places[low:high].T)] = True
    program = program_for(machine, request)
    end = move_values(program, shape, {(m, 0): start[i] for i, m in enumerate(request.memories)})
    for rank, memory in enumerate(request.memories):
        assert np.array_equal(end[memory, 0][wanted[rank]], truth[wanted[rank]]), rank


def uneven(kind, memories, random, **options):
    sizes = [random.randint(0, 4) for _ in memories]
    sizes[random.randrange(len(sizes))] += 1
    if kind == "alltoall":
        cuts = (sorted(random.randint(0, 2 * size) for _ in sizes[1:]) for size in sizes)
        options["pair_elements"] = tuple(
            tuple(np.diff([0, *inner, 2 * size]).tolist())
            for inner, size in zip(cuts, sizes, strict=True)
        )
    return request_for(kind, memories, sizes, **options)


@st.composite
def uneven_machines(draw):
    """A random connected graph, or a mesh with slow links on one chip or two."""
    figures = st.fixed_dictionaries(
        {"bw": st.sampled_from([1, 7, 64]), "latency": st.sampled_from([0, 3, 500])}
    )
    if draw(st.booleans()):
        count = draw(st.integers(3, 11))
        ends = {(draw(st.integers(0, node - 1)), node) for node in range(1, count)}
        links = [{"src": a, "dst": b} | draw(figures) for a, b in sorted(ends | {(0, count - 1)})]
        return machine_of(topology="links", links=links, **CAPABLE)
    slow = [{"src": a, "dst": b} | draw(figures) for a, b in ((0, 1), (4, 7))]
    kind, chips = draw(st.sampled_from(["mesh", "torus"])), draw(st.sampled_from([None, 2]))
    return machine_of(chips, topology=kind, shape=[3, 4], degraded=slow, **CAPABLE)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(machine=uneven_machines(), random=st.randoms(use_true_random=True))
def test_every_algorithm_delivers_and_ends_on_uneven_networks(kind, machine, random):
    nodes = nodes_of(machine)
    memories = random.sample(nodes, random.randint(2, min(len(nodes), 11)))
    options = {"chunks": random.choice([1, 1, 2, 3]), "combine": random.choice(list(JOIN))}
    request = uneven(kind, memories, random, **options)
    for name in algorithms_for(machine, request):
        check(machine, request._replace(algorithm=name))
    again = request._replace(algorithm=random.choice(algorithms_for(machine, request)))
    trace = run(program_for(machine, again, repeats=3), machine)
    assert set(trace.totals.executions) <= {3}


@pytest.mark.parametrize("count", [2, 7, 8, 12])
def test_all_ten_algorithms_deliver(count):
    used = set()
    for chips in (None, 3):
        machine = machine_of(chips, shape=[2, 2] if chips else [3, 4], **CAPABLE)
        for kind in KINDS:
            request = uneven(kind, nodes_of(machine)[:count], Random(count))
            for name in algorithms_for(machine, request):
                check(machine, request._replace(algorithm=name))
                used.add(name)
    assert used == set(ALGORITHMS) or count == 2


@pytest.mark.parametrize("kind", ["gather", "scatter", "allgather", "reducescatter"])
def test_participants_may_have_the_same_shard(kind):
    machine = machine_of(shape=[2, 3])
    request = request_for(kind, nodes_of(machine), [2, 3, 1])
    request = request._replace(pieces=request.pieces * 2)
    for name in algorithms_for(machine, request):
        check(machine, request._replace(algorithm=name))


@pytest.mark.parametrize("columns", [1, 11])
def test_an_allreduce_as_two_programs_delivers(columns):
    machine = build_machine(comet_sim.load(arch="wormhole", chips=3).hardware)
    request = request_for("allreduce", range(3), [columns, 0, 0])
    check(machine, request)
    (loop,) = program_for(machine, request).threads[0].body
    assert sum(isinstance(step, Delay) for step in loop.body) == 2


def test_an_imposed_time_still_moves_the_data():
    machine = machine_of(shape=[5, 1])
    request = request_for("allreduce", nodes_of(machine), [2] * 5, fixed_cycles=123)
    check(machine, request)
    assert run(program_for(machine, request, repeats=2), machine).end_cycles == 246


@pytest.mark.parametrize("kind", KINDS)
def test_bodies_leave_every_signal_as_it_was(kind):
    machine = machine_of(shape=[3, 2], **CAPABLE)
    request = request_for(kind, nodes_of(machine), [6] * 6, chunks=2)
    for name in algorithms_for(machine, request):
        given, taken = [], []
        for thread in program_for(machine, request._replace(algorithm=name)).threads:
            for step in thread.body[0].body:
                if isinstance(step, Transfer):
                    given += [*step.sent, *(s for signals in step.arrived for s in signals)]
                elif isinstance(step, Give | Take):
                    (given if isinstance(step, Give) else taken).extend(step.signals)
        assert sorted(given) == sorted(taken) == sorted(set(taken)) != []


@pytest.mark.parametrize(
    ("kind", "algorithm", "shape", "chunks"),
    [
        ("allreduce", "ring", [14, 1], 1),
        ("allreduce", "ring", [14, 1], 3),
        ("allgather", "bidirectional-ring", [26, 1], 2),
        ("reducescatter", "bidirectional-ring", [25, 1], 1),
        ("allreduce", "row-column", [14, 2], 1),
    ],
)
def test_steps_in_a_loop_move_and_take_what_they_do_written_out(kind, algorithm, shape, chunks):
    slow = [{"src": 2, "dst": 3, "bw": 40, "latency": 90}]
    machine = machine_of(shape=shape, hop_latency=7, degraded=slow)
    nodes = nodes_of(machine)
    sizes = [6000 + rank % 2 for rank in range(len(nodes))]
    request = request_for(kind, nodes, sizes, algorithm=algorithm, chunks=chunks)
    full, looped = (
        run(program_for(machine, request, 2, with_values), machine) for with_values in (True, False)
    )

    def bits(trace):
        found = Counter()
        for task, times in zip(trace.tasks, trace.totals.executions, strict=True):
            found[task.sources, task.targets] += task.bits * int(times)
        return found

    assert len(looped.tasks) < len(full.tasks) / 2
    assert bits(looped) == bits(full)
    assert looped.end_cycles == pytest.approx(full.end_cycles, rel=0.002)
