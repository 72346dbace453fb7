"""Builds a mapping from the structure of a problem and of the hardware.

`fusion` cuts the problem into groups of operations, a `Stage` says how one group is tiled, `cost`
prices that, `descent` improves it, and `mapping` writes the result in COMET's format.
"""
