"""The decisions that make a mapping."""

from dataclasses import dataclass
from typing import NamedTuple

from comet_sim.spec.collective import AUTO

# (dimension, factor) for each factor above 1. Temporal ones are outermost first.
Factors = tuple[tuple[str, int], ...]


class Stage(NamedTuple):
    """How some operations run together. Stages hand their results on through the root memory.

    `temporal[i]` and `spatial[i]` are the tiles whose target is i levels under the root. What the
    factors leave of a dimension is the leaf's.
    """

    operations: tuple[str, ...]
    dataflow: str
    temporal: tuple[Factors, ...]
    spatial: tuple[Factors, ...]
    # Between the matrix unit, the vector unit and collectives.
    binding: str = "pipeline"
    algorithm: str = AUTO


@dataclass(frozen=True)
class Choice:
    stages: tuple[Stage, ...]

    @property
    def dataflow(self) -> str:
        """One name for the whole."""
        if len(self.stages) == 1:
            return self.stages[0].dataflow
        if any(stage.dataflow == "flash" for stage in self.stages):
            return "flash"
        return "partly-fused" if any(stage.operations[1:] for stage in self.stages) else "unfused"
