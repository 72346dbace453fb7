"""Which values an instruction touches. Timing ignores all this; `verify` runs on it."""

from typing import NamedTuple


class Store(NamedTuple):
    """Room for a tensor, in every memory that an instruction names with it.

    It starts empty, and empty again whenever one of `loops` moves on. Elements keep the
    coordinates that they have in the whole tensor.
    """

    tensor: str
    loops: tuple[int, ...] = ()
    # A problem's inputs are found in its home store, and its outputs are left there.
    home: bool = False
    workload: str = ""


class Region(NamedTuple):
    """A box of elements: on each axis from `base` + the sum of index x stride, for `size`."""

    base: tuple[int, ...]
    size: tuple[int, ...]
    # (loop, axis, stride)
    steps: tuple[tuple[int, int, int], ...] = ()


class Piece(NamedTuple):
    """A region of a store, or the elements `part` (half open, row-major) of that region."""

    store: int
    region: Region
    part: tuple[int, int] | None = None


class Move(NamedTuple):
    """Elements copied one for one, in row-major order."""

    source: Piece
    target: Piece
    # "add", "max", "min" or "mult" joins them to what is there; "" overwrites. Joining to an
    # empty element overwrites it.
    combine: str = ""
    # A partial sum that is read back leaves its source empty.
    empties: bool = False


class Evaluate(NamedTuple):
    """One operation of a problem, over a region of its dimensions (`Operation.dims`)."""

    operation: str
    # The `type` of the mapping's operation node.
    type: str
    region: Region
    # (tensor, memory, store) for each input.
    inputs: tuple[tuple[str, int, int], ...]
    # (memory, store)
    output: tuple[int, int]
    combine: str = ""
