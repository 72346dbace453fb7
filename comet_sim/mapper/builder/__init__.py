"""Builds a mapping from the structure of a problem and of the hardware.

`chips` lists the splits over chips, and `fusion` cuts the problem into chains of operations. For
each `group` of operations under one dataflow, `shortlist` prices many `tilings` with the estimate
in `cost`, and `trials` simulates the best few. `cuts` and `space` choose among groups and splits,
and `mapping` writes the result in COMET's format.
"""
