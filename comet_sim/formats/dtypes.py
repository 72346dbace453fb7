"""Reads a data type, given by name or as a number of bits."""

from comet_sim.formats.values import Value, brief, suggest
from comet_sim.spec.dtype import DTYPES, DType, dtype_named

MOST_BITS = 255


def read_dtype(value: Value) -> DType:
    found = dtype_named(value.text())
    if found is None:
        cause = f"{value.name} must be a data type, but is {brief(value.text())}"
        raise value.error(cause, suggest(value.text(), DTYPES))
    return found


def read_precision(value: Value) -> DType:
    """A mapping's `precision`: a whole number of bits as in COMET, or the name of a type."""
    if isinstance(value.content, str) and value.text()[:1].isalpha():
        return read_dtype(value)
    return DType(value.integer(1, MOST_BITS))
