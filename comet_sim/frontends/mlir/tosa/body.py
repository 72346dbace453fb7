"""The scalar body of a loop nest, as formulas over the nest's inputs."""

from collections.abc import Sequence

from comet_sim.frontends.formulas import ONE, arity, enclosed, literal
from comet_sim.frontends.graph import PRODUCT, GraphValue, TensorAccess
from comet_sim.frontends.mlir.statements import MlirStatement, float_of
from comet_sim.frontends.mlir.tosa.elementwise import FORMULAS
from comet_sim.frontends.mlir.tosa.reading import Reading
from comet_sim.frontends.steps import NotUnderstoodError

# A term that exceeds either limit is split off as a step of its own.
MAX_TERM_CHARACTERS = 200
MAX_TERM_BRACKETS = 10
# These operations only compute or check addresses, and count as no work.
_ADDRESSING = ("cf.assert", "tensor.dim", "affine.apply", "linalg.index")


class Body:
    def __init__(self, reading: Reading, sizes: Sequence[int], like: GraphValue) -> None:
        """`like` has the element type for terms that have to be stored."""
        self.reading = reading
        self.sizes = sizes
        self.like = like
        self.inputs: list[TensorAccess] = []
        # By the name of a value: its formula, and that of both factors if it is a product.
        self.terms: dict[str, str] = {}
        self.factors: dict[str, list[str]] = {}
        # For each value that holds a partial reduction: "sum" or "max", and the name of the value
        # being reduced.
        self.running: dict[str, tuple[str, str]] = {}

    def bind(self, name: str, access: TensorAccess | None) -> None:
        """An argument of the body: an element of a tensor or, with None, an accumulator."""
        self.terms[name] = self._read(access) if access else ONE
        if access is None:
            self.running[name] = ("max", name)

    def term(self, name: str) -> str:
        if name not in self.terms:
            value = self.reading.value(name)
            splat = self.reading.scope.splats.get(value.name)
            self.terms[name] = splat or self._read(TensorAccess(value))
        return self.terms[name]

    def run(self, statement: MlirStatement) -> None:
        dialect, _, name = statement.name.partition(".")
        if statement.name == "arith.constant":
            number = statement.attributes.get("value", next(iter(statement.literals), 1))
            bits = sum(t.bits for t in statement.result_types if "f" in t.element)
            term = literal(float_of(number, bits) if isinstance(number, int) else number)
        elif statement.name == "tensor.extract" and statement.operands:
            table = self.reading.value(statement.operands[0])
            sources = [table, *(access.value for access in self.inputs)]
            chosen = self.reading.layout(sources, self.reading.temporary(self.sizes, table))
            term = self._read(TensorAccess(chosen, tuple(range(len(self.sizes)))))
        elif statement.name in _ADDRESSING:
            term = ONE
        elif statement.name == "tosa.apply_scale":
            term = self._arithmetic(statement, "{0} * {1} * {2}")
        elif dialect in ("arith", "math") and name in FORMULAS:
            term = self._arithmetic(statement, FORMULAS[name])
        else:
            raise NotUnderstoodError(f"with {statement.name} on line {statement.place.line}")
        self.terms |= dict.fromkeys(statement.results, term)

    def over_inputs(self, formula: str) -> tuple[str, list[TensorAccess]]:
        """`formula` with only the inputs that it uses, numbered anew."""
        used = [k for k in range(len(self.inputs)) if f"{{{k}}}" in formula]
        slots = [f"{{{used.index(k)}}}" if k in used else "" for k in range(len(self.inputs))]
        return formula.format(*slots), [self.inputs[k] for k in used]

    def reduction(self, name: str) -> tuple[str, list[TensorAccess]]:
        """The formula and the inputs of the reduction that yields `name`."""
        join, taken = self.running.get(name, ("max", name))
        factors = self.factors.get(taken, [])
        loops = [self._loops(factor) for factor in factors]
        if join == "sum" and factors and all(loops) and loops[0] != loops[1]:
            return PRODUCT, [self._stored(factor) for factor in factors]
        return self.over_inputs(f"{join}({self.term(taken)})")

    def _arithmetic(self, statement: MlirStatement, formula: str) -> str:
        terms = [enclosed(self.term(operand)) for operand in statement.operands]
        if len(terms) != arity(formula):
            raise statement.error(f"takes {arity(formula)} operands, and has {len(terms)}")
        fresh = [name for name in statement.operands if name not in self.running]
        if len(fresh) < len(terms):
            # A select after a comparison, as in an arg max, continues the comparison's reduction.
            earlier = next(self.running[x] for x in statement.operands if x in self.running)
            varying = [name for name in fresh if "{" in self.term(name)]
            join = "sum" if formula == FORMULAS["add"] else "max"
            found = (join, varying[0]) if varying else earlier
            self.running |= dict.fromkeys(statement.results, found)
            return ONE
        if formula == FORMULAS["mul"]:
            self.factors |= dict.fromkeys(statement.results, terms)
        elif formula == FORMULAS["copy"] and statement.operands[0] in self.factors:
            self.factors |= dict.fromkeys(statement.results, self.factors[statement.operands[0]])
        term = formula.format(*terms)
        if len(term) <= MAX_TERM_CHARACTERS and term.count("(") <= MAX_TERM_BRACKETS:
            return term
        return self._read(self._stored(term)) if "{" in term else ONE

    def _stored(self, term: str) -> TensorAccess:
        """A tensor that holds a term, over the loops that the term varies with."""
        formula, inputs = self.over_inputs(term)
        if formula == "{0}":
            return inputs[0]
        loops = sorted(self._loops(term))
        sizes = [self.sizes[loop] for loop in loops]
        held = self.reading.temporary(sizes, self.like)
        narrowed = [
            TensorAccess(
                value,
                tuple(None if k is None else loops.index(k) for k in along),
                tuple(
                    w._replace(terms=tuple((loops.index(k), n) for k, n in w.terms))
                    for w in windows
                ),
            )
            for value, along, windows in inputs
        ]
        self.reading.step(
            "map", TensorAccess(held, tuple(range(len(loops)))), narrowed, sizes, formula
        )
        return TensorAccess(held, tuple(loops))

    def _loops(self, term: str) -> set[int]:
        inputs = self.over_inputs(term)[1]
        return {loop for access in inputs for loop in access.loops if loop is not None}

    def _read(self, access: TensorAccess) -> str:
        self.inputs.append(access)
        return f"{{{len(self.inputs) - 1}}}"
