"""The names of collectives and of their algorithms."""

import re

from comet_sim.errors import NOWHERE, InputError, Place

KINDS = (
    "broadcast",
    "reduction",
    "gather",
    "scatter",
    "allgather",
    "reducescatter",
    "allreduce",
    "alltoall",
)
ALGORITHMS = (
    "direct",
    "ring",
    "bidirectional-ring",
    "line",
    "tree",
    "recursive-doubling",
    "halving-doubling",
    "row-column",
    "hierarchical",
    "in-network",
)
AUTO = "auto"
MOST_CHUNKS = 4096
_OTHER_SPELLINGS = {
    "reduce": "reduction",
    "binomial": "tree",
    "binomialtree": "tree",
    "rowthencolumn": "row-column",
    "multicast": "in-network",
}


class TooManyTransfersError(InputError):
    """A collective has more transfers than can be simulated in a reasonable time."""


def kind_named(text: str, place: Place = NOWHERE) -> str:
    """The kind of collective that `text` names, such as `allreduce` for `All_Reduce`."""
    return _named(text, KINDS, "collective", place)


def algorithm_named(text: str, place: Place = NOWHERE) -> str:
    return _named(text, (AUTO, *ALGORITHMS), "algorithm", place)


def _named(text: str, names: tuple[str, ...], what: str, place: Place) -> str:
    letters = re.sub(r"[-_\s]", "", text.lower())
    for name in names:
        if name.replace("-", "") == letters or name == _OTHER_SPELLINGS.get(letters):
            return name
    raise InputError(f"unknown {what} {text!r}", place, f"Use one of: {', '.join(names)}.")
