"""Keeps a model's values on the chip, from the group that makes each to the last that reads it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from comet_sim.frontends.graph import GraphValue
from comet_sim.mapper.keeping import fitting, spare_bytes
from comet_sim.plan.held import Held
from comet_sim.plan.kept import keepable, share_bytes
from comet_sim.plan.model import Plan
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload


class Placed(NamedTuple):
    """One group of a model, with its mapping."""

    workload: Workload
    plan: Plan
    # Its tensors in the root memory.
    held: Mapping[str, Held]
    # For each input and output, the values that store its elements: several for a concatenation.
    values: Mapping[str, Sequence[GraphValue]]


def with_values_kept(
    hardware: Hardware, groups: Sequence[Placed], barred: Collection[str]
) -> list[Workload]:
    """The groups' workloads, with room set aside for the values that fit between them.

    `barred` names the values that have to be in the root memory, such as the model's results.
    """
    stays = _stays(hardware, groups, barred)
    spare = {id(g.plan): spare_bytes(hardware, g.workload, g.plan) for g in _distinct(groups)}
    kept = fitting(stays, [spare[id(group.plan)] for group in groups])
    names = frozenset().union(*kept)
    workloads = []
    for index, (workload, planned, _, values) in enumerate(groups):
        own = [tensor for tensor, stored in values.items() if stored[0].name in names]
        alive = (stays[key] for key in kept if stays[key].first <= index <= stays[key].last)
        if passing_bytes := sum(stay.size_bytes for stay in alive):
            mapping = replace(workload.mapping, keep=(*workload.mapping.keep, *own))
            reserved_bytes = planned.reserved_bytes + passing_bytes
            workloads.append(replace(workload, mapping=mapping, reserved_bytes=reserved_bytes))
        else:
            workloads.append(workload)
    return workloads


def _distinct(groups: Sequence[Placed]) -> Collection[Placed]:
    """One of each set of groups that share a plan."""
    return {id(group.plan): group for group in groups}.values()


def _stays(
    hardware: Hardware, groups: Sequence[Placed], barred: Collection[str]
) -> dict[frozenset[str], Held]:
    """For the values that could be kept: their bytes in each instance, and the groups they span.

    Values that some group reads as one tensor are kept together or not at all.
    """
    able = {
        id(group.plan): keepable(hardware, group.plan.statements) for group in _distinct(groups)
    }
    together: dict[str, frozenset[str]] = {}
    size_bytes: dict[str, int] = {}
    # A plan sets room aside for each of its tensors, also where two are views of one value.
    views: Counter[str] = Counter()
    users: dict[str, list[int]] = {}
    made, refused = set(), set(barred)
    for index, (workload, planned, held, values) in enumerate(groups):
        views |= Counter(value.name for stored in values.values() for value in stored)
        for tensor, stored in values.items():
            names = {value.name for value in stored}
            joined = frozenset(names).union(*(together.get(name, ()) for name in names))
            together |= dict.fromkeys(joined, joined)
            if tensor not in able[id(planned)]:
                refused |= names
                continue
            if tensor in workload.problem.outputs:
                made |= names
            # A reader may see more of a value than its maker did, or only a slice of it.
            total = sum(value.bytes for value in stored)
            for value in stored:
                seen = -(-held[tensor].size_bytes * value.bytes // max(total, 1))
                size_bytes[value.name] = max(size_bytes.get(value.name, 0), min(seen, value.bytes))
                users.setdefault(value.name, []).append(index)
    return {
        names: Held(
            sum(views[name] * share_bytes(hardware, size_bytes[name]) for name in names),
            min(users[name][0] for name in names),
            max(users[name][-1] for name in names),
        )
        for names in dict.fromkeys(together.values())
        if names <= made and not names & refused and all(users[name][1:] for name in names)
    }
