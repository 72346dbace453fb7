"""The interpreter's state for one rank: its values, and the actions recorded so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TypeVar

from comet_sim.errors import located
from comet_sim.frontends.mlir.pto.stores import Stores
from comet_sim.frontends.mlir.pto.values import Integer, Known, PtoTile, Undecided, Unknown, Value
from comet_sim.frontends.mlir.statements import MlirStatement, Module
from comet_sim.spec.kernel import Action, Area, Assign, Buffer, Cell, Condition, If

Kind = TypeVar("Kind")

MAX_STEPS = 1_000_000


@dataclass
class Launch:
    """The settings and findings that all ranks of one kernel share."""

    module: Module
    ranks: int
    constants: Mapping[str, object]
    # The name and size of the buffer that holds staging tiles; 0 where it has no limit.
    staging: str
    staging_bytes: int
    skip_unknown: bool
    # Whether the kernel finds its peers through a table of the communication library.
    has_context: bool
    warnings: dict[str, None] = field(default_factory=dict)
    # How many bytes of each buffer are used.
    used_bytes: dict[Buffer, int] = field(default_factory=dict)
    # The signals that are waited on or tested, and the ranges of elements that data operations
    # write. An overlap between the two draws a warning.
    watched: dict[Cell, MlirStatement] = field(default_factory=dict)
    overwritten: set[tuple[Buffer, int, int]] = field(default_factory=set)

    def warn(self, statement: MlirStatement, text: str) -> None:
        self.warnings[located(f"{statement.name} {text}", statement.place)] = None


class Rank:
    def __init__(self, launch: Launch, number: int) -> None:
        self.launch = launch
        self.number = number
        self.values: dict[str, Value] = {}
        self.actions: list[Action] = []
        # For each tile that holds one number throughout, that number.
        self.filled: dict[Area, int] = {}
        self.stores: dict[Buffer, Stores] = {}
        # Each operation on tiles, with those that it reads and those that it writes.
        self.tile_uses: list[tuple[MlirStatement, Sequence[PtoTile], Sequence[PtoTile]]] = []
        # Whether it loads, stores or computes tiles itself, and so keeps them between operations.
        self.keeps_tiles = False
        self.steps = 0
        self.depth = 0
        self._codes: dict[Known, int] = {}
        self._cells = count()

    def spend(self, steps: int, statement: MlirStatement) -> None:
        """Counts interpreted operations against the limit, which stops a loop that never ends."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            cause = f"takes rank {self.number} past the limit of {MAX_STEPS:,} operations"
            raise statement.error(cause, "Does a loop never end? If it does, run fewer iterations.")

    def value(self, statement: MlirStatement, name: str) -> Value:
        if name not in self.values:
            raise statement.error(f"uses {name}, which is not defined")
        return self.values[name]

    def get(self, statement: MlirStatement, name: str, kind: type[Kind]) -> Kind:
        """The value of an operand, which has to be of that kind."""
        found = self.value(statement, name)
        if isinstance(found, kind):
            return found
        if isinstance(found, Unknown):
            raise statement.error(f"needs {name}, which depends on {found.what}", found.remedy)
        name_of_kind = kind.__name__.removeprefix("Pto").lower()
        raise statement.error(f"needs {name} to be of kind {name_of_kind}")

    def integer(self, statement: MlirStatement, name: str) -> int:
        return self.get(statement, name, Integer).number

    def recorded(self, work: Callable[[], Kind]) -> tuple[list[Action], Kind]:
        """Calls `work`, and returns the actions that it adds and its result.

        The actions are kept out of the rank's own list, so that the caller can wrap them in a loop
        or a branch.
        """
        before, self.actions = self.actions, []
        found = work()
        done, self.actions = self.actions, before
        return done, found

    def cell(self) -> Cell:
        """A new variable, for a value that is known only at run time."""
        return Cell(Buffer("", self.number), next(self._cells))

    def code(self, value: Known) -> int:
        """The integer that represents `value` in a cell."""
        return self._codes.setdefault(value, len(self._codes) + 1)

    def holds(self, cell: Cell, value: Known) -> Condition:
        return Condition((cell,), "eq", self.code(value))

    def assignment(self, cell: Cell, value: Value) -> list[Action]:
        if not isinstance(value, Undecided):
            return [Assign(cell, self.code(value))]
        return [
            If(self.holds(value.cell, option), (Assign(cell, self.code(option)),))
            for option in value.options
        ]

    def held(self, value: Value) -> Undecided:
        """A copy of `value` in a cell of its own."""
        cell = self.cell()
        self.actions += self.assignment(cell, value)
        return Undecided(cell, options_of([value]))

    def each_way(
        self, choice: Undecided, work: Callable[[Known], Sequence[Value]]
    ) -> Sequence[Value]:
        """Interprets `work` once for each option of `choice`, guarded by a test for that option.

        A result that differs between the options comes back `Undecided`.
        """
        ways = [self.recorded(partial(work, option)) for option in choice.options]
        merged: list[Value] = []
        for outcomes in zip(*(results for _, results in ways), strict=False):
            if len(set(outcomes)) == 1:
                merged.append(outcomes[0])
                continue
            cell = self.cell()
            merged.append(Undecided(cell, options_of(outcomes)))
            for (actions, _), outcome in zip(ways, outcomes, strict=True):
                actions += self.assignment(cell, outcome)
        for option, (actions, _) in zip(choice.options, ways, strict=True):
            if actions:
                self.actions.append(If(self.holds(choice.cell, option), tuple(actions)))
        return merged


def options_of(values: Sequence[Value]) -> tuple[Known, ...]:
    """Every value that any of `values` may have at run time."""
    each = (value.options if isinstance(value, Undecided) else (value,) for value in values)
    return tuple(dict.fromkeys(option for options in each for option in options))


# Interprets one operation whose operands are decided, and gives its results.
Handler = Callable[[Rank, MlirStatement], Sequence[Value]]
