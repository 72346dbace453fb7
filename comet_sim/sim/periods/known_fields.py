"""Every field that period skipping has been written for.

A time that a skip failed to move would give a plausible wrong result. So a run refuses to start
while any class below has a field that is not listed. Whoever adds one decides what a skip does to
it, in `jump.py` or `program/iteration.py`, and then lists it here.
"""

from collections.abc import Iterable
from typing import get_args

from comet_sim.program import instructions as ins
from comet_sim.sim.processes.bandwidth import BandwidthProcess
from comet_sim.sim.processes.crowded import CrowdedProcess
from comet_sim.sim.processes.network import FlowNetwork
from comet_sim.sim.processes.timer import TimerProcess
from comet_sim.sim.processes.unit import UnitProcess
from comet_sim.sim.state import Execution, FlowClass, StageState, TaskState, ThreadState

# For each class: the fields that a skip brings up to date, and those that it may leave alone.
_STATE: dict[type, tuple[str, str]] = {
    ThreadState: (
        "counters index since landing executions skipped_until waits",
        "number name background body code tasks pc count cause reason open landing_row "
        "flushing done",
    ),
    TaskState: (
        "last_end",
        "number counter_offset pc loops ticks size ceiling loads flows unit delay latency blocking "
        "collective sent arrivals first_start submit stage",
    ),
    # A skip is followed by a simulated iteration, which sets `last_end` again.
    StageState: ("", "stages number last_end"),
    # `start` stays, since `paused` takes up the skipped time.
    Execution: ("due paused left lost phase", "start thread task cause waited reason signals"),
    FlowClass: (
        "queue served since due lost lost_until lost_served rate limit",
        "domain kind token loads ceiling",
    ),
    UnitProcess: (
        "computed free_since queue",
        "assigned contested current env last_row scheduler stream",
    ),
    BandwidthProcess: ("active alarms changed due key unchanged_below", "domain finish solutions"),
    CrowdedProcess: (
        "budget counts deadline interim recount spare",
        "fewest_for_arrays kinds numbers table",
    ),
    FlowNetwork: ("calendar", "bandwidth scheduler"),
    TimerProcess: ("calendar", "scheduler"),
}
# The fields of instructions that `summarize_iteration` reads, or that are the same every iteration.
_INSTRUCTIONS: dict[type, str] = {
    ins.Compute: "label unit cycles active_cycles macs work streams effect fixed members",
    ins.Transfer: "label sources targets bits arrived sent blocking delay_cycles via fixed_cycles "
    "moves members",
    ins.Delay: "cycles label absolute members",
    ins.Flush: "reason",
    ins.Give: "signals",
    ins.Take: "signals reason what",
    ins.Update: "signal value add",
    ins.Wait: "test reason what",
    ins.Branch: "test then otherwise",
    ins.Loop: "id count body bound until",
    ins.Occupy: "memory bits members",
    ins.Repeat: "loop groups times",
    ins.Edge: "loops last",
    ins.Bound: "offset strides divisor",
}


def check_fields() -> None:
    """Raises `TypeError` if the state or an instruction has a field that is not listed."""
    for kind, (moved, kept) in _STATE.items():
        _check(kind, vars(kind)["__slots__"], f"{moved} {kept}")
    for kind in (*get_args(ins.Instruction), ins.Edge, ins.Bound):
        _check(kind, vars(kind)["_fields"], _INSTRUCTIONS.get(kind, ""))


def _check(kind: type, fields: Iterable[str], known: str) -> None:
    if unknown := sorted(set(fields) - set(known.split())):
        names = ", ".join(f"{kind.__name__}.{name}" for name in unknown)
        raise TypeError(f"period skipping does not know {names}: see {__name__}")
