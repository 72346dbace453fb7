"""Scenarios, against times worked out by hand. Alone, n bytes over h hops take n/64 + 6 + 4h."""

import pytest

import comet_sim
from comet_sim.errors import InputError

MESH = {"topology": "mesh", "shape": [4, 4], "link_bw": 64, "hop_latency": 4, "endpoint_latency": 6}


def report(network=MESH, model="auto", **sections):
    job = comet_sim.load({"scenario": {"network": network, **sections}})
    assert not job.warnings
    return comet_sim.simulate(job, network=model).to_dict()


def send(name, src, dst, size=6400, **keys):
    return {"name": name, "src": src, "dst": dst, "bytes": size, **keys}


def test_an_item_begins_at_the_later_of_its_start_and_what_it_is_after():
    transfers = [
        send("a", 0, 15, start=10),
        send("b", 15, 14, after="a", start=50),
        send("c", 1, 0, after=["a", "b"], start=1000),
    ]
    assert report(transfers=transfers)["ends"] == {"a": 140, "b": 250, "c": 1110}


def test_after_a_collective_means_after_its_last_participant():
    # Three steps of 100 + 10 along a row, and the root was done after the first.
    chain = {"name": "c", "type": "broadcast", "nodes": "0-3", "bytes": 6400, "algorithm": "ring"}
    ends = report(collectives=[chain], transfers=[send("t", 0, 4, after="c")])["ends"]
    assert ends == {"c": 330, "t": 440}


def test_two_transfers_halve_a_link():
    ends = report(model="shared", transfers=[send("a", 0, 2), send("b", 1, 3, 3200)])["ends"]
    assert ends == {"a": 150 + 14, "b": 100 + 14}


def test_back_to_back_sends_overlap_their_flight():
    far = MESH | {"hop_latency": 1000}
    assert report(far, transfers=[send("a", 0, 1, repeat=5)])["cycles"] == 5 * 100 + 1006


@pytest.mark.parametrize(("period", "expected"), [(300, 3 * 300 + 110), (40, 4 * 100 + 10)])
def test_a_period_is_the_least_time_between_beginnings(period, expected):
    assert report(transfers=[send("a", 0, 1, repeat=4, period=period)])["cycles"] == expected


def test_a_collective_repeats():
    pair = {"type": "allgather", "nodes": [0, 1], "bytes": 12800, "repeat": 50}
    assert report(collectives=[pair])["cycles"] == 50 * 110


def test_a_multicast_is_read_once_where_the_network_can_copy():
    transfers = [send("a", 0, [1, 4])]
    for copies, cycles, reads in ((False, 210, 2), (True, 110, 1)):
        found = report(MESH | {"broadcast_support": copies}, transfers=transfers)
        assert found["cycles"] == cycles
        assert found["traffic_bytes"]["node"] == {"read": reads * 6400, "write": 2 * 6400}


def test_after_copies_means_after_the_last_has_arrived():
    transfers = [send("a", 0, [1, 12], repeat=2), send("b", 5, 6, after="a")]
    assert report(transfers=transfers)["ends"] == {"a": 400 + 18, "b": 418 + 110}


def test_along_an_axis_every_root_is_in_line_with_the_one_named():
    spread = {"type": "scatter", "axis": "x", "root": 6, "bytes": 6400, "algorithm": "direct"}
    ports = report(collectives=[spread])["ports"]
    senders = {name.split()[0] for name in ports if "read" in name}
    assert senders == {f"node[{n}]" for n in (2, 6, 10, 14)}


def test_the_ends_of_links_match_in_any_letter_case():
    ends = [("a", "b"), ("B", "c")]
    network = {"link_bw": 64, "hop_latency": 4, "links": [{"src": a, "dst": b} for a, b in ends]}
    assert report(network, transfers=[send("t", "A", "c")])["cycles"] == 100 + 2 * 4


def test_computations_on_one_node_take_turns():
    compute = [
        {"name": "a", "node": 0, "cycles": 100},
        {"name": "b", "nodes": [0, 1], "cycles": 30, "start": 1},
        {"name": "c", "node": 2, "cycles": 7, "after": "b"},
    ]
    assert report(compute=compute)["ends"] == {"a": 100, "b": 130, "c": 137}


