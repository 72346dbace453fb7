"""From a trace file to the job that replays it."""

import os

from comet_sim.errors import InputError, Place
from comet_sim.formats.noc_trace.calls import Recording
from comet_sim.formats.noc_trace.chip import Chip
from comet_sim.formats.noc_trace.events import FOREIGN, read_events
from comet_sim.formats.noc_trace.semaphores import link_semaphores
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.spec.noc_trace import NocTrace, Peer, Processor

MAX_CYCLES = 10**12
# The shortest barrier in the public traces. It is the profiler's cost, not the chip's.
PROFILED_BARRIER_CYCLES = 79


def read_noc_trace(path: str | os.PathLike[str], hardware: Hardware) -> Job:
    """The job has more cores than `hardware` if the trace uses some that are switched off there."""
    file = os.fspath(path)
    events = read_events(file)
    chip = Chip(hardware, events, Place(file))
    origin = min(event.timestamp for event in events)
    recordings: dict[tuple[Peer, str], Recording] = {}
    for event in events:
        if event.timestamp - origin > MAX_CYCLES:
            raise event.error(f"comes more than {MAX_CYCLES:.0e} cycles after the first")
        # Events with an empty `proc` record the profiler's own work, and are skipped.
        if name := event.text("proc"):
            key = chip.core(event), name.upper()
            if key not in recordings:
                recordings[key] = Recording(chip, key[0], origin)
            recordings[key].add(event)
        elif "type" in event.fields:
            raise event.error("has a type but an empty proc")
    devices = {str(e.fields[key]) for e in events for key in e.fields if key.endswith("device_id")}
    if len(devices - {"-1"}) > 1:
        cause = "the trace covers several chips, and only traces of one are modelled"
        raise InputError(cause, Place(file), "Replay the file of each device by itself.")
    recordings = dict(sorted(recordings.items()))
    for recording in recordings.values():
        recording.finish()
    if not any(call.peers for recording in recordings.values() for call in recording.calls):
        raise InputError("the trace has no read or write to replay", Place(file), FOREIGN)
    link_semaphores(list(recordings.values()))
    processors = (Processor(name, core, tuple(r.calls)) for (core, name), r in recordings.items())
    trace = NocTrace(tuple(processors), PROFILED_BARRIER_CYCLES)
    return Job(chip.hardware, (trace,), notes=_notes(hardware, chip))


def _notes(given: Hardware, chip: Chip) -> tuple[str, ...]:
    if chip.hardware is given:
        return ()
    grid = f"{chip.network.mesh_x} x {chip.network.mesh_y}"
    return (f"The trace uses cores that {given.name} has switched off, so it ran on {grid}.",)
