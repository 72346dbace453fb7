"""Chooses the tensors that stay on the chip between the stages of a problem or a model.

They take only the room that the mappings' own tiles leave, so no tile shrinks for them.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from comet_sim.plan.build import plan
from comet_sim.plan.held import Held, held_in_root
from comet_sim.plan.kept import keepable, keeping_level, share_bytes
from comet_sim.plan.model import Plan
from comet_sim.plan.space import roomy_bytes
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload

Key = TypeVar("Key", bound=Hashable)


def worth_keeping(hardware: Hardware) -> bool:
    """Whether a tensor can stay beneath the root, and is at least as quick to reach there.

    On a chip whose root has a cache, that cache keeps tensors, and the buffers last for one kernel.
    """
    level, root = keeping_level(hardware), hardware.memory(hardware.root)
    if level is None or root.cache_bytes:
        return False
    link, memory = hardware.connections[hardware.root, level], hardware.memory(level)
    # A quarter of uniform traffic crosses the middle of a mesh in each direction.
    across = 4 * min(link.mesh_x, link.mesh_y) * link.link_bytes_per_cycle
    ports = link.fanout * min(link.bw, memory.parent_read_bw, memory.parent_write_bw)
    return link.fanout == 1 or min(across, ports) >= root.child_read_bw


def spare_bytes(hardware: Hardware, workload: Workload, planned: Plan) -> int:
    """The room in each instance beneath the root that a plan does not use."""
    level = keeping_level(hardware)
    assert level is not None
    buffers = [buffer for buffer in planned.buffers if buffer.level == level]
    capacity = hardware.narrowed(workload.room_bytes).memory(level).capacity_bytes
    return capacity - planned.reserved_bytes - roomy_bytes(buffers, planned.statements)


def fitting(wanted: Mapping[Key, Held], spare: Sequence[int]) -> list[Key]:
    """Those of `wanted` that fit together, where `spare` has the free bytes at each step.

    Short stays come first, since they save the most traffic for the room, and then large tensors.
    """
    left, chosen = list(spare), []
    for key in sorted(wanted, key=lambda k: (wanted[k].last - wanted[k].first, -wanted[k][0])):
        size_bytes, first, last = wanted[key]
        steps = slice(int(first), int(last) + 1)
        if size_bytes <= min(left[steps]):
            left[steps] = [room - size_bytes for room in left[steps]]
            chosen.append(key)
    return chosen


def with_kept(hardware: Hardware, workload: Workload) -> Workload:
    """The workload, with `keep` set to the results that fit on the chip until they are read."""
    problem = workload.problem
    inner = {operation.output for operation in problem.operations.values()} - {*problem.outputs}
    if not inner or not worth_keeping(hardware):
        return workload
    planned = plan(hardware, workload)
    names = inner & keepable(hardware, planned.statements)
    wanted = {
        name: held._replace(size_bytes=share_bytes(hardware, held.size_bytes))
        for name, held in held_in_root(hardware, workload, planned.statements).items()
        if name in names
    }
    keep = fitting(wanted, [spare_bytes(hardware, workload, planned)] * len(planned.statements))
    return replace(workload, mapping=replace(workload.mapping, keep=tuple(keep)))
