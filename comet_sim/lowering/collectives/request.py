"""The description of one collective to be lowered."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from comet_sim.errors import NOWHERE, Place
from comet_sim.lowering.collectives.schedule import Send
from comet_sim.machine.scaling import scaled_via
from comet_sim.program.data import Piece
from comet_sim.program.instructions import Label, Transfer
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

    def bits(self, send: Send) -> int:
        return ceil(send.block.size * self.element_bits)

    def transfer(self, send: Send, memories: Sequence[int]) -> Transfer:
        """One of its sends in a group with these memories, without signals or values."""
        via = scaled_via(send.via, self.protocol.efficiency) if self.protocol else send.via
        fixed = None if self.fixed_cycles is None else 0
        ends = send.ends_in(memories)
        return Transfer(self.label, *ends, self.bits(send), via=via, fixed_cycles=fixed)
