"""Along the rows of a mesh or torus and then along its columns, between neighbours only."""

from comet_sim.lowering.collectives.algorithms import bidirectional_ring, line
from comet_sim.lowering.collectives.algorithms.two_phase import Table, two_phase
from comet_sim.lowering.collectives.schedule import Algorithm, Seating


def between_neighbours(seating: Seating) -> Algorithm:
    return bidirectional_ring.ALGORITHM if seating.wraps else line.ALGORITHM


def _table(seating: Seating) -> Table:
    return Table(seating.rows, between_neighbours(seating), between_neighbours(seating))


ALGORITHM = two_phase(_table)
