"""A ring along each row of a mesh or torus, and then one along each column."""

from comet_sim.lowering.collectives.algorithms import bidirectional_ring, ring
from comet_sim.lowering.collectives.algorithms.two_phase import RankGrid, two_phase
from comet_sim.lowering.collectives.schedule import Algorithm, Placement


def ring_for(placement: Placement) -> Algorithm:
    """The ring to use: both ways on a torus, one way on a mesh.

    On a mesh, the hop that closes the ring already takes the links of the other direction.
    """
    return bidirectional_ring.ALGORITHM if placement.wraps else ring.ALGORITHM


def _table(placement: Placement) -> RankGrid:
    return RankGrid(placement.rows, ring_for(placement), ring_for(placement))


ALGORITHM = two_phase(_table)
