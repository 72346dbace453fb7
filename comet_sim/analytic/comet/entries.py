"""The figures of each entry of a tile: what moves, to how many children, and how often."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.extents import Key, Shape
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.spec.mapping import Entry, Tile
from comet_sim.spec.problem import Problem


class EntryLoop(NamedTuple):
    """The loop that an entry's transfers run in."""

    # The number of iterations (L).
    length: int
    # The tile changes in every `period`-th iteration (R). Such an iteration is called fresh.
    period: int
    # The iterations that the entry claims for its tile; `length` in all but odd mappings.
    nominal: int

    @property
    def fresh(self) -> int:
        """The number of iterations in which the tile changes (a)."""
        return self.length // self.period

    @property
    def reuse(self) -> int:
        """The number of iterations that use one tile (r)."""
        return max(1, self.nominal * self.period // self.length)


_ONCE = EntryLoop(1, 1, 1)


class Figures(NamedTuple):
    entry: Entry
    key: Key
    # The elements of one child's tile (z).
    elements: int
    written: bool
    # The number of children that are served (s), and of distinct tiles among them (u).
    served: int
    distinct: int
    loop: EntryLoop

    @property
    def bits(self) -> int:
        return self.entry.dtype.size_bits(self.elements)


def figures_of(
    problem: Problem, tile: Tile, shapes: Sequence[Shape], above: Sequence[Figures]
) -> list[Figures]:
    """The figures of each entry of a tile.

    `above` are those of the parent tile, in whose loops a spatial tile runs.
    """
    parents = {} if tile.temporal else {parent.key: parent for parent in above}
    found: list[Figures] = []
    for entry, shape in zip(tile.entries, shapes, strict=True):
        key = entry.tensor, entry.tag
        served = distinct = 1
        if tile.temporal:
            loop = _own_loop(tile.permutation, shape) if shape.factors else _ONCE
        else:
            served = prod(shape.factors.values())
            distinct = prod([shape.factors.get(dim, 1) for dim in shape.dims])
            loop = _inherited_loop(tile, entry, parents.get(key), found)
        written = _is_write(problem, entry)
        found.append(Figures(entry, key, shape.elements, written, served, distinct, loop))
    return found


def _is_write(problem: Problem, entry: Entry) -> bool:
    """Whether an entry moves data upward: an operation's output, or a collective's result."""
    operation = problem.operations.get(entry.tag)
    tensor = operation.tensors.get(entry.tensor) if operation else None
    return tensor is None or tensor.written


def _own_loop(innermost_first: tuple[str, ...], shape: Shape) -> EntryLoop:
    length = prod(shape.factors.values())
    period = 1
    for dim in innermost_first:
        factor = shape.factors.get(dim, 1)
        if factor > 1 and dim in shape.dims:
            return EntryLoop(length, period, length)
        period *= factor
    return EntryLoop(length, length, length)


def _inherited_loop(
    tile: Tile, entry: Entry, parent: Figures | None, earlier: Sequence[Figures]
) -> EntryLoop:
    if parent and parent.entry.target == entry.target:
        return parent.loop
    lender = oddities.lender_of_loop(parent, earlier)
    if lender is None:
        raise unpriced(
            f"a spatial tile whose first tensor, {entry.tensor}, is not in the tile above",
            tile.place,
        )
    return lender.loop._replace(nominal=1)
