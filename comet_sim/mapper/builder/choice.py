"""The decisions that make a mapping."""

from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.mapper.builder.chips import Sharding
from comet_sim.spec.collective import AUTO

# (dimension, factor) for each factor above 1. Temporal ones are outermost first.
Factors = tuple[tuple[str, int], ...]

# FlashAttention whose keys are split over cores. The setting `dataflow=flash` takes in both forms.
FLASH_DECODING = "flash-decoding"


class Stage(NamedTuple):
    """How some operations run together. Stages hand their results on through the root memory.

    `temporal[i]` and `spatial[i]` are the tiles whose target is i levels under the root. What the
    factors leave of a dimension is a core's tile, of which the last may be smaller.
    """

    operations: tuple[str, ...]
    dataflow: str
    temporal: tuple[Factors, ...]
    spatial: tuple[Factors, ...]
    # Between the matrix unit, the vector unit and collectives.
    binding: str = "pipeline"
    algorithm: str = AUTO
    # The extents of a core's tile that are larger than an even share.
    tile: Factors = ()
    # If the root's tiles are dealt in waves: for each depth, how many children take one each.
    instances: tuple[int, ...] = ()

    @property
    def style(self) -> str:
        """Its dataflow, as the setting `dataflow` names it."""
        return "flash" if self.dataflow == FLASH_DECODING else self.dataflow


@dataclass(frozen=True)
class Choice:
    stages: tuple[Stage, ...]
    sharding: Sharding = field(default=Sharding(), hash=False)
    # Whether results that fit stay on the chip between stages.
    keeps: bool = True

    @property
    def dataflow(self) -> str:
        """One name for the whole."""
        if len(self.stages) == 1:
            return self.stages[0].style
        if any(stage.style == "flash" for stage in self.stages):
            return "flash"
        return "partly-fused" if any(stage.operations[1:] for stage in self.stages) else "unfused"
