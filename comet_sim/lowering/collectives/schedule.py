"""The terms in which algorithms are written, and how one collective follows from another."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

Span = tuple[int, int]


class ElementSet:
    """A block: some elements of the tensor, as half-open spans. Blocks compare by identity."""

    __slots__ = ("size", "spans")

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        merged: list[Span] = []
        size = 0
        for start, stop in sorted(spans):
            size += stop - start
            if merged and merged[-1][1] == start:
                merged[-1] = (merged[-1][0], stop)
            elif stop > start:
                merged.append((start, stop))
        self.spans = tuple(merged)
        self.size = size

    def cut(self, bounds: Iterable[int]) -> list["ElementSet"]:
        """The blocks between successive `bounds`, which count this block's own elements."""
        blocks = []
        index = passed = 0
        for low, high in pairwise(bounds):
            spans = []
            while low < high:
                start, stop = self.spans[index]
                reached = min(high, passed + stop - start)
                spans.append((start + low - passed, start + reached - passed))
                low = reached
                if reached == passed + stop - start:
                    index, passed = index + 1, reached
            blocks.append(ElementSet(spans))
        return blocks

    def split(self, parts: int) -> list["ElementSet"]:
        """The block in `parts` near-equal blocks: 5 elements in 3 parts are 2, 2 and 1."""
        return self.cut(-(-self.size * part // parts) for part in range(parts + 1))


def joined(blocks: Iterable[ElementSet]) -> ElementSet:
    return ElementSet(span for block in blocks for span in block.spans)


class Send(NamedTuple):
    """One transfer. It starts once its sources have finished all their earlier steps."""

    step: tuple[int, ...]
    sources: tuple[int, ...]
    targets: tuple[int, ...]
    block: ElementSet
    reduces: bool = False
    # Whether the routers pass on what they have just combined, so that the source is not read.
    relayed: bool = False
    # The number of consecutive steps that it stands for. The step before them has the same sends.
    repeats: int = 1
    # In an outline, the number of sends of its step that it stands for.
    weight: float = 1

    @property
    def via(self) -> str:
        return "reduce" if self.reduces else "result" if self.relayed else "link"

    @property
    def lands_to_reduce(self) -> bool:
        """Whether its target has to combine it with its own values, since no router does."""
        return self.reduces and len(self.sources) == 1

    def ends_in(self, memories: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Its sources and its targets, given the memory of each participant."""
        at = memories.__getitem__
        return tuple(map(at, self.sources)), tuple(map(at, self.targets))


# How much of a schedule is wanted:
# - "full": every send, with the very elements that it carries.
# - "looped": steps that are alike may be given once, with `repeats`. Each link then carries the
#   right number of elements in all, but a block only tells its size.
# - "outline": a few sends that take no longer than the whole, to rule an algorithm out quickly.
Detail = Literal["full", "looped", "outline"]


class Placement(NamedTuple):
    """What an algorithm may know of where the participants sit."""

    # The participants by row of a mesh or torus, and by chip or cluster; the root comes first.
    # Each is empty where there is no such structure.
    rows: tuple[tuple[int, ...], ...] = ()
    islands: tuple[tuple[int, ...], ...] = ()
    # Whether the network that joins them all closes into rings.
    wraps: bool = False
    multicasts: bool = False
    reduces: bool = False


class Communicator(NamedTuple):
    """The participants of a collective, root first, with the block that each owns."""

    ranks: Sequence[int]
    # The block that each participant owns. In an alltoall, all that it holds at the start.
    shares: Sequence[ElementSet]
    placement: Placement = Placement()
    # An alltoall's blocks, as [source][target].
    pairs: Sequence[Sequence[ElementSet]] = ()
    detail: Detail = "full"
    # In an outline of sends between all, to how many others each participant sends.
    samples: int = 12

    def part(self, ranks: Sequence[int], shares: Sequence[ElementSet]) -> "Communicator":
        """A communicator of some of the participants, for a collective of their own."""
        return Communicator(ranks, shares, detail=self.detail)

    def send(self, step: int, source: int, target: int, block: ElementSet) -> Send:
        """A send between two indices into `ranks`, which wrap around as in a ring."""
        count = len(self.ranks)
        return Send((step,), (self.ranks[source % count],), (self.ranks[target % count],), block)


Scheme = Callable[[Communicator], Iterator[Send]]
# The scheme for each kind of collective that the algorithm can do.
Algorithm = Mapping[str, Scheme]


def in_turn(*phases: Iterable[Send]) -> Iterator[Send]:
    """The sends of several phases, with steps renumbered so that the phases run in order."""
    for number, phase in enumerate(phases):
        for send in phase:
            yield Send((number, *send.step), *send[1:])


def then(first: Scheme, second: Scheme) -> Scheme:
    return lambda comm: in_turn(first(comm), second(comm))


def backward(scheme: Scheme, reduces: bool) -> Scheme:
    """The mirror image of a scheme: its sends reversed, so that a broadcast is a reduction.

    The scheme must bring each element to a participant once at most, and never to its owner.
    Otherwise the mirror image would count that element twice.
    """

    def collect(comm: Communicator) -> Iterator[Send]:
        for step, sources, targets, block, _, relayed, repeats, weight in scheme(comm):
            back = tuple([-part for part in step])
            yield Send(back, targets, sources, block, reduces, relayed, repeats, weight)

    return collect


# For each collective that spreads data, the one that it becomes when run backward.
MIRRORS = {"broadcast": "reduction", "scatter": "gather", "allgather": "reducescatter"}


def with_mirrors(undone: Algorithm | None = None, /, **schemes: Scheme) -> Algorithm:
    """An algorithm made of `schemes` and the collectives that follow from them.

    Reduction, gather and reducescatter are the mirror images of broadcast, scatter and allgather,
    taken from `undone` if that is given. Allreduce is a reducescatter and then an allgather. A
    scheme that is given replaces a derived one.
    """
    mirrors = {
        MIRRORS[kind]: backward(scheme, reduces=kind != "scatter")
        for kind, scheme in (undone or schemes).items()
        if kind in MIRRORS
    }
    if "allgather" in schemes:
        mirrors["allreduce"] = then(mirrors["reducescatter"], schemes["allgather"])
    return mirrors | schemes
