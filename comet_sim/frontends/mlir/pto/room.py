"""Whether a kernel's tiles and buffers fit their memories."""

from collections import Counter
from collections.abc import Mapping

from comet_sim.errors import InputError, Place
from comet_sim.frontends.mlir.pto.rank import Rank
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.kernel import Area, Buffer, Ranks


def peak_tile_bits(rank: Rank) -> int:
    """The most bits that a rank's tiles hold at once, which must fit the staging buffer.

    A tile is live from its first use, or from a write, until the last read of those contents. At
    other times the compiler may give its space to another tile.
    """
    launch = rank.launch
    first_use: dict[Area, int] = {}
    for number, (_, read, written) in enumerate(rank.tile_uses):
        for tile in (*read, *written):
            first_use.setdefault(tile.area, number)
    live: dict[Area, int] = {}
    peak = 0
    for number, (statement, read, written) in reversed(list(enumerate(rank.tile_uses))):
        live |= {tile.area: tile.bits for tile in (*read, *written)}
        peak = max(peak, _covered_bits(live))
        if 0 < launch.staging_bytes < peak / 8:
            cause = f"runs with tiles of {peak // 8:,} bytes, but {launch.staging} holds"
            raise statement.error(f"{cause} {launch.staging_bytes:,}", "Use smaller tiles.")
        needed = {tile.area for tile in read if first_use[tile.area] < number}
        for area in {tile.area for tile in (*read, *written)} - needed:
            del live[area]
    return peak


def _covered_bits(tiles: Mapping[Area, int]) -> int:
    """The bits that the tiles occupy, counting overlapping addresses once."""
    bits, before = 0, Area("")
    for area in sorted(tiles):
        if area.overlaps(before):
            bits += 8 * max(0, area.last - before.last)
            before = before._replace(last=max(before.last, area.last))
        else:
            bits, before = bits + tiles[area], area
    return bits


def spilled_buffers(
    hardware: Hardware, used_bytes: Mapping[Buffer, int], place: Place
) -> frozenset[Buffer]:
    """The buffers that go to the root memory, for lack of space in their rank's own.

    Each rank's memory is filled with its smallest buffers first.
    """
    home = Ranks.of(hardware).home
    room_bytes = 0 if home == hardware.root else hardware.memory(home).capacity_bytes
    taken: Counter[int] = Counter()
    spilled = set()
    for buffer, size_bytes in sorted(used_bytes.items(), key=lambda x: (x[1], x[0])):
        taken[buffer.rank] += size_bytes
        if 0 < room_bytes < taken[buffer.rank]:
            spilled.add(buffer)
    in_root = sum(used_bytes[buffer] for buffer in spilled)
    if home == hardware.root:
        in_root = max(taken.values(), default=0)
    if 0 < hardware.root_bytes < in_root:
        cause = f"the kernel's buffers take {in_root:,} bytes of one chip's {hardware.root}"
        raise InputError(f"{cause}, which holds {hardware.root_bytes:,}", place)
    return frozenset(spilled)
