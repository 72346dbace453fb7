"""Which items of a scenario can run at the same time, given what each comes after."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise


class Overlaps:
    """Two items can overlap unless a chain of `after` leads from one to the other."""

    def __init__(self, after: Mapping[str, Sequence[str]]) -> None:
        # For each item, all those that have ended when it starts.
        self.earlier: dict[str, set[str]] = {}
        for name in TopologicalSorter(after).static_order():
            self.earlier[name] = set(after[name]).union(*map(self.earlier.__getitem__, after[name]))

    def can_overlap(self, one: str, other: str) -> bool:
        """Whether neither item has to end before the other starts."""
        return one not in self.earlier[other] and other not in self.earlier[one]

    def heaviest(self, weights: Mapping[str, int]) -> list[str]:
        """Of these items, those that can all run at once and have the greatest total weight.

        Each item hands as much of its weight as it can on to items that start after it has ended,
        which is a maximum flow. The answer is that flow's minimum cut (Dilworth's theorem).
        """
        later = {a: [b for b in weights if a in self.earlier[b]] for a in weights}
        spare, lacking = dict(weights), dict(weights)
        received: dict[str, Counter[str]] = {name: Counter() for name in weights}
        while True:
            # A breadth-first search for a way to hand on more. It reaches a taker from a giver,
            # and a giver from a taker that could do without what that giver hands it now.
            givers: dict[str, str | None] = {name: None for name in weights if spare[name]}
            takers: dict[str, str] = {}
            queue, end = deque(givers), None
            while queue and end is None:
                giver = queue.popleft()
                for taker in (name for name in later[giver] if name not in takers):
                    takers[taker] = giver
                    if lacking[taker]:
                        end = taker
                        break
                    freed = [name for name in +received[taker] if name not in givers]
                    givers.update(dict.fromkeys(freed, taker))
                    queue.extend(freed)
            if end is None:
                return [name for name in weights if name in givers and name not in takers]
            path = [end]
            while (previous := givers[takers[path[-1]]]) is not None:
                path.append(previous)
            first = takers[path[-1]]
            undone = [(takers[a], b) for a, b in pairwise(path)]
            amount = min(spare[first], lacking[end], *(received[b][a] for a, b in undone))
            spare[first] -= amount
            lacking[end] -= amount
            for taker in path:
                received[taker][takers[taker]] += amount
            for giver, taker in undone:
                received[taker][giver] -= amount
