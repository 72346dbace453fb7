"""COMET's `mapping_constraints`: factors that a search may not change."""

import re
from typing import NamedTuple

from comet_sim.errors import Place
from comet_sim.formats.values import Value, brief, match
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.problem import Problem

# The `target` that stands for the leaves, whatever their memories are called.
CORE = "Core"
# COMET's example files name this dimension, though none of their problems has it.
_UNUSED_UPSTREAM = "ND"
_FACTOR = re.compile(r"(\w+)\s*=\s*([^\s,]+)[\s,]*")


class Constraint(NamedTuple):
    """One factor of one tile, pinned to a value."""

    target: str
    # "temporal" or "spatial".
    type: str
    # The index of the factor string: on a spatial tile, 0 for mesh X and 1 for mesh Y.
    axis: int
    dim: str
    factor: int
    place: Place

    def __str__(self) -> str:
        return f"{self.dim}={self.factor} at {self.target} {self.type}"


def read_constraints(
    value: Value, hardware: Hardware, problem: Problem, warnings: list[str]
) -> tuple[Constraint, ...]:
    """The constraints in `value`, the list under `mapping_constraints`."""
    targets = [name for name, level in hardware.levels.items() if not level.is_compute]
    found: dict[tuple[str, str, int, str], Constraint] = {}
    for item in value.items():
        with item.table(warnings) as table:
            table.ignore("tensor")
            target = table.choice("target", dict.fromkeys([*targets, CORE, CHIPS]))
            kind = table.choice("type", ("temporal", "spatial"))
            strings = table["factors"].items()
            for index, string in enumerate(strings):
                axis = index if kind == "spatial" else 0
                if axis > 1:
                    raise string.error("a spatial tile has two factor strings, for mesh X and Y")
                for name, factor in _factors(string):
                    dim = match(name, problem.sizes)
                    if dim is None:
                        if name.upper() != _UNUSED_UPSTREAM:
                            table.warn(f"the problem has no dimension {brief(name)}", string.place)
                        continue
                    new = Constraint(target, kind, axis, dim, factor, string.place)
                    old = found.setdefault(new[:4], new)
                    if old is not new:
                        cause = f"{dim} at {target} {kind} is fixed twice; the first is {old.place}"
                        raise string.error(cause, "Keep one of them.")
    return tuple(found.values())


def _factors(string: Value) -> list[tuple[str, int]]:
    text = string.text()
    if rest := _FACTOR.sub("", text):
        raise string.error(f"cannot read {brief(rest)} in factors", "Write them like N=2 M=1.")
    return [
        (name, string.holding(number).called(f"the factor of {name}").integer(least=1))
        for name, number in _FACTOR.findall(text)
    ]
