"""A `CollectiveOperation` node of a mapping."""

from math import prod

from comet_sim.errors import InputError
from comet_sim.formats.dtypes import read_precision
from comet_sim.formats.mapping.context import Context
from comet_sim.formats.values import Table
from comet_sim.spec.collective import AUTO, MOST_CHUNKS, algorithm_named, kind_named
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Collective

_REDUCTION_OPS = {"add": "add", "sub": "add", "max": "max", "mult": "mult"}
_REDUCING = ("reduction", "allreduce", "reducescatter")
_WHOLE_TILE = ("broadcast", "reduction", "allreduce")


def read_collective(table: Table, context: Context) -> Collective:
    kind = kind_named(table.text("type"), table["type"].place)
    memories = [name for name, level in context.hardware.levels.items() if not level.is_compute]
    level = table["target"].choice(memories, "memory level")
    if "child" in table and table["child"].choice(context.levels, "level") != level:
        cause = f"the target of this {kind} is {level}, but its child is {table.text('child')}"
        raise table["child"].error(cause, "A collective stays on one level: name it twice.")
    sources, destinations = (
        tuple(item.choice([*memories, CHIPS], "memory level") for item in table[key].items())
        for key in ("src", "dest")
    )
    tensor = table["in_tensor"].choice(context.tensors, "tensor")
    if "out_tensor" in table and table["out_tensor"].choice(context.tensors, "tensor") != tensor:
        cause = f"a collective works in place, but this one turns {tensor} into another tensor"
        raise table["out_tensor"].error(cause, f"Write `out_tensor: {tensor}`, and read that.")
    needs_dimension = kind not in _WHOLE_TILE or "dimension" in table
    reduction_op = ""
    if "reduction_op" in table:
        reduction_op = _REDUCTION_OPS[table.choice("reduction_op", _REDUCTION_OPS)]
    elif kind in _REDUCING:
        table.warn(f"this {kind} has no `reduction_op`, so COMET's model prices no arithmetic")
    algorithm = table.get("algorithm")
    collective = Collective(
        number=context.nodes,
        type=kind,
        level=level,
        source_levels=sources,
        destination_levels=destinations,
        dimension=context.dimension(table["dimension"]) if needs_dimension else "",
        tensor=tensor,
        dtype=(
            read_precision(table["precision"])
            if "precision" in table
            else context.default_precision(table)
        ),
        reduction_op=reduction_op,
        tag=table.text("tag", ""),
        spatial_factor=table.integer("spatial_factor", 0),
        wb_output=table.flag("wb_output", False),
        algorithm=algorithm_named(algorithm.text(), algorithm.place) if algorithm else AUTO,
        chunks=table.integer("chunks", 1, least=1, most=MOST_CHUNKS),
        place=table.place,
    )
    _check_parties(collective, context.hardware)
    return collective


def _check_parties(node: Collective, hardware: Hardware) -> None:
    """Refuses a gather or scatter with one participant, and a collective with no links to use."""

    def count(levels: tuple[str, ...]) -> int:
        return prod(
            hardware.chips if name == CHIPS else hardware.fanouts[name][-1] for name in levels
        )

    if node.type == "gather" and count(node.source_levels) == 1:
        remedy = "Name a level with several instances in `src`, or remove the gather."
        raise InputError("this gather has a single source", node.place, remedy)
    if node.type == "scatter" and count(node.destination_levels) == 1:
        remedy = "Name a level with several instances in `dest`, or remove the scatter."
        raise InputError("this scatter has a single destination", node.place, remedy)
    link = hardware.uplink(node.level)
    among_chips = {*node.source_levels, *node.destination_levels} == {CHIPS}
    if link and not link.link_transfers and not among_chips:
        raise InputError(
            f"this {node.type} is among the instances of {node.level}, which are not linked",
            node.place,
            f"Give {node.level} `link_transfers: true` ({link.place}).",
        )
