"""A memory's port in the packet model, which reads or writes one whole packet at a time."""

from simpy import Environment

from comet_sim.sim.processes.alarms import Life
from comet_sim.sim.processes.link import LinkProcess


class PortProcess(LinkProcess):
    """One bandwidth of a memory. Where that is half duplex, reads and writes take turns on it."""

    __slots__ = ("access_ticks",)

    def __init__(self, env: Environment, resource: int, access_ticks: int) -> None:
        super().__init__(env, resource)
        self.access_ticks = access_ticks

    def run(self) -> Life:
        """Sleeps until it is free and an access is ready, and serves the one that has waited most.

        Data that is read enters the network, and data that is written is in the memory, one access
        latency later. Accesses are pipelined, so the port does not wait for that.
        """
        while True:
            yield self.alarm
            now = self.due
            if channel := self.choose(now):
                packet, hop = self.send(channel, now)
                if hop.accesses:
                    packet.head += self.access_ticks
                    packet.tail += self.access_ticks
                self.pass_on(packet, hop)
            self.set_alarm(now)
