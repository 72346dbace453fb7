"""Which signals a piece of program raises, and which it waits for."""

from collections.abc import Iterator

from comet_sim.program import instructions as ins


def signals_given(body: ins.Body) -> Iterator[int]:
    """Every signal that `body` may add 1 to, by a `Give` or by a transfer."""
    for instruction in _reachable(body):
        if isinstance(instruction, ins.Give):
            yield from instruction.signals
        elif isinstance(instruction, ins.Transfer):
            yield from transfer_signals(instruction)


def signals_awaited(body: ins.Body) -> Iterator[int]:
    """Every signal on which `body` may block."""
    for instruction in _reachable(body):
        if isinstance(instruction, ins.Take):
            yield from instruction.signals
        elif isinstance(instruction, ins.Wait):
            yield from instruction.test.signals


def transfer_signals(transfer: ins.Transfer) -> tuple[int, ...]:
    """The signals that a transfer gives when it has left, and when it arrives."""
    return sum(transfer.arrived, transfer.sent)


def _reachable(body: ins.Body) -> Iterator[ins.Instruction]:
    """The simple instructions of `body`, less those in loops of no iterations."""
    for instruction in body:
        if isinstance(instruction, ins.Loop):
            yield from _reachable(instruction.body if instruction.count > 0 else ())
        elif isinstance(instruction, ins.Branch):
            yield from _reachable(instruction.then + instruction.otherwise)
        else:
            yield instruction
