"""Mappings, collectives, scenarios and kernels, turned into programs."""
