"""A node of the mapping with its price."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from comet_sim.analytic.comet.collective import ExchangeCost
from comet_sim.analytic.comet.entries import Figures
from comet_sim.analytic.comet.group import Port, StreamGroup
from comet_sim.analytic.comet.primitive import Primitive
from comet_sim.analytic.comet.transfer import TransferStream
from comet_sim.spec.mapping import Collective, Tile


class TileCost(NamedTuple):
    node: Tile
    # The cycles of one execution.
    cycles: int
    # The iterations of the tile's loop (n).
    iterations: int
    figures: Sequence[Figures]
    groups: Sequence[StreamGroup]
    children: Sequence[Cost] = ()
    # The cost of a leaf's primitive; None for other tiles.
    primitive: Primitive | None = None

    @property
    def moves_data(self) -> bool:
        """Whether it is a spatial tile or a leaf. Only those are charged for traffic."""
        return self.primitive is not None or not self.node.temporal

    @property
    def streams(self) -> list[TransferStream]:
        """The charged entries, in the order of charging."""
        return [stream for group in self.groups for stream in group.streams]

    def busy(self, port: Port) -> int:
        return sum([group.busy.get(port, 0) for group in self.groups])


class CollectiveCost(NamedTuple):
    node: Collective
    cycles: int
    exchange: ExchangeCost

    def busy(self, port: Port) -> int:
        return self.cycles if port[0] == self.node.level else 0


Cost = TileCost | CollectiveCost
