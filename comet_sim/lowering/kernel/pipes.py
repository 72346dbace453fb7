"""Distributes a rank's actions over its core's pipes, with the waits that keep them in order.

Each pipe is a thread. On each other pipe, an action waits for the latest action that it depends on:
that one gives a signal when it ends, and this one takes it. Pipes work in order, so one signal for
each pair of pipes is enough.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.program.instructions import Body, Branch, Give, Loop, Take, Test, Update
from comet_sim.program.program import Draft
from comet_sim.spec import kernel as spec
from comet_sim.spec.kernel import PIPES, Area, Pipe

Bodies = dict[Pipe, Body]


@dataclass
class _Issued:
    """An action at one place in the kernel."""

    action: spec.Action
    pipe: Pipe
    waits_for: list[Pipe] = field(default_factory=list)
    releases: list[Pipe] = field(default_factory=list)


class _Passes(NamedTuple):
    """The passes of a loop between its first and its last, which all wait alike."""

    times: int
    body: list[_Issued | _Passes]


class _Needs(NamedTuple):
    """The areas that an action reads and writes, and the pipes that must be idle first."""

    reads: tuple[Area, ...] = ()
    writes: tuple[Area, ...] = ()
    # The pipes that have to be empty first.
    drains: tuple[Pipe, ...] = ()


class PipeScheduler:
    def __init__(
        self,
        draft: Draft,
        name: str,
        lower: Callable[[spec.Action], Body],
        test: Callable[[spec.Condition], Test],
    ) -> None:
        """`lower` gives the instructions of an action that lies on one pipe."""
        self.draft = draft
        self.name = name
        self.lower = lower
        self.test = test

    def schedule(self, actions: spec.Actions) -> Bodies:
        """What each pipe does."""
        items = _issued(actions)
        _order(list(_flat(items)))
        return self._bodies(items, defaultdict(self.draft.signal))

    def _bodies(
        self, items: Sequence[_Issued | _Passes], signals: defaultdict[tuple[Pipe, Pipe], int]
    ) -> Bodies:
        parts: dict[Pipe, list[Body]] = {pipe: [] for pipe in PIPES}
        for item in items:
            if isinstance(item, _Passes):
                loop = self.draft.loop(self.name)
                for pipe, body in self._bodies(item.body, signals).items():
                    parts[pipe].append((Loop(loop, item.times, body),) if body else ())
                continue
            own = parts[item.pipe]
            own += [(_take(signals[other, item.pipe], other),) for other in item.waits_for]
            for pipe, body in self._action(item).items():
                parts[pipe].append(body)
            own += [(Give((signals[item.pipe, other],)),) for other in item.releases]
        return {pipe: tuple(i for body in parts[pipe] for i in body) for pipe in PIPES}

    def _action(self, item: _Issued) -> Bodies:
        action = item.action
        if isinstance(action, spec.If | spec.Repeat) and not _is_scalar(action):
            return self._decided(action)
        return {item.pipe: self.lower(action)}

    def _decided(self, action: spec.If | spec.Repeat) -> Bodies:
        """A branch or loop that turns on a test.

        The scalar pipe makes the test and tells the others. It waits for them before it goes on,
        so that none can miss a decision.
        """
        others = [pipe for pipe in PIPES[1:] if pipe in _pipes(action)]
        decision = self.draft.signal()
        told, done = ({pipe: self.draft.signal() for pipe in others} for _ in range(2))
        chosen, tell = Test((decision,), "eq", 1), Give(tuple(told.values()))
        join = tuple(_take(done[pipe], pipe) for pipe in others)

        def decide(condition: spec.Condition) -> Body:
            yes, no = (Update(decision, 1),), (Update(decision, 0),)
            return Branch(self.test(condition), yes, no), tell

        bodies: Bodies = {}
        if isinstance(action, spec.If):
            then, otherwise = self.schedule(action.then), self.schedule(action.otherwise)
            for pipe in others:
                branch = Branch(chosen, then[pipe], otherwise[pipe])
                bodies[pipe] = _take(told[pipe], "scalar"), branch, Give((done[pipe],))
            branch = Branch(chosen, then["scalar"], otherwise["scalar"])
            bodies["scalar"] = (*decide(action.condition), branch, *join)
            return bodies
        assert action.until is not None
        loop, each = self.draft.loop(self.name), self.schedule(action.body)
        for pipe in others:
            hear = _take(told[pipe], "scalar")
            body = (*each[pipe], Give((done[pipe],)), hear)
            bodies[pipe] = hear, Loop(loop, action.times, body, until=chosen)
        body = (*each["scalar"], *join, *decide(action.until))
        bodies["scalar"] = tell, Loop(loop, action.times, body, until=chosen)
        return bodies


def _take(signal: int, giver: Pipe) -> Take:
    return Take((signal,), "idle" if giver == "scalar" else "data", f"its {giver} pipe")


def _issued(actions: spec.Actions) -> list[_Issued | _Passes]:
    """The actions with their pipes, and with each loop's first and last pass peeled off.

    Those two passes depend on actions outside the loop, so they wait differently from the rest.
    """
    items: list[_Issued | _Passes] = []
    for action in actions:
        if isinstance(action, spec.Repeat) and action.until is None and not _is_scalar(action):
            items += _issued(action.body)
            if action.times > 2:
                items.append(_Passes(action.times - 2, _issued(action.body)))
            if action.times > 1:
                items += _issued(action.body)
        else:
            items.append(_Issued(action, _pipe(action)))
    return items


def _flat(items: Sequence[_Issued | _Passes]) -> Iterator[_Issued]:
    for item in items:
        yield from _flat(item.body) if isinstance(item, _Passes) else (item,)


def _order(issued: Sequence[_Issued]) -> None:
    """Fills in `waits_for` and `releases`. An action is known by its index in `issued`."""
    last: dict[Pipe, int] = {}
    # For a pipe and one that waits for it: the last action that has been waited for.
    awaited: dict[tuple[Pipe, Pipe], int] = {}
    # By an area's name, then by the area, the pipe and whether it wrote: the last use.
    uses: defaultdict[str, dict[tuple[Area, Pipe, bool], int]] = defaultdict(dict)
    for number, item in enumerate(issued):
        reads, writes, drains = _needs(item.action)
        accesses = [(area, False) for area in reads] + [(area, True) for area in writes]
        # The scalar pipe issues everything, so nothing passes what it has yet to finish.
        after = {pipe: last[pipe] for pipe in last if pipe == "scalar" or pipe in drains}
        for area, writing in accesses:
            for (other, pipe, wrote), earlier in uses[area.name].items():
                if (writing or wrote) and area.overlaps(other):
                    after[pipe] = max(after.get(pipe, -1), earlier)
        for pipe, earlier in after.items():
            if pipe != item.pipe and earlier > awaited.get((pipe, item.pipe), -1):
                awaited[pipe, item.pipe] = earlier
                item.waits_for.append(pipe)
                issued[earlier].releases.append(item.pipe)
        last[item.pipe] = number
        for area, writing in accesses:
            uses[area.name][area, item.pipe, writing] = number


def _needs(action: spec.Action) -> _Needs:
    match action:
        case spec.Copy():
            return _Needs((), action.chunks.tiles, ("load", "store"))
        case spec.Reduce() | spec.Barrier():
            return _Needs(drains=PIPES)
        case spec.LoadStore(pipe="load"):
            return _Needs((_memory(action.buffer),) * action.follows_stores, action.tiles)
        case spec.LoadStore(pipe="store"):
            return _Needs(action.tiles, (_memory(action.buffer),))
        case spec.LoadStore(stored=True):
            # A notification must not overtake the data that it announces.
            return _Needs(drains=("store",))
        case spec.LoadStore():
            return _Needs((_memory(action.buffer),))
        case spec.VectorOperation():
            return _Needs(action.reads, action.writes)
        case spec.Assign(pipe="store"):
            return _Needs((), (_memory(action.cell.buffer),))
        case spec.Await():
            return _Needs((_memory(action.condition.cells[0].buffer),))
        case spec.If() | spec.Repeat():
            if not _is_scalar(action):
                return _Needs(drains=PIPES)
            inner = [_needs(x) for x in _inside(action)]
            return _Needs(
                tuple(dict.fromkeys(area for x in inner for area in x.reads)),
                tuple(dict.fromkeys(area for x in inner for area in x.writes)),
                tuple(dict.fromkeys(pipe for x in inner for pipe in x.drains)),
            )
    return _Needs()


def _memory(buffer: spec.Buffer) -> Area:
    return Area(f"{buffer.pointer} on rank {buffer.rank}")


def _inside(action: spec.If | spec.Repeat) -> spec.Actions:
    return action.then + action.otherwise if isinstance(action, spec.If) else action.body


def _pipe(action: spec.Action) -> Pipe:
    match action:
        case spec.LoadStore() | spec.Assign():
            return action.pipe
        case spec.Flag():
            return action.target if action.waits else action.source
        case spec.VectorOperation():
            return "vector"
    return "scalar"


def _pipes(action: spec.Action) -> set[Pipe]:
    if isinstance(action, spec.If | spec.Repeat):
        return {pipe for inner in _inside(action) for pipe in _pipes(inner)}
    return {_pipe(action)}


def _is_scalar(action: spec.Action) -> bool:
    return _pipes(action) <= {"scalar"}
