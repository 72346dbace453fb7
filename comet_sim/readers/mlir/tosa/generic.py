"""linalg's loop nests with a body of their own: generic, map and reduce."""

from collections.abc import Sequence
from math import prod

from comet_sim.readers.mlir.statements import IndexMap, Region, Statement, float_of, walk
from comet_sim.readers.mlir.tosa.elementwise import FORMULAS, arity
from comet_sim.readers.mlir.tosa.products import PRODUCT
from comet_sim.readers.mlir.tosa.reading import (
    ONE,
    ZERO,
    NotUnderstoodError,
    Reader,
    Reading,
    enclosed,
    literal,
)
from comet_sim.spec.formula import MAX_NESTING
from comet_sim.spec.graph import Access, StepKind, Value

# A term is written out up to this long; a longer one becomes a step of its own.
MAX_TERM_CHARACTERS = 200
# What the body has summed so far.
_SO_FAR = "so_far"


def operands(reading: Reading) -> tuple[list[Value], list[Value]]:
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
    reading: Reading, values: Sequence[Value], maps: Sequence[object]
) -> tuple[list[Access], list[int]]:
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
    return [_access(reading, *pair, sizes) for pair in zip(values, checked, strict=True)], sizes


def accumulate(
    reading: Reading,
    formula: str,
    inputs: Sequence[Access],
    start: Access,
    sizes: Sequence[int],
    index: int = 0,
) -> None:
    """A reduction into a result, and then the sum with what `outs` held, unless that is nothing."""
    output = reading.result(start.value.shape, index)
    splat = reading.scope.splats.get(start.value.name)
    adds = splat != ZERO if formula.startswith("sum") else splat is None
    sums = reading.temporary(output.shape, output) if adds else output
    kind: StepKind = "contraction" if formula == PRODUCT else "reduction"
    reading.step(kind, Access(sums, start.loops), inputs, sizes, formula)
    if adds:
        joined = "{0} + {1}" if formula.startswith("sum") else "max({0}, {1})"
        reading.map(joined, [sums, start.value], output)


def _access(reading: Reading, value: Value, found: IndexMap, sizes: Sequence[int]) -> Access:
    paired = list(zip(value.shape, found.results, strict=True))
    loops = [loop for _, loop in paired if isinstance(loop, int)]
    if len(set(loops)) == len(loops) and all(isinstance(k, int) or n == 1 for n, k in paired):
        return Access(value, tuple(k if isinstance(k, int) and n != 1 else None for n, k in paired))
    # A window or a diagonal: each point of the loops that it uses has an element of its own.
    used = sorted({k for _, part in paired for k in ([part] if isinstance(part, int) else part)})
    spread = reading.layout([value], reading.temporary([sizes[k] for k in used], value))
    return Access(spread, tuple(used))


