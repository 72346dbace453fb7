"""Collectives as transfers and reductions.

`elements` numbers the elements of the participants' pieces from 0, as one flat array. An algorithm
yields `Send`s of blocks of that array, and knows nothing of tensors or memories. `choose` picks the
algorithm, and `bodies` turns its sends into instructions.
"""
