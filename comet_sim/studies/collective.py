"""Times one collective, alone on the hardware, by size and algorithm."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from comet_sim.lowering.collectives.lower import algorithms_for
from comet_sim.lowering.scenario import lower_scenario, requests_of
from comet_sim.machine.build import build_machine
from comet_sim.machine.model import Machine
from comet_sim.program.program import Draft
from comet_sim.program.time import whole_cycles
from comet_sim.sim.engine import run
from comet_sim.spec.collective import TooManyTransfersError
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.scenario import Exchange, Item, Scenario

ALL = "all"


def time_collective(
    hardware: Hardware, work: Exchange, sizes: Sequence[int], algorithms: Sequence[str]
) -> dict[str, Any]:
    """A row for each size and algorithm. `all` stands for every algorithm that applies."""
    machine = build_machine(hardware)
    requests = requests_of(Draft(), machine, Item(work.kind, work), work)
    count = max(len(request.memories) for request in requests)
    usable = [algorithms_for(machine, request) for request in requests]
    everywhere = [name for name in usable[0] if all(name in names for names in usable)]
    asked = [name for given in algorithms for name in (everywhere if given == ALL else [given])]
    rows, warnings = [], []
    for size, name in product(sizes, dict.fromkeys(asked)):
        try:
            rows.append(_row(machine, replace(work, size_bytes=size, algorithm=name), count))
        except TooManyTransfersError as error:
            if name in algorithms:
                raise
            warnings.append(f"{error.cause}, and is left out")
    return {
        "collective": work.kind,
        "hardware": hardware.name,
        "level": work.nodes[-1].level,
        "participants": count,
        "groups": len(requests),
        "chunks": work.chunks,
        "rows": rows,
        "warnings": list(dict.fromkeys(warnings)),
    }


def _row(machine: Machine, work: Exchange, count: int) -> dict[str, Any]:
    draft = Draft()
    lower_scenario(draft, machine, Scenario((Item(work.kind, work),)))
    program = draft.finish()
    cycles = run(program, machine).end_cycles
    time_ns = cycles / machine.hardware.frequency_ghz
    rate = work.size_bytes / time_ns if time_ns else 0
    return {
        "bytes": work.size_bytes,
        "cycles": whole_cycles(cycles),
        "time_us": time_ns / 1e3,
        "algorithm": "+".join(pick.algorithm for pick in program.picks),
        "requested": work.algorithm,
        "algorithm_gb_per_s": rate,
        "bus_gb_per_s": rate * _bus_factor(work.kind, count),
    }


def _bus_factor(kind: str, count: int) -> float:
    """The bytes through the busiest port per byte of the size, as nccl-tests defines it."""
    if kind in ("broadcast", "reduction"):
        return 1
    return (count - 1) / count * (2 if kind == "allreduce" else 1)
