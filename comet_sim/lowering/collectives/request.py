"""What a caller asks for."""

from typing import NamedTuple

from comet_sim.errors import NOWHERE, Place
from comet_sim.program.data import Piece
from comet_sim.program.instructions import Label


class Request(NamedTuple):
    """One collective among `memories`, of which the first is the root."""

    label: Label
    kind: str
    memories: tuple[int, ...]
    # Each participant's own: its shard for gather, scatter, allgather and reducescatter, and
    # otherwise its whole tile. In an alltoall, part j of every tile goes to participant j.
    pieces: tuple[Piece, ...]
    element_bits: int
    # "add", "max", "min" or "mult". A reduction adds if it is "".
    combine: str = ""
    algorithm: str = "auto"
    chunks: int = 1
    # All participants meet and then take exactly this long.
    fixed_cycles: float | None = None
    # Of an alltoall: the elements from each participant to each. Equal parts if empty.
    pair_elements: tuple[tuple[int, ...], ...] = ()
    place: Place = NOWHERE
