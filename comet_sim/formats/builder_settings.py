"""The constants that steer the builder."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import ceil

from comet_sim.errors import Place
from comet_sim.formats.dtypes import MOST_BITS, read_dtype
from comet_sim.formats.values import Value, suggest
from comet_sim.spec.collective import AUTO, algorithm_named
from comet_sim.spec.dtype import DType
from comet_sim.spec.problem import Problem

DATAFLOWS = ("unfused", "partly-fused", "rows", "gather", "distributed", "split-k", "flash")
# What `--set dataflow=` takes.
REQUESTS = (AUTO, "fused", *DATAFLOWS)
PARALLELISMS = (AUTO, "data", "tensor", "sequence")
SETTING_NAMES = (
    "dataflow",
    "dtype",
    "weight_dtype",
    "kv_dtype",
    "input_bits",
    "result_bits",
    "parallel",
    "overlap",
    "algorithm",
    "query_tile",
    "key_tile",
    "multicast",
    "waves",
)

_OTHER_SPELLINGS = {"flashattention": "flash", "partiallyfused": "partly-fused"}


@dataclass(frozen=True)
class Settings:
    # "auto" takes the quickest, and "fused" the quickest that fuses all that can be fused.
    dataflow: str = AUTO
    # The widths of the problem's inputs, and of every other tensor. `dtype` is their default.
    input_bits: int = 8
    result_bits: int = 16
    dtype: DType | None = None
    weight_dtype: DType | None = None
    kv_dtype: DType | None = None
    # What is split over several chips, and whether their collectives overlap with computing.
    parallel: str = AUTO
    overlap: bool = True
    algorithm: str = AUTO
    # The rows of queries and of keys in a tile of FlashAttention; 0 leaves them to the builder.
    query_tile: int = 0
    key_tile: int = 0
    # If false, every core fetches its own operands.
    multicast: bool = True
    # If false, tiles are spread by plain factors only, and none are dealt in waves.
    waves: bool = True
    # The parts of each dimension over the chips, where a model fixes them in place of `parallel`.
    chip_split: Mapping[str, int] | None = None
    # The types that a model's file gives its tensors.
    tensor_dtypes: Mapping[str, DType] = field(default_factory=dict)

    def dtype_of(self, problem: Problem, tensor: str) -> DType:
        """The type of a tensor. Of the settings that apply to it, the most specific counts."""
        if tensor in self.tensor_dtypes:
            return self.tensor_dtypes[tensor]
        if self.kv_dtype and tensor in problem.keys_and_values:
            return self.kv_dtype
        if self.weight_dtype and tensor in problem.weights:
            return self.weight_dtype
        bits = self.input_bits if tensor in problem.inputs else self.result_bits
        return self.dtype if self.dtype and ceil(self.dtype.bits) == bits else DType(bits)

    def type_facts(self, problem: Problem) -> list[tuple[str, int | str]]:
        """What the two widths leave unsaid of the tensors' types, to tell tuned entries apart."""
        tensors = sorted({name for each in problem.operations.values() for name in each.tensors})
        types = {name: self.dtype_of(problem, name) for name in tensors}
        return [(n, t.written) for n, t in types.items() if t.name or n in self.tensor_dtypes]

    def without_effect(self, problem: Problem) -> list[str]:
        """A warning for each type that is set for tensors which the problem lacks."""
        roles = (
            ("weight_dtype", self.weight_dtype, problem.weights, "weights"),
            ("kv_dtype", self.kv_dtype, problem.keys_and_values, "kv"),
        )
        return [
            f"{setting} has no effect, since the problem has no `{key}` under `io`"
            for setting, dtype, tensors, key in roles
            if dtype and not tensors
        ]


def read_settings(constants: Mapping[str, object]) -> Settings:
    """Takes its own names out of `constants`, in any letter case, and leaves the rest."""
    given = {name.casefold(): constant(name, value) for name, value in constants.items()}

    def value(name: str) -> Value:
        return given.get(name) or constant(name, getattr(Settings, name))

    def dtype(name: str) -> DType | None:
        stated = name in given and given[name].text().casefold() != AUTO
        return read_dtype(given[name]) if stated else None

    def bits(name: str) -> int:
        usual = dtype("dtype")
        return (
            ceil(usual.bits) if usual and name not in given else value(name).integer(1, MOST_BITS)
        )

    return Settings(
        dataflow=named(value("dataflow"), REQUESTS),
        input_bits=bits("input_bits"),
        result_bits=bits("result_bits"),
        dtype=dtype("dtype"),
        weight_dtype=dtype("weight_dtype"),
        kv_dtype=dtype("kv_dtype"),
        parallel=named(value("parallel"), PARALLELISMS),
        overlap=value("overlap").flag(),
        query_tile=value("query_tile").integer(),
        key_tile=value("key_tile").integer(),
        multicast=value("multicast").flag(),
        waves=value("waves").flag(),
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
