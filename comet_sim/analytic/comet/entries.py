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

    # L
    length: int
    # R: the tile changes in every `period`-th iteration, which is called fresh.
    period: int
    # The iterations that the entry claims for its tile; `length` in all but odd mappings.
    nominal: int

    @property
    def fresh(self) -> int:
        """a"""
        return self.length // self.period

    @property
    def reuse(self) -> int:
        """r"""
        return max(1, self.nominal * self.period // self.length)


_ONCE = EntryLoop(1, 1, 1)


class Figures(NamedTuple):
    entry: Entry
    key: Key
    # z
    elements: int
    written: bool
    # s and u: the children that are served, and the distinct tiles among them.
    served: int
    distinct: int
    loop: EntryLoop

    @property
    def bits(self) -> int:
        return self.elements * self.entry.precision_bits


def figures_of(
    problem: Problem, tile: Tile, shapes: Sequence[Shape], above: Sequence[Figures]
) -> list[Figures]:
    """`above` are the figures of the parent tile, whose loops a spatial tile runs in."""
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
    """An entry that is tagged with a collective carries that collective's result upward."""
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
