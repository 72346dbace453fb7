"""The constants that steer the builder."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from comet_sim.errors import Place
from comet_sim.formats.values import Value, suggest
from comet_sim.spec.collective import AUTO, algorithm_named

DATAFLOWS = ("unfused", "partly-fused", "rows", "gather", "distributed", "split-k", "flash")
# What `--set dataflow=` takes.
REQUESTS = (AUTO, "fused", *DATAFLOWS)
PARALLELISMS = ("data", "tensor", "sequence")
SETTING_NAMES = ("dataflow", "input_bits", "result_bits", "parallel", "overlap", "algorithm")

_MOST_BITS = 255
_OTHER_SPELLINGS = {"flashattention": "flash", "partiallyfused": "partly-fused"}


@dataclass(frozen=True)
class Settings:
    # "auto" takes the quickest, and "fused" the quickest that fuses all that can be fused.
    dataflow: str = AUTO
    input_bits: int = 8
    result_bits: int = 16
    # What is split over several chips, and whether their collectives overlap with computing.
    parallel: str = "data"
    overlap: bool = True
    algorithm: str = AUTO
    # Exceptions to `input_bits` and `result_bits`.
    tensor_bits: Mapping[str, int] = field(default_factory=dict)


def read_settings(constants: Mapping[str, object]) -> Settings:
    """Takes its own names out of `constants`, in any letter case, and leaves the rest."""
    given = {name.casefold(): constant(name, value) for name, value in constants.items()}

    def value(name: str) -> Value:
        return given.get(name) or constant(name, getattr(Settings, name))

    return Settings(
        dataflow=named(value("dataflow"), REQUESTS),
        input_bits=value("input_bits").integer(1, _MOST_BITS),
        result_bits=value("result_bits").integer(1, _MOST_BITS),
        parallel=named(value("parallel"), PARALLELISMS),
        overlap=value("overlap").flag(),
        algorithm=algorithm_named(value("algorithm").text(), value("algorithm").place),
    )


def constant(name: str, value: object) -> Value:
    return value if isinstance(value, Value) else Value(str(value), Place(), name)


def named(value: Value, known: Collection[str]) -> str:
    """The known name that `value` spells, whatever its letter case, hyphens and underscores."""
    letters = re.sub(r"[-_\s]", "", value.text().casefold())
    for name in known:
        if name.replace("-", "") == letters or name == _OTHER_SPELLINGS.get(letters):
            return name
    cause = f"unknown {value.name} {value.text()[:60]!r}"
    raise value.error(cause, suggest(value.text(), known))
