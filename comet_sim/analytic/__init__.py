"""Figures that need no simulation: COMET's model, closed-form counts, and lower bounds.

Nothing here imports `lowering` or `sim`, so agreement with the simulator is a check on both. It is
no check on what they share.

COMET's model (`comet/`, `estimate`) shares the parsed `spec`, the parameters of `machine.units`,
and `plan.factors.block_of` for extents that `TileSteps` leave out. For a mapping with `fit: live`
it asks the plan whether the tiles fit. It has its own code for tile sizes and for every cost,
though the simulator's units follow much the same formulas.

The counts and the bounds (`counts`, `exchanges`, `traffic`, `bound`, `cost_bounds`) share the whole
plan and the machine: statements, loops, placement, routes, bandwidths and the cost of one block on
a unit. A fault in those shows in both alike. They work out for themselves how many tiles move, how
long a leaf takes, and how much each collective algorithm sends.
"""
