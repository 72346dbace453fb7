"""Reads a tensor's `projection`: for each rank a dimension, or a window over several."""

import re
from collections.abc import Mapping
from math import prod

from comet_sim.formats.constants import Constants
from comet_sim.formats.values import Table, Value, brief, match
from comet_sim.spec.problem import Tensor
from comet_sim.spec.window import MAX_SPAN, Window

# The size of a window's axis, until `shape`, another operation or the window itself gives it.
UNSIZED = 0
_HOW = "Write a rank as M, or as a window such as P*stride + R*dilation - pad."


def read_tensor(table: Table, sizes: Mapping[str, int], constants: Constants) -> Tensor:
    name = table.text("name")
    ranks = table["projection"].items()
    stated = [constants.integer(item.text(), item) for item in table.items("shape")]
    if stated and len(stated) != len(ranks):
        cause = f"{name} has {len(ranks)} ranks, but its shape has {len(stated)} sizes"
        raise table["shape"].error(cause, "Give one size for each rank.")
    dims: list[str] = []
    windows = []
    for rank, size in zip(ranks, stated or [UNSIZED] * len(ranks), strict=True):
        window = _window(rank, sizes, constants)._replace(size=size)
        for dim in window.dims:
            if dim in dims:
                raise rank.error(f"{name} has {dim} in two ranks", "Declare a second dimension.")
            dims.append(dim)
        plain = (window.terms, window.offset) == (((dims[-1], 1),), 0)
        if plain and size in (UNSIZED, sizes[dims[-1]]):
            continue
        if window.span(sizes) + abs(window.offset) > MAX_SPAN:
            cause = f"the window {window} of {name} reaches past {MAX_SPAN:,}, which is the limit"
            raise rank.error(cause, "Use smaller sizes or steps.")
        windows.append(window)
    return Tensor(name, tuple(dims), table.flag("read-write", False), tuple(windows))


def _window(rank: Value, sizes: Mapping[str, int], constants: Constants) -> Window:
    steps: list[tuple[str, int]] = []
    offset = 0
    for sign, words in _terms(rank):
        # A constant may be spelt as a dimension is, but for its letter case.
        named = [w for w in words if w in sizes or (match(w, sizes) and w not in constants.values)]
        if len(named) > 1 or (named and sign < 0):
            cause = "multiplies two dimensions" if named[1:] else "subtracts a dimension"
            raise rank.error(f"the term {brief('*'.join(words))} {cause}", _HOW)
        others = [word for word in words if word not in named]
        if named:
            step = prod(constants.integer(word, rank) for word in others)
            steps.append((rank.holding(named[0]).choice(sizes, "dimension"), step))
        else:
            offset += sign * prod(_number(rank.holding(word), sizes, constants) for word in others)
    if not steps:
        raise rank.error("this rank has no dimension", _HOW)
    return Window(tuple(steps), offset, UNSIZED)


def _number(word: Value, sizes: Mapping[str, int], constants: Constants) -> int:
    """A factor of an offset. A name that is no constant is taken for a misspelt dimension."""
    if not word.text().isdigit() and constants.name(word.text()) is None:
        word.choice([*sizes, *constants.values], "dimension")
    return constants.resolve(word).integer()


def _terms(rank: Value) -> list[tuple[int, list[str]]]:
    """The sign and the factors of each term, from text or from Timeloop's `[[P, stride], [R]]`."""
    text = " + ".join(" * ".join(map(_innermost, term.items())) for term in rank.items())
    if not re.fullmatch(r"-?\s*\w+(\s*[-+*]\s*\w+)*", text, re.ASCII):
        raise rank.error(f"{brief(text)} is no rank of a projection", _HOW)
    found = re.findall(r"([-+]?)([^-+]+)", text)
    return [(-1 if sign == "-" else 1, re.findall(r"\w+", term)) for sign, term in found]


def _innermost(value: Value) -> str:
    while value.is_list and len(value.items()) == 1:
        value = value.items()[0]
    return value.text()
