"""The hardware, problem and constants that the nodes of a mapping refer to."""

import re
from dataclasses import dataclass, field

from comet_sim.formats.constants import Constants
from comet_sim.formats.values import Table, Value, brief, match
from comet_sim.spec.dtype import DType
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.problem import Problem

_ASSIGNMENT = re.compile(r"[\s,]*(\w+)\s*=\s*(?:\[([^\[\]]*)\]|([^\s,=\[\]]+))[\s,]*")


@dataclass
class Context:
    hardware: Hardware
    problem: Problem
    constants: Constants
    warnings: list[str]
    nodes: int = 0
    _warned: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        operations = self.problem.operations.values()
        self.tensors = dict.fromkeys(name for each in operations for name in each.tensors)
        self.levels = dict.fromkeys((*self.hardware.levels, CHIPS))

    def dimension(self, word: Value) -> str:
        return word.choice(self.problem.sizes, "dimension")

    def letters(self, token: Value) -> Value:
        """The dimension letters that a token stands for.

        A token such as `K` usually names both a dimension and a constant; here it is the dimension.
        """
        return token if match(token.text(), self.problem.sizes) else self.constants.resolve(token)

    def warn_once(self, table: Table, text: str) -> None:
        """Warns at the first node only, of something that a file tends to repeat at every node."""
        if text not in self._warned:
            self._warned.add(text)
            table.warn(text)

    def default_precision(self, table: Table) -> DType:
        self.warn_once(table, "`precision` is missing, so elements have 1 bit, as in COMET")
        return DType(1)

    def assignments(self, value: Value, example: str) -> dict[str, str | list[str]]:
        """The tokens of `M=a N=b` or `M=[a,b] N=[c,d]`, by dimension, in the order written."""
        found: dict[str, str | list[str]] = {}
        text, at = value.text(), 0
        while at < len(text):
            item = _ASSIGNMENT.match(text, at)
            if item is None:
                cause = f"cannot read {brief(text[at:])} in {value.name}"
                raise value.error(cause, f"Write it as `{example}`, in quotes inside [ ].")
            dim = self.dimension(value.holding(item[1]))
            if dim in found:
                raise value.error(f"{value.name} gives {dim} twice", "Keep one of them.")
            found[dim] = item[3] or [token.strip() for token in item[2].split(",")]
            at = item.end()
        return found

    def extents(self, value: Value) -> dict[str, int]:
        """The numbers of `M=4 N=64`, by dimension."""
        extents = {}
        for dim, token in self.assignments(value, "M=4 N=64").items():
            if not isinstance(token, str):
                raise value.error(f"{value.name} takes one value for {dim}", f"Write `{dim}=4`.")
            extents[dim] = self.constants.integer(token, value)
        return extents
