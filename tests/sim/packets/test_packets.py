"""The packet model, against times worked out by hand and against what flows give uncontended."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError

# A packet of 512 B takes 8 cycles on a link.
LINE = {"topology": "line", "nodes": 4, "link_bw": 64, "hop_latency": 0}


def send(name, src, dst, size=6400, **keys):
    return {"name": name, "src": src, "dst": dst, "bytes": size, **keys}


def load(network, *transfers, chips=None, **sections):
    scenario = {"network": network, "transfers": list(transfers), **sections}
    return comet_sim.load({"scenario": scenario}, chips=chips)


def report(job, network="packets"):
    return comet_sim.simulate(job, network=network).to_dict()


def test_a_link_takes_its_inputs_in_turn_which_favours_the_nearest_sender():
    job = load(LINE, *(send(f"t{n}", n, 3, 512_000) for n in range(3)))
    # Alone each takes 8,000. t2 has half of the last link, and the others share the rest.
    expected = {"t0": 24_000, "t1": 24_000, "t2": 16_000}
    assert report(job)["ends"] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("buffer_bytes", "expected"), [(512, 3200), (10**6, 1600)])
def test_a_full_buffer_holds_up_packets_that_go_elsewhere(buffer_bytes, expected):
    # Both cross 0->1 in turn. "slow" then crawls over 1->2, at 32 cycles a packet.
    network = LINE | {"buffer_bytes": buffer_bytes, "degraded": [{"src": 1, "dst": 2, "bw": 16}]}
    found = report(load(network, send("slow", 0, 2, 51_200), send("victim", 0, 1, 51_200)))
    assert found["ends"]["slow"] == pytest.approx(3200, rel=0.02)
    assert found["ends"]["victim"] == pytest.approx(expected, rel=0.03)


def test_a_transfer_waits_for_one_whole_packet():
    network = LINE | {"packet_bytes": 6400}
    found = report(load(network, send("first", 1, 3), send("small", 2, 3, 64, start=10)))
    assert found["ends"] == {"first": 100, "small": 101}
    assert {row["name"]: row["limit"] for row in found["slowdowns"] if row["limit"]} == {
        "small": "node network 2->3"
    }


def test_time_queued_after_leaving_is_contention_on_the_critical_path():
    # "late" fits in a buffer, so it leaves at once, and then waits 90 cycles for the link.
    network = LINE | {"packet_bytes": 6400}
    found = report(load(network, send("first", 2, 3), send("late", 0, 3, 640, start=10)))
    assert found["critical_path"] == {"compute": 0, "transfer": 10, "latency": 10, "contention": 90}


def test_a_long_link_needs_no_buffer_for_what_is_in_flight():
    far = LINE | {"hop_latency": 5000, "buffer_bytes": 512}
    assert report(load(far, send("a", 0, 3, 640_000)))["cycles"] == 10_000 + 3 * 5000


def test_a_multicast_shares_a_link_with_other_traffic_and_crosses_it_once():
    network = LINE | {"broadcast_support": True}
    found = report(load(network, send("all", 0, [2, 3], 512_000), send("one", 1, 2, 512_000)))
    assert found["ends"] == pytest.approx({"all": 16_000, "one": 16_000}, rel=0.005)


@pytest.mark.parametrize(("half_duplex", "passes"), [(True, 2), (False, 1)])
def test_reads_and_writes_of_a_half_duplex_memory_take_turns(half_duplex, passes):
    transfers = [send("read", "DRAM", "GB[0]", 250_000), send("write", "GB[1]", "DRAM", 250_000)]
    constants = {"DRAM.half_duplex": half_duplex}
    job = comet_sim.load({"scenario": {"transfers": transfers}}, arch="edge", constants=constants)
    assert report(job)["cycles"] == pytest.approx(passes * 250_000 / 25, rel=0.01)


def test_a_large_transfer_gets_no_more_of_a_link_than_a_small_one():
    found = report(load(LINE, send("large", 0, 2, 2**28), send("small", 1, 2, 2**24)))
    assert found["ends"]["small"] == pytest.approx(2 * 2**24 / 64, rel=0.02)


def random_job(seed, topology, dead_links, count, chips=None):
    """Transfers and multicasts on a network with the smallest buffers; None if it falls apart."""
    draw = Random(seed)
    network = {
        "topology": topology,
        "shape": [4, 3],
        "link_bw": 64,
        "hop_latency": draw.randrange(3),
    }
    network |= {"buffer_bytes": 1, "broadcast_support": True}
    if topology == "links":
        ends = [(n, (n + 1) % 12) for n in range(12)]
        ends += [draw.sample(range(12), 2) for _ in range(dead_links)]
        network["links"] = [{"src": a, "dst": b, "one_way": True} for a, b in ends]
    elif topology != "switch":
        network["routing"] = draw.choice(["xy", "yx", "shortest"])
        cuts = {draw.choice([0, 1, 2, 4, 5, 6, 8, 9, 10]) for _ in range(dead_links)}
        network["degraded"] = [{"src": n, "dst": n + 1, "dead": True} for n in sorted(cuts)]
    transfers = []
    for number in range(count):
        nodes = [
            f"node[{n}]" for n in draw.sample(range(12 * (chips or 1)), draw.choice([2, 2, 4]))
        ]
        transfers.append(send(f"t{number}", nodes[0], nodes[1:], draw.randrange(1, 6000)))
    job = load(network, *transfers, chips=chips)
    try:
        return job, report(job, "shared")
    except InputError as error:
        assert "unreachable" in error.cause  # noqa: PT017
        return None


TOPOLOGIES = st.sampled_from(["mesh", "torus", "ring", "links", "switch"])
CHIPS = st.sampled_from([None, None, 3])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), TOPOLOGIES, st.integers(0, 3), CHIPS)
def test_no_routing_deadlocks_and_no_link_outruns_its_rate(seed, topology, dead_links, chips):
    if made := random_job(seed, topology, dead_links, 60, chips):
        found = report(made[0])
        assert len(found["ends"]) == 60
        assert found["traffic_bytes"] == made[1]["traffic_bytes"]
        assert max(link["utilization"] for link in found["links"].values()) <= 1.02
        assert sum(found["critical_path"].values()) == pytest.approx(found["cycles"], abs=0.01)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(["ring", "switch"]), CHIPS)
def test_alone_a_transfer_takes_what_it_does_as_a_flow(seed, topology, chips):
    job, on_flows = random_job(seed, topology, 0, 1, chips)
    assert report(job)["cycles"] == pytest.approx(on_flows["cycles"], rel=0.01, abs=8)


@pytest.mark.parametrize("arch", ["edge", "wormhole"])
def test_a_mapping_runs_on_packets(arch):
    job = comet_sim.load(arch=arch, workload="gemm", constants={"M": 256, "N": 256, "K": 256})
    on_packets, on_flows = report(job), report(job, "shared")
    assert (on_packets["network"], report(job, "auto")["network"]) == ("packets", "shared")
    assert on_packets["macs"] == 256**3
    assert on_packets["traffic_bytes"] == on_flows["traffic_bytes"]
    assert on_packets["cycles"] == pytest.approx(on_flows["cycles"], rel=0.1)


def test_auto_takes_packets_for_a_small_scenario_and_flows_for_a_long_one():
    assert report(load(LINE, send("a", 0, 1, repeat=10)), "auto")["network"] == "packets"
    long = load(LINE, send("a", 0, 1, repeat=10**9))
    found = report(long, "auto")
    assert (found["network"], found["cycles"]) == ("shared", 100 * 10**9)
    with pytest.raises(InputError, match="too long for packets"):
        report(long)


def test_auto_counts_background_traffic_over_the_length_of_the_run():
    def network(start):
        job = load(LINE, send("a", 0, 1, start=start), background=[send("noise", 2, 3)])
        return report(job, "auto")["network"]

    assert (network(1000), network(10**6)) == ("packets", "shared")


def test_compare_adds_packets_as_a_last_step():
    job = comet_sim.load(arch="edge", workload="gemm", constants={"M": 64, "N": 64, "K": 64})
    found = comet_sim.compare(job, packets=True)
    assert [step.name for step in found.steps[-2:]] == ["shared", "packets"]
    assert found.steps[-1].cycles == comet_sim.simulate(job, network="packets").cycles
    assert found.findings[-1].startswith("On packets")
