"""A model's file as workloads that run one after another."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.frontends.grouping.groups import FusionGroup, group
from comet_sim.frontends.grouping.problem import GroupProblem, pose
from comet_sim.frontends.mlir.source import read_module
from comet_sim.frontends.mlir.tosa.read import read_model, skipped
from comet_sim.loading.model_memory import held_values
from comet_sim.mapper.builder.build import Built, build
from comet_sim.plan.build import plan
from comet_sim.plan.held import Held, fullest, held_in_root
from comet_sim.plan.root import check_root
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload


def load_model(
    path: Path,
    hardware: Hardware,
    constants: Mapping[str, object],
    *,
    function: str | None = None,
    fuse: bool = True,
    skip_unknown: bool = False,
) -> Job:
    """Groups the operations of a .mlir model, and builds a mapping for each distinct group."""
    graph, _, unused = read_model(read_module(path), constants, function)
    warnings = [*unused, *skipped(graph, skip_unknown)]
    if graph.unsized:
        cause = f"function {graph.function} has dynamic sizes that are not given"
        raise InputError(cause, graph.place, " ".join((graph.how_to_size, *unused)))
    for node in graph.nodes:
        if node.fault and node.understood:
            raise node.fault
    groups = group(graph, fuse)
    if not groups:
        raise InputError(f"function {graph.function} does no work to simulate", graph.place)
    mapped: dict[str, Built] = {}
    held: dict[str, dict[str, Held]] = {}
    stays = []
    workloads: list[Workload] = []
    for found in groups:
        posed = pose(found)
        if (key := repr(posed)) not in mapped:
            mapped[key] = _built(hardware, found, posed)
            warnings += [f"{found.name}: {warning}" for warning in mapped[key].warnings]
            own = mapped[key].workload
            held[key] = held_in_root(hardware, own, plan(hardware, own).statements)
        stays += [(found, held[key])] if held[key] else []
        # Each is mapped onto all the cores and buffers, so no two can run at once.
        after = tuple(workload.name for workload in workloads[-1:])
        workloads.append(replace(mapped[key].workload, name=found.name, after=after))
    at_once = fullest(held_values(graph, stays, hardware.chips)) if stays else {}
    root_bytes = check_root(hardware, at_once.items(), graph.place)
    if hardware.chips > 1 and len(groups) > 1:
        warnings.append(
            "each group is spread over the chips by itself: moving tensors from the chips of one "
            "group to those of the next takes no time here"
        )
    tuned = sum(built.source == "table" for built in mapped.values())
    note = (
        f"function {graph.function}; groups: {len(groups)}; mappings: {tuned} from the tuned "
        f"table, {len(mapped) - tuned} from the heuristic"
    )
    return Job(
        hardware, tuple(workloads), warnings=tuple(warnings), notes=(note,), root_bytes=root_bytes
    )


def _built(hardware: Hardware, found: FusionGroup, posed: GroupProblem) -> Built:
    try:
        return build(hardware, posed.problem, Settings(tensor_dtypes=posed.dtypes))
    except InputError as error:
        cause = f"cannot map {found.name}: {error.cause}"
        raise InputError(cause, found.place, error.remedy) from None
