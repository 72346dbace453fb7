"""Within each chip (or cluster) and then across them, so that few bytes cross the slow links."""

from comet_sim.lowering.collectives.algorithms import halving_doubling, tree
from comet_sim.lowering.collectives.algorithms.row_column import ring_for
from comet_sim.lowering.collectives.algorithms.two_phase import RankGrid, two_phase
from comet_sim.lowering.collectives.schedule import Placement

_WITHIN = {
    **tree.ALGORITHM,
    **{kind: halving_doubling.ALGORITHM[kind] for kind in ("allgather", "reducescatter")},
}


def _table(placement: Placement) -> RankGrid:
    return RankGrid(placement.islands, _WITHIN, ring_for(placement))


ALGORITHM = two_phase(_table)
