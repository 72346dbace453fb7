"""Seeded routing, against the closed forms of drawing without replacement."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comet_sim.frontends.transformer.routing import route
from comet_sim.spec.transformer import Experts

EXPERTS = Experts(total=64, chosen=4, hidden=1, shared_hidden=0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5000), min_size=3, max_size=3), st.floats(0, 10), st.integers(1, 8))
def test_every_token_goes_to_its_number_of_distinct_experts(others, skew, chosen):
    tokens = (1, *others)
    routed = route(Experts(8, chosen, 1, 0), tokens, skew, 0, 100)
    assert [sum(sent) for sent in routed.pairs] == [chosen * count for count in tokens]
    # A group has two experts.
    assert all(max(sent) <= 2 * count for sent, count in zip(routed.pairs, tokens, strict=True))


@pytest.mark.parametrize("tokens", [1, 8, 32])
def test_few_tokens_leave_experts_unread(tokens):
    expected = 64 * (1 - (1 - 4 / 64) ** tokens)
    assert route(EXPERTS, (tokens,), 0, 0, 100).active == pytest.approx(expected, abs=1.5)


def test_skew_loads_the_busiest_group():
    even, skewed, extreme = (route(EXPERTS, (10_000,) * 64, skew, 0, 1) for skew in (0, 0.5, 10))
    assert even.rows == pytest.approx(40_000, rel=0.02)
    # The most popular expert has 1 / sum(rank ** -0.5) of all picks, but at most every token.
    share = 1 / sum(rank**-0.5 for rank in range(1, 65))
    assert skewed.rows == pytest.approx(share * 4 * 640_000, rel=0.01)
    assert extreme.rows == 640_000


def test_the_seed_decides_the_draw():
    first, again, other = (route.__wrapped__(EXPERTS, (50,) * 4, 0, seed, 1) for seed in (1, 1, 2))
    assert first == again != other
