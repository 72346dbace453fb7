"""A small job that uses every kind of node, as dictionaries that a test may change."""

import copy
import re
from functools import cache
from pathlib import Path

import pytest
import yaml

import comet_sim
from tests.reference import ROOT

FILES = (
    ROOT / "hw_models" / "edge.yaml",
    Path(__file__).with_name("problem.yaml"),
    Path(__file__).with_name("mapping.yaml"),
)

# Paths into the sample, for `changed`.
GEMM = "problem.operations.0"
CLUSTERS = "Hierarchy.0.connects.0"
GB_TILE = "mapping.subtree.0.subtree.0"
LEAF = f"{GB_TILE}.subtree.1.subtree.0"
STEP = f"{LEAF}.subtree.0"
REDUCTION = f"{GB_TILE}.subtree.3"
GONE = object()


@cache
def _sample():
    arch, problem, mapping = (yaml.load(path.read_text(), yaml.CSafeLoader) for path in FILES)
    return unshared(arch | problem | mapping | {"const": problem["const"] | mapping["const"]})


def unshared(data):
    """A copy in which no two places are the same object, as aliases make them."""
    if isinstance(data, dict):
        return {key: unshared(value) for key, value in data.items()}
    return [unshared(item) for item in data] if isinstance(data, list) else data


def changed(changes=()):
    """The sample with the value at each dotted path replaced, or taken out if it is `GONE`."""
    data = copy.deepcopy(_sample())
    for path, value in dict(changes).items():
        *above, last = (int(part) if part.isdigit() else part for part in path.split("."))
        holder = data
        for part in above:
            holder = holder[part]
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value
    return data


def loaded(changes=(), **constants):
    return comet_sim.load(changed(changes), constants=constants)


def refusal(*sources, **options):
    with pytest.raises(comet_sim.InputError) as caught:
        comet_sim.load(*sources, **options)
    return caught.value


def placeless(spec):
    """A spec object as text, without the places that differ between two spellings of it."""
    return re.sub(r"Place\(file='[^']*', line=\d+\)", "", repr(spec))
