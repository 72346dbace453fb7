"""Choosing a kernel's function, and giving each rank its arguments."""

from collections.abc import Mapping
from math import prod
from pathlib import Path

from comet_sim.errors import InputError, located
from comet_sim.formats.values import suggest
from comet_sim.frontends.mlir.integers import wrapped
from comet_sim.frontends.mlir.pto import signals, staged
from comet_sim.frontends.mlir.pto.control import REMOTE_OFFSET, run
from comet_sim.frontends.mlir.pto.rank import Launch, Rank
from comet_sim.frontends.mlir.pto.room import peak_tile_bits, spilled_buffers
from comet_sim.frontends.mlir.pto.scalars import FLOAT
from comet_sim.frontends.mlir.pto.values import Integer, Pointer, Unknown, Value, View, space_of
from comet_sim.frontends.mlir.source import named_function, read_module, unused, whole_number
from comet_sim.frontends.mlir.statements import Function, MlirStatement, Module, Type, walk
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.kernel import Buffer, Kernel, Ranks


def read_kernel(
    path: Path,
    hardware: Hardware,
    constants: Mapping[str, object],
    *,
    binds: Mapping[str, int],
    rank_arg: str | None = None,
    function: str | None = None,
    skip_unknown: bool = False,
) -> Kernel:
    """`binds` says which rank each pointer leads to; one that it leaves out is local."""
    module = read_module(path)
    entry, others = (named_function(module, function), []) if function else _entry(module)
    levels = Ranks.of(hardware)

    def room(level: str) -> int:
        return 0 if level == hardware.root else hardware.memory(level).capacity_bytes

    launch = Launch(
        module,
        hardware.instances(levels.home),
        {name.removeprefix("%"): value for name, value in constants.items()},
        levels.staging,
        room(levels.staging),
        skip_unknown,
        any(name.startswith(REMOTE_OFFSET) for name in _called(module)),
    )
    types = {name[1:]: type_ or Type("scalar") for name, type_ in entry.body.arguments}
    homes = _homes(entry, types, binds, launch.ranks)
    rank_name = _rank_name(entry, types, rank_arg, launch)
    header = MlirStatement(f"@{entry.name}", (), (), {}, (), (), (), entry.place, (0, 0))
    ranks, tile_bits = [], []
    for number in range(launch.ranks):
        rank = Rank(launch, number)
        arguments = [
            Integer(number, type_.bits)
            if name == rank_name
            else _argument(launch, Buffer(name, homes.get(name, number)), type_)
            for name, type_ in types.items()
        ]
        run(rank, entry.body, arguments, header)
        ranks.append(tuple(rank.actions))
        peak_bits = peak_tile_bits(rank)
        tile_bits.append(peak_bits if rank.keeps_tiles else 0)
    _check_signals(launch)
    warnings = [*unused(launch.constants, types, f"function {entry.name}"), *launch.warnings]
    if others:
        text = f"running {entry.name}; --function picks another of {', '.join(others)}"
        warnings.append(located(text, entry.place))
    spilled = spilled_buffers(hardware, launch.used_bytes, entry.place)
    if spilled:
        names = ", ".join(sorted({buffer.pointer for buffer in spilled}))
        text = (
            f"the {room(levels.home):,} bytes of {levels.home}, a rank's global memory on one chip,"
            f" have no room for {names}; what does not fit lies in {hardware.root}"
        )
        warnings.append(located(text, entry.place))
    return Kernel(entry.name, tuple(ranks), tuple(tile_bits), tuple(warnings), spilled)


def _called(module: Module) -> set[str]:
    bodies = (walk(function.body.statements) for function in module.functions.values())
    return {s.symbol("callee") for body in bodies for s in body if s.name == "func.call"}


def _entry(module: Module) -> tuple[Function, list[str]]:
    """The function to run by default, and the names of the other candidates.

    The candidates are the functions that no other calls; the one with most communication wins.
    """

    def communication(function: Function) -> int:
        names = (statement.name for statement in walk(function.body.statements))
        return sum(name in staged.HANDLERS or name in signals.HANDLERS for name in names)

    called = _called(module)
    roots = [
        function
        for name, function in module.functions.items()
        if name not in called and not name.startswith(REMOTE_OFFSET)
    ]
    entry = max(roots or module.functions.values(), key=communication)
    return entry, [function.name for function in roots if function is not entry]


def _homes(
    entry: Function, types: Mapping[str, Type], binds: Mapping[str, int], ranks: int
) -> dict[str, int]:
    """The rank on which each pointer of `--bind` lies, checked against the function."""
    pointers = [name for name, type_ in types.items() if type_.kind in ("pto.ptr", "memref")]
    homes = {name.removeprefix("%"): rank for name, rank in binds.items()}
    for name, rank in homes.items():
        if name not in pointers:
            cause = f"--bind names {name}, which is no pointer argument of {entry.name}"
            raise InputError(cause, entry.place, suggest(name, pointers))
        if not 0 <= rank < ranks:
            cause = f"--bind puts {name} on rank {rank}, but the ranks are 0 to {ranks - 1}"
            raise InputError(cause, entry.place, "A rank is a chip, or on one chip a cluster.")
    return homes


def _rank_name(
    entry: Function, types: Mapping[str, Type], asked: str | None, launch: Launch
) -> str:
    integers = [name for name, type_ in types.items() if _is_integer(type_)]
    name = (asked or "rank").removeprefix("%")
    if asked and name not in integers:
        cause = f"--rank-arg names {name}, which is no integer argument of {entry.name}"
        raise InputError(cause, entry.place, suggest(name, integers))
    if name in integers and name in launch.constants:
        raise InputError(f"{name} holds each caller's own rank, so it cannot be set", entry.place)
    return name if name in integers else ""


def _argument(launch: Launch, buffer: Buffer, type_: Type) -> Value:
    name = buffer.pointer
    if type_.kind == "pto.ptr":
        element, _, space = type_.body.partition(",")
        return Pointer(buffer, element.strip(), 0, space_of(space) or "gm")
    if type_.kind == "memref" and type_.shape:
        shape = tuple(extent or 0 for extent in type_.shape)
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(Pointer(buffer, type_.element), shape, strides)
    if not _is_integer(type_):
        return FLOAT if type_.kind == "scalar" else Unknown(f"the argument {name}")
    if name not in launch.constants:
        remedy = f"Give --set {name}=N, or --rank-arg {name} if it holds the caller's rank."
        return Unknown(f"the argument {name}", remedy)
    number = whole_number(launch.constants, name, launch.module.place)
    if not -(2 ** (type_.bits - 1)) <= number < 2**type_.bits:
        cause = f"{name} is set to {number}, which {type_.element} cannot hold"
        raise InputError(cause, launch.module.place)
    return Integer(wrapped(number, type_.bits), type_.bits)


def _is_integer(type_: Type) -> bool:
    return type_.kind == "scalar" and type_.bits > 0 and "f" not in type_.element


def _check_signals(launch: Launch) -> None:
    """Warns of polled signals that data overwrites, since data values are not simulated."""
    watched = {cell.buffer for cell in launch.watched}
    for buffer, first, last in sorted(x for x in launch.overwritten if x[0] in watched):
        for cell, statement in launch.watched.items():
            if cell.buffer == buffer and first <= cell.offset <= last:
                text = f"polls {buffer.pointer}, which data overwrites; only tnotify is followed"
                launch.warn(statement, text)
