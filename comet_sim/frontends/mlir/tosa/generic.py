"""linalg's loop nests with a body of their own: generic, map and reduce."""

from collections.abc import Sequence
from math import prod

from comet_sim.frontends.formulas import ZERO
from comet_sim.frontends.graph import PRODUCT, GraphValue, LoopWindow, StepKind, TensorAccess
from comet_sim.frontends.mlir.statements import IndexMap, MlirRegion, MlirStatement, walk
from comet_sim.frontends.mlir.tosa.body import Body
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.steps import NotUnderstoodError, spelled


def operands(reading: Reading) -> tuple[list[GraphValue], list[GraphValue]]:
    """The `ins` and the `outs`."""
    statement = reading.statement
    if not statement.results:
        raise NotUnderstoodError("on buffers")
    every = reading.operands()
    split = len(every) - len(statement.results)
    if split < 0:
        raise statement.error("needs an operand in `outs` for each result")
    return every[:split], every[split:]


def accesses(
    reading: Reading, values: Sequence[GraphValue], maps: Sequence[object]
) -> tuple[list[TensorAccess], list[int]]:
    """How a nest reads and writes `values`, and the extents of its loops."""
    checked = [found for found in maps if isinstance(found, IndexMap)]
    if len(checked) != len(values) or len({found.loops for found in checked}) != 1:
        raise reading.statement.error("needs an indexing map for each operand, over the same loops")
    sizes = [1] * checked[0].loops
    for value, found in zip(values, checked, strict=True):
        reading.ranked(len(found.results), value)
        for extent, loop in zip(value.shape, found.results, strict=True):
            if isinstance(loop, int):
                sizes[loop] = max(sizes[loop], extent)
    for value, found in zip(values, checked, strict=True):
        _check_reach(reading, value, found, sizes)
    ins = len(values) - len(reading.statement.results)
    return [
        (_windowed(value, found, sizes) if k < ins else None)
        or _access(reading, value, found, sizes)
        for k, (value, found) in enumerate(zip(values, checked, strict=True))
    ], sizes


def accumulate(
    reading: Reading,
    formula: str,
    inputs: Sequence[TensorAccess],
    start: TensorAccess,
    sizes: Sequence[int],
    index: int = 0,
) -> None:
    """Adds a reduction step, then a step that combines its result with the initial `outs`.

    The second is left out if `outs` is zero for a sum, or any uniform constant for a maximum.
    """
    output = reading.result(start.value.shape, index)
    splat = reading.scope.splats.get(start.value.name)
    adds = splat != ZERO if formula.startswith("sum") else splat is None
    sums = reading.temporary(output.shape, output) if adds else output
    kind: StepKind = "contraction" if formula == PRODUCT else "reduction"
    reading.step(kind, TensorAccess(sums, start.loops), inputs, sizes, formula)
    if adds:
        joined = "{0} + {1}" if formula.startswith("sum") else "max({0}, {1})"
        reading.map(joined, [sums, start.value], output)


def _check_reach(
    reading: Reading, value: GraphValue, found: IndexMap, sizes: Sequence[int]
) -> None:
    """Checks an operand's shape against its indexing map.

    An axis indexed by one loop must have that loop's extent. Any other index must be in bounds at
    the first and last iteration.
    """
    reading.shaped([sizes[k] if isinstance(k, int) else None for k in found.results], value)
    if found.at is None or 0 in (*sizes, value.elements):
        return
    for point in ([0] * len(sizes), [size - 1 for size in sizes]):
        try:
            indices = found.at(point)
        except ZeroDivisionError:
            raise reading.statement.error("has an indexing map that divides by zero") from None
        for axis, (index, extent) in enumerate(zip(indices, value.shape, strict=True)):
            cause = f"reaches index {index} of axis {axis} of {spelled(value)}"
            reading.require(0 <= index < extent, cause)


def _windowed(value: GraphValue, found: IndexMap, sizes: Sequence[int]) -> TensorAccess | None:
    """An access with sliding windows, if some axis has one and no loop runs along two axes."""
    parts = [[part] if isinstance(part, int) else sorted(part) for part in found.results]
    loops = [loop for part in parts for loop in part]
    if not any(part[1:] for part in parts) or len(set(loops)) < len(loops) or 0 in sizes:
        return None
    windows = [
        _window(found, axis, part, sizes, value.shape[axis])
        for axis, part in enumerate(parts)
        if not isinstance(found.results[axis], int)
    ]
    if None in windows:
        return None
    return TensorAccess(value, tuple(loops), tuple(window for window in windows if window))


