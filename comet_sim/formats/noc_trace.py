"""Tenstorrent's NoC traces: one JSON array of the events that the device profiler recorded."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import brief, match, suggest
from comet_sim.formats.yamlfile import read_text
from comet_sim.machine.topologies import make_graph, networks_below, planes, port_routers
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.noc_trace import Call, NocTrace, Peer, Processor

MAX_MEGABYTES = 64
MAX_CYCLES = 10**12
MAX_CALL_BYTES = 2**24
# The shortest barrier in the public traces. It is the profiler's cost, not the chip's.
PROFILED_BARRIER_CYCLES = 79

_BARRIERS: dict[str, Literal["read barrier", "write barrier"]] = {
    "READ_BARRIER_START": "read barrier",
    "WRITE_BARRIER_START": "write barrier",
}
_TYPES = (
    *("READ", "WRITE_", "WRITE_MULTICAST"),
    *_BARRIERS,
    *(start.replace("START", "END") for start in _BARRIERS),
)
_FOREIGN = "Give a NoC trace of Tenstorrent's device profiler, as tt-npe reads them."


def read_noc_trace(path: str | os.PathLike[str], hardware: Hardware) -> NocTrace:
    file = os.fspath(path)
    events = [_Event(item, number, file) for number, item in enumerate(_items(file), 1)]
    chip = _Chip(hardware, Place(file))
    origin = min(event.timestamp for event in events)
    threads: dict[tuple[Peer, str], _ProcessorCalls] = {}
    for event in events:
        if event.timestamp - origin > MAX_CYCLES:
            raise event.error(f"comes more than {MAX_CYCLES:.0e} cycles after the first")
        # Events with an empty `proc` record the profiler's own work, and are skipped.
        if name := event.text("proc"):
            key = chip.core(event), name.upper()
            threads.setdefault(key, _ProcessorCalls(origin)).add(event, chip)
        elif "type" in event.fields:
            raise event.error("has a type but an empty proc")
    devices = {str(e.fields[key]) for e in events for key in e.fields if key.endswith("device_id")}
    if len(devices - {"-1"}) > 1:
        cause = "the trace covers several chips, and only traces of one are modelled"
        raise InputError(cause, Place(file), "Replay the file of each device by itself.")
    for thread in threads.values():
        if thread.waiting:
            raise thread.waiting.error("starts a barrier that never ends: the trace is cut short")
    if not any(call.peers for thread in threads.values() for call in thread.calls):
        raise InputError("the trace has no read or write to replay", Place(file), _FOREIGN)
    processors = (
        Processor(name, core, tuple(threads[core, name].calls)) for core, name in sorted(threads)
    )
    return NocTrace(tuple(processors), PROFILED_BARRIER_CYCLES)


def _items(file: str) -> list[Any]:
    try:
        items = json.loads(read_text(file, MAX_MEGABYTES))
    except json.JSONDecodeError as error:
        cause = f"this is not whole JSON ({error.msg}): the file is truncated, or is no NoC trace"
        raise InputError(cause, Place(file, error.lineno), _FOREIGN) from None
    except (RecursionError, ValueError):
        cause = "this is no NoC trace: its nesting is too deep or a number too long"
        raise InputError(cause, Place(file), _FOREIGN) from None
    if not isinstance(items, list) or not items:
        raise InputError("this is no NoC trace: it has no array of events", Place(file), _FOREIGN)
    return items


class _Event:
    """One object of the trace's array, with getters whose errors give its number."""

    def __init__(self, item: object, number: int, file: str) -> None:
        self.number = number
        self.file = file
        if not isinstance(item, dict):
            raise self.error("is not an object", _FOREIGN)
        self.fields: dict[str, Any] = {key.lower(): value for key, value in item.items()}
        self.timestamp = self.integer("timestamp", 0, 2**64)

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"event {self.number} {cause}", Place(self.file), remedy)

    def text(self, key: str) -> str:
        if self.fields.get(key) is None:
            raise self.error(f"has no {key}", _FOREIGN)
        return str(self.fields[key]).strip()

    def integer(self, key: str, least: int, most: int) -> int:
        text = self.text(key).removesuffix(".0")
        if not (text.isdecimal() and len(text) < 30 and least <= int(text) <= most):
            wanted = f"a whole number from {least} to {most:,}"
            raise self.error(f"has the {key} {brief(text)}, which is not {wanted}")
        return int(text)


