"""The actions of each rank as instructions."""

from collections import defaultdict
from functools import partial

from comet_sim.lowering.kernel.lockstep import Run, Stages, chunk_by_chunk, in_turn, overlapped
from comet_sim.lowering.kernel.pipes import PipeScheduler
from comet_sim.machine.model import Machine
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.program.instructions import (
    Body,
    Branch,
    Compute,
    Delay,
    Give,
    Label,
    Loop,
    Occupy,
    Role,
    Stream,
    Take,
    Test,
    Transfer,
    Update,
    Wait,
)
from comet_sim.program.program import Draft, Thread
from comet_sim.spec import kernel as spec


def lower_kernel(draft: Draft, machine: Machine, kernel: spec.Kernel) -> None:
    signals: defaultdict[spec.Cell, int] = defaultdict(draft.signal)
    for rank, actions in enumerate(kernel.ranks):
        core = _Core(draft, machine, rank, signals, kernel)
        bodies = PipeScheduler(draft, core.name, core.action, core.test).schedule(
            (*actions, spec.Barrier())
        )
        draft.threads.append(Thread(core.name, core.holding(core.kept_bits, bodies.pop("scalar"))))
        draft.threads += [Thread(f"{core.name} {p} pipe", x) for p, x in bodies.items() if x]


