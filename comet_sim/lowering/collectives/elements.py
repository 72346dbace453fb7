"""A collective's data as one flat array, the row, and the way back to pieces of the tensor."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from math import prod

from comet_sim.lowering.collectives.request import Request
from comet_sim.lowering.collectives.schedule import Communicator, ElementSet, Placement
from comet_sim.program.data import Piece

_WHOLE_TILE = ("broadcast", "reduction", "allreduce")


def _extent(piece: Piece) -> tuple[int, int]:
    return piece.part or (0, prod(piece.region.size))


def _size(piece: Piece) -> int:
    start, stop = _extent(piece)
    return stop - start


class Elements:
    """The numbering of a collective's elements.

    In a broadcast, reduction or allreduce, the row is the tile that all participants have. In the
    others it is their pieces end to end: shards of 3 and 2 elements are [0, 3) and [3, 5).
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        pieces = request.pieces
        self.whole_tile = request.kind in _WHOLE_TILE
        # Whether an element has the same coordinates at every participant.
        self.alike = not self.whole_tile or len(set(pieces)) == 1
        sizes = [_size(piece) for piece in pieces]
        # (participant, an earlier one with the same shard): the shard is in the row only once.
        self.duplicates: list[tuple[int, int]] = []
        if request.kind in ("gather", "allgather", "reducescatter"):
            owners: dict[Piece, int] = {}
            for rank, piece in enumerate(pieces):
                if owners.setdefault(piece, rank) != rank:
                    self.duplicates.append((rank, owners[piece]))
                    sizes[rank] = 0
        self.bounds = [0, sizes[0]] if self.whole_tile else [0, *accumulate(sizes)]
        self.row = ElementSet([(0, self.bounds[-1])])

    def comms(self, placement: Placement) -> list[Communicator]:
        """A communicator for each chunk. Chunks share no element, so each runs on its own."""
        request = self.request
        count = len(request.memories)
        row = self.row
        shares = row.split(count) if self.whole_tile else row.cut(self.bounds)
        pairs = []
        if request.pair_elements:
            sized = zip(shares, request.pair_elements, strict=True)
            pairs = [share.cut([0, *accumulate(sizes)]) for share, sizes in sized]
        elif request.kind == "alltoall":
            pairs = [share.split(count) for share in shares]
        chunks = min(request.chunks, row.size)
        if chunks <= 1:
            return [Communicator(range(count), shares, placement, pairs)]
        if self.whole_tile:
            return [
                Communicator(range(count), chunk.split(count), placement)
                for chunk in row.split(chunks)
            ]
        by_chunk = [_chunked(blocks, chunks) for blocks in pairs]
        return [
            Communicator(range(count), chunk, placement, [blocks[number] for blocks in by_chunk])
            for number, chunk in enumerate(_chunked(shares, chunks))
        ]

    def pieces(self, block: ElementSet, rank: int) -> Iterator[Piece]:
        """The pieces of the tensor in which participant `rank` keeps a block."""
        for start, stop in block.spans:
            while start < stop:
                index = bisect_right(self.bounds, start) - 1
                piece = self.request.pieces[rank if self.whole_tile else index]
                low, high = self.bounds[index : index + 2]
                reached = min(stop, high)
                if (start, reached) != (low, high):
                    offset = _extent(piece)[0] - low
                    piece = Piece(piece.store, piece.region, (start + offset, reached + offset))
                yield piece
                start = reached


def _chunked(blocks: list[ElementSet], chunks: int) -> list[tuple[ElementSet, ...]]:
    return list(zip(*(block.split(chunks) for block in blocks), strict=True))