def test_background_takes_its_share_and_does_not_hold_the_run():
    # The stream has half of link 1->2 for 200 cycles in every 400, so "a" gets 3/4 of it.
    stream = send("stream", 1, 2, period=400)
    found = report(transfers=[send("a", 0, 3, 64 * 300 * 10)], background=[stream])
    # Its last packet may come just before one of the stream's, or just after.
    assert found["cycles"] == pytest.approx(400 * 10 + 18, abs=512 / 64)


def test_random_traffic_follows_its_seed_and_its_rate():
    def with_seed(seed):
        noise = {"name": "noise", "nodes": "0-3", "bytes": 640, "period": 50, "seed": seed}
        return report(transfers=[send("a", 0, 3, 64 * 5000)], background=[noise])

    first, again, other = with_seed(1), with_seed(1), with_seed(2)
    assert first["cycles"] == again["cycles"] != other["cycles"]
    assert first["cycles"] > 5018
    noise_bytes = first["traffic_bytes"]["node"]["read"] - 64 * 5000
    assert noise_bytes == pytest.approx(4 * 640 * first["cycles"] / 50, rel=0.1)


def test_an_unreachable_destination_is_refused_by_name():
    cut = MESH | {"degraded": [{"src": 0, "dst": end, "dead": True} for end in (1, 4)]}
    with pytest.raises(InputError, match=r"lost: .*node\[0\]"):
        report(cut, transfers=[send("lost", 5, 0)])
    for algorithm in ("auto", "ring"):
        sums = {"name": "sums", "type": "allreduce", "bytes": 64, "algorithm": algorithm}
        with pytest.raises(InputError, match=r"sums: .*node\[0\]"):
            report(cut, collectives=[sums])


def test_background_alone_is_refused():
    with pytest.raises(InputError, match="nothing that ends"):
        report(background=[send("stream", 0, 1)])


GEMM = {"M": 128, "N": 128, "K": 256}


def tenants(*workloads):
    listed = [{"workload": "gemm", "const": GEMM} | keys for keys in workloads]
    job = comet_sim.load({"scenario": {"workloads": listed}}, arch="edge")
    return comet_sim.simulate(job).to_dict()


def test_beside_a_mapping_a_scenario_is_background_traffic():
    huge = {"scenario": {"transfers": [send("huge", "DRAM", 3, "1G")]}}
    alone, beside = (
        comet_sim.simulate(comet_sim.load(*more, arch="edge", workload="gemm", constants=GEMM))
        for more in ([], [huge])
    )
    # One more flow can at worst halve the mapping's share of DRAM.
    assert alone.cycles < beside.cycles <= 2 * alone.cycles
    assert "huge" not in beside.to_dict()["ends"]


def test_two_tenants_share_dram_unless_one_waits():
    a, b = {"name": "a", "clusters": [0, 1]}, {"name": "b", "clusters": [2, 3]}
    alone = tenants(a)["cycles"]
    together, in_turn = tenants(a, b), tenants(a, b | {"after": "a"})
    assert together["macs"] == 2 * 128 * 128 * 256
    assert alone < together["ends"]["a"] <= together["cycles"] < in_turn["cycles"]
    assert in_turn["ends"]["a"] == alone


def test_the_studies():
    def cycles(name, **constants):
        return comet_sim.simulate(comet_sim.load(workload=name, constants=constants)).cycles

    # The ring has 30 steps of 64 KiB. Its slowest link moves 16 bytes a cycle, or a fifth of 64.
    assert cycles("slow-link") == pytest.approx(30 * 65536 / 16, rel=0.01)
    assert cycles("weight-stream") == pytest.approx(30 * 65536 / 64 * 5, rel=0.01)
    assert cycles("slow-link", ALGORITHM="auto") < cycles("slow-link") / 2
    assert len(comet_sim.load(workload="two-tenants", arch="edge").workloads) == 2
