"""The simulator prunes resources, remembers solutions and solves in part. This model does not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.sharing import fair_rates
from tests.sim.checks import simulated

NETWORK = {"topology": "mesh", "shape": [3, 3], "link_bw": 8, "port_bw": 12, "hop_latency": 0}
pairs = st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True)
transfers = st.tuples(pairs, st.integers(1, 3000), st.sampled_from([0, 0, 0, 40, 170]))


def fluid_ends(capacities, routes, sizes, starts):
    left, ends, now = dict(enumerate(sizes)), {}, 0
    while left:
        moving = [flow for flow in left if starts[flow] <= now]
        rates = fair_rates(capacities, [(routes[f], 1e9, 1) for f in moving])[0] if moving else []
        times = [now + left[flow] / rate for flow, rate in zip(moving, rates, strict=True)]
        then = min(times + [start for start in starts if start > now])
        for flow, rate in zip(moving, rates, strict=True):
            left[flow] -= rate * (then - now)
            if left[flow] < 1e-6:
                ends[flow] = then
                del left[flow]
        now = then
    return [ends[flow] for flow in range(len(sizes))]


@settings(max_examples=40)
@given(st.lists(transfers, min_size=2, max_size=25))
def test_each_transfer_ends_when_solving_everything_afresh_says(drawn):
    listed = [
        {"name": f"t{n}", "src": src, "dst": dst, "bytes": size, "start": start}
        for n, ((src, dst), size, start) in enumerate(drawn)
    ]
    job = comet_sim.load({"scenario": {"network": NETWORK, "transfers": listed}})
    _, machine, trace = simulated(job)
    capacities = [resource.bytes_per_cycle for resource in machine.resources]
    routes = [tuple((r, bits / task.bits) for r, bits in task.loads) for task in trace.tasks]
    _, sizes, starts = zip(*drawn, strict=True)
    expected = fluid_ends(capacities, routes, sizes, starts)
    assert trace.totals.last_end / TICKS_PER_CYCLE == pytest.approx(expected, abs=0.01)
