"""Chooses where to cut a problem into stages, and the dataflow of each."""

from collections.abc import Callable, Iterator
from math import inf, prod
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import DATAFLOWS
from comet_sim.mapper.builder.choice import Choice, Stage
from comet_sim.mapper.builder.cost import StageCost
from comet_sim.mapper.builder.descent import best_stage, merit
from comet_sim.mapper.builder.fusion import Run, parts
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.spec.collective import AUTO

# In the order in which they are tried. A gather is never the quickest, so it must be asked for.
_TRIED = ("flash", "unfused", "rows", "distributed", "split-k")
# Looks at the cost model for a stage that is taken: more as its work doubles, between two limits.
_FEWEST_LOOKS, _MOST_LOOKS, _LOOKS_A_DOUBLING, _SMALL_POINTS = 60, 600, 90, 2**22
# No other dataflow is tried for a stage that is within this of its lower bound.
_GOOD_ENOUGH = 1.06
# A part of the effort cannot tell two dataflows apart whose merits are within this ratio.
_TOO_CLOSE = 1.2


class Found(NamedTuple):
    merit: float
    stages: tuple[Stage, ...]
    groups: tuple[FusedGroup, ...]
    # Of the stage that fits worst.
    cost: StageCost


class Heuristic:
    def __init__(
        self, chains: list[Run], group: Callable[[Run, str], FusedGroup], share: float
    ) -> None:
        self.chains = chains
        self.group = group
        self.share = share
        self._found: dict[tuple[FusedGroup, bool], Found] = {}

    def dataflows(self) -> list[str]:
        """Those that mean something for this problem."""
        return [name for name in DATAFLOWS if any(self.takes(run, name) for run in self.chains)]

    def takes(self, run: Run, dataflow: str) -> bool:
        if any(operation.carry for operation in run):
            return dataflow == "flash"
        if dataflow == "partly-fused":
            return 1 < len(parts(run)) < len(run)
        return dataflow == "unfused" or self.group(run, dataflow).applies

    def choose(self, dataflow: str) -> Choice:
        """Chains for which the dataflow means nothing get their quickest."""
        if dataflow not in (AUTO, "fused", *self.dataflows()):
            remedy = f"Its dataflows are: {', '.join((AUTO, *self.dataflows()))}."
            raise InputError(
                f"the dataflow {dataflow} does not apply to this problem", remedy=remedy
            )
        found = _chained([self._chain(run, dataflow) for run in self.chains])
        found = _chained([self._stage(group, taken=True) for group in found.groups])
        if found.cost.fullness > 1:
            raise self._refusal(found.cost, dataflow)
        return Choice(found.stages)

    def cuts(self, run: Run, dataflow: str) -> Iterator[list[tuple[Run, str]]]:
        """Each way to run a chain, or with a named dataflow each way that deserves the name."""
        if dataflow == "unfused" and self.takes(run, dataflow):
            yield [((operation,), dataflow) for operation in run]
        elif dataflow in _TRIED or dataflow == "gather":
            yield from [[(run, dataflow)]] if self.takes(run, dataflow) else self.cuts(run, AUTO)
        else:
            if dataflow != "partly-fused" or not self.takes(run, dataflow):
                yield from ([(run, name)] for name in self._styles(run, ("gather",)))
            if self._cuttable(run):
                yield from self._products(parts(run))

    def _products(self, runs: list[Run]) -> Iterator[list[tuple[Run, str]]]:
        for head in self.cuts(runs[0], AUTO):
            yield from (head + tail for tail in (self._products(runs[1:]) if runs[1:] else [[]]))

    def _chain(self, run: Run, dataflow: str) -> Found:
        if dataflow in (AUTO, "fused") or not self.takes(run, dataflow):
            return self._quickest(run, always_fuse=dataflow == "fused")
        if dataflow == "unfused":
            return _chained([self._stage(self.group((each,), dataflow)) for each in run])
        if dataflow == "partly-fused":
            return _chained([self._quickest(part, always_fuse=True) for part in parts(run)])
        return self._stage(self.group(run, dataflow))

    def _styles(self, run: Run, more: tuple[str, ...] = ()) -> list[str]:
        return [name for name in (*_TRIED, *more) if self.group(run, name).applies]

    def _cuttable(self, run: Run) -> bool:
        return len(run) > 1 and not any(operation.carry for operation in run)

    def _quickest(self, run: Run, always_fuse: bool) -> Found:
        best = Found(inf, (), (), StageCost(inf, inf, ""))
        for name in self._styles(run):
            if not _within(best, self._bound(run)):
                best = self._better(best, self._stage(self.group(run, name)))
        if not self._cuttable(run) or (always_fuse and best.cost.fullness <= 1):
            return best
        if _within(best, sum(map(self._bound, parts(run)))):
            return best
        apart = _chained([self._quickest(part, always_fuse) for part in parts(run)])
        return apart if apart.merit < best.merit or best.cost.fullness > 1 else best

    def _better(self, one: Found, other: Found) -> Found:
        """Close dataflows get the full effort first, where that is quick: for a lone operation."""
        alone = sum(map(len, self.chains)) == 1
        low, high = sorted((one, other), key=lambda found: found.merit)
        if high.merit > _TOO_CLOSE * low.merit or low.cost.fullness > 1 or not alone:
            return low
        return min(low, high, key=lambda found: self._stage(found.groups[0], taken=True).merit)

    def _stage(self, group: FusedGroup, *, taken: bool = False) -> Found:
        """A stage that is only weighed against others gets a part of the effort."""
        if (group, taken) not in self._found:
            points = max(map(group.problem.points, group.run))
            looks = _FEWEST_LOOKS + _LOOKS_A_DOUBLING * (points // _SMALL_POINTS).bit_length()
            looks = min(looks, _MOST_LOOKS) // (1 if taken else 3 * len(self.chains))
            start = self._stage(group).stages[0] if taken else None
            stage, cost = best_stage(group, self.share, looks, start)
            self._found[group, taken] = Found(merit(cost), (stage,), (group,), cost)
        return self._found[group, taken]

    def _bound(self, run: Run) -> float:
        """The cycles to read each input once, to write each result, or to compute at peak."""
        group = self.group(run, "rows")
        hardware, spine = group.summary.hardware, group.spine
        busy: dict[object, float] = dict.fromkeys((False, True, *(w.unit for w in group.works)), 0)
        moved = {name: tensor.dims for op in run for name, tensor in op.tensors.items()}
        for name, dims in moved.items() if spine[1:] else ():
            if (up := name in group.kept) or name not in group.made:
                size_bytes = prod(group.sizes[dim] for dim in dims) * group.bits(name) / 8
                busy[up] += size_bytes * group.summary.pipe(spine[0], spine[1], up).together
        for work in group.works:
            unit = hardware.unit(work.unit)
            points = prod(group.sizes[dim] for dim in work.operation.dims)
            if work.type == "gemm":
                cycles = points / unit.peak_macs_per_cycle()
            else:
                cycles = unit.elementwise_cost(work.type, points).cycles
            busy[work.unit] += cycles / prod(group.fanouts) / (2 if work.operation.causal else 1)
        return max(busy.values())

    def _refusal(self, cost: StageCost, dataflow: str) -> InputError:
        fixed = self.group(self.chains[0], "rows").fixed
        subject = "mapping" if dataflow in (AUTO, "fused") else f"{dataflow} mapping"
        cause = f"no {subject} {'meets the constraints' if fixed else 'fits'}"
        remedy = "Use dataflow=auto" if subject != "mapping" else "Use fewer bits"
        if cost.fullest:
            cause += (
                f": its smallest tiles need {cost.fullness:.3g} times what {cost.fullest} holds"
            )
            remedy += f", or a larger {cost.fullest}"
        return InputError(cause, remedy=f"{remedy}{', or fix fewer factors' if fixed else ''}.")


def _within(found: Found, bound_cycles: float) -> bool:
    return found.cost.fullness <= 1 and found.cost.cycles <= _GOOD_ENOUGH * bound_cycles


def _chained(founds: list[Found]) -> Found:
    return Found(
        sum(found.merit for found in founds),
        tuple(stage for found in founds for stage in found.stages),
        tuple(group for found in founds for group in found.groups),
        max((found.cost for found in founds), key=lambda cost: cost.fullness),
    )
