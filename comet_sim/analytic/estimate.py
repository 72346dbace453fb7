"""COMET's estimate of a job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from comet_sim.analytic.comet.checks import check_factors, check_fit
from comet_sim.analytic.comet.costs import CollectiveCost, TileCost
from comet_sim.analytic.comet.energy import NETWORK, Account, account_of
from comet_sim.analytic.comet.extents import Sizes, measure
from comet_sim.analytic.comet.nodes import Pricer
from comet_sim.analytic.comet.repeats import Counted, count_nodes, printed_cycles
from comet_sim.analytic.comet.scope import ignored_keys, priced_workload
from comet_sim.errors import InputError
from comet_sim.plan.build import plan
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job


class NodeEstimate(NamedTuple):
    """COMET's figures for one node of the mapping.

    `cycles` and the stalls are for one execution. The other figures are totals over all executions.
    """

    number: int
    # "temporal", "spatial", "leaf" or "collective".
    kind: str
    name: str
    # The unit of a leaf, and otherwise the memory that holds its data.
    level: str
    depth: int
    cycles: int
    # None for a temporal tile, whose loop is counted by the nodes beneath it.
    repeats: int | None
    # The first fetches and last drains.
    compulsory_stall_cycles: int
    # Transfers that overrun the work that should hide them.
    optional_stall_cycles: int
    # Its part of `Estimate.cycles`.
    total_cycles: int
    energy_pj: float
    # Read and written, at both ends.
    traffic_bytes: float


class Estimate:
    """What COMET would print for a job. All but its two totals are worked out when read."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._sizes = _checked_sizes(job)
        self._nodes = _priced(job, self._sizes)
        # COMET's `Total Cycles`.
        self.cycles = sum(map(printed_cycles, self._nodes))
        # The cost of the root: another number, and the closer in meaning to a latency.
        self.root_cycles = self._nodes[0].cost.cycles

    def __repr__(self) -> str:
        return f"<Estimate: root_cycles {self.root_cycles:,}, cycles {self.cycles:,}>"

    @cached_property
    def _accounts(self) -> list[Account]:
        return [account_of(self._job.hardware, node) for node in self._nodes]

    @cached_property
    def nodes(self) -> tuple[NodeEstimate, ...]:
        return tuple(map(_summary, self._nodes, self._accounts))

    @cached_property
    def energy_by_level(self) -> dict[str, float]:
        """The energy in pJ, by row of COMET's table."""
        energy: dict[str, float] = defaultdict(float)
        for account in self._accounts:
            for row, energy_pj in account.energy_pj.items():
                energy[row] += energy_pj
        return dict(sorted(energy.items()))

    @cached_property
    def traffic_bytes(self) -> dict[str, dict[str, float]]:
        """By level, the bytes that COMET counts as "read" from it and as "write" into it."""
        levels = self._job.hardware.levels.values()
        traffic = {lv.name: {"read": 0.0, "write": 0.0} for lv in levels if not lv.is_compute}
        for account in self._accounts:
            for (level, written), size in account.traffic_bytes.items():
                traffic[level]["write" if written else "read"] += size
        return traffic

    @property
    def ideal_cycles(self) -> dict[str, int]:
        """Each operation's cycles if it were spread over every unit."""
        return {operation: cycles for operation, _, cycles in _ideal(self._job, self._nodes)}

    @property
    def utilization(self) -> dict[str, float]:
        """Ideal cycles over `root_cycles`, by unit. COMET's figure can be above 1."""
        shares: dict[str, float] = defaultdict(float)
        for _, unit, cycles in _ideal(self._job, self._nodes):
            shares[unit] += cycles
        return {unit: cycles / (self.root_cycles or 1) for unit, cycles in shares.items()}

    @property
    def extensions(self) -> tuple[str, ...]:
        """What COMET itself cannot price, and this estimate does by extending its formulas."""
        return _extensions(self._nodes, self._sizes)

    @property
    def energy_pj(self) -> float:
        return sum(self.energy_by_level.values())

    @property
    def noc_energy_pj(self) -> float:
        return sum(energy for row, energy in self.energy_by_level.items() if NETWORK in row)

    @property
    def lower_bound_cycles(self) -> int | None:
        """A time that no simulation beats; None if the simulator refuses the mapping."""
        return self._bound[0]

    @property
    def warnings(self) -> tuple[str, ...]:
        ignored = ignored_keys(self._job.hardware, self._job.workloads[0].mapping)
        return (*self._job.warnings, *ignored, *self._bound[1])

    @cached_property
    def _bound(self) -> tuple[int | None, tuple[str, ...]]:
        # The bound expands the whole machine, which COMET's figures have no need of.
        from comet_sim.analytic.bound import lower_bound_cycles

        try:
            return lower_bound_cycles(self._job), ()
        except InputError as error:
            return None, (
                f"there is no lower bound, as the simulator refuses the mapping: {error}",
            )

    def to_dict(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "root_cycles": self.root_cycles,
            "lower_bound_cycles": self.lower_bound_cycles,
            "energy_pj": self.energy_pj,
            "noc_energy_pj": self.noc_energy_pj,
            "energy_by_level": self.energy_by_level,
            "traffic_bytes": self.traffic_bytes,
            "ideal_cycles": self.ideal_cycles,
            "utilization": self.utilization,
            "nodes": [node._asdict() for node in self.nodes],
            "extensions": list(self.extensions),
            "warnings": list(self.warnings),
        }


