"""A mapping, as threads of fills, computations, collectives and drains."""
