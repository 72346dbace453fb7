"""COMET's analytical model (arXiv 2509.00599), formula by formula as `README.md` gives it.

Each spatial tile and leaf is a double-buffered loop. The work of one iteration is a window in which
the next inputs are fetched and the last output is drained, and a node's cost is the window of the
level above. The rules that no machine would follow are in `oddities.py`. Letters in comments, such
as (W), are the symbols of `README.md`.

No cost here comes from the simulator's code. The docstring of `analytic` lists what the two share.
"""
