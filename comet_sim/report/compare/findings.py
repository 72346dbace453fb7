"""Which of COMET's assumptions fail for one input, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from comet_sim.analytic.bound import ResourceBound
from comet_sim.analytic.comet.costs import CollectiveCost, TileCost
from comet_sim.analytic.comet.nodes import runs_and_singles, tags_of
from comet_sim.analytic.comet.repeats import Counted
from comet_sim.analytic.estimate import Estimate
from comet_sim.program.time import TICKS_PER_CYCLE, whole_cycles
from comet_sim.report.compare.sides import NETWORKS, OTHER, Row, WaterfallStep
from comet_sim.report.report import Report
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.unit import UnitType

# A difference is worth a sentence from this share of the total.
NOTABLE = 0.05


class Evidence(NamedTuple):
    estimate: Estimate
    # What the estimate was made from.
    priced: Sequence[Counted]
    limits: Sequence[ResourceBound]
    report: Report
    steps: Sequence[WaterfallStep]
    nodes: Sequence[Row]
    levels: Sequence[Row]
    hardware: Hardware

    def matters(self, cycles: float) -> bool:
        return abs(cycles) >= NOTABLE * max(self.estimate.root_cycles, self.report.cycles)

    def tiles(self) -> Iterator[tuple[TileCost, int]]:
        """The cost of each tile node, with how often it repeats."""
        return ((n.cost, n.repeats or 0) for n in self.priced if isinstance(n.cost, TileCost))


def findings(evidence: Evidence) -> tuple[str, ...]:
    """The findings, with the gravest first."""
    checks = (
        _below_the_bound,
        _overbooked_units,
        _dropped_children,
        _lost_read_stalls,
        _uncounted_work,
        _partial_sums,
        _collectives,
        _dependencies,
        _routes,
        _contention,
        _two_totals,
        _energy,
    )
    return tuple(sentence for check in checks for sentence in check(evidence))


def _change(new: float, old: float) -> str:
    if new >= 2 * old > 0:
        return f"{new / old:.1f} times as long"
    return f"{abs(new / (old or 1) - 1):.0%} {'longer' if new > old else 'shorter'}"


def _below_the_bound(e: Evidence) -> Iterator[str]:
    totals = {"root cost": e.estimate.root_cycles, "printed total": e.estimate.cycles}
    physical = [limit for limit in e.limits if limit.kind in ("arithmetic", "port", "link")]
    # A reason that holds for any machine is given before one that rests on our model of a leaf.
    for limit in (max(physical), max(e.limits)):
        needed = whole_cycles(limit.cycles)
        below = [f"its {name} is {cycles:,}" for name, cycles in totals.items() if cycles < needed]
        if not below:
            continue
        verdict = "impossible" if limit in physical else "impossible on the simulated machine"
        yield (
            f"COMET's estimate is {verdict}, since it is below the lower bound: {_need(limit)} "
            f"{needed:,} cycles, but {' and '.join(below)}."
        )
        return


def _need(limit: ResourceBound) -> str:
    if limit.kind == "arithmetic":
        return f"the arithmetic of {limit.name} alone takes"
    if limit.kind == "unit":
        return f"with the first fill and last drain of each leaf, {limit.name} is held for"
    if limit.kind == "sequence":
        return f"{limit.name} are bound to run one after another, which takes"
    return (
        f"the {limit.kind} '{limit.name}' has to carry {limit.size_bytes:,.0f} bytes, which at its "
        f"bandwidth of {limit.size_bytes / limit.cycles:g} bytes a cycle takes"
    )


def _overbooked_units(e: Evidence) -> Iterator[str]:
    for unit, share in e.estimate.utilization.items():
        if share > 1:
            yield (
                f"COMET has {unit} {share:.0%} busy, which is more than 100% and so impossible. "
                "That happens where the stages of a pipeline use one unit at the same time, or "
                "where work goes uncounted."
            )


def _dropped_children(e: Evidence) -> Iterator[str]:
    names = {node.number: node.name for node in e.estimate.nodes}
    for tile, _ in e.tiles():
        if tile.node.temporal:
            continue
        sets = runs_and_singles(tile)
        kept = {member.node.number for members in sets for member in members}
        dropped = [
            ([child], "a child of a spatial tile that is bound only as parallel or sharing")
            for child in tile.children
            if child.node.number not in kept
        ]
        listed = {entry.tag for entry in tile.node.entries}
        dropped += [
            (list(members), "sequential children of a spatial tile that lists none of their tags")
            for members in sets
            if len(members) > 1 and not any(listed & tags_of(member) for member in members)
        ]
        for members, why in dropped:
            left_out = ", ".join(names[member.node.number] for member in members)
            yield f"COMET's root cost leaves out {left_out}: it gives no time to {why}."


def _lost_read_stalls(e: Evidence) -> Iterator[str]:
    lost: dict[str, int] = defaultdict(int)
    for tile, repeats in e.tiles():
        for group in (group for group in tile.groups if group.dropped_stall_cycles):
            written = {s.figures.entry.target for s in group.streams if s.figures.written}
            level = next(name for name in e.estimate.traffic_bytes if name in written)
            lost[level] += repeats * group.dropped_stall_cycles
    for level, cycles in lost.items():
        if e.matters(cycles):
            yield (
                f"COMET loses {cycles:,} cycles of read stalls at {level}: the reads take longer "
                "than the work that should hide them, but its model drops the read stalls of a "
                "level that is also written."
            )


def _uncounted_work(e: Evidence) -> Iterator[str]:
    """Findings on work that COMET does not count, judged on the busiest unit of each leaf."""
    done: dict[tuple[int, int], tuple[int, float]] = {}
    for task, times in zip(e.report.trace.tasks, e.report.trace.totals.executions, strict=True):
        if task.label.role == "compute" and times:
            runs, _ = done.get((task.label.node, task.unit), (0, 0))
            done[task.label.node, task.unit] = (
                runs + int(times),
                task.active_ticks / TICKS_PER_CYCLE,
            )
    miscounted: dict[tuple[int, int], list[str]] = defaultdict(list)
    for tile, repeats in e.tiles():
        if not (step := tile.node.step):
            continue
        mine = [found for (node, _), found in done.items() if node == tile.node.number]
        (runs, active), charged = max(mine, default=(0, 0.0)), tile.groups[0].window
        if active != charged and e.matters(runs * (active - charged)):
            yield (
                f"COMET charges {charged:,} cycles of arithmetic for one run of {step.operation}, "
                f"and the unit needs {active:,.0f}. COMET prices one primitive an iteration "
                "whatever TileSteps holds, and finds an array's streamed dimension by its value."
            )
        if runs != repeats and e.matters((runs - repeats) * tile.cycles):
            miscounted[runs, repeats].append(step.operation)
    for (runs, repeats), names in miscounted.items():
        why = "misses a temporal loop that has no spatial tile beneath it"
        if runs < repeats:
            why = "repeats an operation in loops that change nothing for it"
        yield (
            f"COMET counts {repeats:,} runs of {', '.join(names)} on a unit, and there are "
            f"{runs:,}: it {why}."
        )


def _partial_sums(e: Evidence) -> Iterator[str]:
    fetched: dict[tuple[int, str, str], int] = {}
    for (label, tensor, level, access), bits in e.report.counts.bits.items():
        if label.role == "readback" and access == "parent_read":
            fetched[label.node, tensor, level] = bits
    entries = {tile.node.number: tile.node.entries for tile, _ in e.tiles()}
    for (node, tensor, level), bits in fetched.items():
        if not any(entry.rmw for entry in entries[node] if entry.tensor == tensor):
            yield (
                f"Partial sums of {tensor} leave for {level} and have to be read back, "
                f"{bits / 8:,.0f} bytes in all. COMET never reads them back unless `rmw` is set."
            )


def _collectives(e: Evidence) -> Iterator[str]:
    picks = {pick.node: pick.algorithm for pick in e.report.setting.picks}
    for counted, row in zip(e.priced, e.nodes, strict=False):
        cost, simulated = counted.cost, row.simulated.cycles
        if not isinstance(cost, CollectiveCost):
            continue
        charged = row.estimated.cycles
        if e.matters(charged - simulated) and max(charged, simulated) > 1.5 * min(
            charged, simulated
        ):
            how = "Only one instance holds the data, so the simulation has nothing to do"
            if algorithm := picks.get(cost.node.number):
                how = f"Run as `{algorithm}`, it holds {simulated:,.0f} cycles of the critical path"
            yield (
                f"COMET prices the {row.name} (node {row.node}) by a formula for "
                f"{cost.exchange.parties} parties: {counted.repeats:,} x {cost.cycles:,} = "
                f"{charged:,.0f} cycles. {how}."
            )


def _dependencies(e: Evidence) -> Iterator[str]:
    before, step = e.steps[:2]
    if not e.matters(step.change_cycles):
        return
    why = "tasks wait for their data, for buffer space and for their unit"
    if step.change_cycles < 0:
        why = (
            "tiles are fetched ahead across loops and side by side, where COMET starts every "
            "execution of a node with empty buffers and serves its tensors in turn"
        )
    yield (
        f"With COMET's own time for every task, the real schedule is "
        f"{_change(step.cycles, before.cycles)}: {why}."
    )


def _routes(e: Evidence) -> Iterator[str]:
    before, step = e.steps[1:3]
    if not e.matters(step.change_cycles):
        return
    why = "transfers of different tensors share the ports of a memory, and move at a link's rate"
    if step.change_cycles < 0:
        why = (
            "data streams through memories and links at once and collectives run real "
            "algorithms, where COMET adds a network time to a memory time"
        )
    yield f"With real routes and algorithms it is {_change(step.cycles, before.cycles)}: {why}."


def _contention(e: Evidence) -> Iterator[str]:
    before, step = e.steps[2:]
    if step.change_cycles <= 0 or not e.matters(step.change_cycles):
        return
    resources, shares = e.report.setting.resources, e.report.usage.resource_share.tolist()
    share, name = max(
        (share, link.name)
        for link, share in zip(resources, shares, strict=True)
        if link.kind == "link"
    )
    yield (
        f"Contention for links, which COMET does not model, makes the run "
        f"{_change(step.cycles, before.cycles)}. The busiest is '{name}', in use {share:.0%} of "
        "the time."
    )


def _two_totals(e: Evidence) -> Iterator[str]:
    printed, root = e.estimate.cycles, e.estimate.root_cycles
    if not e.matters(printed - root):
        return
    why = "adds up every node, with no credit for overlap or for data that stays in place"
    if printed < root:
        why = "misses repeats of the collectives under a spatial tile, or conflicts on a port"
    yield (
        f"COMET has two latencies here: it prints {printed:,} cycles, and its root costs {root:,}. "
        f"The printed total {why}."
    )


def _energy(e: Evidence) -> Iterator[str]:
    estimated, simulated = e.estimate.energy_pj, e.report.energy.total_pj
    for row in e.levels:
        was, now = row.estimated.energy_pj, row.simulated.energy_pj
        if abs(now - was) <= NOTABLE * max(estimated, simulated):
            continue
        if row.name == NETWORKS:
            why = (
                "COMET's router model skips the top network and counts one cluster; the "
                "simulation prices every byte on every link"
            )
        elif row.name == OTHER:
            why = "COMET has no static power"
        elif row.name in e.estimate.traffic_bytes:
            why = (
                f"COMET counts {row.estimated.traffic_bytes:,.0f} bytes there, and twice those "
                f"marked `rmw`; {row.simulated.traffic_bytes:,.0f} move"
            )
        elif key := _own_energy(e.hardware, row.name):
            why = f"COMET has fixed energies, and does not read this unit's `{key}`"
        else:
            why = "The simulation counts each vector or product that is issued, on every instance"
        yield f"Energy at {row.name} is {now:,.0f} pJ, and COMET has {was:,.0f}. {why}."


def _own_energy(hardware: Hardware, level: str) -> str:
    """The key with which the hardware file prices a unit's work, if it does."""
    unit = hardware.levels[level].type
    if not isinstance(unit, UnitType):
        return ""
    return next((key for key in unit.changed_keys() if key.endswith("_energy_pj")), "")
