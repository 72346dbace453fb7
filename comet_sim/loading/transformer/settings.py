"""The constants that describe a request to a whole model."""

from collections.abc import Mapping
from typing import NamedTuple

from comet_sim.errors import located
from comet_sim.formats.builder_settings import Settings, read_settings
from comet_sim.formats.dtypes import read_dtype
from comet_sim.formats.values import Value
from comet_sim.frontends.transformer.config import TYPE_SETTINGS, read_config
from comet_sim.spec.collective import AUTO
from comet_sim.spec.transformer import Request, Split, Transformer

MOST_SEQUENCES, MOST_TOKENS, MOST_SKEW = 2**20, 2**24, 10
_USUAL_PROMPT, _USUAL_GENERATE = 512, 128
# Those of the builder that mean something for one kernel on one chip, or for a collective.
_BUILDER_SETTINGS = ("dataflow", "algorithm", "query_tile", "key_tile", "multicast")
_NAMES = (*Request._fields, *Split._fields, *TYPE_SETTINGS, "interpolate", *_BUILDER_SETTINGS)


class Asked(NamedTuple):
    model: Transformer
    request: Request
    # Those of tp, pp and ep that are set.
    degrees: Mapping[str, int]
    # If false, every length of the cache is simulated.
    interpolate: bool
    builder: Settings


def read_asked(path: str, constants: Mapping[str, Value], warnings: list[str]) -> Asked:
    given = {}
    for key, value in constants.items():
        name = value.holding(key).choice(_NAMES, "constant of a model:")
        if value.text().casefold() != AUTO:
            given[name] = value.called(name)
    types = {name: read_dtype(given[name]) for name in TYPE_SETTINGS if name in given}
    model = read_config(path, types, warnings)
    return Asked(
        model,
        _request(model, given, warnings),
        {name: given[name].integer(least=1) for name in Split._fields if name in given},
        "interpolate" not in given or given["interpolate"].flag(),
        read_settings({name: given[name] for name in _BUILDER_SETTINGS if name in given}),
    )


def _request(model: Transformer, given: Mapping[str, Value], warnings: list[str]) -> Request:
    def count(name: str, default: int, most: int) -> int:
        return given[name].integer(1, most) if name in given else default

    request = Request(
        batch=count("batch", 1, MOST_SEQUENCES),
        prompt=count(
            "prompt", min(_USUAL_PROMPT, model.most_positions or MOST_TOKENS), MOST_TOKENS
        ),
        generate=count("generate", _USUAL_GENERATE if model.decoder else 1, MOST_TOKENS),
        skew=given["skew"].number(0, MOST_SKEW) if "skew" in given else 0,
        seed=given["seed"].integer() if "seed" in given else 0,
        host_us=given["host_us"].number(0, 1e9) if "host_us" in given else 0,
    )
    if request.generate > 1 and not model.decoder:
        cause = (
            f"generate is {request.generate}, but {model.family} is an encoder and makes no tokens"
        )
        raise given["generate"].error(cause, "Leave generate out.")
    if 0 < model.most_positions < request.positions:
        text = f"a sequence has {request.positions:,} tokens, but the model was made for at most"
        warnings.append(located(f"{text} {model.most_positions:,}", model.place))
    for name in ("skew", "seed") if model.experts is None else ():
        if name in given:
            warnings.append(f"{name} has no effect, since the model has no experts")
    return request
