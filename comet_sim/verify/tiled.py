"""Runs the program of a job's workloads on given inputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from comet_sim.lowering.mapping.lower import lower_workloads
from comet_sim.machine.build import build_machine
from comet_sim.program.data import Evaluate
from comet_sim.program.program import Draft, Program
from comet_sim.spec.job import Job
from comet_sim.spec.problem import Tensor
from comet_sim.verify.arithmetic import Coordinates, Rule, apply
from comet_sim.verify.interpreter import effects, execute
from comet_sim.verify.untiled import Subject, subject_of
from comet_sim.verify.values import (
    Array,
    Block,
    Box,
    Indices,
    Values,
    ValueTile,
    box_of,
    box_within,
)
from comet_sim.verify.windows import reach, unfolded

# Sees each operand that is read: the reader, the tensor, where, and its values.
Watcher = Callable[[Rule, str, Mapping[str, slice], Block], None]
# By (workload, tensor): what the root memory of each chip holds at the end.
Outputs = dict[tuple[str, str], list[Block]]


def lowered(job: Job) -> Program:
    draft = Draft(with_values=True)
    lower_workloads(draft, build_machine(job.hardware), job.workloads)
    return draft.finish()


def tiled_outputs(job: Job, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of a job of one workload, with NaN for what never reached the root memory."""
    (workload,) = job.workloads
    subjects = {workload.name: subject_of(workload)}
    outputs = {}
    for (_, name), blocks in run_tiled(lowered(job), subjects, {workload.name: inputs}).items():
        outputs[name] = np.full(subjects[workload.name].shape(name), np.nan)
        for block in reversed(blocks):
            np.copyto(outputs[name], block.values, where=block.filled)
    return outputs


def run_tiled(
    program: Program,
    subjects: Mapping[str, Subject],
    tensors: Mapping[str, Mapping[str, Array]],
    iterations: Mapping[int, Sequence[int]] | None = None,
    watchers: Mapping[str, Watcher] | None = None,
) -> Outputs:
    """The outputs of the program, run on the input tensors.

    `tensors` and `watchers` are keyed by workload. Tensors other than inputs are ignored.
    """
    axes, inputs = [], {}
    for index, store in enumerate(program.stores):
        subject = subjects[store.workload]
        axes.append(subject.axes(store.tensor))
        if store.home and subject.maker(store.tensor) is None:
            inputs[index] = tensors[store.workload][store.tensor]
    values = Values(program.stores, axes, inputs, _windowed_stores(program, subjects))
    execute(program, values, partial(_evaluate, program, subjects, watchers or {}), iterations)
    outputs: Outputs = {(w, name): [] for w, s in subjects.items() for name in s.problem.outputs}
    for index, store in enumerate(program.stores):
        if store.home and (store.workload, store.tensor) in outputs:
            left = values.final(index)
            outputs[store.workload, store.tensor] += [left[memory] for memory in sorted(left)]
    return outputs


def _windowed_stores(program: Program, subjects: Mapping[str, Subject]) -> dict[int, Tensor]:
    """The stores on the way to an operation that reads through windows, each with that view."""
    filled_from: dict[int, int] = {}
    views: dict[int, Tensor] = {}
    for _, effect in (found for thread in program.threads for found in effects(thread.body)):
        if isinstance(effect, Evaluate):
            rule = subjects[program.stores[effect.output[1]].workload].rules[effect.operation]
            tensors = rule.operation.tensors
            views |= {s: tensors[name] for name, _, s in effect.inputs if tensors[name].windows}
        elif effect.source.store != effect.target.store:
            filled_from[effect.target.store] = effect.source.store
    found: dict[int, Tensor] = {}
    for store, view in views.items():
        while not program.stores[store].home and store in filled_from and store not in found:
            found[store] = view
            store = filled_from[store]
    return found


def _evaluate(
    program: Program,
    subjects: Mapping[str, Subject],
    watchers: Mapping[str, Watcher],
    effect: Evaluate,
    indices: Indices,
    tile: Callable[[int, int], ValueTile],
) -> None:
    workload = program.stores[effect.output[1]].workload
    subject = subjects[workload]
    rule = subject.rules[effect.operation]
    operation = rule.operation
    axes = tuple(subject.kept[dim] for dim in operation.dims)
    sides = dict(zip(operation.dims, box_of(effect.region, axes, indices), strict=True))

    def box(tensor: str) -> Box:
        return tuple(sides[dim] for dim in operation.tensors[tensor].dims)

    output = tile(*effect.output)
    tiles = {operation.output: output} | {n: tile(m, store) for n, m, store in effect.inputs}
    if any(side.start == side.stop for side in box(operation.output)):
        return
    at = {dim: subject.kept[dim][side] for dim, side in sides.items()}
    operands = {}
    for name in rule.operands:
        if operation.tensors[name].windows:
            block = _through_windows(subject, rule, name, tiles[name], at)
        else:
            block = tiles[name].view(box(name))
        if name in subject.initial:
            block = Block.full(np.where(block.filled, block.values, subject.initial[name]))
        if workload in watchers:
            watchers[workload](rule, name, sides, block)
        operands[name] = block.values
    result = apply(rule, subject.problem.sizes, at, operands)
    output.write(box(operation.output), Block.full(result), effect.combine)


def _through_windows(
    subject: Subject, rule: Rule, tensor: str, tile: ValueTile, at: Coordinates
) -> Block:
    """What an operation reads of a tile at coordinates `at`, with an axis for each dimension."""
    view, axes = rule.operation.tensors[tensor], subject.axes(tensor)
    if not all(at[dim] for dim in view.dims):
        return Block.empty(tuple(len(at[dim]) for dim in view.dims))
    box = box_within(reach(view, {d: range(at[d][0], at[d][-1] + 1) for d in view.dims}), axes)
    held = [kept[side] for kept, side in zip(axes, box, strict=True)]
    values, filled = tile.view(box)
    return Block(
        unfolded(view, values, held, at, rule.padding), unfolded(view, filled, held, at, 1)
    )
