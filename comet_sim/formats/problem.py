"""Reads the value of `problem`: dimensions, sizes and operations."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from comet_sim.errors import InputError
from comet_sim.formats.constants import Constants
from comet_sim.formats.projection import UNSIZED, read_tensor
from comet_sim.formats.values import Table, Value, brief
from comet_sim.spec.formula import formula_of, is_contraction
from comet_sim.spec.problem import Carry, Causal, Operation, Problem, Tensor

_DIMENSION = re.compile(r"[A-Za-z_]\w*")
_INFINITIES = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf}


def read_problem(value: Value, constants: Constants, warnings: list[str]) -> Problem:
    with value.table(warnings) as table:
        sizes = _sizes(table, constants)
        operations: dict[str, Operation] = {}
        for item in table["operations"].items():
            with item.called("an operation").table(warnings) as fields:
                operation = _operation(fields, sizes, constants)
            if operations.setdefault(operation.name, operation) is not operation:
                raise item.error(f"two operations are called {operation.name}", "Rename one.")
        operations = _with_window_sizes(operations, sizes)
        _check_tensors(operations.values(), sizes)
        if not operations:
            raise table["operations"].error("the problem has no operation", "Add one.")
        with table["io"].table(warnings) as io:
            inputs, outputs = _io(io, operations)
            weights, keys_and_values = _roles(io, operations.values(), inputs)
    return Problem(sizes, inputs, outputs, operations, value.place, weights, keys_and_values)


def _words(value: Value) -> list[Value]:
    """The names in `A,B`, `A B` or `[A, B]`."""
    return [
        item.holding(word) for item in value.items() for word in re.findall(r"\w+", item.text())
    ]


def _sizes(table: Table, constants: Constants) -> dict[str, int]:
    dims = dict.fromkeys(word.text() for word in _words(table["dimensions"]))
    for dim in dims:
        if not _DIMENSION.fullmatch(dim):
            cause = f"{brief(dim)} cannot name a dimension"
            raise table["dimensions"].error(cause, "Start the name with a letter.")
    sizes = {}
    for key, size in table["instance"].entries():
        dim = size.holding(key).choice(dims, "dimension")
        if dim in sizes:
            raise size.error(f"the size of {dim} is given twice", "Keep one of them.")
        # `--set M=...` is meant for the size of M, even where the file writes that size out.
        overridden = size.text().isdigit() and constants.is_set(dim)
        sizes[dim] = constants.integer(dim if overridden else size.text(), size)
    for dim in dims:
        if dim not in sizes:
            raise table["instance"].error(f"the dimension {dim} has no size", f"Add `{dim}: SIZE`.")
    return {dim: sizes[dim] for dim in dims}


def _operation(table: Table, sizes: Mapping[str, int], constants: Constants) -> Operation:
    name = table.text("name")
    tensors: dict[str, Tensor] = {}
    for item in table["tensors"].items():
        with item.called(f"a tensor of {name}").table(table.warnings) as fields:
            tensor = read_tensor(fields, sizes, constants)
        if tensors.setdefault(tensor.name, tensor) is not tensor:
            raise item.error(f"{name} lists the tensor {tensor.name} twice", "Keep one of them.")
    inputs, output = _operands(table, name, tensors)
    used = dict.fromkeys(dim for tensor in tensors.values() for dim in tensor.dims)
    declared = tuple(used)
    if "dimensions" in table:
        declared = tuple(word.choice(sizes, "dimension") for word in _words(table["dimensions"]))
    if missing := [dim for dim in used if dim not in declared]:
        cause = f"the tensors of {name} have {missing[0]}, which its dimensions lack"
        raise table["dimensions"].error(cause, f"Add {missing[0]} to them.")
    operation = Operation(
        name=name,
        inputs=inputs,
        output=output,
        declared_dims=declared,
        tensors=tensors,
        computes=table.text("computes", ""),
        carry=_carry(table.table("carry"), sizes) if "carry" in table else None,
        causal=_causal(table.table("causal"), used, constants) if "causal" in table else None,
        place=table.place,
    )
    if operation.computes:
        formula_of(operation, sizes)
    return operation


def _operands(
    table: Table, name: str, tensors: Mapping[str, Tensor]
) -> tuple[tuple[str, ...], str]:
    inputs = [word.choice(tensors, f"tensor of {name}") for word in _words(table["ins"])]
    outputs = [word.choice(tensors, f"tensor of {name}") for word in _words(table["out"])]
    if not inputs or len(outputs) != 1:
        raise table.value.error(
            f"{name} has {len(inputs)} inputs and {len(outputs)} outputs",
            "Name at least one tensor in `ins`, and exactly one in `out`.",
        )
    output = outputs[0]
    for tensor in tensors.values():
        if tensor.name not in (*inputs, output):
            table.warn(f"{tensor.name} is not in the `ins` of {name}; it is taken as an input")
            inputs.append(tensor.name)
        if tensor.written != (tensor.name == output):
            table.warn(
                f"`read-write` of {tensor.name} contradicts `out: {output}` of {name}. The "
                "simulator follows `out`, and COMET's model follows `read-write`"
            )
    return tuple(inputs), output


def _carry(table: Table, dims: Collection[str]) -> Carry:
    with table:
        initial = _INFINITIES.get(table.text("initial", "0").lower().replace(".", ""))
        if initial is None:
            initial = table.number("initial", 0, least=-math.inf)
        return Carry(table["over"].choice(dims, "dimension"), initial)


def _causal(table: Table, dims: Collection[str], constants: Constants) -> Causal:
    with table:
        query, key = (table[k].choice(dims, "dimension of the operation") for k in ("query", "key"))
        window = 0
        if "window" in table:
            window = constants.integer(table["window"].text(), table["window"])
    if query == key:
        raise table.value.error(f"query and key are both {key}", "Name two dimensions.")
    return Causal(query, key, window)


def _with_window_sizes(
    operations: Mapping[str, Operation], sizes: Mapping[str, int]
) -> dict[str, Operation]:
    """The operations, with a size for each window's axis whose `shape` is not stated.

    It is the size that the axis has in another operation. Failing that, it is just what the
    windows reach, with as much padding after it as before.
    """
    known = {
        (name, index): size
        for operation in operations.values()
        for name, tensor in operation.tensors.items()
        for index, size in enumerate(tensor.shape(sizes))
        if size != UNSIZED
    }

    def sized(operation: Operation, tensor: Tensor) -> Tensor:
        windows = []
        for window in tensor.windows:
            reach = window.span(sizes) + window.offset + min(window.offset, 0)
            size = window.size or known.setdefault((tensor.name, tensor.axes.index(window)), reach)
            if size < 1 or not -window.span(sizes) < window.offset < size:
                cause = f"the window {window} of {tensor.name} reads nothing but padding"
                raise InputError(cause, operation.place, "Pad less, or give the tensor a `shape`.")
            windows.append(window._replace(size=size))
        return replace(tensor, windows=tuple(windows))

    return {
        name: replace(op, tensors={n: sized(op, tensor) for n, tensor in op.tensors.items()})
        for name, op in operations.items()
    }


def _check_tensors(operations: Iterable[Operation], sizes: Mapping[str, int]) -> None:
    """Checks that each tensor has at most one producer, and one shape in all operations.

    Operations may use different dimensions for the same axis, as long as their sizes agree.
    """
    makers: dict[str, str] = {}
    shapes: dict[str, tuple[tuple[int, ...], str]] = {}
    for operation in operations:
        if (maker := makers.setdefault(operation.output, operation.name)) != operation.name:
            cause = f"{maker} and {operation.name} both write {operation.output}"
            raise InputError(cause, operation.place, "Give each operation an output of its own.")
        if operation.tensors[operation.output].windows:
            cause = f"{operation.name} writes {operation.output} through a window"
            remedy = "Give each rank of an output one dimension, and put the window on the input."
            raise InputError(cause, operation.place, remedy)
        for name, tensor in operation.tensors.items():
            shape = tensor.shape(sizes)
            axes = (axis if isinstance(axis, str) else str(axis.size) for axis in tensor.axes)
            seen = f"{' x '.join(axes)} in {operation.name}"
            first_shape, first_seen = shapes.setdefault(name, (shape, seen))
            if shape != first_shape:
                remedy = "Give a tensor the same shape in every operation."
                raise InputError(f"{name} is {seen}, but {first_seen}", operation.place, remedy)


def _roles(
    io: Table, operations: Collection[Operation], inputs: Collection[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The weights, and the keys and values.

    Unless they are listed, the weights are the other inputs that are a product's second operand.
    """
    tensors = dict.fromkeys(name for operation in operations for name in operation.tensors)
    weights, kv = (
        tuple(word.choice(tensors, "tensor") for word in _words(io[key])) if key in io else ()
        for key in ("weights", "kv")
    )
    if "weights" not in io:
        seconds = dict.fromkeys(each.inputs[1] for each in operations if is_contraction(each))
        weights = tuple(name for name in seconds if name in inputs and name not in kv)
    return weights, kv


def _io(
    table: Table, operations: Mapping[str, Operation]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    made = dict.fromkeys(operation.output for operation in operations.values())
    read = dict.fromkeys(name for operation in operations.values() for name in operation.inputs)
    inputs = dict.fromkeys(word.choice(read, "input tensor") for word in _words(table["ins"]))
    outputs = dict.fromkeys(word.choice(made, "output tensor") for word in _words(table["outs"]))
    for name in read:
        if name not in made and name not in inputs:
            table.warn(f"no operation makes {name}, and `ins` lacks it; it is taken as an input")
            inputs[name] = None
    return tuple(inputs), tuple(outputs)