class _Core:
    """The core that runs the kernel for one rank."""

    def __init__(
        self,
        draft: Draft,
        machine: Machine,
        rank: int,
        signals: defaultdict[spec.Cell, int],
        kernel: spec.Kernel,
    ) -> None:
        self.draft = draft
        self.machine = machine
        self.signals = signals
        self.spilled = kernel.spilled
        # The staging space that the kernel holds from start to end for all its tiles.
        self.kept_bits = kernel.tile_bits[rank]
        self.flags: defaultdict[tuple[str, str, int], int] = defaultdict(draft.signal)
        self.name = f"rank {rank}"
        self.levels = spec.Ranks.of(machine.hardware)
        position = machine.memories[machine.first[self.levels.home] + rank].position
        self.staging = machine.at(self.levels.staging, position)
        self.unit = machine.at(self.levels.unit, position)
        # By the pipe that waits for them: the arrivals of loads, and of stores.
        self.loaded: defaultdict[spec.Pipe, int] = defaultdict(draft.signal)
        self.stored: defaultdict[spec.Pipe, int] = defaultdict(draft.signal)

    def lower(self, actions: spec.Actions) -> Body:
        return tuple(instruction for action in actions for instruction in self.action(action))

    def action(self, action: spec.Action) -> Body:
        match action:
            case spec.Copy():
                return self._staged(action.chunks, self._copy(action))
            case spec.Reduce():
                return self._staged(action.chunks, self._reduce(action))
            case spec.LoadStore(name, buffer, bits, True, pipe):
                return self._store(name, "traffic", buffer, bits, pipe)
            case spec.LoadStore(name, buffer, bits, _, pipe):
                return in_turn(self.draft, self._load(name, "traffic", buffer, bits, (), pipe))
            case spec.Flag(source, target, event, waits):
                flag = (self.flags[source, target, event],)
                what = f"event {event} of its {source} pipe ({waits})"
                return (Take(flag, "data", what) if waits else Give(flag),)
            case spec.Barrier():
                return ()
            case spec.VectorOperation():
                return (self._compute(action, "compute"),)
            case spec.Assign(cell, value, add):
                return (Update(self.signals[cell], value, add),)
            case spec.Await(condition, what):
                # The task of no length marks when the wait ends.
                ended = Delay(0, Label("twait", "overhead", group=self.name))
                return Wait(self.test(condition), "collective", what), ended
            case spec.If(condition, then, otherwise):
                return (Branch(self.test(condition), self.lower(then), self.lower(otherwise)),)
            case spec.Repeat(times, body, until):
                test = self.test(until) if until else None
                each = self.lower(body)
                return (Loop(self.draft.loop(self.name), times, each, until=test),) if each else ()

    def _copy(self, copy: spec.Copy) -> Body:
        role: Role = "collective" if copy.collective else "traffic"
        load, store = f"{copy.name}: load", f"{copy.name}: store"

        def stages(source: spec.Buffer, targets: tuple[spec.Buffer, ...], elements: int) -> Stages:
            bits = elements * copy.chunks.element_bits
            stores = tuple(i for to in targets for i in self._store(store, role, to, bits))
            return self._load(load, role, source, bits, stores)

        run = Run(1, tuple(chunk_by_chunk(copy.chunks, partial(stages, *leg)) for leg in copy.legs))
        return (overlapped if copy.chunks.overlapped else in_turn)(self.draft, run)

    def _reduce(self, reduce: spec.Reduce) -> Body:
        """The instructions of a `treduce`.

        Chunks never overlap. Within a chunk, one member is combined while the next is loaded.
        """
        own, *others = reduce.sources
        load = "treduce: load"

        def stages(elements: int) -> Stages:
            bits = elements * reduce.chunks.element_bits
            work = spec.VectorOperation("treduce", reduce.combine, elements, 2 * bits, bits)
            combine = (self._compute(work, "collective"),)
            members = tuple(self._load(load, "collective", x, bits, combine) for x in others)
            order = overlapped if reduce.chunks.overlapped and members else in_turn
            store = self._store("treduce: store", "collective", reduce.target, bits)
            rest = order(self.draft, Run(1, members)) + store
            return self._load(load, "collective", own, bits, rest)

        return in_turn(self.draft, chunk_by_chunk(reduce.chunks, stages))

    def _load(
        self,
        name: str,
        role: Role,
        source: spec.Buffer,
        bits: int,
        use: Body,
        pipe: spec.Pipe = "scalar",
    ) -> Stages:
        label = Label(name, role, source.pointer, group=self.name)
        ends = (self._home(source),), (self.staging,)
        fetch = Transfer(label, *ends, bits, ((self.loaded[pipe],),), blocking=False)
        return Stages((fetch,), (Take((self.loaded[pipe],)),), use)

    def _store(
        self, name: str, role: Role, target: spec.Buffer, bits: int, pipe: spec.Pipe = "scalar"
    ) -> Body:
        label = Label(name, role, target.pointer, group=self.name)
        ends = (self.staging,), (self._home(target),)
        arrived = (self.stored[pipe],)
        return Transfer(label, *ends, bits, (arrived,), blocking=False), Take(arrived)

    def _compute(self, work: spec.VectorOperation, role: Role) -> Compute:
        hardware, levels = self.machine.hardware, self.levels
        active, count = hardware.unit(levels.unit).elementwise_cost(work.type, work.elements)
        streams = tuple(
            Stream(self.staging, "tiles", written, bits)
            for written, bits in ((False, work.read_bits), (True, work.written_bits))
            if bits
        )
        streaming = max(
            s.bits / 8 / stream_bytes_per_cycle(hardware, levels.staging, levels.unit, s.written)
            for s in streams
        )
        label = Label(work.name, role, group=self.name)
        priced = ((levels.unit, work.type, count),)
        return Compute(label, self.unit, max(active, streaming), active, 0, priced, streams)

    def _staged(self, chunks: spec.Chunks, body: Body) -> Body:
        return body if self.kept_bits else self.holding(chunks.tile_bits, body)

    def holding(self, bits: int, body: Body) -> Body:
        return (Occupy(self.staging, bits), *body, Occupy(self.staging, -bits)) if bits else body

    def _home(self, buffer: spec.Buffer) -> int:
        if buffer in self.spilled:
            return self.machine.first[self.machine.hardware.root]
        return self.machine.first[self.levels.home] + buffer.rank

    def test(self, condition: spec.Condition) -> Test:
        signals = tuple(self.signals[cell] for cell in condition.cells)
        return Test(signals, condition.comparison, condition.value)
