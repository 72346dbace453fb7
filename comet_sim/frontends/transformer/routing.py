"""Seeded routing: how many tokens each expert gets, and what that means for the chips."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.spec.transformer import Experts

# Every layer of every step routes anew. So many draws are made to find a typical one.
_DRAWS = 33


class Routed(NamedTuple):
    # The rows that each group of chips sends to each, its own included.
    pairs: tuple[tuple[int, ...], ...]
    # Of the busiest group: how many of its experts get any token, and their rows in all.
    active: int
    rows: int
    # The work of all groups, as a multiple of the busiest one's.
    busy_groups: float


@lru_cache(maxsize=256)
def route(
    experts: Experts, tokens: tuple[int, ...], skew: float, seed: int, break_even_rows: float
) -> Routed:
    """The draw whose busiest group is nearest to the mean of the busiest groups of all draws.

    `tokens` has those of each group. An expert costs at least `break_even_rows` rows, which take as
    long to multiply as its weights take to read.
    """
    random, groups = np.random.default_rng(seed), len(tokens)
    chances = np.tile(_chances(experts, skew), (_DRAWS, 1))
    # Which experts are popular differs from layer to layer.
    chances = random.permuted(chances, axis=1)
    counts = _drawn(random, np.array(tokens), chances, experts.chosen)
    counts = counts.reshape(_DRAWS, groups, groups, -1)
    rows = counts.sum(axis=1)
    active, received = (rows > 0).sum(axis=2), rows.sum(axis=2)
    work = np.maximum(active * break_even_rows, received)
    busiest = work.max(axis=1)
    draw = np.abs(busiest - busiest.mean()).argmin()
    group = work[draw].argmax()
    return Routed(
        tuple(map(tuple, counts[draw].sum(axis=2).tolist())),
        int(active[draw, group]),
        int(received[draw, group]),
        float(work[draw].sum() / busiest[draw]),
    )


def _chances(experts: Experts, skew: float) -> NDArray[np.float64]:
    """The chance that a token picks each expert, most popular first: Zipf's law, up to 1."""
    popularity = np.arange(1.0, experts.total + 1) ** -skew
    for certain in range(experts.chosen):
        rest = popularity[certain:] * (experts.chosen - certain) / popularity[certain:].sum()
        if rest[0] <= 1:
            break
    return np.append(np.ones(certain), np.minimum(rest, 1))


def _drawn(
    random: np.random.Generator,
    tokens: NDArray[np.int64],
    chances: NDArray[np.float64],
    chosen: int,
) -> NDArray[np.int64]:
    """By draw, group and expert: the group's tokens that pick the expert.

    Each count is binomial. Picks are then added or taken back until each token has `chosen`.
    """
    most, chances = tokens[None, :, None], chances[:, None, :]
    counts = random.binomial(most, chances)
    while (short := (chosen * most - counts.sum(axis=2, keepdims=True))).any():
        room = np.where(short > 0, most - counts, counts)
        # Those that all tokens or none pick vary least. The floor keeps every row's sum above 0.
        odds = room * np.where(short > 0, chances + 1e-9, 1 + 1e-9 - chances) + 1e-18
        changes = random.multinomial(np.abs(short[..., 0]), odds / odds.sum(axis=2, keepdims=True))
        counts += np.sign(short) * np.minimum(changes, room)
    return counts
