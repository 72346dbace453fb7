"""What one iteration of a loop does, and what can make one iteration differ from another."""

from dataclasses import dataclass, field

from comet_sim.program import instructions as ins
from comet_sim.program.signals import transfer_signals


@dataclass(slots=True)
class IterationSummary:
    """The facts about a loop's body that decide whether its iterations may be skipped."""

    # For each signal that the body uses: the net amount that one iteration adds to it.
    balance: dict[int, int] = field(default_factory=dict)
    # The signals that it takes outside its inner loops.
    taken: list[int] = field(default_factory=list)
    # The ids of the loops whose first iteration, or last, a branch in the body tests for.
    tests_first: set[int] = field(default_factory=set)
    tests_last: set[int] = field(default_factory=set)
    # The ids of the loops on whose index the trip count of an inner loop depends.
    bounded_by: set[int] = field(default_factory=set)
    # False if any iteration may differ from the one before: the body reads the clock, sets or
    # tests the value of a signal, or has an inner loop whose trip count follows this one's index.
    regular: bool = True


def summarize_iteration(loop: ins.Loop) -> IterationSummary:
    """Raises `TypeError` for an instruction whose effect on repetition it does not know."""
    summary = IterationSummary(regular=loop.until is None)
    _add(summary, loop.body, times=1, nested=False)
    summary.regular &= loop.id not in summary.bounded_by
    return summary


def _add(summary: IterationSummary, body: ins.Body, times: int, nested: bool) -> None:
    """Adds `body`, which runs `times` an iteration, in an inner loop if `nested`."""
    balance = summary.balance
    for item in body:
        if isinstance(item, ins.Take):
            for signal in item.signals:
                balance[signal] = balance.get(signal, 0) - times
            if not nested:
                summary.taken += item.signals
        elif isinstance(item, ins.Give | ins.Transfer):
            for signal in item.signals if isinstance(item, ins.Give) else transfer_signals(item):
                balance[signal] = balance.get(signal, 0) + times
        elif isinstance(item, ins.Compute | ins.Occupy | ins.Flush):
            pass  # These use no signal, and do the same in every iteration.
        elif isinstance(item, ins.Loop):
            if item.count > 0:
                summary.regular &= item.until is None
                if item.bound:
                    summary.bounded_by.update(outer for outer, _ in item.bound.strides)
                _add(summary, item.body, times * item.count, nested=True)
        elif isinstance(item, ins.Branch):
            if isinstance(item.test, ins.Edge):
                tested = summary.tests_last if item.test.last else summary.tests_first
                tested.update(item.test.loops)
            else:
                summary.regular = False
            # Where a branch has two sides, both use the same signals, so only one is counted.
            _add(summary, item.then, times, nested)
            _add(summary, item.otherwise, 0, nested)
        elif isinstance(item, ins.Delay):
            summary.regular &= not item.absolute
        elif isinstance(item, ins.Update | ins.Wait | ins.Repeat):
            summary.regular = False
        else:
            ins.unknown_instruction(item, "period skipping")
