"""What a transfer loads, and how long its flight takes."""

import pytest

import comet_sim
from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.machine.routing import via
from comet_sim.spec.network import Link, Topology
from tests.machine.hardware import loads, machine, memory, mesh, named_route, rate


def links(*hops, load=1, network="GB network"):
    return {f"{network} {hop}": load for hop in hops}


def test_a_flight_is_hops_and_ends_and_accesses():
    built = machine(mesh(3, 2, hop_latency=4, endpoint_latency=6), DRAM=memory(access_latency=100))
    found = named_route(built, "DRAM", "GB[5]")
    assert loads(built, found) == links("0->1", "1->2", "2->5")
    assert found.latency_cycles == (3 * 4 + 6 + 100,)


def test_a_transfer_is_striped_over_evenly_spaced_ports():
    built = machine(mesh(4, 1), DRAM=memory(ports=2))
    found = named_route(built, "DRAM", "GB[3]")
    # The ports are at routers 0 and 2.
    assert loads(built, found) == links("0->1", "1->2", load=0.5) | links("2->3")


def test_ports_go_where_they_are_placed():
    built = machine(mesh(4, 1, topology=Topology(port_routers=(3,))))
    assert loads(built, named_route(built, "DRAM", "GB[2]")) == links("3->2")


@pytest.mark.parametrize(("copies", "shared"), [(True, 1), (False, 2)])
def test_a_multicast_crosses_a_link_once_where_routers_copy(copies, shared):
    built = machine(mesh(3, 1, hop_latency=5, broadcast_support=copies))
    found = named_route(built, "DRAM", "GB[1] GB[2]")
    assert loads(built, found) == links("0->1", load=shared) | links("1->2")
    assert found.latency_cycles == (5, 10)


def test_a_reduction_in_the_network_crosses_a_link_once():
    built = machine(mesh(3, 1, hop_latency=5, reduction_support=True, reduction_latency=2))
    found = named_route(built, "GB[1] GB[2]", "GB[0]", via="reduce")
    assert loads(built, found) == links("2->1", "1->0")
    assert found.latency_cycles == (2 * (5 + 2),)


def test_between_clusters_traffic_climbs_to_the_network_that_joins_them():
    built = machine(mesh(2, 1), mesh(2, 1, "GB", "L1", bw=16))
    found = named_route(built, "L1[1]", "L1[3]")
    assert loads(built, found) == (
        links("1->0", network="L1 network of GB[0]")
        | links("0->1")
        | links("0->1", network="L1 network of GB[1]")
    )
    assert rate(built, found) == 16


@pytest.mark.parametrize(("second", "each"), [("", 64), ("cores", 32)])
def test_levels_that_name_one_network_share_its_links(second, each):
    built = machine(mesh(2, 1, child="IB", network="cores"), mesh(2, 1, child="WB", network=second))
    fills = [named_route(built, "DRAM", target) for target in ("IB[1]", "WB[1]")]
    assert rate(built, *fills) == each


def test_levels_that_share_a_network_must_agree_on_it():
    with pytest.raises(InputError, match="share the network n disagree on its hop_latency"):
        machine(
            mesh(2, 1, child="IB", network="n", hop_latency=2),
            mesh(2, 1, child="WB", network="n", hop_latency=3),
        )


def test_an_unreachable_memory_is_named():
    built = machine(mesh(2, 1, topology=Topology(degraded=(Link(0, 1, 0),))))
    with pytest.raises(InputError, match=r"GB\[1\] is unreachable from DRAM"):
        named_route(built, "DRAM", "GB[1]")


@pytest.mark.parametrize(("size", "expected"), [(64, 64 / 20), (6400, 64)])
def test_small_transfers_go_at_the_pace_of_their_issue(size, expected):
    built = machine(mesh(2, 1, issue_cycles=20))
    assert rate(built, named_route(built, "GB[0]", "GB[1]", size_bytes=size)) == expected


@pytest.mark.parametrize(("plane", "hops"), [("NOC_0", 9 + 1), ("NOC_1", 11 + 1), ("", 10)])
def test_wormhole_has_two_opposed_one_way_tori(plane, hops):
    built = build_machine(comet_sim.load(arch="wormhole").hardware)
    assert [len(network.graph.links) for network in built.networks] == [240, 240]
    # From the router (2, 1) to (1, 2).
    assert len(loads(built, named_route(built, "L1[1]", "L1[8]", via=via(plane)))) == hops
