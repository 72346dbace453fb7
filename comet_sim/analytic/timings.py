"""COMET's time for each transfer, leaf and collective, for `--network formula`."""

from comet_sim.analytic.comet.costs import CollectiveCost
from comet_sim.analytic.comet.transfer import stream_of
from comet_sim.analytic.estimate import price
from comet_sim.errors import SIMULATE_INSTEAD, InputError
from comet_sim.program.timings import Timings
from comet_sim.spec.job import Job


def comet_timings(job: Job) -> Timings:
    """A transfer takes COMET's time for a fresh one: its memory time and its network time."""
    transfers: dict[tuple[int, int], float] = {}
    nodes: dict[int, float] = {}
    try:
        priced = price(job)
    except InputError as error:
        if error.remedy != SIMULATE_INSTEAD:
            raise
        raise InputError(error.cause, error.place, "Run it without --network formula.") from None
    for cost, *_ in priced:
        if isinstance(cost, CollectiveCost) or cost.primitive:
            nodes[cost.node.number] = cost.cycles
        elif cost.moves_data:
            # Every entry, since the simulator also runs the children that COMET drops.
            for index, figures in enumerate(cost.figures):
                stream = stream_of(job.hardware, figures, 1, ragged=False)
                transfers[cost.node.number, index] = stream.memory_cycles + stream.crossing.cycles
        else:
            # Where a spatial tile is missing, the simulator moves data that COMET gets for nothing.
            transfers.update({(cost.node.number, at): 0 for at in range(len(cost.figures))})
    return Timings(transfers, nodes)
