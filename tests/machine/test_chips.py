"""Several chips, and the links between them."""

import pytest

import comet_sim
from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import chip_links
from tests.machine.hardware import loads, named_route

PAIR = {"topology": "line", "nodes": 2, "link_bw": 64, "hop_latency": 3}


def ends(*transfers, **keys):
    scenario = {"network": PAIR, "level": "node", "transfers": list(transfers)}
    job = comet_sim.load(
        {"scenario": scenario, "Chips": {"link_bw": 64, "hop_latency": 500}}, **keys
    )
    return comet_sim.simulate(job).to_dict()["ends"]


def send(name, source, target):
    return {"name": name, "src": source, "dst": target, "bytes": 6400}


@pytest.mark.parametrize("arch", ["edge", "wormhole"])
@pytest.mark.parametrize(
    ("chips", "topology", "links"),
    [
        ("1", None, 0),
        ("2", None, 1),
        ("2x4", None, 8),
        ("2x4", "line", 7),
        ("2x4", "mesh", 2 * 3 + 4),
        ("3x4", "torus", 2 * 12),
        ("2x4", "switch", 8),
        ("3x3x3", "torus", 3 * 27),
        ("2x3x4", "mesh", 1 * 12 + 2 * 8 + 3 * 6),
    ],
)
def test_links_of_each_topology(arch, chips, topology, links):
    assert chip_links(comet_sim.load(arch=arch, chips=chips, topology=topology).hardware) == links


def test_traffic_crosses_the_network_of_each_chip_that_it_leaves_or_enters():
    built = build_machine(comet_sim.load(arch="edge", chips=2).hardware)
    # The link meets the last router of each 2 x 2 mesh.
    assert set(loads(built, named_route(built, "GB[0]", "GB[4]"))) == {
        *("GB network of DRAM[0] 0->1", "GB network of DRAM[0] 1->3"),
        "chip 0->1",
        *("GB network of DRAM[1] 3->2", "GB network of DRAM[1] 2->0"),
    }


def test_it_contends_there():
    # Nodes 0 and 1 are on one chip, 2 and 3 on the other. Only the link 3 -> 2 is common.
    far, near = send("far", 1, 2), send("near", 3, "memory[1]")
    assert ends(far, chips=2) == {"far": 100 + 500 + 3}
    # The far data needs 500 cycles to get there, so it meets only a transfer that starts then.
    assert ends(far, near, chips=2) == {"far": 100 + 500 + 3, "near": 100 + 3}
    assert max(ends(far, near | {"start": 500}, chips=2).values()) == pytest.approx(703, abs=3)


@pytest.mark.parametrize(("topology", "hops"), [("ring", 1), ("line", 3), ("switch", 2)])
def test_each_hop_between_chips_adds_its_latency(topology, hops):
    assert ends(send("a", 1, 7), chips=4, topology=topology) == {"a": 100 + 500 * hops}


@pytest.mark.parametrize(("topology", "hops"), [("torus", 1 + 1 + 1), ("mesh", 2 + 3 + 4)])
def test_the_far_corner_of_a_grid_in_three_dimensions(topology, hops):
    last_chip = 2 * 60 - 1
    assert ends(send("a", 1, last_chip), chips="3x4x5", topology=topology) == {
        "a": 100 + 500 * hops
    }


@pytest.mark.parametrize(("topology", "within", "across"), [("switch", 2, 2), ("ring", 1, 1)])
def test_nodes_are_joined_by_their_slower_links(topology, within, across):
    nodes = {"chips.node_chips": 4, "chips.node_link_bw": 16, "chips.node_hop_latency": 2000}
    keys = {"chips": 8, "topology": topology, "constants": nodes}
    # Memory 2c + 1 is where chip c meets its links. A ring is joined at its first chip.
    assert ends(send("a", 1, 3), **keys) == {"a": 100 + 500 * within}
    assert ends(send("a", 3, 9), **keys) == {"a": 6400 / 16 + 500 * across + 2 * 2000}
    both = ends(send("a", 3, 9), send("b", 7, 9), **keys)
    assert max(both.values()) == pytest.approx(2 * 6400 / 16 + 500 * across + 2 * 2000, abs=5)


def test_a_scenarios_own_network_takes_the_clock():
    given = {"scenario": {"network": PAIR, "transfers": [send("a", 0, 1)]}, "frequency_ghz": 2}
    assert comet_sim.simulate(comet_sim.load(given)).time_us == pytest.approx(0.103 / 2)


def test_the_default_link_keeps_its_rate_in_seconds_at_any_clock():
    scenario = {"scenario": {"transfers": [{"src": 0, "dst": 1, "bytes": 125_000}]}}
    for clock in (1, 2):
        job = comet_sim.load(scenario, arch="edge", chips=2, constants={"frequency_ghz": clock})
        assert comet_sim.simulate(job).time_us == pytest.approx(10 + 0.711, abs=0.02)


@pytest.mark.parametrize(("kind", "programs"), [("allgather", 1), ("allreduce", 2)])
def test_a_collective_program_pays_a_launch_and_a_barrier(kind, programs):
    def cycles(launched):
        scenario = {"collectives": [{"type": kind, "bytes": 4096, "algorithm": "ring"}]}
        chips = {"shape": 4, "hop_latency": 500, "collective_programs": launched}
        given = {"scenario": scenario, "Chips": chips}
        job = comet_sim.load(given, arch="edge", constants={"launch_cycles": 1000})
        return comet_sim.simulate(job).cycles

    assert cycles(True) - cycles(False) == programs * (1000 + 2 * 3 * 500)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"topology": "ring"}, "there is only one"),
        ({"chips": "2x2x2x2", "topology": "mesh"}, "at most three dimensions"),
        ({"chips": 6, "constants": {"chips.node_chips": 4}}, "6 chips do not fill nodes of 4"),
        ({"chips": 6, "constants": {"chips.node_link_bw": 4}}, "node_chips"),
        ({"chips": "0"}, "--chips"),
        ({"chips": "100x100"}, "The limit is 65,536"),
    ],
)
def test_a_bad_system_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        comet_sim.load(arch="edge", **keys)
