"""From the graph of a model to compound operations, and from those to workloads."""
