"""The rules of COMET's model that no machine would follow.

They are kept because the estimate has to be COMET's. The other modules hold the main idea and
call these by name; `README.md` says what each does to a result.
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from comet_sim.analytic.comet.series import Series, Span, summed
from comet_sim.spec.mapping import Collective, Node

T = TypeVar("T")

# A collective's arithmetic runs on this many lanes, whatever the machine has.
COLLECTIVE_LANES = 16
# A network that reduces but cannot multicast makes an all-reduce free of memory time.
ALLREDUCE_WITHOUT_MULTICAST_CYCLES = 0
# Sequential children of a spatial tile that moves none of their tensors take no time.
RUN_WITHOUT_ENTRIES_CYCLES = 0


def lender_of_loop(parent: T | None, earlier: Sequence[T]) -> T | None:
    """An entry that the tile above does not list runs in the loop of the entry before it."""
    return parent or (earlier[-1] if earlier else None)


def tiles_on_stale_iteration(written: bool) -> int:
    """An output that has not changed is drained all the same."""
    return 1 if written else 0


def stride_of_steps(reuse: int, ragged: bool) -> int:
    """If the entries of a tile disagree about its loop, each is accessed in every iteration."""
    return 1 if ragged else reuse


def held_extents(primitive: Iterable[int], streamed: int) -> list[int] | None:
    """What lies on a systolic array's rows and columns, or None if nothing can be streamed.

    The streamed dimension is found by its value and not its name, in reverse order of writing.
    """
    extents = list(primitive)[::-1]
    if streamed not in extents:
        return None
    extents.remove(streamed)
    return [*extents, 1, 1][:2]


def exposed_stall(overrun: int, transfer_cycles: int) -> int:
    """An exposed transfer stalls every iteration that uses its tile, on top of its overrun."""
    return overrun + transfer_cycles


def read_stalls_beside_writes(stalls: Sequence[Span]) -> Series:
    """A level that is also written loses its read stalls, but for the first iteration's."""
    return summed([(0, 1, cycles) for first, _, cycles in stalls if first == 0])


def stage_rank(members: Sequence[Node]) -> tuple[bool, bool]:
    """Under a spatial tile, singles come before runs and collectives before what feeds them."""
    return len(members) > 1, not isinstance(members[0], Collective)


def leaf_window(iterations: int, latency: int) -> int:
    """A leaf runs one primitive an iteration, however many its `TileSteps` hold."""
    return iterations * latency


def network_energy_count(repeats: int, top: bool) -> int:
    """Network energy is left out at the top, and counted for only one cluster below it."""
    return 0 if top else repeats


def energy_counts_of_collective(repeats: int, under_spatial: bool) -> tuple[int, int]:
    """What multiplies a collective's energy, and what multiplies its parent's.

    Under a spatial tile, the repeats go to the wrong one of the two.
    """
    return (1, repeats) if under_spatial else (repeats, 1)


def vector_energy_pj(lanes: int, lane_pj: float) -> float:
    """A primitive on a vector unit costs one vector, however long it is."""
    return lanes * lane_pj
