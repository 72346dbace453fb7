"""An `Operation` node of a mapping."""

from dataclasses import replace

from comet_sim.formats.mapping.context import Context
from comet_sim.formats.values import Table, Value
from comet_sim.spec.mapping import MATRIX_TYPES, VECTOR_TYPES, Entry, Step
from comet_sim.spec.unit import UnitType


def read_step(table: Table, context: Context, entries: tuple[Entry, ...]) -> Step:
    """`entries` are those of the leaf above."""
    unit_name = entries[0].child
    level = context.hardware.levels.get(unit_name)
    if level is None or not isinstance(level.type, UnitType):
        units = ", ".join(name for name, at in context.hardware.levels.items() if at.is_compute)
        cause = f"the tile above this operation has the child {unit_name}, which cannot compute"
        raise table.value.error(cause, f"The compute units are: {units}.")
    operation = context.problem.operations[
        table["name"].choice(context.problem.operations, "operation")
    ]
    what = f"tensor of {operation.name}"
    for item in table.items("tensors"):
        item.choice(operation.tensors, what)
    steps = {
        value.holding(key).choice(operation.tensors, what): context.extents(value)
        for key, value in table["TileSteps"].entries()
    }
    for name in operation.tensors:
        if name not in steps:
            cause = f"the TileSteps of {operation.name} lack its tensor {name}"
            raise table["TileSteps"].error(cause, f"Add a line such as `{name}: M=4 N=64`.")
    if "Scale" in table:
        context.warn_once(table, "`Scale` has no effect, as in COMET; `precision` sets the bits")
        for _, scale in table["Scale"].entries() if table["Scale"].is_map else ():
            context.constants.name(str(scale.content))
    step = Step(
        number=context.nodes,
        operation=operation.name,
        type=_type(table["type"], unit_name, level.type),
        primitive=context.extents(table["TilePrimitive"]),
        tile_steps=steps,
        place=table.place,
        operand_dtypes=tuple(e.dtype for e in entries if e.tensor in operation.inputs),
    )
    if level.type.products_only and step.type not in MATRIX_TYPES:
        context.warn_once(
            table,
            f"{operation.name} has the type {step.type}, but {unit_name} is a matrix unit: it is "
            "timed as a product and counts no MACs. Use `type: GEMM`, or a vector unit",
        )
    with table.table("compute_attributes") as attributes:
        return _with_attributes(step, attributes, context, level.type)


def _type(value: Value, unit_name: str, unit: UnitType) -> str:
    parts = [
        value.holding(part).choice((*MATRIX_TYPES, *VECTOR_TYPES), "operation type")
        for part in value.text().split("+")
    ]
    matrix = next((part for part in parts if part in MATRIX_TYPES), None)
    if matrix and len(parts) > 1:
        raise value.error(f"{matrix} cannot be joined by +", "Make it an operation of its own.")
    if matrix and unit.is_vector:
        cause = f"{unit_name} is a vector unit, which cannot run a {value.text()}"
        raise value.error(cause, "Name a matrix unit as the child of the tile above.")
    return "+".join(parts)


def _with_attributes(step: Step, table: Table, context: Context, unit: UnitType) -> Step:
    dims = tuple(
        context.dimension(context.letters(item)) for item in table.items("reduction_dimensions")
    )
    factors = tuple(
        context.constants.integer(item.text(), item) for item in table.items("reduction_factors")
    )
    if len(dims) != len(factors):
        cause = f"there are {len(dims)} reduction_dimensions and {len(factors)} reduction_factors"
        raise table.value.error(cause, "Give one factor for each dimension.")
    if unit.streams and factors and factors[-1] not in step.primitive.values():
        primitive = " ".join(f"{dim}={extent}" for dim, extent in step.primitive.items())
        raise table["reduction_factors"].error(
            f"the array streams {factors[-1]} rows, but its TilePrimitive is {primitive}",
            f"Set the reduction factor to the primitive's {dims[-1]}.",
        )
    return replace(
        step,
        reduction_dims=dims,
        reduction_factors=factors,
        rmw=table.flag("rmw", False),
        specd=table.flag("specd", False),
    )
