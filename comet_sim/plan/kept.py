"""Tensors that a mapping keeps on the chip, where they would otherwise be in the root memory.

Such a tensor is interleaved over all instances of the level beneath the root, so each gives up an
equal share of its room. Its buffer in the plan is still that of the root; only its transfers go to
another place.
"""

from collections.abc import Iterable, Sequence

from comet_sim.errors import InputError
from comet_sim.plan.fit import size_texts
from comet_sim.plan.held import fullest, held_in_root
from comet_sim.plan.model import Statement
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload


def keeping_level(hardware: Hardware) -> str | None:
    """The one level beneath the root, if there is one and its instances can reach one another."""
    links = [link for (parent, _), link in hardware.connections.items() if parent == hardware.root]
    if len(links) != 1 or hardware.levels[links[0].child].is_compute:
        return None
    return links[0].child if links[0].fanout == 1 or links[0].link_transfers else None


def share_bytes(hardware: Hardware, size_bytes: int, clusters: Sequence[int] = ()) -> int:
    """What each instance holds of a kept tensor of this size."""
    level = keeping_level(hardware)
    assert level is not None
    return -(-size_bytes // (len(clusters) or hardware.fanouts[level][-1]))


def keepable(hardware: Hardware, statements: Iterable[Statement]) -> set[str]:
    """The tensors that pass through the root memory, and are only filled from or drained to it."""
    uses = [
        (b.tensor, s.entry >= 0) for s in statements for b in s.buffers if b.level == hardware.root
    ]
    return {tensor for tensor, _ in uses} - {tensor for tensor, moved in uses if not moved}


def moves_kept(stmt: Statement) -> bool:
    """Whether a statement is a transfer to or from where a tensor is kept."""
    return any(buffer.kept for buffer in stmt.buffers)


def reserve(hardware: Hardware, workload: Workload, statements: Sequence[Statement]) -> int:
    """Marks the buffers of kept tensors, and returns the bytes to set aside in each instance."""
    keep, place = workload.mapping.keep, workload.mapping.place
    if not keep and not workload.reserved_bytes:
        return 0
    level, root = keeping_level(hardware), hardware.root
    if level is None:
        cause = f"`keep` needs one level beneath {root}, with one instance or with link_transfers"
        raise InputError(cause, place, "Take `keep` out.")
    if barred := [name for name in keep if name not in keepable(hardware, statements)]:
        cause = f"{barred[0]} cannot be kept in {level}: "
        cause += f"no tile moves it to or from {root}, or a collective works on it there"
        raise InputError(cause, place, f"Take {barred[0]} out of `keep`.")
    for buffer in (buffer for stmt in statements for buffer in stmt.buffers):
        buffer.kept = buffer.level == root and buffer.tensor in keep
    held = held_in_root(hardware, workload, statements)
    at_once = fullest({name: held[name] for name in keep})
    own_bytes = sum(share_bytes(hardware, size, workload.clusters) for size in at_once.values())
    reserved = max(own_bytes, workload.reserved_bytes)
    capacity = hardware.narrowed(workload.room_bytes).memory(level).capacity_bytes
    if reserved >= capacity:
        need, room = size_texts(reserved, capacity)
        cause = f"keeping {', '.join(at_once)} takes {need} of each {level}, which holds {room}"
        raise InputError(cause, place, "Keep fewer tensors.")
    return reserved
