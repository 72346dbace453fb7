"""The tensor is split by recursive halving and put together by recursive doubling."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms import recursive_doubling, tree
from comet_sim.lowering.collectives.schedule import Algorithm, Communicator, Send, then

_halve = recursive_doubling.ALGORITHM["reducescatter"]
_double = recursive_doubling.ALGORITHM["allgather"]


def _allreduce(comm: Communicator) -> Iterator[Send]:
    count = len(comm.ranks)
    if count & (count - 1) == 0:
        # Dealing the shares in bit-reversed order makes every half contiguous.
        order = sorted(range(count), key=lambda place: f"{place:032b}"[::-1])
        comm = comm._replace(shares=[comm.shares[place] for place in order])
    return then(_halve, _double)(comm)


ALGORITHM: Algorithm = {
    "broadcast": then(tree.ALGORITHM["scatter"], _double),
    "reduction": then(_halve, tree.ALGORITHM["gather"]),
    "allgather": _double,
    "reducescatter": _halve,
    "allreduce": _allreduce,
}