class _Chip:
    """The core or memory port at each router of the network beneath the root memory."""

    def __init__(self, hardware: Hardware, place: Place) -> None:
        self.name = hardware.name
        below = networks_below(hardware, hardware.root)
        group, joined = next(iter(below.items()), ("", []))
        if not joined or not joined[0].topology.planes:
            raise InputError(
                f"{hardware.name} has no network with planes, such as NOC_0, for a trace to run on",
                place,
                "Use --arch wormhole, or hardware with the same planes and routers.",
            )
        network = joined[0]
        ways = planes(group, network.topology)
        self.planes = [plane.name for plane in ways]
        graph = make_graph(network, ways[0])
        self.columns, self.rows = graph.shape
        ports = port_routers(network, graph, hardware.memory(hardware.root).ports)
        seats = network.topology.child_routers or range(network.fanout)
        self.cores = {router: Peer(network.child, i) for i, router in enumerate(seats)}
        self.peers = {router: Peer(hardware.root, 0, i) for i, router in enumerate(ports)}
        self.peers.update(self.cores)

    def point(self, event: _Event, x: str, y: str) -> tuple[int, int]:
        return event.integer(x, 0, self.columns - 1), event.integer(y, 0, self.rows - 1)

    def core(self, event: _Event) -> Peer:
        return self._find(event, self.point(event, "sx", "sy"), self.cores, "core")

    def peer(self, event: _Event) -> Peer:
        return self._find(event, self.point(event, "dx", "dy"), self.peers, "core or memory port")

    def _find(
        self, event: _Event, point: tuple[int, int], known: dict[int, Peer], what: str
    ) -> Peer:
        found = known.get(point[1] * self.columns + point[0])
        if found is None:
            raise event.error(
                f"names the router {point}, where {self.name} has no {what}",
                "Copy the hardware file and set `routers` and `parent_routers` as on that chip.",
            )
        return found

    def rectangle(self, event: _Event) -> tuple[Peer, ...]:
        """The cores that a multicast reaches; its sender is not one of them."""
        corners = (self.point(event, f"mcast_{c}_x", f"mcast_{c}_y") for c in ("start", "end"))
        xs, ys = (range(min(axis), max(axis) + 1) for axis in zip(*corners, strict=True))
        inside = (self.cores.get(y * self.columns + x) for y in ys for x in xs)
        sender = self.core(event)
        found = tuple(core for core in inside if core and core != sender)
        if not found:
            raise event.error("is a multicast to a rectangle with no other core in it")
        return found

    def plane(self, event: _Event) -> str:
        written = event.text("noc")
        found = match(written, self.planes)
        if found is None:
            raise event.error(
                f"uses the unknown noc {brief(written)}", suggest(written, self.planes)
            )
        return found


@dataclass
class _ProcessorCalls:
    """The NoC calls of one processor, gathered from its events in file order."""

    # The timestamp of the latest event.
    now: int
    calls: list[Call] = field(default_factory=list)
    waiting: _Event | None = None

    def add(self, event: _Event, chip: _Chip) -> None:
        kind = event.text("type").upper() if "type" in event.fields else ""
        if "fabric_send" in event.fields or kind not in ("", *_TYPES):
            raise event.error(
                f"has the type {brief(kind)}, which is not modelled",
                f"The modelled types, on one chip, are {', '.join(_TYPES)}.",
            )
        if not kind and "zone" not in event.fields:
            raise event.error("has neither a type nor a zone", _FOREIGN)
        gap = event.timestamp - self.now
        if not kind and (gap < 0 or self.waiting):
            # After a flush the profiler repeats the kernel's `begin`, with its old time. The time
            # of a zone inside a barrier is part of the wait.
            return
        if gap < 0:
            raise event.error("comes before the event above it on the same processor")
        self.now = event.timestamp
        if self.waiting:
            if kind != self.waiting.text("type").upper().replace("START", "END"):
                raise event.error(f"comes inside the barrier of event {self.waiting.number}")
            # This gap is the wait that is to be predicted, so it is dropped.
            self.waiting = None
        elif kind.endswith("END"):
            raise event.error("ends a barrier that has not started")
        elif kind in _BARRIERS:
            self.waiting = event
            self.calls.append(Call(_BARRIERS[kind], gap))
        elif kind:
            peers = chip.rectangle(event) if kind == "WRITE_MULTICAST" else (chip.peer(event),)
            size = event.integer("num_bytes", 1, MAX_CALL_BYTES)
            way: Literal["read", "write"] = "read" if kind == "READ" else "write"
            self.calls.append(Call(way, gap, peers, size, chip.plane(event)))
        else:
            self.calls.append(Call("mark", gap))
