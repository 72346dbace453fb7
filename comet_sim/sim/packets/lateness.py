"""Adds to a transfer's row the time that its packets waited after the last had left the source.

A row is recorded when its thread goes on, so that what follows can name it as a cause. Only later
is it known how long the packets queued on their way. The row is lengthened by that, so on packets
as on flows a transfer arrives one uncontended flight after its row ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from comet_sim.trace.model import Rows


class Late(NamedTuple):
    row: int
    ticks: int
    # The port or link that cost the transfer most time in all, or -1.
    limit: int


def lengthen(rows: Rows, late: Sequence[Late]) -> None:
    """Changes `rows` in place. Rows that were dropped to bound memory are passed over."""
    table = np.array(late, np.int64).reshape(-1, len(Late._fields))
    row, ticks, limit = table[table[:, 0] < len(rows.end)].T
    rows.end[row] += ticks
    rows.limit[row] = limit
