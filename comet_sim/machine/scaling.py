"""Transfers that load one part of their route more or less than the rest.

A cache spares the root memory a share of the bytes. A protocol between chips adds to the bytes on
their links. The share travels in the transfer's `via`, so whatever asks for its route gets it.
"""

from comet_sim.machine.model import Machine, Route, per_machine

SCALED = "*"
CACHED = "cached"


def scaled_via(purpose: str, share: float) -> str:
    """The `via` of a collective's transfer, of whose bytes between chips `share` are payload."""
    return f"{SCALED}{purpose}:{share!r}"


def cached_via(share: float) -> str:
    """The `via` of a fill or drain, `share` of which the root's cache serves."""
    return scaled_via(CACHED, float(share)) if share else ""


def read_scaled_via(via: str) -> tuple[str, float]:
    purpose, _, share = via.removeprefix(SCALED).partition(":")
    return purpose, float(share)


def plain_via(via: str) -> str:
    """The `via` of the same transfer with nothing scaled."""
    purpose = read_scaled_via(via)[0] if via.startswith(SCALED) else via
    return "" if purpose == CACHED else purpose


def cached_bits(via: str, bits: int) -> int:
    """The bits of a transfer that do not reach the root memory."""
    return int(bits * read_scaled_via(via)[1]) if via.startswith(SCALED + CACHED) else 0


def scaled(
    machine: Machine,
    plain: Route,
    sources: tuple[int, ...],
    targets: tuple[int, ...],
    purpose: str,
    share: float,
) -> Route:
    """The route of a transfer with a scaled `via`, given the route that it would have without."""
    if purpose == CACHED:
        at_root = machine.memories[sources[0]].level == machine.hardware.root
        root = sources[0] if at_root else targets[0]
        factors = dict.fromkeys(_behind_cache(machine, root), 1 - share)
    else:
        factors = _between_chips(machine, plain, sources[0], purpose, share)
    loads = ((resource, load * factors.get(resource, 1)) for resource, load in plain.loads)
    return plain._replace(loads=tuple(each for each in loads if each[1]))


@per_machine
def _behind_cache(machine: Machine, root: int) -> list[int]:
    """The root's own bandwidths: its resources other than the ports."""
    memory, accesses = machine.memories[root], machine.accesses[machine.hardware.root]
    ports = {at for access, found in accesses.items() if access.side == "through" for at in found}
    return [memory.first_port + at for at in set().union(*accesses.values()) - ports]


def _between_chips(
    machine: Machine, plain: Route, source: int, purpose: str, efficiency: float
) -> dict[int, float]:
    network = machine.networks[-1]
    factors = {link: 1 / efficiency for link, _ in plain.loads if link >= network.first_link}
    if purpose == "result" and network.graph.kind == "switch":
        # The sum is in the switch already, so it does not go up the link of the chip that owns it.
        chip = machine.memories[source].position[0]
        factors |= {network.first_link + link: 0 for link in network.graph.leaving[chip]}
    return factors
