"""The description of one collective to be lowered."""

from typing import NamedTuple

from comet_sim.errors import NOWHERE, Place
from comet_sim.machine.scaling import scaled_via
from comet_sim.program.data import Piece
from comet_sim.program.instructions import Label
from comet_sim.spec.network import Protocol


class Request(NamedTuple):
    """One collective among `memories`, of which the first is the root."""

    label: Label
    kind: str
    memories: tuple[int, ...]
    # Each participant's data: its shard for gather, scatter, allgather and reducescatter, and
    # otherwise its whole tile. In an alltoall, part j of every tile goes to participant j.
    pieces: tuple[Piece, ...]
    element_bits: float
    # "add", "max", "min" or "mult". A reduction adds if it is "".
    combine: str = ""
    algorithm: str = "auto"
    chunks: int = 1
    # An imposed duration, counted from when all participants have entered.
    fixed_cycles: float | None = None
    # An alltoall's element counts, as [source][target]. The parts are equal if it is empty.
    pair_elements: tuple[tuple[int, ...], ...] = ()
    place: Place = NOWHERE
    # Set where a library runs it between chips.
    protocol: Protocol | None = None

    def via(self, purpose: str) -> str:
        """The `via` of one of its transfers, given that of a plain collective."""
        return scaled_via(purpose, self.protocol.efficiency) if self.protocol else purpose