def _window(
    found: IndexMap, axis: int, loops: Sequence[int], sizes: Sequence[int], size: int
) -> LoopWindow | None:
    """An axis as a window, unless its index runs backward, divides or takes a remainder."""
    if (at := found.at) is None:
        return None

    def index(point: dict[int, int]) -> int:
        return at([point.get(loop, 0) for loop in range(len(sizes))])[axis]

    offset = index({})
    steps = {loop: index({loop: 1}) - offset for loop in loops}
    last = {loop: sizes[loop] - 1 for loop in loops}
    linear = index(last) == offset + sum(last[loop] * steps[loop] for loop in loops)
    if not linear or min(steps.values(), default=1) < 1:
        return None
    return LoopWindow(tuple(steps.items()), offset, size)


def _access(
    reading: Reading, value: GraphValue, found: IndexMap, sizes: Sequence[int]
) -> TensorAccess:
    paired = list(zip(value.shape, found.results, strict=True))
    loops = [loop for _, loop in paired if isinstance(loop, int)]
    if len(set(loops)) == len(loops) and all(isinstance(k, int) or n == 1 for n, k in paired):
        return TensorAccess(
            value, tuple(k if isinstance(k, int) and n != 1 else None for n, k in paired)
        )
    # A diagonal or the like: each point of the loops that it uses has an element of its own.
    used = sorted({k for _, part in paired for k in ([part] if isinstance(part, int) else part)})
    spread = reading.layout([value], reading.temporary([sizes[k] for k in used], value))
    return TensorAccess(spread, tuple(used))


def _nest(reading: Reading, maps: Sequence[object], body: MlirRegion) -> None:
    ins, outs = operands(reading)
    every, sizes = accesses(reading, [*ins, *outs], maps)
    *statements, last = body.statements
    if len(last.operands) != len(outs):
        raise reading.statement.error(f"has a body that does not yield {len(outs)} values")
    used = {name for statement in walk(body.statements) for name in statement.operands}
    arithmetic = sum(s.name.startswith("arith.") for s in walk(body.statements))
    reading.nest(
        prod(sizes), arithmetic, sum(name in used for name, _ in body.arguments) + len(outs)
    )
    reduces = [prod(sizes) > out.elements or _is_summed(reading) for out in outs]
    symbolic = Body(reading, sizes, outs[0])
    for k, ((name, _), access) in enumerate(zip(body.arguments, every, strict=False)):
        symbolic.bind(name, None if k >= len(ins) and reduces[k - len(ins)] else access)
    for statement in statements:
        symbolic.run(statement)
    for k, (name, out) in enumerate(zip(last.operands, every[len(ins) :], strict=True)):
        if reduces[k]:
            accumulate(reading, *symbolic.reduction(name), out, sizes, k)
        else:
            formula, inputs = symbolic.over_inputs(symbolic.term(name))
            output = TensorAccess(reading.result(out.value.shape, k), out.loops)
            reading.step("map", output, inputs, sizes, formula)


def _is_summed(reading: Reading) -> bool:
    """Whether the nest declares a reduction. Its extents cannot show one of length 1."""
    statement = reading.statement
    return "reduction" in str(statement.attributes.get("iterator_types")) or (
        statement.name == "linalg.reduce"
    )


def _body(reading: Reading) -> MlirRegion:
    """The body of the nest, with a short form such as `{ arith.addf }` written out."""
    statement = reading.statement
    written = statement.regions[0].statements if statement.regions else ()
    if written and written[-1].name == "linalg.yield":
        return statement.regions[0]
    name = written[0].name if written else next((k for k in statement.attributes if "." in k), None)
    if name is None:
        raise statement.error("has no body")
    count = len(statement.operands) - (statement.name == "linalg.map")
    names = tuple(f"%operand{k}" for k in range(count))
    work, end = (
        MlirStatement(called, results, used, {}, (), (), (), statement.place, (0, 0))
        for called, results, used in ((name, ("%r",), names), ("linalg.yield", (), ("%r",)))
    )
    return MlirRegion(tuple((name, None) for name in names), (work, end))


def _generic(reading: Reading) -> None:
    maps = reading.statement.attributes.get("indexing_maps")
    _nest(reading, maps if isinstance(maps, tuple) else (), _body(reading))


def _map_or_reduce(reading: Reading) -> None:
    ins, outs = operands(reading)
    rank = len([*ins, *outs][0].shape)
    kept = tuple(axis for axis in range(rank) if axis not in reading.integers("dimensions"))
    maps = [IndexMap(rank, tuple(range(rank)))] * len(ins) + [IndexMap(rank, kept)] * len(outs)
    _nest(reading, maps, _body(reading))


READERS: dict[str, Reader] = {
    "linalg.generic": _generic,
    "linalg.map": _map_or_reduce,
    "linalg.reduce": _map_or_reduce,
}
