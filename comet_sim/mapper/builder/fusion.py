"""Which operations can run as one stage, and where to cut them if they do not."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from comet_sim.errors import InputError
from comet_sim.mapper.builder.chips import Sharding
from comet_sim.mapper.builder.hardware_summary import HardwareSummary
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.problem import Operation, Problem

Run = tuple[Operation, ...]

# Longer chains leave each operation too little of a core's buffer to be worth trying.
_MOST_CHAINED_CONTRACTIONS = 2
_MOST_OPERATIONS = 24


def in_order(problem: Problem) -> Problem:
    """With each operation after those that make its inputs. Carried state may be read early."""
    waiting, ordered = list(problem.operations.values()), {}
    while waiting:
        unmade = {operation.output for operation in waiting if not operation.carry}
        ready = next((op for op in waiting if not unmade & {*op.inputs} - {op.output}), None)
        if ready is None:
            names = ", ".join(operation.name for operation in waiting)
            cause = f"the operations {names} wait for one another's results"
            raise InputError(
                cause, waiting[0].place, "Break the circle, or mark state with `carry`."
            )
        ordered[ready.name] = ready
        waiting.remove(ready)
    return replace(problem, operations=ordered)


def chains(summary: HardwareSummary, problem: Problem, sharding: Sharding) -> list[Run]:
    """The problem, in order, as the longest runs that can be fused."""
    runs: list[Run] = []
    for operation in problem.operations.values():
        if runs and can_join(summary, sharding, runs[-1], operation):
            runs[-1] += (operation,)
        else:
            runs.append((operation,))
    return runs


def can_join(summary: HardwareSummary, sharding: Sharding, run: Run, operation: Operation) -> bool:
    views = {name: tensor.axes for other in run for name, tensor in other.tensors.items()}
    shared = [name for name in operation.tensors if name in views]
    made = {other.output: other for other in run}
    joined = (*run, operation)
    memories = {summary.engine(is_contraction(each)).output for each in (run[-1], operation)}
    summed_over_chips = sharding.split(run).keys() & run[-1].reduced_dims
    # A mapping can only say how an operation is tiled through an input that spans it, or is moved.
    tiled = any(n not in made or set(views[n]) == set(operation.dims) for n in operation.inputs)
    return (
        bool(shared or operation.carry)
        and all(views[name] == operation.tensors[name].axes for name in shared)
        and tiled
        and len(memories) == 1
        and not summed_over_chips
        and len(sharding.own(joined)) < 2
        and len(joined) <= _MOST_OPERATIONS
        and _chained_contractions(joined) <= _MOST_CHAINED_CONTRACTIONS
    )


def _chained_contractions(run: Run) -> int:
    depth: dict[str, int] = {}
    for operation in run:
        before = max(depth.get(name, 0) for name in operation.inputs)
        depth[operation.output] = before + is_contraction(operation)
    return max(depth.values())


def parts(run: Run) -> list[Run]:
    """One step less fused: one contraction a part, then reductions apart, then single ones."""
    contractions = [index for index, operation in enumerate(run) if is_contraction(operation)]
    reductions = [i for i, op in enumerate(run) if op.reduced_dims and i not in contractions]
    if contractions[1:] or any(contractions):
        return _cut(run, contractions)
    if contractions and reductions:
        return _cut(run, reductions[:1])
    return _cut(run, range(len(run)))


def _cut(run: Run, before: Sequence[int]) -> list[Run]:
    return [run[start:end] for start, end in pairwise(sorted({0, *before, len(run)}))]


def downstream(run: Run, source: Operation, follow: Callable[[Operation], bool]) -> list[Operation]:
    """The operations of `run` that `source` feeds, through those that `follow` accepts."""
    reached, found = {source.output}, []
    for operation in run[run.index(source) + 1 :]:
        if reached.intersection(operation.inputs) and follow(operation):
            reached.add(operation.output)
            found.append(operation)
    return found
