"""A model's file as workloads that run one after another."""

from collections.abc import Mapping
from pathlib import Path

from comet_sim.errors import InputError
from comet_sim.frontends.graph import skipped
from comet_sim.frontends.grouping.groups import group
from comet_sim.loading.model_chain import mapped_chain
from comet_sim.loading.model_file import read_graph
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job


def load_model(
    path: Path,
    hardware: Hardware,
    constants: Mapping[str, object],
    *,
    function: str | None = None,
    fuse: bool = True,
    skip_unknown: bool = False,
) -> Job:
    """Groups the operations of a model, and builds a mapping for each distinct group."""
    graph, unused = read_graph(path, constants, function)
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
    chain = mapped_chain(hardware, graph, groups)
    root_bytes = chain.root_bytes()
    mapped = list({id(each): each for each in chain.mapped}.values())
    warnings += [f"{m.name}: {warning}" for m in mapped for warning in m.built.warnings]
    tuned = sum(each.built.source == "table" for each in mapped)
    note = (
        f"function {graph.function}; groups: {len(groups)}; mappings: {tuned} from the tuned "
        f"table, {len(mapped) - tuned} from the heuristic"
    )
    work = tuple(chain.workloads(keep=fuse))
    return Job(hardware, work, warnings=tuple(warnings), notes=(note,), root_bytes=root_bytes)
