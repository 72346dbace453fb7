"""Collectives as transfers and reductions.

An algorithm yields `Send`s over a row of element numbers and knows nothing else. `elements` lays
the participants' pieces along that row, `choose` picks the algorithm, and `bodies` turns the sends
into instructions.
"""
