"""The reading of one operation: its operands and attributes in, its steps and counts out."""

import itertools
from collections.abc import Callable, Sequence
from math import isfinite

from comet_sim.frontends.graph import GraphStep, GraphValue, OpCounts, StepKind, TensorAccess
from comet_sim.frontends.mlir.statements import Dense, MlirStatement, Type, Use
from comet_sim.frontends.mlir.tosa.scope import Scope

ZERO, ONE = "0.0", "1.0"
# A constant with a longer formula is read from memory, as any other tensor is.
MAX_SPLAT_CHARACTERS = 80
_COPIES = {"{0}", f"{{0}} + {ZERO}", f"{ZERO} + {{0}}", f"{{0}} - {ZERO}"}
_COPIES |= {f"{{0}} * {ONE}", f"{ONE} * {{0}}", f"{{0}} / {ONE}"}


class NotUnderstoodError(Exception):
    """Raised for an operation that may be valid, but whose work is not known.

    The message follows the operation's name in the error, as in "on buffers".
    """


class Reading:
    """One operation as it is read: access to its operands, and the steps and counts so far."""

    def __init__(self, statement: MlirStatement, scope: Scope) -> None:
        self.statement = statement
        self.scope = scope
        self.steps: list[GraphStep] = []
        self.counts = OpCounts()
        self._temporaries = itertools.count()

    def value(self, name: str) -> GraphValue:
        if name not in self.scope.values:
            raise self.statement.error(f"uses {name}, which is not defined")
        return self.scope.values[name]

    def operands(self, count: int | None = None) -> list[GraphValue]:
        """The first `count`, which leaves out the zero points, shifts and shapes that follow."""
        names = self.statement.operands
        if count is not None and len(names) < count:
            raise self.statement.error(f"takes {count} operands, and has {len(names)}")
        return [self.value(name) for name in names[:count]]

    def result(self, shape: Sequence[int | None] | None = None, index: int = 0) -> GraphValue:
        """Defines a result, whose type has to agree with `shape`, the one that its operands give.

        None stands for a shape, or an extent, that they leave open.
        """
        value = self.declared(shape or (), index)
        return value if shape is None else self.gives(shape, value)

    def gives(self, shape: Sequence[int | None], result: GraphValue) -> GraphValue:
        """`result`, checked against `shape`, the one that its operands imply."""
        cause = f"has a result of {spelled(result)}, but its operands give {_by(shape)}"
        self.require(_agree(result.shape, shape), cause)
        return result

    def declared(self, shape: Sequence[int | None] = (), index: int = 0) -> GraphValue:
        """Defines a result. `shape` is used only where its type leaves an extent open."""
        statement = self.statement
        if index >= len(statement.result_types):
            raise statement.error("lacks a result or its type")
        name, type_ = statement.results[index], statement.result_types[index]
        return self.scope.define(name, type_, statement.place, shape)

    def number(self, element: str, bits: int) -> GraphValue:
        """Defines a scalar result, whose type pretty syntax leaves out."""
        if not self.statement.results:
            raise self.statement.error("lacks a result")
        type_ = Type("scalar", (), element, bits)
        return self.scope.define(self.statement.results[0], type_, self.statement.place)

    def temporary(self, shape: Sequence[int], like: GraphValue) -> GraphValue:
        """A value between two steps of this operation."""
        name = f"{self.scope.prefix}{self.statement.results[0]}/{next(self._temporaries)}"
        return like._replace(name=name, shape=tuple(shape))

    def integers(self, name: str, operand: int | None = None) -> tuple[int | None, ...]:
        """A list that is an attribute in one version of TOSA, and an operand in another."""
        if name in self.statement.attributes:
            return self.listed(self.statement.attributes[name])
        if operand is not None and operand < len(self.statement.operands):
            found = self.scope.numbers.get(self.operands()[operand].name, ())
            return self.listed(found)
        return ()

    def listed(self, given: object) -> tuple[int | None, ...]:
        """The integers of an attribute, with None for one that is only known at run time."""
        if isinstance(given, Dense):
            given = given.numbers
        if isinstance(given, tuple):
            return tuple(number for item in given for number in self.listed(item))
        if isinstance(given, Use):
            given = next(iter(self.scope.numbers.get(self.value(given.name).name, ())), None)
        return (given if isinstance(given, int) else None,)

    def known(self, name: str, count: int, operand: int | None = None) -> tuple[int, ...]:
        """Like `integers`, where the operation makes no sense without all `count` of them."""
        found = self.integers(name, operand)
        numbers = tuple(number for number in found if number is not None)
        if len(numbers) == 1:
            return numbers * count
        if len(numbers) != count:
            raise self.statement.error(f"needs `{name}` as {count} constant integers")
        return numbers

    def axis(self, of: GraphValue, name: str = "axis") -> int:
        (axis,) = self.known(name, 1)
        if not 0 <= axis < len(of.shape):
            raise self.statement.error(f"has {name} {axis}, but its operand is {spelled(of)}")
        return axis

    def require(self, holds: bool, cause: str) -> None:
        """Raises unless a rule on extents holds. Skipped while any dynamic extent is unknown."""
        if not holds and not any(self.scope.extents.values()):
            raise self.statement.error(cause)

    def typed(self, name: str, value: GraphValue, type_: Type | None, where: str = "") -> None:
        """Checks a value against a type that is stated for it."""
        if type_ and type_.kind == "tensor" and type_.shape is not None:
            cause = f"has {name} as {_by(type_.shape)}{where}, but it is {spelled(value)}"
            self.require(_agree(value.shape, type_.shape), cause)

    def shaped(self, shape: Sequence[int | None], *values: GraphValue) -> None:
        """Checks that each value has this shape, in which None matches any extent."""
        for value in values:
            cause = f"has {spelled(value)} where its other shapes call for {_by(shape)}"
            self.require(_agree(value.shape, shape), cause)

    def ranked(self, rank: int, *values: GraphValue) -> None:
        """Checks that each value has `rank` axes."""
        for value in values:
            if len(value.shape) != rank:
                raise self.statement.error(f"needs {rank} axes where it has {spelled(value)}")

    def nest(self, trips: int, arithmetic: int, memory: int) -> None:
        """Counts one loop nest of the operation's lowering, given what its body holds."""
        more = (trips * arithmetic, trips * memory, arithmetic, memory)
        self.counts = OpCounts(*(a + b for a, b in zip(self.counts, more, strict=True)))

    def step(
        self,
        kind: StepKind,
        output: TensorAccess,
        inputs: Sequence[TensorAccess],
        sizes: Sequence[int] = (),
        formula: str = "",
    ) -> GraphValue:
        for access in (output, *inputs) if kind not in ("reshape", "layout") else ():
            if not access.windows:
                self.shaped([1 if k is None else sizes[k] for k in access.loops], access.value)
        step = GraphStep(kind, output, tuple(inputs), tuple(sizes), formula)
        if kind == "map":
            step = self._with_constants(step)
        if step.inputs:
            self.steps.append(step)
        if step.kind in ("alias", "reshape"):
            self.inherit(step.inputs[0].value, output.value)
        return output.value

    def map(self, formula: str, inputs: Sequence[GraphValue], output: GraphValue) -> GraphValue:
        """An element-wise step. Operands are broadcast as in NumPy."""
        rank = len(output.shape)
        for value in inputs:
            if len(value.shape) > rank:
                raise self.statement.error(f"cannot make {spelled(output)} of {spelled(value)}")
        accesses = [along(value, range(rank - len(value.shape), rank)) for value in inputs]
        return self.step("map", along(output, range(rank)), accesses, output.shape, formula)

    def reduce(
        self, formula: str, value: GraphValue, axes: Sequence[int], output: GraphValue
    ) -> GraphValue:
        """`output` lacks the reduced axes, or has them with one element."""
        loops = range(len(value.shape))
        kept: list[int | None] = [None if axis in axes else axis for axis in loops]
        if len(output.shape) < len(kept):
            kept = [axis for axis in kept if axis is not None]
        whole = [along(value, loops)]
        return self.step(
            "reduction", TensorAccess(output, tuple(kept)), whole, value.shape, formula
        )

    def reshape(self, value: GraphValue, output: GraphValue) -> GraphValue:
        cause = f"cannot make {spelled(output)} of {spelled(value)}"
        self.require(value.elements == output.elements, cause)
        return self.step("reshape", TensorAccess(output), [TensorAccess(value)])

    def layout(self, inputs: Sequence[GraphValue], output: GraphValue) -> GraphValue:
        return self.step("layout", TensorAccess(output), [TensorAccess(value) for value in inputs])

    def inherit(self, source: GraphValue, target: GraphValue) -> None:
        """Marks `target` as a uniform constant, if `source`, whose elements it takes, is one."""
        if source.name in self.scope.splats:
            self.scope.splats[target.name] = self.scope.splats[source.name]

    def _with_constants(self, step: GraphStep) -> GraphStep:
        """An element-wise step with its uniform constants written into the formula.

        The step may thereby become a constant itself, or a plain copy, which is turned into an
        alias.
        """
        splats = self.scope.splats
        inputs = tuple(dict.fromkeys(a for a in step.inputs if a.value.name not in splats))
        terms = (splats.get(a.value.name) or f"{{{inputs.index(a)}}}" for a in step.inputs)
        formula = step.formula.format(*terms)
        if not inputs and len(formula) <= MAX_SPLAT_CHARACTERS:
            splats[step.output.value.name] = enclosed(formula)
        copies = formula in _COPIES and not inputs[0].windows
        if copies and inputs[0].value.element == step.output.value.element:
            return GraphStep("alias", step.output, inputs[:1], step.sizes)
        return step._replace(inputs=inputs, formula=formula)


Reader = Callable[[Reading], None]


def along(value: GraphValue, loops: Sequence[int | None]) -> TensorAccess:
    """An access in which the axes of one element are broadcast."""
    paired = zip(value.shape, loops, strict=False)
    return TensorAccess(value, tuple(None if extent == 1 else loop for extent, loop in paired))


def literal(number: object) -> str:
    """A number in a formula. Infinities become the extremes of a 32-bit float."""
    if not isinstance(number, int | float):
        return ONE
    if abs(number) > 3e38 or not isfinite(number):
        number = -3e38 if number < 0 else 3e38
    return enclosed(repr(float(number) + 0.0))


def enclosed(formula: str) -> str:
    """`formula`, safe to put in the place of a name."""
    return f"({formula})" if " " in formula or formula[0] == "-" else formula


def spelled(value: GraphValue) -> str:
    return _by(value.shape)


def _by(shape: Sequence[int | None]) -> str:
    return "x".join("?" if extent is None else str(extent) for extent in shape) or "a scalar"


def _agree(shape: Sequence[int], other: Sequence[int | None]) -> bool:
    same = (wanted in (None, extent) for extent, wanted in zip(shape, other, strict=False))
    return len(shape) == len(other) and all(same)
