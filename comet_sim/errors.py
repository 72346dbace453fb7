"""The errors that comet-sim raises, and the places in input files that they point to."""

from dataclasses import dataclass

# The remedy where a command cannot take an input that `run` can.
SIMULATE_INSTEAD = "Simulate it with `comet-sim run`."


@dataclass(frozen=True)
class Place:
    """Where something was written. `line` counts from 1, and is 0 where there is none."""

    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


NOWHERE = Place()


class CometSimError(Exception):
    """Base of every error that comet-sim raises on purpose."""


class InputError(CometSimError):
    """Input that cannot be used. The message gives the place, the cause and the way out."""

    def __init__(self, cause: str, place: Place = NOWHERE, remedy: str = "") -> None:
        super().__init__(cause, place, remedy)
        self.cause = cause
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        return located(self.cause, self.place) + (f"\n  {self.remedy}" if self.remedy else "")


class DeadlockError(CometSimError):
    """Work is left, but nothing can move. The message says who waits for what."""


def located(text: str, place: Place) -> str:
    """`text`, led by its place where it has one."""
    return f"{place}: {text}" if place.file else text
