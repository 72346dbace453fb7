"""Chooses where to cut a problem into stages, and the dataflow of each.

A rough estimate ranks the ways to run each chain of operations. Those that come near the best are
refined and simulated, and the simulator chooses.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from math import inf, prod, sqrt
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import DATAFLOWS
from comet_sim.mapper.builder.buffers import fit
from comet_sim.mapper.builder.choice import FLASH_DECODING
from comet_sim.mapper.builder.cost import among_chips
from comet_sim.mapper.builder.fusion import Run, parts
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.traffic import between_chips, traffic
from comet_sim.mapper.builder.trials import Budget, Timed, trials_of
from comet_sim.spec.collective import AUTO
from comet_sim.spec.formula import is_contraction

# In the order in which they are tried, which settles ties.
_STYLES = ("flash", FLASH_DECODING, "unfused", "rows", "distributed", "split-k", "gather")
# Another way is not tried if it could gain less than this share of the whole problem's bound.
_NEGLIGIBLE = 0.025
# A way whose rough estimate is over this multiple of the best is not refined.
NEAR = 1.3
# Traffic at the root takes most of the energy. A way with twice that of another, or more, has to
# be this much quicker to be chosen. A search, which is told its goal, goes by time alone.
_TRAFFIC_TOLL = 0.03


class Way(NamedTuple):
    """One way to run some operations: as one stage, or as parts that each have ways."""

    # Roughly, with launches. Infinite if it does not fit.
    cycles: float
    group: FusedGroup | None
    parts: tuple[list["Way"], ...] = ()


class Cutter:
    """For one problem under one split over the chips."""

    def __init__(
        self, chains: list[Run], group: Callable[[Run, str], FusedGroup], budget: Budget
    ) -> None:
        self.chains, self.group = chains, group
        # The errors of many stages tend to cancel, so the builder spares itself their doubts.
        self.budget = budget._replace(doubt=0) if chains[1:] and budget.gain > 0 else budget
        self._known: dict[object, list[Way]] = {}

    def dataflows(self) -> list[str]:
        """Those that mean something for this problem."""
        return [name for name in DATAFLOWS if any(self.takes(run, name) for run in self.chains)]

    def takes(self, run: Run, dataflow: str) -> bool:
        if any(operation.carry for operation in run):
            return dataflow == "flash"
        if dataflow == "partly-fused":
            return 1 < len(parts(run)) < len(run)
        return dataflow == "unfused" or self.group(run, dataflow).applies

    @cached_property
    def bound(self) -> float:
        """About the least cycles of any mapping."""
        return sum(map(self._bound, self.chains))

    def rough_cycles(self, dataflow: str, limit: float = inf) -> float:
        """Infinite as soon as some of the chains show that it is over `limit`."""
        least = list(map(self._bound, self.chains))
        for index in sorted(range(len(least)), key=least.__getitem__, reverse=True):
            if sum(least) > limit:
                return inf
            least[index] = self._ways(self.chains[index], dataflow)[0].cycles
        return sum(least)

    def choose(self, dataflow: str) -> Timed:
        """Chains for which the dataflow means nothing get their quickest."""
        found = []
        # Losses in several chains seldom all reach their limit.
        slack = self.budget.gain * self.rough_cycles(dataflow) / sqrt(len(self.chains))
        for run in self.chains:
            ways = self._ways(run, dataflow)
            found.append(self._quickest(ways, slack if abs(slack) < inf else 0))
            if found[-1].cycles == inf:
                raise self._refusal(ways, dataflow)
        return _in_turn(found)

    def cuts(self, run: Run, dataflow: str) -> Iterator[list[FusedGroup]]:
        """Each way to run a chain, or with a named dataflow each way that deserves the name."""
        yield from ([group] for group in self._wholes(run, dataflow))
        if pieces := self._pieces(run, dataflow):
            yield from self.crossed(pieces)

    def crossed(self, pieces: list[tuple[Run, str]]) -> Iterator[list[FusedGroup]]:
        """The `cuts` of each piece with those of every other."""
        for head in self.cuts(*pieces[0]):
            yield from (head + tail for tail in (self.crossed(pieces[1:]) if pieces[1:] else [[]]))

    def _asked(self, run: Run, dataflow: str) -> str:
        if dataflow in (AUTO, "fused") or self.takes(run, dataflow):
            return dataflow
        return AUTO

    def _wholes(self, run: Run, dataflow: str) -> list[FusedGroup]:
        """The groups that run a chain as one stage."""
        asked = self._asked(run, dataflow)
        styles = {AUTO: _STYLES, "fused": _STYLES, "flash": _STYLES[:2], "partly-fused": ()}
        groups = [self.group(run, name) for name in styles.get(asked, (asked,))]
        groups = [group for group in groups if group.applies]
        # A pinned tile of FlashAttention asks for FlashAttention.
        return [group for group in groups if group.tile_pins] or groups

    def _pieces(self, run: Run, dataflow: str) -> list[tuple[Run, str]]:
        """The chain one step less fused, with the dataflow of each piece, if it may be cut."""
        asked = self._asked(run, dataflow)
        pinned = any(group.tile_pins for group in self._wholes(run, dataflow))
        if len(run) == 1 or pinned or any(operation.carry for operation in run):
            return []
        if asked == "unfused":
            return [((operation,), asked) for operation in run]
        inner = {AUTO: AUTO, "fused": "fused", "partly-fused": "fused"}.get(asked)
        return [(part, inner) for part in parts(run)] if inner else []

    def _ways(self, run: Run, dataflow: str, limit: float = inf) -> list[Way]:
        """Best first. Left out are those that could gain next to nothing, or not beat `limit`."""
        key = tuple(operation.name for operation in run), dataflow, limit
        if key in self._known:
            return self._known[key]
        wholes, ways = self._wholes(run, dataflow), list[Way]()
        # Fusing several products seldom pays but in FlashAttention, so their parts set the pace.
        several = sum(map(is_contraction, run)) > 1 and dataflow != "fused"
        early = [group for group in wholes if group.carried or not several]
        for group in (*early, None, *(group for group in wholes if group not in early)):
            best = min((way.cycles for way in ways), default=inf)
            worth = min(best - _NEGLIGIBLE * self.bound, limit)
            if group is None:
                pieces = [] if dataflow == "fused" and best < inf else self._pieces(run, dataflow)
                if pieces and sum(self._bound(part) for part, _ in pieces) < worth:
                    ways += self._apart(pieces, min(NEAR * best, limit))
            elif self._bound(run, group) < worth and (best == inf or not self._spared(group)):
                shortlist = trials_of(group, self.budget).lists[0]
                if not shortlist.hopeless(min(best, limit)):
                    launch = group.summary.hardware.launch_cycles
                    ways.append(Way(shortlist.rough.cycles + launch, group))
        self._known[key] = sorted(ways, key=lambda way: way.cycles)
        return self._known[key]

    def _spared(self, group: FusedGroup) -> bool:
        """Whether a dataflow gains too seldom to be tried on each of several chains."""
        seldom = ("gather",) if self.budget.width > 1 else ("gather", "split-k", "distributed")
        return bool(self.chains[1:]) and self.budget.gain > 0 and group.dataflow in seldom

    def _apart(self, pieces: list[tuple[Run, str]], limit: float) -> list[Way]:
        """The way that runs the pieces in turn, unless it takes longer than `limit`."""
        each, least = [], [self._bound(part) for part, _ in pieces]
        for index, piece in enumerate(pieces):
            others = sum(least[:index]) + sum(least[index + 1 :])
            each.append(self._ways(*piece, limit - others if limit < inf else inf))
            least[index] = each[-1][0].cycles if each[-1] else inf
            if sum(least) > limit:
                return []
        return [Way(sum(least), None, tuple(each))]

    def _quickest(self, ways: list[Way], slack: float) -> Timed:
        budget = self.budget
        near = [way for way in ways if way.cycles <= NEAR * ways[0].cycles][: budget.rivals]
        # No rival can gain much on a chain that is short in itself.
        toll = partial(self._toll, least=min(map(self._root_cycles, near), default=0))
        if (NEAR - 1) * ways[0].cycles < slack:
            near = near[:1]
        else:
            near.sort(key=lambda way: self._standing(way) * toll(way))
        best, tolled = Timed((), inf), inf
        # If the plan refuses all that are near, the others have their turn.
        for number, way in enumerate((*near, *(way for way in ways if way not in near))):
            if best.stages and (number >= len(near) or time.time() > budget.deadline):
                break
            rival = tolled / toll(way)
            if self._refined(way) * (1 - budget.doubt * best.surprised) < rival - slack:
                if way.group:
                    found = trials_of(way.group, budget).best(way.group, budget, slack, rival)
                else:
                    found = _in_turn([self._quickest(own, slack) for own in way.parts])
                if found.cycles < rival:
                    best, tolled = found, found.cycles * toll(way)
        return best

    def _toll(self, way: Way, least: float) -> float:
        """The multiple of its time at which a way competes, for its traffic beyond `least`."""
        if not least or self.budget.gain <= 0:
            return 1
        return 1 + _TRAFFIC_TOLL * min(1, max(0, self._root_cycles(way) / least - 1))

    def _root_cycles(self, way: Way) -> float:
        if way.group:
            return sum(_once_through(way.group).values())
        return sum(self._root_cycles(own[0]) for own in way.parts)

    def _standing(self, way: Way) -> float:
        """Of two ways with about equal estimates, one that splits no sum is simulated first."""
        split = way.group is not None and bool(way.group.must_spread)
        return self._refined(way) * (1 + _NEGLIGIBLE * split)

    def _refined(self, way: Way) -> float:
        """The estimate of the best that the whole short list holds."""
        if not way.group:
            return sum(self._refined(own[0]) for own in way.parts)
        candidates = trials_of(way.group, self.budget).lists[0].candidates
        launch = way.group.summary.hardware.launch_cycles
        return min((each.cycles for each in candidates), default=inf) + launch

    def _bound(self, run: Run, group: FusedGroup | None = None) -> float:
        """The cycles to launch, and for the slowest of: reading each input once, writing each
        result, working at peak, and the collectives among the chips.
        """
        group = group or self.group(run, "rows")
        hardware = group.summary.hardware
        busy = defaultdict(float, _once_through(group))
        for work in group.works:
            sizes = group.problem.sizes
            share = prod(group.sizes[dim] / sizes[dim] for dim in work.operation.dims)
            points = int(group.problem.points(work.operation) * share)
            unit = hardware.unit(work.unit)
            cycles = unit.least_cost(work.asked.type, points).cycles / unit.speedup(
                work.asked.operands
            )
            cycles /= 1 if unit.is_vector else unit.efficiency
            busy[work.unit] += cycles / prod(group.fanouts) / hardware.fanouts[work.unit][-1]
        for exchange in between_chips(group):
            elements = prod(group.sizes[dim] for dim in exchange.dims)
            size_bytes = elements * group.bits(exchange.tensor) / 8
            busy[exchange] = among_chips(group, exchange.kind, size_bytes)[0]
        return float(max(busy.values())) + hardware.launch_cycles

    def _refusal(self, ways: list[Way], dataflow: str) -> InputError:
        """Names the buffer that the least fused way overfills."""
        while (way := next((w for w in ways if w.parts), ways[0])).group is None:
            ways = max(way.parts, key=lambda own: own[0].cycles)
        trials = trials_of(way.group, self.budget)
        if trials.refusal:
            return trials.refusal
        group, stage = trials.group, trials.lists[0].nearest()
        fullness = fit(Tilings.of(group, [stage]), traffic(group, stage), 1).fullness
        level = max(fullness, key=lambda name: float(fullness[name][0]), default="")
        subject = "mapping" if dataflow in (AUTO, "fused") else f"{dataflow} mapping"
        cause = f"no {subject} {'meets the constraints' if group.fixed else 'fits'}"
        remedy = "Use dataflow=auto" if subject != "mapping" else "Use fewer bits"
        remedy = "Use a smaller query_tile or key_tile" if group.tile_pins else remedy
        if level and (times := fullness[level][0]) > 1:
            cause += f": its smallest tiles need {times:.3g} times what {level} holds"
            remedy += f", or a larger {level}"
        return InputError(cause, remedy=f"{remedy}{', or fix fewer factors' * bool(group.fixed)}.")


@lru_cache(maxsize=256)
def _once_through(group: FusedGroup) -> Mapping[object, float]:
    """The root's cycles to read each input once and write each result, by port."""
    hardware, spine = group.summary.hardware, group.spine
    busy: dict[object, float] = {False: 0, True: 0}
    moved = {name: at for at, op in enumerate(group.operations) for name in op.tensors}
    for name, at in moved.items() if spine[1:] else ():
        if (up := name in group.kept) or name not in group.made:
            size_bytes = group.elements(at, name, group.sizes) * group.bits(name) / 8
            way = up and not hardware.memory(spine[0]).half_duplex
            busy[way] += size_bytes * group.summary.pipe(spine[0], spine[1], up).uncached
    return busy


def _in_turn(found: list[Timed]) -> Timed:
    stages = tuple(stage for timed in found for stage in timed.stages)
    cycles = sum(timed.cycles for timed in found)
    return Timed(stages if cycles < inf else (), cycles)
