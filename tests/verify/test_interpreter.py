"""The interpreter, on programs written out here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comet_sim.errors import DeadlockError
from comet_sim.program.data import Move, Piece, Region, Store
from comet_sim.program.instructions import Flush, Give, Label, Loop, Take, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.verify.interpreter import move_values

NAN = np.nan
WHOLE = Piece(0, Region((0,), (4,)))
COPY = Move(WHOLE, WHOLE)
VALUES = np.array([1.0, 2, 3, 4])


def send(source, target, move=COPY, arrived=()):
    return Transfer(Label("x", "fill"), (source,), (target,), 8, (arrived,), moves=(move,))


def run(*bodies, start=None, shape=(4,), stores=()):
    threads = [Thread(f"thread {i}", tuple(body)) for i, body in enumerate(bodies)]
    program = Draft(threads, [0, 0], ["loop"], [Store("X"), *stores]).finish()
    return move_values(program, shape, start or {(0, 0): VALUES})


def test_a_relay_carries_values_only_if_it_waits_for_them():
    first = [send(0, 1, arrived=(0,))]
    np.testing.assert_equal(run(first, [Take((0,)), send(1, 2)])[2, 0], VALUES)
    np.testing.assert_equal(run(first, [send(1, 2)])[2, 0], [NAN] * 4)


def test_flush_waits_for_arrival_and_give_does_not():
    relay = [Take((0,)), send(1, 2)]
    np.testing.assert_equal(run([send(0, 1), Flush(), Give((0,))], relay)[2, 0], VALUES)
    np.testing.assert_equal(run([send(0, 1), Give((0,))], relay)[2, 0], [NAN] * 4)


def test_joining_overwrites_empty_elements_and_ignores_empty_sources():
    start = {(0, 0): np.array([1, 2, NAN, NAN]), (1, 0): np.array([10, NAN, 30, NAN])}
    end = run([send(0, 1, Move(WHOLE, WHOLE, "add", empties=True))], start=start)
    np.testing.assert_equal(end[1, 0], [11, 2, 30, NAN])
    np.testing.assert_equal(end[0, 0], [NAN] * 4)


def test_a_store_is_empty_again_when_its_loop_moves_on():
    region = Region((0,), (2,), ((0, 0, 2),))
    loop = Loop(0, 2, (send(0, 1, Move(Piece(0, region), Piece(1, region))),))
    np.testing.assert_equal(run([loop], stores=[Store("X", (0,))])[1, 1], [NAN, NAN, 3, 4])
    np.testing.assert_equal(run([loop], stores=[Store("X")])[1, 1], VALUES)


def test_coordinates_past_the_size_hold_nothing():
    move = Move(Piece(0, Region((2,), (4,))), WHOLE)
    np.testing.assert_equal(run([send(0, 1, move)])[1, 0], [3, 4, NAN, NAN])


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 6))
def test_parts_are_counted_row_major(first, length, to):
    length = min(length, 6 - first, 6 - to)
    data = np.arange(20.0).reshape(4, 5)
    source = Piece(0, Region((1, 2), (2, 3)), (first, first + length))
    target = Piece(0, Region((0, 0), (3, 2)), (to, to + length))
    flat = np.full(6, NAN)
    flat[to : to + length] = data[1:3, 2:5].ravel()[first : first + length]
    end = run([send(0, 1, Move(source, target))], start={(0, 0): data}, shape=(4, 5))
    np.testing.assert_equal(end[1, 0][:3, :2], flat.reshape(3, 2))


def test_a_signal_that_never_comes_is_a_deadlock():
    with pytest.raises(DeadlockError, match="thread 0 waits for its tile"):
        run([Take((1,), what="its tile")])
