"""Traffic spreads over equal shortest paths."""

from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.machine.routing import route
from tests.lowering.networks import machine_of, nodes_of


def leaf_spine(leaves=2, spines=2):
    """Two nodes on each leaf."""
    ends = [(node, f"leaf{node // 2}") for node in range(2 * leaves)]
    ends += [(f"leaf{a}", f"spine{b}") for a, b in product(range(leaves), range(spines))]
    return [{"src": a, "dst": b} for a, b in ends]


def link_loads(machine, sources, targets, via=""):
    nodes = nodes_of(machine)
    way = route(machine, tuple(nodes[n] for n in sources), tuple(nodes[n] for n in targets), via)
    used = ((machine.resources[resource], load) for resource, load in way.loads)
    return {link.name.split()[-1]: load for link, load in used if link.kind == "link"}


def test_two_flows_across_two_spines_do_not_slow_each_other():
    network = {"link_bw": 50, "hop_latency": 10, "links": leaf_spine()}
    transfers = [{"src": node, "dst": node + 2, "bytes": 500_000} for node in (0, 1)]
    job = comet_sim.load({"scenario": {"network": network, "transfers": transfers}})
    assert comet_sim.simulate(job, network="shared").cycles == 500_000 / 50 + 4 * 10
    assert comet_sim.simulate(job).cycles == pytest.approx(500_000 / 50 + 4 * 10, rel=0.005)


def test_a_path_takes_a_share_by_the_rate_that_it_can_carry():
    doubled = [{"src": leaf, "dst": "spine0"} for leaf in ("leaf0", "leaf1")]
    loads = link_loads(machine_of(links=leaf_spine() + doubled), [0], [2])
    assert loads["leaf0->spine0"] == loads["spine0->leaf1"] == pytest.approx(2 / 3)
    slow = [{"src": "leaf0", "dst": "spine1", "bw": 16}]
    loads = link_loads(machine_of(links=leaf_spine(), degraded=slow), [0], [2])
    assert loads["spine1->leaf1"] == pytest.approx(16 / (16 + 64))


def test_only_shortest_routing_leaves_the_dimension_ordered_path():
    assert link_loads(machine_of(shape=[2, 2]), [0], [3]) == {"0->1": 1, "1->3": 1}
    both = dict.fromkeys(["0->1", "1->3", "0->2", "2->3"], 0.5)
    assert link_loads(machine_of(shape=[2, 2], routing="shortest"), [0], [3]) == both


def test_a_multicast_and_a_reduction_spread_over_trees():
    machine = machine_of(links=leaf_spine(3), broadcast_support=True, reduction_support=True)
    tree = {("0", "leaf0"): 1, ("leaf1", "2"): 1, ("leaf1", "3"): 1, ("leaf2", "4"): 1}
    for spine in ("spine0", "spine1"):
        tree |= dict.fromkeys([("leaf0", spine), (spine, "leaf1"), (spine, "leaf2")], 0.5)
    assert link_loads(machine, [0], [2, 3, 4]) == {f"{a}->{b}": n for (a, b), n in tree.items()}
    back = {f"{b}->{a}": load for (a, b), load in tree.items()}
    assert link_loads(machine, [2, 3, 4], [0], "reduce") == back


def test_traffic_between_chips_spreads_too():
    def cycles(routing):
        chips = {"shape": [2, 2], "topology": "mesh", "routing": routing}
        chips |= {"link_bw": 1, "hop_latency": 0}
        transfer = {"src": 0, "dst": 3, "bytes": 100_000}
        files = {"Chips": chips, "scenario": {"transfers": [transfer]}}
        return comet_sim.simulate(comet_sim.load(files, arch="edge")).cycles

    assert cycles("xy") == pytest.approx(100_000, rel=0.01)
    assert cycles("shortest") == pytest.approx(50_000, rel=0.01)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_paths_add_up_to_the_loads_in_any_order_of_the_links(random):
    switches = [f"s{number}" for number in range(7)]
    ends = [(0, "s0"), (1, "s6"), *((node + 2, name) for node, name in enumerate(switches))]
    ends += [(random.choice(switches[:n]), switches[n]) for n in range(1, 7) for _ in range(2)]
    links = [{"src": a, "dst": b, "bw": random.choice([8, 64])} for a, b in ends]
    machine = machine_of(links=links)
    loads, graph = link_loads(machine, [0], [1]), machine.networks[0].graph
    added = Counter()
    for share, path in graph.paths(0, 1):
        hops = [graph.links[link] for link in path]
        assert [0, *(hop.target for hop in hops)] == [*(hop.source for hop in hops), 1]
        added.update({f"{graph.names[a]}->{graph.names[b]}": share for a, b, *_ in hops})
    assert loads["0->s0"] == pytest.approx(1)
    assert dict(added) == pytest.approx(loads)
    random.shuffle(links)
    assert link_loads(machine_of(links=links), [0], [1]) == loads
