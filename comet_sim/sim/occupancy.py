"""How full the memories get, where a change may be that of a whole class of them."""

from dataclasses import dataclass, field

import numpy as np

from comet_sim.machine.model import Machine
from comet_sim.program.instructions import Members, Occupy
from comet_sim.trace.model import Column


@dataclass
class Occupied:
    """The memories in which a program takes room: one at a time, and by the class."""

    memory_count: int
    alone: set[int] = field(default_factory=set)
    classes: dict[Members, int] = field(default_factory=dict)

    def name(self, change: Occupy) -> int:
        """The number of its memory or, for a class, a number past the last memory's."""
        if change.members is None:
            self.alone.add(change.memory)
            return change.memory
        return self.classes.setdefault(change.members, self.memory_count + len(self.classes))


class Fullness:
    """Follows the bits that each memory holds.

    Memories that only ever change as members of the same classes always hold the same, so only the
    first of them is followed.
    """

    def __init__(self, machine: Machine, occupied: Occupied) -> None:
        count = len(machine.memories)
        self.held_bits = np.zeros(count, np.int64)
        self._peak_bits = self.held_bits.copy()
        # For each memory, the one that is followed in its place.
        self.followed: Column = np.arange(count)
        self._first: Column | None = None
        if occupied.classes:
            self._follow_classes(machine, occupied)

    def _follow_classes(self, machine: Machine, occupied: Occupied) -> None:
        count, hardware, classes = len(machine.memories), machine.hardware, occupied.classes
        # Each class splits the kinds of memory found so far into its members and the others.
        kinds, next_kind, inside = np.zeros(count, np.int64), 1, []
        for members in classes:
            level = machine.memories[members.instances[0]].level
            shifts = np.array(members.chip_offsets) * (hardware.instances(level) // hardware.chips)
            inside.append(np.sort(np.add.outer(shifts, members.instances), axis=None))
            before, number = np.unique(kinds[inside[-1]], return_inverse=True)
            kinds[inside[-1]], next_kind = next_kind + number, next_kind + len(before)
        kinds[list(occupied.alone)] = 0
        merged = np.flatnonzero(kinds)
        _, firsts, number = np.unique(kinds[merged], return_index=True, return_inverse=True)
        self.followed[merged] = merged[firsts][number]
        leaders = [own[self.followed[own] == own] for own in inside]
        # What each name stands for, one name after another.
        self._named = np.concatenate([np.arange(count), *leaders])
        self._counts = np.append(np.ones(count, np.int64), list(map(len, leaders)))
        self._first = np.cumsum(self._counts) - self._counts

    @property
    def peak_bits(self) -> Column:
        return self._peak_bits[self.followed]

    def change(self, changes: Column) -> Column:
        """Takes rows of (time, `Occupied.name`, bits), and returns them with memories for names."""
        if not len(changes):
            return changes
        if self._first is not None:
            counts = self._counts[changes[:, 1]]
            changes = np.repeat(changes, counts, axis=0)
            within = np.arange(len(changes)) - np.repeat(np.cumsum(counts) - counts, counts)
            changes[:, 1] = self._named[self._first[changes[:, 1]] + within]
        # A slot can be freed and claimed again in one instant, and the threads that do so may run
        # in either order. What is freed counts first, so that the slot is not counted twice.
        time, memory, bits = changes.T
        _, memory, bits = changes[np.lexsort((bits, time, memory))].T
        memories, starts = np.unique(memory, return_index=True)
        running = np.cumsum(bits)
        before = self.held_bits[memories] - (running - bits)[starts]
        peaks = before + np.maximum.reduceat(running, starts)
        self._peak_bits[memories] = np.maximum(self._peak_bits[memories], peaks)
        self.held_bits[memories] += np.add.reduceat(bits, starts)
        return changes
