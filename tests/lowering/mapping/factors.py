"""Random factors for the mappings of `benchmarks.gemms`."""

from hypothesis import strategies as st


def loops(*counts):
    """Temporal factors in any order."""
    pairs = st.tuples(st.permutations("MNK"), st.tuples(*[st.sampled_from(counts)] * 3))
    return pairs.map(lambda drawn: dict(zip(*drawn, strict=True)))


spreads = st.sampled_from(
    [{}, {"M": 2}, {"N": 4}, {"K": 2}, {"M": 3}, {"M": 2, "N": 2}, {"N": 2, "K": 2}]
)
