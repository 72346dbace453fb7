"""A mapping, as threads of fills, computations, collectives and drains.

Each statement of the plan becomes an actor on each of its instances (`computes`, `transfers`).
`hazards` finds which statements must wait for which, `signals` turns that into signals between
actors, and `bodies` puts each thread's actors back into their loops.
"""
