"""A change that is worth a run, written as settings of `run --set`."""

from collections.abc import Mapping
from typing import NamedTuple


class Candidate(NamedTuple):
    what: str
    # The text of each setting's value, by its name.
    settings: Mapping[str, str]
    # A guess at the share of the run that it saves. It decides only which changes are simulated.
    promise: float


def number(value: float) -> str:
    """A figure as a setting's value: short, and without an exponent."""
    digits = max(0, 6 - len(str(int(value))))
    text = f"{value:.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text
