"""The workload `multicast-matmul`: reads its constants, and picks blocks that fit the cores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from comet_sim.errors import NOWHERE, InputError
from comet_sim.formats.dtypes import read_dtype
from comet_sim.formats.values import Value, brief, match, suggest
from comet_sim.plan.fit import size_text
from comet_sim.plan.root import check_root
from comet_sim.spec.hardware import Connection, Hardware
from comet_sim.spec.multicast_matmul import TILE, MulticastMatmul
from comet_sim.spec.unit import FIDELITY_PASSES

NAME = "multicast-matmul"
SUMMARY = "Tenstorrent's matrix product: A is multicast along rows of cores, B down columns"
DEFAULTS = {
    "M": "2048",
    "K": "2048",
    "N": "2048",
    "dtype": "bfloat16",
    "fidelity": "HiFi2",
    "a_storage": "DRAM",
    "b_storage": "DRAM",
    "out_storage": "DRAM",
    "k_block_div": "auto",
    "out_blocks_per_side": "auto",
}
MAX_SIZE = 2**20

_STORAGE = {"A": "a_storage", "B": "b_storage", "C": "out_storage"}


def read_multicast_matmul(constants: Mapping[str, Value], hardware: Hardware) -> MulticastMatmul:
    values = {name: Value(text, NOWHERE, name) for name, text in DEFAULTS.items()}
    for written, value in constants.items():
        name = match(written, DEFAULTS)
        if name is None:
            raise value.error(
                f"{NAME} has no constant {brief(written)}", suggest(written, DEFAULTS)
            )
        if value.content is not None and value.text():
            values[name] = value
    grid, unit = _cores(hardware)
    room = hardware.memory(grid.child).capacity_bytes
    options = list(_cuts(values, grid, unit))
    _check_matrices(values, options[0], hardware)
    for slots in (2, 1):
        for option in options:
            found = _with_slots(option, slots)
            if found.held_bytes <= room:
                return found
    least = min(_with_slots(option, 1).held_bytes for option in options)
    raise InputError(
        f"{NAME} needs {size_text(least)} of each {grid.child}, which holds {size_text(room)}",
        remedy="Raise k_block_div or out_blocks_per_side, or keep the matrices in DRAM.",
    )


def _check_matrices(values: Mapping[str, Value], cut: MulticastMatmul, hardware: Hardware) -> None:
    m, k, n = (_up(values[dim].integer(), TILE) for dim in "MKN")
    tiles = {"A": m * k, "B": k * n, "C": m * n}
    sizes = [(name, tiles[name] * cut.tile_bytes) for name in tiles if name not in cut.sharded]
    check_root(hardware, sizes, NOWHERE, "Use smaller sizes or a narrower dtype")


def _cores(hardware: Hardware) -> tuple[Connection, str]:
    """The grid of cores, and their matrix unit."""
    if hardware.chips > 1:
        raise InputError(f"{NAME} runs on one chip", remedy="For several, use --workload gemm.")
    for name, level in hardware.levels.items():
        if level.is_compute and level.parent and not hardware.unit(name).is_vector:
            grid = hardware.uplink(level.parent)
            if grid and grid.parent == hardware.root and not grid.count:
                return grid, name
    raise InputError(
        f"{NAME} needs a grid of cores, each one memory with a matrix unit, directly beneath "
        f"{hardware.root}; {hardware.name} has none",
        remedy="Use --arch wormhole, or --workload gemm.",
    )


def _cuts(values: Mapping[str, Value], grid: Connection, unit: str) -> Iterator[MulticastMatmul]:
    """Every cut that the constants allow, the largest blocks first."""
    sizes = [values[dim].integer(1, MAX_SIZE) for dim in "MKN"]
    m, k, n = (_up(size, TILE) for size in sizes)
    own_m, own_k, own_n = _up(m, grid.mesh_y), _up(k, grid.mesh_x), _up(n, grid.mesh_x)
    dtype = read_dtype(values["dtype"])
    tile_bytes = dtype.size_bits(TILE * TILE) // 8
    # A unit with a fidelity of its own has taken that constant already, and the default is left.
    # The rate of any other unit is taken as that at the default.
    passes = FIDELITY_PASSES[values["fidelity"].choice(FIDELITY_PASSES, "fidelity")]
    storage = {tensor: values[key].choice(("DRAM", "L1"), key) for tensor, key in _STORAGE.items()}
    sharded = frozenset(tensor for tensor in storage if storage[tensor] == "L1")
    rows, columns = _up(m, own_m), _up(n, own_n)
    shards = {"A": own_m * _up(k, columns), "B": _up(k, rows) * own_n, "C": own_m * own_n}
    for per_side in _divisions(values["out_blocks_per_side"], max(own_m, own_n)):
        block_m, block_n = _up(own_m, per_side), _up(own_n, per_side)
        held = sum(shards[tensor] for tensor in sharded)
        held += 0 if "C" in sharded else block_m * block_n
        for division in _divisions(values["k_block_div"], own_k):
            block_k = _up(own_k, division)
            yield MulticastMatmul(
                level=grid.child,
                unit=unit,
                rows=rows,
                columns=columns,
                blocks=_up(own_m, block_m) * _up(own_n, block_n),
                steps=_up(k, block_k),
                block_m=block_m,
                block_n=block_n,
                block_k=block_k,
                dtype=dtype,
                slowdown=passes / FIDELITY_PASSES[DEFAULTS["fidelity"]],
                sharded=sharded,
                slots=0,
                held_bytes=held * tile_bytes,
                macs=sizes[0] * sizes[1] * sizes[2],
            )


def _with_slots(cut: MulticastMatmul, slots: int) -> MulticastMatmul:
    slot_bytes = (cut.block_m + cut.block_n) * cut.block_k * cut.tile_bytes
    return replace(cut, slots=slots, held_bytes=cut.held_bytes + slots * slot_bytes)


def _divisions(value: Value, tiles: int) -> list[int]:
    """The one that is given or, for `auto`, the powers of two up to blocks of one tile."""
    if value.text().casefold() != "auto":
        return [value.integer(1, MAX_SIZE)]
    return [2**power for power in range((tiles - 1).bit_length() + 1)]


def _up(size: int, part: int) -> int:
    return -(-size // part)