class _Body:
    """The formula of each value in a body, over the accesses in `inputs`."""

    def __init__(self, reading: Reading, sizes: Sequence[int]) -> None:
        self.reading = reading
        self.sizes = sizes
        self.inputs: list[Access] = []
        self.terms: dict[str, str] = {}
        # For a value that joins a term to `_SO_FAR`: the formula of the whole reduction.
        self.reductions: dict[str, str] = {}

    def read(self, access: Access) -> str:
        self.inputs.append(access)
        return f"{{{len(self.inputs) - 1}}}"

    def term(self, name: str) -> str:
        if name not in self.terms:
            value = self.reading.value(name)
            splat = self.reading.scope.splats.get(value.name)
            self.terms[name] = splat or self.read(Access(value))
        return self.terms[name]

    def run(self, statement: Statement, like: Value) -> None:
        dialect, _, name = statement.name.partition(".")
        if statement.name in ("arith.constant", "linalg.index"):
            number = statement.attributes.get("value", next(iter(statement.literals), 1))
            bits = sum(t.bits for t in statement.result_types if t.element[:1] == "f")
            term = literal(float_of(number, bits) if isinstance(number, int) else number)
        elif statement.name == "tensor.extract" and statement.operands:
            table = self.reading.value(statement.operands[0])
            term = self._held(self.reading.layout([table], self._point_wise(table)))
        elif statement.name in ("cf.assert", "tensor.dim", "affine.apply"):
            term = ONE
        elif dialect in ("arith", "math") and name in FORMULAS:
            term = self._arithmetic(statement, FORMULAS[name], like)
        else:
            raise NotUnderstoodError(f"with {statement.name} on line {statement.place.line}")
        self.terms |= dict.fromkeys(statement.results, term)

    def over_inputs(self, formula: str) -> tuple[str, list[Access]]:
        """`formula` with only the inputs that it uses, numbered anew."""
        used = [k for k in range(len(self.inputs)) if f"{{{k}}}" in formula]
        slots = [f"{{{used.index(k)}}}" if k in used else "" for k in range(len(self.inputs))]
        return formula.format(*slots), [self.inputs[k] for k in used]

    def _arithmetic(self, statement: Statement, formula: str, like: Value) -> str:
        terms = [self.term(operand) for operand in statement.operands]
        if len(terms) != arity(formula):
            raise statement.error(f"takes {arity(formula)} operands, and has {len(terms)}")
        if _SO_FAR in terms and len(terms) > 1:
            rest = " * ".join(term for term in terms if term != _SO_FAR) or ONE
            join = "sum" if "+" in formula else "max"
            self.reductions |= dict.fromkeys(statement.results, f"{join}({rest})")
            return rest
        term = formula.format(*map(enclosed, terms))
        if len(term) <= MAX_TERM_CHARACTERS and term.count("(") < MAX_NESTING // 4:
            return term
        held = Access(self._point_wise(like), tuple(range(len(self.sizes))))
        formula, inputs = self.over_inputs(term)
        return self._held(self.reading.step("map", held, inputs, self.sizes, formula))

    def _point_wise(self, like: Value) -> Value:
        return self.reading.temporary(self.sizes, like)

    def _held(self, value: Value) -> str:
        return self.read(Access(value, tuple(range(len(self.sizes)))))


def _nest(reading: Reading, maps: Sequence[object], body: Region) -> None:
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
    reduces = [prod(sizes) > out.elements for out in outs]
    symbolic = _Body(reading, sizes)
    for k, ((name, _), access) in enumerate(zip(body.arguments, every, strict=False)):
        summed = k >= len(ins) and (reduces[k - len(ins)] or _is_summed(reading))
        symbolic.terms[name] = _SO_FAR if summed else symbolic.read(access)
    for statement in statements:
        symbolic.run(statement, outs[0])
    for k, (name, out) in enumerate(zip(last.operands, every[len(ins) :], strict=True)):
        if name in symbolic.reductions or reduces[k]:
            whole = symbolic.reductions.get(name, f"max({symbolic.term(name)})")
            formula, inputs = symbolic.over_inputs(whole.replace(_SO_FAR, ONE))
            accumulate(reading, formula.replace("{1} * {0}", "{0} * {1}"), inputs, out, sizes, k)
        else:
            formula, inputs = symbolic.over_inputs(symbolic.term(name).replace(_SO_FAR, ONE))
            output = Access(reading.result(out.value.shape, k), out.loops)
            reading.step("map", output, inputs, sizes, formula)


def _is_summed(reading: Reading) -> bool:
    """Whether the nest says that it reduces, which its extents hide where they are 1."""
    statement = reading.statement
    return "reduction" in str(statement.attributes.get("iterator_types")) or (
        statement.name == "linalg.reduce"
    )


def _body(reading: Reading) -> Region:
    """The region, or that which the short form `{ arith.addf }` stands for."""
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
        Statement(called, results, used, {}, (), (), (), statement.place, (0, 0))
        for called, results, used in ((name, ("%r",), names), ("linalg.yield", (), ("%r",)))
    )
    return Region(tuple((name, None) for name in names), (work, end))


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
