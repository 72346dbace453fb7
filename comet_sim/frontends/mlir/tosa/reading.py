"""The reading of one operation: its operands and attributes in, its steps and counts out."""

import itertools
from collections.abc import Callable, Sequence

from comet_sim.errors import InputError
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.statements import Dense, MlirStatement, Type, Use
from comet_sim.frontends.mlir.tosa.scope import Scope
from comet_sim.frontends.steps import StepBuilder, agree, extents_text, spelled


class Reading(StepBuilder):
    """One operation as it is read: access to its operands, and the steps and counts so far."""

    def __init__(self, statement: MlirStatement, scope: Scope) -> None:
        super().__init__(scope.splats)
        self.statement = statement
        self.scope = scope
        self._temporaries = itertools.count()

    def error(self, cause: str) -> InputError:
        return self.statement.error(cause)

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
        cause = f"has a result of {spelled(result)}, but its operands give {extents_text(shape)}"
        self.require(agree(result.shape, shape), cause)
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
            cause = f"has {name} as {extents_text(type_.shape)}{where}, but it is {spelled(value)}"
            self.require(agree(value.shape, type_.shape), cause)


Reader = Callable[[Reading], None]
