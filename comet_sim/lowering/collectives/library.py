"""A collective between chips, as the library that the hardware's `protocols` describe runs it."""

from comet_sim.lowering.collectives.choose import usable
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.request import Request
from comet_sim.lowering.collectives.schedule import Placement
from comet_sim.machine.model import Machine
from comet_sim.machine.protocols import library_calls
from comet_sim.spec.collective import AUTO


def as_library_call(
    machine: Machine, request: Request, placement: Placement
) -> tuple[Request, float] | None:
    """The request with the library's choices filled in, and the cycles before its first send.

    An algorithm or a number of chunks that the request names is kept. The result is None unless
    the participants are one to a chip and the network between chips has protocols.
    """
    count = len(request.memories)
    chips = {machine.memories[memory].position[0] for memory in request.memories}
    if len(chips) < count or request.fixed_cycles is not None:
        return None
    elements = Elements(request)
    size_bytes = elements.row.size * request.element_bits / 8
    size_bytes /= count if request.kind == "alltoall" else 1
    calls = library_calls(machine.hardware, request.kind, count, size_bytes)
    if request.algorithm == AUTO:
        possible = usable(elements, placement)
        suited = [call for call in calls if call.algorithm in possible]
    else:
        in_network = request.algorithm == "in-network"
        suited = [call for call in calls if call.protocol.in_network == in_network] or calls
    if not suited:
        return None
    call = suited[0]
    algorithm = call.algorithm if request.algorithm == AUTO else request.algorithm
    chunks = call.chunks if request.chunks == 1 and algorithm == call.algorithm else request.chunks
    chosen = request._replace(algorithm=algorithm, chunks=chunks, protocol=call.protocol)
    return chosen, call.startup_cycles
