"""What a descriptor says, whether it came as MLIR or as JSON."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from comet_sim.errors import Place, located
from comet_sim.formats.components import MAX_PORTS
from comet_sim.formats.hardware import MAX_INSTANCES
from comet_sim.formats.values import Table, Value, brief

# The shipped model that supplies the rates, which a descriptor lacks.
MODELS = {"wormhole_b0": "wormhole", "blackhole": "blackhole"}

# One end of a channel: the chip, and the Ethernet core's y and x.
End = tuple[int, int, int]


class Chip(NamedTuple):
    rows: int
    columns: int
    # The bytes of a core's L1 that are not reserved, and so can hold data.
    l1_bytes: int
    dram_channels: int
    channel_bytes: int


class System(NamedTuple):
    model: str
    chip: Chip
    chips: int
    # Two-way links. Repeats are parallel links.
    links: tuple[tuple[int, int], ...]
    place: Place


def from_mlir(attribute: Value, warnings: list[str]) -> System:
    lists = attribute.items()
    parts, all_lists = len(lists), all(each.is_list for each in lists)
    # Older descriptors have no CPUs: their second list holds numbers, not descriptions of chips.
    if all_lists and parts > 1 and all(item.is_map for item in lists[1].items()):
        lists = lists[1:]
    if len(lists) not in (4, 5) or not all_lists:
        raise attribute.error(
            f"a system descriptor is 4 to 6 lists, but this one has {parts} parts that do not fit",
            "They are CPUs, chip descriptions, chips, capabilities, coordinates and channels;"
            " the first and the last may be left out.",
        )
    channels = []
    for channel in lists[4].items() if len(lists) == 5 else ():
        ends = [[n.called("a channel's end").integer() for n in e.items()] for e in channel.items()]
        if [len(end) for end in ends] != [3, 3]:
            raise channel.error("cannot read this channel", "Write <[chip, y, x], [chip, y, x]>.")
        first, second = ((chip, y, x) for chip, y, x in ends)
        channels.append((first, second, channel))
    return _system(attribute, lists[0].items(), lists[1].items(), channels, warnings)


def from_json(top: Value, warnings: list[str]) -> System:
    """The system in a descriptor's JSON.

    `flatc`, which writes it, omits a key that has its default value: 0, or Wormhole.
    """
    table = top.table([])
    table = table.table("system_desc") if "system_desc" in table else table

    def end(channel: Table, side: int) -> End:
        core = channel.table(f"ethernet_core_coord{side}")
        return channel.integer(f"device_id{side}", 0), core.integer("y", 0), core.integer("x", 0)

    channels = [(end(c.table([]), 0), end(c.table([]), 1), c) for c in table.items("chip_channels")]
    descriptions, indices = table["chip_descs"].items(), table["chip_desc_indices"].items()
    return _system(table.value, descriptions, indices, channels, warnings)


def _system(
    whole: Value,
    descriptions: Sequence[Value],
    indices: Sequence[Value],
    channels: Sequence[tuple[End, End, Value]],
    warnings: list[str],
) -> System:
    if not descriptions or not indices:
        raise whole.error("this system descriptor has no chips", "Use one taken from a system.")
    numbers = {n.called("a chip's description").integer(0, len(descriptions) - 1) for n in indices}
    used = [descriptions[number].called("this chip").table([]) for number in sorted(numbers)]
    models = sorted({_model(table) for table in used})
    if len(models) > 1:
        cause = f"this system mixes {' and '.join(models)} chips"
        raise whole.error(cause, "Only systems of one kind of chip can be simulated.")
    chips = {_chip(table) for table in used}
    if len(chips) > 1:
        text = "the chips differ in grid or memory; all are simulated with the least of each figure"
        warnings.append(located(text, whole.place))
    least = Chip(*map(min, zip(*chips, strict=True)))
    return System(models[0], least, len(indices), _links(channels, len(indices)), whole.place)


def _model(chip: Table) -> str:
    arch = chip.text("arch", "wormhole_b0")
    if arch.lower() not in MODELS:
        cause = f"there is no model of the architecture {brief(arch)}"
        raise chip["arch"].error(cause, f"Those with a model are: {', '.join(MODELS)}.")
    return MODELS[arch.lower()]


def _chip(table: Table) -> Chip:
    grid = table.get("grid_size") or table["grid"]
    if grid.is_map:
        sides = [grid.table([])[axis] for axis in "yx"]
    elif found := re.fullmatch(r"(\d+)x(\d+)", grid.text()):
        sides = [grid.holding(side) for side in found.groups()]
    else:
        raise grid.error(f"cannot read the grid {brief(grid.text())}", "Write ROWSxCOLUMNS.")
    rows, columns = (side.integer(1, MAX_INSTANCES) for side in sides)
    if rows * columns > MAX_INSTANCES:
        raise grid.error(f"this grid has more than the limit of {MAX_INSTANCES:,} cores")
    l1_bytes = table.integer("l1_size", least=1)
    return Chip(
        rows,
        columns,
        l1_bytes - table.integer("l1_unreserved_base", 0, most=l1_bytes - 1),
        table.integer("num_dram_channels", least=1, most=MAX_PORTS),
        table.integer("dram_channel_size", least=1, most=2**40),
    )


def _links(channels: Sequence[tuple[End, End, Value]], chips: int) -> tuple[tuple[int, int], ...]:
    """The two-way links between chips. A channel listed again in reverse counts once."""
    links = []
    seen: set[tuple[End, End]] = set()
    for first, second, channel in channels:
        if first[0] == second[0] or max(first[0], second[0]) >= chips:
            raise channel.error(
                f"a channel joins chips {first[0]} and {second[0]}",
                f"A channel joins two different chips, numbered from 0 to {chips - 1}.",
            )
        if (second, first) not in seen:
            seen.add((first, second))
            links.append((first[0], second[0]))
    return tuple(links)