def price(job: Job) -> list[Counted]:
    """Every node of the job's mapping with its cost and its repeats, in file order."""
    return _priced(job, _checked_sizes(job))


def _priced(job: Job, sizes: Sizes) -> list[Counted]:
    (workload,) = job.workloads
    return count_nodes(Pricer(job.hardware, workload.problem, sizes).tile(workload.mapping))


def _checked_sizes(job: Job) -> Sizes:
    workload = priced_workload(job)
    sizes = measure(job.hardware, workload.problem, workload.mapping)
    check_factors(workload.problem, workload.mapping, sizes)
    if workload.mapping.fit_live:
        plan(job.hardware, workload)
    else:
        check_fit(job.hardware, workload.mapping, sizes)
    return sizes


def estimate(job: Job) -> Estimate:
    """Prices a job with COMET's analytical model. Raises InputError where that cannot be done."""
    return Estimate(job)


def _summary(node: Counted, account: Account) -> NodeEstimate:
    cost = node.cost
    compulsory = optional = 0
    if isinstance(cost, CollectiveCost):
        kind, level = "collective", cost.node.level
        name = f"{cost.node.type} of {cost.node.tensor} at {level}"
    else:
        if step := cost.node.step:
            kind, level = "leaf", cost.node.entries[0].child
            name = f"{step.operation} on {level}"
        else:
            kind = "temporal" if cost.node.temporal else "spatial"
            level = cost.node.entries[0].target
            name = f"{kind} tile at {level}"
        compulsory = sum([group.up + group.down for group in cost.groups])
        optional = sum([group.stall_cycles for group in cost.groups])
    return NodeEstimate(
        cost.node.number,
        kind,
        name,
        level,
        node.depth,
        cost.cycles,
        node.repeats,
        compulsory,
        optional,
        printed_cycles(node),
        sum(account.energy_pj.values()),
        sum(account.traffic_bytes.values()),
    )


def _ideal(job: Job, counted: Sequence[Counted]) -> Iterator[tuple[str, str, int]]:
    """(operation, unit, cycles) for each leaf, if its work were spread over every unit."""
    problem = job.workloads[0].problem
    for cost, *_ in counted:
        if isinstance(cost, TileCost) and cost.primitive and (step := cost.node.step):
            unit = cost.node.entries[0].child
            dims = problem.operations[step.operation].declared_dims
            primitives = prod([problem.sizes[dim] for dim in dims]) // cost.primitive.volume
            cycles = primitives * cost.primitive.latency // _on_chip(job.hardware, unit)
            yield step.operation, unit, cycles


def _on_chip(hardware: Hardware, unit: str) -> int:
    parents = [
        hardware.instances(parent) for parent, child in hardware.connections if child == unit
    ]
    return hardware.fanouts[unit][-1] * max(parents)


def _extensions(counted: Sequence[Counted], sizes: Sizes) -> tuple[str, ...]:
    found, joined = [], []
    for node in counted:
        cost = node.cost
        if isinstance(cost, CollectiveCost):
            found.append(cost.exchange.crossing.extension)
            continue
        found += [stream.crossing.extension for stream in cost.streams]
        if node.top and node.depth > 1:
            found.append("stages that run one after another, as the sum of their estimates")
        if cost.node.fit_live:
            found.append("tiles that fit by what is live at once (`fit: live`)")
        if (step := cost.node.step) and "+" in step.type:
            joined.append(step.type)
    if joined:
        found.append(f"{', '.join(dict.fromkeys(joined))}, as the sum of the parts")
    if sizes.unstated:
        found.append(
            f"TileSteps without {', '.join(sorted(sizes.unstated))}, which COMET would take as 0"
        )
    return tuple(dict.fromkeys(filter(None, found)))
