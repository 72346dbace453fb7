import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comet_sim.sim.sharing import fair_rates
from comet_sim.sim.sharing_arrays import RouteTable


def over(*resources, ceiling=1000.0, flows=1):
    return (tuple((resource, 1.0) for resource in resources), ceiling, flows)


def test_what_one_flow_cannot_use_goes_to_the_others():
    # Two flows split the 4 of resource 1; the third gets the 10 - 2 left of resource 0.
    assert fair_rates([10, 4], [over(0, 1), over(1), over(0)]) == ([2, 2, 8], [1, 1, 0])


def test_a_ceiling_holds_a_flow_and_no_resource_is_blamed():
    assert fair_rates([10], [over(0, ceiling=1), over(0, flows=3)]) == ([1, 3], [-1, 0])


def test_a_striped_flow_puts_a_share_on_each_port():
    # Port 0 carries half of the first flow and all of the second: 1.5 r = 6.
    striped = (((0, 0.5), (1, 0.5)), 12, 1)
    assert fair_rates([6, 6], [striped, over(0)])[0] == [4, 4]


demands = st.tuples(
    st.dictionaries(st.integers(0, 5), st.sampled_from([0.25, 1, 3]), min_size=1).map(
        lambda loads: tuple(loads.items())
    ),
    st.floats(0.5, 100),
    st.integers(1, 4),
)


def on_arrays(capacities, demands):
    routes, ceilings, flows = zip(*demands, strict=True)
    table = RouteTable(capacities, routes, ceilings)
    return table.fair_rates(np.array(flows))[:2]


@given(
    st.lists(st.floats(1, 100), min_size=6, max_size=6), st.lists(demands, min_size=1), st.data()
)
def test_a_table_that_flows_have_left_gives_the_rates_of_a_fresh_start(capacities, demands, data):
    routes, ceilings, flows = zip(*demands, strict=True)
    table = RouteTable(capacities, routes, ceilings)
    table.fair_rates(np.array(flows))
    fewer = np.array([data.draw(st.integers(0, count)) for count in flows])
    rest = [(*each[:2], count) for each, count in zip(demands, fewer, strict=True) if count]
    expected = fair_rates(capacities, rest)[0] if rest else []
    assert table.fair_rates(fewer)[0][fewer > 0] == pytest.approx(expected)


@pytest.mark.parametrize("solve", [fair_rates, on_arrays])
@given(st.lists(st.floats(1, 100), min_size=6, max_size=6), st.lists(demands, min_size=1))
def test_no_flow_can_gain_but_at_the_cost_of_a_slower_one(solve, capacities, demands):
    rates, limits = solve(capacities, demands)
    crossing = [
        [
            (rate, dict(loads)[r] * flows)
            for (loads, _, flows), rate in zip(demands, rates, strict=True)
            if r in dict(loads)
        ]
        for r in range(6)
    ]
    used = [sum(rate * load for rate, load in flows) for flows in crossing]
    assert all(u <= capacity * (1 + 1e-9) for u, capacity in zip(used, capacities, strict=True))
    for (_, ceiling, _), rate, limit in zip(demands, rates, limits, strict=True):
        assert rate <= ceiling * (1 + 1e-9)
        if limit < 0:
            assert rate == pytest.approx(ceiling)
        else:
            assert used[limit] == pytest.approx(capacities[limit])
            assert rate == pytest.approx(max(other for other, _ in crossing[limit]))
