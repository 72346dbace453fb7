"""How full the memories get, where a change may be that of a whole class of them."""

import numpy as np

from comet_sim.machine.model import Machine
from comet_sim.program.instructions import Members
from comet_sim.trace.model import Column


class Fullness:
    """Follows the bits that each memory holds.

    A change names a memory or, by a number past the last memory, one of `classes`. Memories that
    are in just the same classes always hold the same, so only the first of them is followed.
    """

    def __init__(self, machine: Machine, classes: list[Members]) -> None:
        count = len(machine.memories)
        self.held_bits = np.zeros(count, np.int64)
        self._peak_bits = self.held_bits.copy()
        # For each memory, the one that is followed in its place.
        self.followed: Column = np.arange(count)
        self._first: Column | None = None
        if classes:
            self._follow_classes(machine, classes)

    def _follow_classes(self, machine: Machine, classes: list[Members]) -> None:
        count, hardware = len(machine.memories), machine.hardware
        inside = np.zeros((count, len(classes)), bool)
        for number, members in enumerate(classes):
            level = machine.memories[members.instances[0]].level
            shifts = np.array(members.chip_offsets) * (hardware.instances(level) // hardware.chips)
            inside[np.add.outer(shifts, members.instances), number] = True
        firsts: dict[bytes, int] = {}
        packed = np.packbits(inside, axis=1)
        for memory in np.flatnonzero(inside.any(axis=1)).tolist():
            self.followed[memory] = firsts.setdefault(packed[memory].tobytes(), memory)
        leaders = np.array(list(firsts.values()))
        holder, leader = np.nonzero(inside[leaders].T)
        # What each name stands for, one name after another.
        self._named = np.concatenate([np.arange(count), leaders[leader]])
        self._counts = np.append(np.ones(count, np.int64), np.bincount(holder))
        self._first = np.cumsum(self._counts) - self._counts

    @property
    def peak_bits(self) -> Column:
        return self._peak_bits[self.followed]

    def change(self, changes: Column) -> Column:
        """Takes rows of (time, name, bits), and returns them with memories for names."""
        if not len(changes):
            return changes
        if self._first is not None:
            counts = self._counts[changes[:, 1]]
            changes = np.repeat(changes, counts, axis=0)
            within = np.arange(len(changes)) - np.repeat(np.cumsum(counts) - counts, counts)
            changes[:, 1] = self._named[self._first[changes[:, 1]] + within]
        _, memory, bits = changes[np.argsort(changes[:, 1], kind="stable")].T
        memories, starts = np.unique(memory, return_index=True)
        running = np.cumsum(bits)
        before = self.held_bits[memories] - (running - bits)[starts]
        peaks = before + np.maximum.reduceat(running, starts)
        self._peak_bits[memories] = np.maximum(self._peak_bits[memories], peaks)
        self.held_bits[memories] += np.add.reduceat(bits, starts)
        return changes
