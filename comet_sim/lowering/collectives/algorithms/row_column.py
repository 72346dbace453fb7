"""A ring along each row of a mesh or torus, and then one along each column."""

from comet_sim.lowering.collectives.algorithms import bidirectional_ring, ring
from comet_sim.lowering.collectives.algorithms.two_phase import Table, two_phase
from comet_sim.lowering.collectives.schedule import Algorithm, Seating


def ring_for(seating: Seating) -> Algorithm:
    """Without wrap-around links, a ring needs the other direction to close."""
    return bidirectional_ring.ALGORITHM if seating.wraps else ring.ALGORITHM


def _table(seating: Seating) -> Table:
    return Table(seating.rows, ring_for(seating), ring_for(seating))


ALGORITHM = two_phase(_table)
