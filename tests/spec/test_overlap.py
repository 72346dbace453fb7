from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from comet_sim.spec.overlap import Overlaps


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.sets(st.integers(0, 7))), min_size=1, max_size=8))
def test_the_heaviest_set_is_that_of_trying_every_subset(items):
    after = {n: [m for m in waits if m < n] for n, (_, waits) in enumerate(items)}
    weights = {n: weight for n, (weight, _) in enumerate(items)}

    def follows(late, early):
        return any(m == early or follows(m, early) for m in after[late])

    def together(names):
        return not any(follows(late, early) for early, late in combinations(sorted(names), 2))

    subsets = (s for size in range(len(items) + 1) for s in combinations(weights, size))
    best = max(sum(map(weights.get, subset)) for subset in subsets if together(subset))
    found = Overlaps(after).heaviest(weights)
    assert together(found)
    assert sum(map(weights.get, found)) == best
