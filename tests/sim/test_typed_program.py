"""Analyses read typed instructions, and refuse what they do not know."""

from dataclasses import dataclass
from typing import NamedTuple

import pytest

import comet_sim
from comet_sim.program import instructions as ins
from comet_sim.program.iteration import summarize_iteration
from comet_sim.program.program import Thread
from comet_sim.sim import simulation
from comet_sim.sim.periods import known_fields
from comet_sim.sim.progress import rising
from comet_sim.sim.state import ThreadState
from tests.sim.test_engine import DRAM, GB, compute, ran, send


class Prefetch(NamedTuple):
    not_before_cycle: float


def test_an_iteration_counts_inner_loops_and_one_side_of_a_branch():
    branch = ins.Branch(ins.Edge((0, 1)), (ins.Give((2,)),), (ins.Give((2,)),))
    inner = ins.Loop(2, 5, (ins.Take((0,)), send(DRAM, GB, 8, arrived=((1,),))))
    found = summarize_iteration(ins.Loop(1, 9, (ins.Take((3,)), branch, inner)))
    assert found.balance == {0: -5, 1: 5, 2: 1, 3: -1}
    assert (found.taken, found.tests_first, found.tests_last) == ([3], {0, 1}, set())
    assert found.regular


@pytest.mark.parametrize(
    "instruction",
    [
        ins.Delay(5, absolute=True),
        ins.Update(0, 1),
        ins.Wait(ins.Test((0,), "ge", 1)),
        ins.Branch(ins.Test((0,), "ge", 1), ()),
        ins.Loop(1, 4, (), until=ins.Test((0,), "ge", 1)),
        ins.Loop(1, 4, (), bound=ins.Bound(0, ((0, 1),), 1)),
    ],
)
def test_iterations_that_can_differ_are_not_regular(instruction):
    assert not summarize_iteration(ins.Loop(0, 9, (instruction,))).regular


def test_an_unknown_instruction_fails_loudly():
    loop = ins.Loop(0, 100, (compute(1), Prefetch(7)))
    with pytest.raises(TypeError, match="period skipping does not know the instruction Prefetch"):
        summarize_iteration(loop)
    with pytest.raises(TypeError, match="does not know the instruction Prefetch"):
        ran([loop])


def test_an_instruction_added_to_the_language_stops_every_run(monkeypatch):
    monkeypatch.setattr(ins, "Instruction", ins.Instruction | Prefetch)
    with pytest.raises(TypeError, match=r"does not know Prefetch\.not_before_cycle"):
        ran([compute(1)])


def test_a_time_added_to_the_state_stops_every_run(monkeypatch):
    @dataclass(slots=True)
    class Grown(ThreadState):
        deadline: int = 0

    monkeypatch.setitem(known_fields._STATE, Grown, known_fields._STATE[ThreadState])
    with pytest.raises(TypeError, match=r"does not know Grown\.deadline"):
        ran([compute(1)])


def test_a_deadlock_names_a_take_of_a_signal_that_is_also_set():
    with pytest.raises(comet_sim.DeadlockError, match="t0 waits for the token"):
        ran([ins.Update(0, 0), ins.Take((0,), what="the token")], signals=[0])


def shares_of(monkeypatch, *threads):
    monkeypatch.setattr(simulation, "_INSTANTS_AT_A_TIME", 10)
    shares = []
    ran(*threads, exact=True, progress=lambda done, _: shares.append(done))
    return shares


def test_progress_counts_transfers_when_they_end_and_not_when_issued(monkeypatch):
    # All are issued at once, and one ends in each instant.
    sends = [send(DRAM, GB, 10 * size, blocking=False) for size in range(1, 101)]
    assert shares_of(monkeypatch, sends)[:3] == pytest.approx([0.1, 0.2, 0.3], abs=0.011)


def test_progress_follows_a_long_thread_among_many_short_ones(monkeypatch):
    threads = [Thread(f"short{n}", (compute(1, unit=-1),)) for n in range(200)]
    threads.insert(1, Thread("long", (ins.Loop(0, 800, (compute(1),)),)))
    shares = shares_of(monkeypatch, *threads)
    assert shares[0] == pytest.approx((200 + 10) / 1000, abs=0.002)
    assert shares == sorted(shares)
    assert shares[-1] < 1


def test_progress_never_falls_nor_reaches_the_end():
    shares = []
    advance = rising(lambda done, _: shares.append(done))
    for done in (0.4, 0.7, 0.25, 1):
        advance(done, 1)
    assert shares == [0.4, 0.7, 0.7, 0.99]
