"""A run's mapping in a few lines."""

from collections.abc import Iterable, Mapping

from comet_sim.program.instructions import Label
from comet_sim.program.program import LoopNest
from comet_sim.report.tasks import title


def mapping_lines(nests: Iterable[LoopNest], weights: Mapping[str, float], most: int) -> list[str]:
    """A line for each set of operations that share their loops, in the order in which they run.

    If there are more than `most`, those are kept whose operations have the largest `weights`.
    """
    alike: dict[object, list[LoopNest]] = {}
    for nest in nests:
        alike.setdefault((nest.group, nest.tiles), []).append(nest)

    def weight(nest: LoopNest) -> float:
        return weights.get(_name(nest), 0)

    sets = [sorted(same, key=weight, reverse=True) for same in alike.values()]
    ranked = sorted(sets, key=lambda same: sum(map(weight, same)), reverse=True)
    lines = [_line(same) for same in sets if same in ranked[:most]]
    hidden = sum(map(len, ranked[most:]))
    return lines + [f"... and {hidden:,} more operations: see --json"] * (hidden > 0)


def _name(nest: LoopNest) -> str:
    return title(Label(nest.operation, "compute", group=nest.group))


def _line(same: list[LoopNest]) -> str:
    first = same[0]
    names = _name(first) + (f" and {len(same) - 1} more" if same[1:] else "")
    steps = [
        f"{_factors(loops)} over {over}" if over else f"for {_factors(loops)}"
        for over, loops in first.tiles
    ]
    tile = _factors(pair for pair in first.extents if pair[1] > 1) or "of one point"
    return f"{names}: {', '.join([*steps, f'tile {tile}'])}"


def _factors(pairs: Iterable[tuple[str, int]]) -> str:
    return " ".join(f"{dim}={count}" for dim, count in pairs)
