"""What `explain` finds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from comet_sim.views.text.explain import explanation_text


class Change(NamedTuple):
    what: str
    # Each is a `NAME=VALUE` for `run --set`.
    set: list[str]
    cycles: int
    speedup: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """`print` gives the terminal's table."""

    # Of the job as it is.
    cycles: int
    bottleneck: str
    # The best first.
    changes: list[Change]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "bottleneck": self.bottleneck,
            "changes": [change._asdict() for change in self.changes],
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        return explanation_text(self.to_dict())

    def __repr__(self) -> str:
        best = f"; best is {self.changes[0].what}" if self.changes else ""
        return f"<Explanation: {self.cycles:,} cycles{best}>"
