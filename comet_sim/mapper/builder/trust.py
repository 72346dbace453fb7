"""Spares a problem's stages their own trials, where the run of the whole can vouch for them.

A trial tells whether a stage is so much slower than its estimate that another tiling is worth a
look. On many chips none is, and the whole problem has to be simulated anyway. So once the estimate
has held in the first trials, the later stages are taken on trust. Those that then come out slower
in the whole run get their trials after all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from comet_sim.mapper.builder.choice import Stage
from comet_sim.mapper.builder.group import FusedGroup

Key = tuple[FusedGroup, Stage]
# The estimate has held once it is off by no more than this share, over at least so many trials.
_MOST_ERROR, _FEWEST_TRIALS = 0.08, 2


@dataclass
class Trust:
    # For each stage that is trusted, the most cycles that it may take.
    granted: dict[Key, float] = field(default_factory=dict)
    # The estimated cycles of each trial so far, and by how many each was off.
    estimates: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    # Whether no more stages are to be trusted.
    closed: bool = False

    def covers(self, key: Key, most_cycles: float) -> bool:
        """Whether a stage needs no trial."""
        enough = len(self.errors) >= _FEWEST_TRIALS and not self.closed
        if enough and sum(self.errors) <= _MOST_ERROR * sum(self.estimates):
            self.granted[key] = most_cycles
        return key in self.granted

    def note(self, estimated: float, cycles: float, slack: float) -> None:
        """Takes the outcome of a trial. One that is over by more than `slack` ends all trust."""
        self.estimates.append(estimated)
        self.errors.append(abs(cycles - estimated))
        self.closed |= cycles > estimated + slack

    def upheld(self, stages: Sequence[Key], cycles: Sequence[float]) -> bool:
        """Whether each trusted stage kept to its time. From now on only those that did are trusted.

        `cycles` has the time of each stage in the whole run, or nothing if that run failed.
        """
        trusted = [key for key in stages if key in self.granted]
        took = dict(zip(stages, cycles, strict=True)) if len(cycles) == len(stages) else {}
        kept = [key for key in trusted if key in took and took[key] <= self.granted[key]]
        self.granted, self.closed = {key: self.granted[key] for key in kept}, True
        return kept == trusted
