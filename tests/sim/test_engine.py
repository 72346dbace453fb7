import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.machine.build import build_machine
from comet_sim.machine.routing import route
from comet_sim.program import instructions as ins
from comet_sim.program.program import Draft, Thread
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim import recording
from comet_sim.sim.engine import run
from tests.sim.checks import simulated

# DRAM moves 25 bytes a cycle, links 32, other ports 64, and a hop takes 5 cycles.
EDGE = build_machine(gemm().hardware)
DRAM, GB = EDGE.first["DRAM"], EDGE.first["GB"]
LABEL = ins.Label("x", "traffic")


def send(source, target, size, **more):
    return ins.Transfer(LABEL, (source,), (target,), 8 * size, **more)


def compute(cycles, unit=0):
    return ins.Compute(LABEL, unit, cycles, cycles)


def ran(*threads, signals=(), **options):
    named = [
        t if isinstance(t, Thread) else Thread(f"t{n}", tuple(t)) for n, t in enumerate(threads)
    ]
    return run(Draft(named, list(signals), ["loop"]).finish(), EDGE, **options)


def ends(trace):
    return pytest.approx((trace.totals.last_end / TICKS_PER_CYCLE).tolist(), abs=1e-3)


def test_flows_share_a_port_until_one_ends():
    # 250 bytes each at 12.5, then the 500 left at 25; two hops to the far cluster.
    assert ends(ran([send(DRAM, GB, 250)], [send(DRAM, GB + 3, 750)])) == [20, 40 + 10]


def test_flight_does_not_hold_the_sender():
    assert ends(ran([send(DRAM, GB + 3, 250), send(DRAM, GB + 3, 250)])) == [20, 30]


def test_an_ideal_network_shares_ports_but_not_links():
    flows = [send(GB, GB + 1, 320)], [send(GB, GB + 3, 320)]
    assert ends(ran(*flows)) == [20 + 5, 20 + 10]
    assert ends(ran(*flows, ideal_links=True)) == [10 + 5, 10 + 10]
    assert ends(ran([send(DRAM, GB, 250)], [send(DRAM, GB, 250)], ideal_links=True)) == [20, 20]


def test_a_task_waits_for_its_data_and_the_wait_is_counted():
    trace = ran(
        [send(DRAM, GB + 1, 250, arrived=((0,),))], [ins.Take((0,)), compute(7)], signals=[0]
    )
    assert ends(trace) == [15, 22]
    assert trace.totals.unit_waits[0].tolist() == [15 * TICKS_PER_CYCLE, 0, 0]
    assert trace.rows.cause.tolist() == [-1, 0]


def test_a_unit_is_given_by_name_and_not_by_order_of_creation():
    a, b = Thread("a", (compute(3),)), Thread("b", (compute(5),))
    assert ends(ran(a, b)) == [3, 8]
    assert ends(ran(b, a)) == [8, 3]


def test_a_deadlock_says_who_waits_for_what():
    wait = ins.Wait(ins.Test((1,), "ge", 2), what="the flag to reach 2")
    with pytest.raises(comet_sim.DeadlockError) as caught:
        ran([ins.Take((0,), what="A in GB")], [compute(4), wait], signals=[0, 1])
    assert str(caught.value).splitlines() == [
        "deadlock at cycle 4: nothing can move",
        "  t0 waits for A in GB",
        "  t1 waits for the flag to reach 2; it holds 1",
    ]


def test_endless_background_traffic_neither_holds_the_run_nor_hides_a_deadlock():
    noise = Thread("noise", (ins.Loop(0, 2**40, (send(DRAM, GB, 100),)),), background=True)
    # Both run at 12.5 bytes a cycle for 20 cycles: two transfers of 100 end, and half a third.
    trace = ran([send(DRAM, GB, 250)], noise)
    assert trace.totals.executions.tolist() == [1, 2, 1]
    assert [task.bits // 8 for task in trace.tasks] == [250, 100, 50]
    with pytest.raises(comet_sim.DeadlockError):
        ran([ins.Take((0,))], noise, signals=[0])


def test_rows_past_the_limit_are_dropped_but_counted(monkeypatch):
    monkeypatch.setattr(recording, "MAX_ROWS", 1000)
    shares = []
    trace = ran(
        [ins.Loop(0, 70_000, (compute(2),))],
        exact=True,
        progress=lambda done, _: shares.append(done),
    )
    assert (trace.end_cycles, trace.totals.executions.tolist()) == (140_000, [70_000])
    assert len(trace.rows.task) < 30_000
    assert trace.traced_ticks == trace.rows.end[-1]
    assert shares[0] == pytest.approx(len(trace.rows.task) / 70_000, abs=0.01)


def test_a_run_too_long_to_count_is_refused():
    with pytest.raises(comet_sim.InputError, match="longer than the limit"):
        ran([ins.Loop(0, 10**12, (compute(10**6),))])


def test_the_order_of_threads_changes_nothing():
    program, machine, trace = simulated(
        gemm(dram={"K": 3}, clusters={"M": 4}, cores={"K": 2, "N": 2})
    )
    backwards = Draft(list(program.threads[::-1]), list(program.signals), list(program.loops))
    other = run(backwards.finish(), machine)
    assert sorted(other.rows.end.tolist()) == sorted(trace.rows.end.tolist())


def filled(routes):
    """Max-min rates by raising all flows together, with no short cut."""
    rates, room = {}, [resource.bytes_per_cycle for resource in EDGE.resources]
    while rising := [flow for flow in routes if flow not in rates]:
        loads = [sum(routes[flow].get(r, 0) for flow in rising) for r in range(len(room))]
        rate, full = min((room[r] / load, r) for r, load in enumerate(loads) if load)
        for flow in (flow for flow in rising if full in routes[flow]):
            rates[flow] = rate
            for resource, load in routes[flow].items():
                room[resource] -= rate * load
    return rates


memories = st.sampled_from([DRAM, *range(GB, GB + 4), EDGE.first["OB"] + 3, EDGE.first["OB"] + 5])


@given(st.lists(st.tuples(memories, memories, st.integers(1, 900), st.integers(0, 30)), max_size=7))
def test_times_equal_a_plain_simulation_of_fluids(flows):
    ways = [route(EDGE, (source,), (target,)) for source, target, _, _ in flows]
    left, now, expected = {n: flow[2] for n, flow in enumerate(flows)}, 0, [0] * len(flows)
    while left:
        rates = filled({n: dict(ways[n].loads) for n in left if flows[n][3] <= now + 1e-9})
        starts = [flows[n][3] - now for n in left if n not in rates]
        passed = min(starts + [left[n] / rate for n, rate in rates.items()])
        now += passed
        for n, rate in rates.items():
            left[n] -= rate * passed
            if left[n] < 1e-9:
                del left[n]
                expected[n] = now + ways[n].latency_cycles[0]
    threads = [
        [ins.Delay(start), send(source, target, size)] for source, target, size, start in flows
    ]
    assert ends(ran(*threads, [ins.Delay(1)])) == expected
