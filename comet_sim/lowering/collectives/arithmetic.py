"""What it costs a memory's owner to combine data that has arrived with its own."""

from math import ceil

from comet_sim.lowering.collectives.request import Request
from comet_sim.machine.combining import combining_unit
from comet_sim.machine.model import Machine
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.program.instructions import Compute, Stream


class Arithmetic:
    """The reductions of one request."""

    def __init__(self, machine: Machine, request: Request) -> None:
        self.machine = machine
        self.request = request
        self.operation = request.combine or "add"
        hardware = machine.hardware
        levels = {machine.memories[memory].level for memory in request.memories}
        self._units = {level: combining_unit(hardware, level) for level in levels}
        self._known: dict[tuple[int, int], Compute] = {}

    def combining(self, memory: int, elements: int) -> Compute:
        """The task in which the participant in `memory` reduces `elements` into its own values.

        It takes no time where the hardware has no compute unit at all, as on a bare network.
        """
        if (memory, elements) not in self._known:
            self._known[memory, elements] = self._compute(memory, elements)
        return self._known[memory, elements]

    def unit_of(self, memory: int) -> int:
        """The unit that reduces for a participant whose task holds one."""
        _, level, position, *_ = self.machine.memories[memory]
        return self.machine.at(self._units[level], position)

    def _compute(self, memory: int, elements: int) -> Compute:
        hardware, label = self.machine.hardware, self.request.label
        level = self.machine.memories[memory].level
        unit = self._units[level]
        # A stream of no bits only says in which memory the values are.
        nothing = (Stream(memory, label.tensor, False, 0),)
        if not unit:
            return Compute(label, -1, 0, streams=nothing)
        # A vector unit prices a minimum as it does a maximum.
        operation = "max" if self.operation == "min" else self.operation
        cycles, count = hardware.unit(unit).elementwise_cost(operation, elements)
        work = ((unit, operation, count),)
        # A library adds each piece as it arrives, on as many cores as keep up with the link.
        if self.request.fixed_cycles is not None or self.request.protocol or not cycles:
            return Compute(label, -1, 0, work=work, streams=nothing)
        if not hardware.unit(unit).is_vector or (level, unit) not in hardware.connections:
            return Compute(label, -1, cycles, cycles, work=work, streams=nothing)
        bits = ceil(elements * self.request.element_bits)
        streams = (
            Stream(memory, label.tensor, False, 2 * bits),
            Stream(memory, label.tensor, True, bits),
        )
        streaming = max(
            stream.bits / 8 / stream_bytes_per_cycle(hardware, level, unit, stream.written)
            for stream in streams
        )
        index = self.unit_of(memory)
        return Compute(label, index, max(cycles, streaming), cycles, work=work, streams=streams)
