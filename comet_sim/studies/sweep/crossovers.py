"""Finds where, along one axis of a sweep, one design or dataflow overtakes another."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, permutations
from typing import Any

Row = dict[str, Any]

_FIGURES = ("time_us", "energy_pj")
# The values of these are rival designs, even though they are numbers.
_COUNTS_OF_CHIPS = ("chips", "tp", "pp", "ep")
# Among more rivals than this, only changes of the leader are looked for.
_MOST_PAIRED = 8
# Figures this close are a tie, in which neither is ahead.
_TIE = 1e-3
_DATAFLOW = re.compile(r"mapping from .*?, dataflow ([\w-]+)")


def crossovers(axes: Sequence[str], rows: Sequence[Row]) -> list[Row]:
    """Those in time come before those in energy, and of each, changes of the leader first."""
    ran = [row for row in rows if row["status"] == "ok"]
    scales = [axis for axis in axes if _is_scale(axis, ran)]
    rivals = [a for a in axes if a != "workload" and (a not in scales or a in _COUNTS_OF_CHIPS)]
    scales = scales or [axis for axis in axes if axis == "workload"]
    found: list[Row] = []
    for along, axis in permutations(axes, 2):
        if along in scales and axis in rivals:
            for at, steps in _series(axes, ran, along, axis):
                where = {"axis": axis, "along": along, "at": at}
                found += (where | each for key in _FIGURES for each in _flips(steps, key))
    for along in scales:
        for at, steps in _series(axes, ran, along, ""):
            where = {"axis": "dataflow", "along": along, "at": at}
            found += (where | each for each in _choices_of_the_builder(steps))
    return sorted(found, key=lambda each: (_FIGURES.index(each["figure"]), not each["leads"]))


def _is_scale(axis: str, rows: Sequence[Row]) -> bool:
    """Whether an axis has an order: its values are numbers, or amounts such as `2TB/s`."""
    amounts = all(re.match(r"-?\.?\d", str(row[axis])) for row in rows)
    return amounts and axis not in ("design", "arch", "workload")


def _series(
    axes: Sequence[str], rows: Sequence[Row], along: str, axis: str
) -> Iterator[tuple[Row, dict[Any, dict[Any, Row]]]]:
    """For each setting of the other axes: the rows by their place on `along`, then by `axis`."""
    others = [name for name in axes if name not in (along, axis)]
    if not any(isinstance(row[along], str) for row in rows):
        rows = sorted(rows, key=lambda row: row[along])
    found: dict[tuple[Any, ...], dict[Any, dict[Any, Row]]] = {}
    for row in rows:
        steps = found.setdefault(tuple(row[name] for name in others), {})
        steps.setdefault(row[along], {})[row.get(axis, "")] = row
    return ((dict(zip(others, key, strict=True)), steps) for key, steps in found.items())


def _flips(steps: dict[Any, dict[Any, Row]], figure: str) -> Iterator[Row]:
    values = {at: {name: row[figure] for name, row in own.items()} for at, own in steps.items()}
    names = list({name: 0 for own in values.values() for name in own})
    if len(names) > _MOST_PAIRED:
        names = list({min(own, key=own.__getitem__): 0 for own in values.values()})
    for first, second in combinations(names, 2):
        ahead = [
            (at, (first, second) if own[first] < own[second] else (second, first))
            for at, own in values.items()
            if first in own and second in own and abs(own[first] - own[second]) > _TIE * own[first]
        ]
        for (before, (loser, _)), (after, (winner, _)) in pairwise(ahead):
            if winner != loser:
                leads = values[after][winner] <= (1 + _TIE) * min(values[after].values())
                yield _crossover(figure, winner, loser, [before, after], leads)


def _choices_of_the_builder(steps: dict[Any, dict[Any, Row]]) -> Iterator[Row]:
    """Where the builder, which takes the quickest dataflow, changes to another."""
    notes = ((at, row["mapping"] or "") for at, own in steps.items() for row in own.values())
    chosen = [(at, found[1]) for at, note in notes if (found := _DATAFLOW.match(note))]
    for (before, loser), (after, winner) in pairwise(chosen):
        if winner != loser:
            yield _crossover(_FIGURES[0], winner, loser, [before, after], True)


def _crossover(figure: str, winner: object, loser: object, between: list[Any], leads: bool) -> Row:
    return {"figure": figure, "winner": winner, "loser": loser, "between": between, "leads": leads}
