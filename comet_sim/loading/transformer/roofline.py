"""A rough time for each step, by which splits are compared before anything is mapped."""

from comet_sim.frontends.transformer.kernels import Kernel
from comet_sim.frontends.transformer.passes import Collective, Step
from comet_sim.machine.protocols import library_calls
from comet_sim.mapper.builder.hardware_summary import summary_of
from comet_sim.spec.dtype import DType
from comet_sim.spec.hardware import Hardware

# About the share of its peak that a matrix unit sustains.
_SUSTAINED = 0.7


class Roofline:
    """`chip` is one chip of `hardware`, and `activations` the type of most tensors."""

    def __init__(self, hardware: Hardware, chip: Hardware, activations: DType) -> None:
        self.hardware, self.activations = hardware, activations
        summary = summary_of(chip)
        unit, path, *_ = summary.engine(matrix=True)
        self.macs_per_cycle = chip.unit(unit).peak_macs_per_cycle() * chip.instances(unit)
        self.macs_per_cycle *= _SUSTAINED
        self.cycles_per_byte = summary.pipe(path[0], path[1], False).uncached if path[1:] else 0

    @property
    def macs_per_byte(self) -> float:
        return self.macs_per_cycle * self.cycles_per_byte

    def cycles(self, step: Step) -> float:
        if isinstance(step.work, Kernel):
            return self._kernel(step.work)
        return self._collective(step.work) if isinstance(step.work, Collective) else step.work

    def _kernel(self, kernel: Kernel) -> float:
        problem = kernel.problem
        tensors = {k: v for each in problem.operations.values() for k, v in each.tensors.items()}
        bits = sum(
            tensors[name].elements(problem.sizes) * kernel.dtypes.get(name, self.activations).bits
            for name in problem.inputs + problem.outputs
        )
        busy = max(kernel.macs / self.macs_per_cycle, bits / 8 * self.cycles_per_byte)
        return self.hardware.launch_cycles + busy

    def _collective(self, work: Collective) -> float:
        network, count = self.hardware.chip_network, len(work.groups[0])
        assert network is not None
        size_bytes = max(
            map(sum, (*work.pair_bytes, *zip(*work.pair_bytes, strict=True))), default=0
        )
        size_bytes = size_bytes or work.size_bytes
        rounds = 2 if work.kind == "allreduce" else 1
        sending = rounds * size_bytes * (count - 1) / count / network.link_bytes_per_cycle
        nodes = network.topology.nodes
        if nodes and (spanned := len({chip // nodes.chips for chip in work.groups[0]})) > 1:
            # A ring leaves each node once. In an alltoall, every chip of a node sends out of it.
            senders = nodes.chips if work.kind == "alltoall" else nodes.chips * spanned / count
            rate = (nodes.bytes_per_cycle or network.link_bytes_per_cycle) / senders
            sending = max(sending, rounds * size_bytes * (spanned - 1) / spanned / rate)
        if work.kind == "alltoall" and network.topology.kind != "switch":
            layers, grid = network.topology.layers, network.topology.kind in ("mesh", "torus")
            side = max(network.mesh_x, network.mesh_y // layers, layers) if grid else count
            # Each byte crosses about a quarter of the longest side, in either direction.
            sending *= max(1, min(count, side) / 8)
        if calls := library_calls(self.hardware, work.kind, count, size_bytes):
            return max(calls[0].cycles, sending)
        flights = rounds * (count - 1).bit_length()
        flight = network.hop_latency + network.endpoint_latency
        return rounds * self.hardware.launch_cycles + flights * flight + sending
