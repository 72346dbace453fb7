"""What COMET's model can price, and the message for what it cannot."""

from dataclasses import fields

from comet_sim.errors import NOWHERE, SIMULATE_INSTEAD, InputError, Place
from comet_sim.spec.hardware import CHIPS, Connection, Hardware, MemoryType
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.mapping import Collective, Step, Tile, walk
from comet_sim.spec.network import Topology
from comet_sim.spec.unit import UnitType

_COLLECTIVES = ("broadcast", "reduction", "allreduce", "gather", "allgather", "scatter")
_COMET_MESH = Topology()
# The figures of the hardware that only the simulator reads.
_SIMULATOR_ONLY = {
    *("half_duplex", "access_latency", "dataflow", "mac_energy_pj", "efficiency", "op_cycles"),
    *("op_energy_pj", "link_bw", "link_energy_pj", "endpoint_latency", "issue_cycles"),
    *("rate_by_dtype", "energy_by_dtype", "tile_cycles", "output_tile_cycles", "overlap_loads"),
    *("load_rows_per_cycle", "block_rows", "block_cols"),
    *("static_power_mw", "launch_cycles", "cache_bytes"),
}
# What a refusal calls work of these kinds.
_UNPRICED_WORK = {
    "scenario": "a scenario, since it knows nothing of contention",
    "trace": "a recorded trace",
}


def unpriced(what: str, place: Place = NOWHERE) -> InputError:
    return InputError(f"COMET's model cannot price {what}", place, SIMULATE_INSTEAD)


def priced_workload(job: Job) -> Workload:
    """The job's one workload, if it uses nothing that COMET lacks."""
    if job.served:
        raise unpriced("a request to a whole model")
    if others := [each.kind for each in job.work if not isinstance(each, Workload)]:
        raise unpriced(_UNPRICED_WORK.get(others[-1], "a kernel, which has no mapping"))
    if not job.workloads:
        raise InputError(
            "there is nothing to estimate", remedy="Give a problem, or name a --workload."
        )
    if job.hardware.chips > 1:
        raise unpriced(f"a system of {job.hardware.chips} chips")
    if len(job.workloads) > 1:
        raise unpriced(f"{len(job.workloads)} mappings in one run, as a whole model has")
    for link in job.hardware.connections.values():
        if link.topology != _COMET_MESH:
            raise unpriced(f"the network of {link.child}, which is not a plain mesh", link.place)
    (workload,) = job.workloads
    if workload.clusters:
        raise unpriced("a workload that is confined to some of the clusters")
    if workload.mapping.pad:
        raise unpriced("a padded mapping (`pad`)", workload.mapping.place)
    for operation in workload.problem.operations.values():
        if operation.carry:
            raise unpriced(f"the state that {operation.name} carries (`carry`)", operation.place)
        if operation.causal:
            raise unpriced(f"the mask of {operation.name} (`causal`)", operation.place)
    for node in walk(workload.mapping):
        if isinstance(node, Collective):
            _check_collective(node)
        elif isinstance(node, Tile):
            _check_tile(node)
    return workload


def _check_collective(node: Collective) -> None:
    if node.type not in _COLLECTIVES:
        raise unpriced(f"a collective of type `{node.type}`", node.place)
    if CHIPS in (*node.source_levels, *node.destination_levels):
        raise unpriced("a collective among chips", node.place)


def _check_tile(tile: Tile) -> None:
    keys = [key for key in tile.uneven_keys if key not in ("remainder", "tile_size")]
    if keys := keys + ([] if tile.multicast else ["multicast"]):
        raise unpriced(f"a mapping with the key `{keys[0]}`", tile.place)
    if tile.entries[0].target == CHIPS:
        raise unpriced("work that is spread over chips", tile.place)
    if not tile.temporal and any(
        isinstance(child, Step) or (isinstance(child, Tile) and not child.temporal)
        for child in tile.children
    ):
        raise unpriced("a spatial tile with no temporal tile beneath it", tile.place)


def ignored_keys(hardware: Hardware, root: Tile) -> list[str]:
    """A warning for the keys that change the simulation, but that COMET does not read."""
    parts: list[tuple[str, Hardware | MemoryType | UnitType | Connection]] = [("", hardware)]
    parts += [(f"{name}.", level.type) for name, level in hardware.levels.items()]
    parts += [(f"{link.child}.", link) for link in hardware.connections.values()]
    keys = [
        owner + key.name
        for owner, part in parts
        for key in fields(part)
        if key.name in _SIMULATOR_ONLY and getattr(part, key.name) not in (key.default, {})
    ]
    for node in walk(root):
        if isinstance(node, Collective) and (node.algorithm != "auto" or node.chunks > 1):
            keys.append(f"the algorithm of the {node.type} of {node.tensor}")
    if root.remainder:
        keys.append(f"that the last tiles of {', '.join(root.remainder)} are smaller")
    listed = ", ".join(dict.fromkeys(keys))
    return [f"COMET's model ignores {listed}; only the simulation uses that."] if keys else []
