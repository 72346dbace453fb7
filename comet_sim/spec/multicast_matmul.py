"""Tenstorrent's 2D multicast matrix product, C = A x B, cut up for a grid of cores."""

from dataclasses import dataclass
from typing import ClassVar

from comet_sim.spec.dtype import DType

# The side of the tiles in which matrices are stored and multiplied.
TILE = 32


@dataclass(frozen=True)
class MulticastMatmul:
    """Sizes are in tiles. Each core makes its part of C in `blocks` blocks of `steps` steps."""

    kind: ClassVar[str] = "multicast-matmul"

    # The level of the cores' memory, and of their matrix unit.
    level: str
    unit: str
    # The cores in use.
    rows: int
    columns: int
    blocks: int
    steps: int
    # A step multiplies block_m x block_k of A by block_k x block_n of B.
    block_m: int
    block_n: int
    block_k: int
    dtype: DType
    # How long a product of tiles takes, where the unit's stated rate takes 1.
    slowdown: float
    # Which of "A", "B" and "C" are spread over the cores, and not in the root memory.
    sharded: frozenset[str]
    # The blocks of A, and of B, that a core holds at once, and all the bytes that it then holds.
    slots: int
    held_bytes: int
    # M x K x N, with no padding.
    macs: int

    @property
    def tile_bytes(self) -> int:
        return self.dtype.size_bits(TILE * TILE) // 8
