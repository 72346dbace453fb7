import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comet_sim.errors import InputError
from comet_sim.machine.layout import bisection_bytes_per_cycle
from tests.lowering.networks import machine_of


def graph_of(**network):
    return machine_of(**network).networks[0].graph


def routers(graph, source, target):
    return [source, *(graph.links[link].target for link in graph.path(source, target))]


@pytest.mark.parametrize(
    ("network", "directed_links", "links_cut"),
    [
        # 3 links in each of 3 rows, and 2 in each of 4 columns.
        ({"topology": "mesh", "shape": [4, 3]}, 2 * (9 + 8), 3),
        ({"topology": "torus", "shape": [4, 4]}, 4 * 16, 8),
        ({"topology": "torus", "shape": [4, 4], "direction": "increasing"}, 2 * 16, 4),
        # Along an axis of two, wrapping round adds no link.
        ({"topology": "torus", "shape": [4, 2]}, 2 * (8 + 4), 4),
        ({"topology": "ring", "nodes": 6}, 12, 2),
        ({"topology": "line", "nodes": 6}, 10, 1),
        ({"topology": "switch", "nodes": 6}, 12, 3),
    ],
)
def test_links_and_bisection(network, directed_links, links_cut):
    graph = graph_of(**network)
    assert len(graph.links) == directed_links
    assert bisection_bytes_per_cycle(graph) == 64 * links_cut


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ({"routing": "xy"}, [0, 1, 2, 3, 7]),
        ({"routing": "yx"}, [0, 4, 5, 6, 7]),
        ({"topology": "torus"}, [0, 3, 7]),
        ({"topology": "torus", "direction": "increasing"}, [0, 1, 2, 3, 7]),
        ({"topology": "torus", "direction": "decreasing", "routing": "yx"}, [0, 8, 4, 7]),
    ],
)
def test_dimension_order(network, expected):
    assert routers(graph_of(shape=[4, 3], **network), 0, 7) == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(["mesh", "torus"]),
    st.sampled_from(["xy", "yx", "shortest"]),
)
def test_every_route_on_a_grid_has_the_fewest_hops(columns, rows, topology, routing):
    graph = graph_of(topology=topology, shape=[columns, rows], routing=routing)

    def apart(a, b, size):
        return min(abs(a - b), size - abs(a - b)) if topology == "torus" else abs(a - b)

    for a in range(columns * rows):
        for b in range(columns * rows):
            hops = apart(a % columns, b % columns, columns)
            hops += apart(a // columns, b // columns, rows)
            way = routers(graph, a, b)
            assert (len(way) - 1, way[-1]) == (hops, b)


def test_only_routes_that_meet_a_dead_link_go_round_it():
    graph = graph_of(shape=[3, 2], degraded=[{"src": 0, "dst": 1, "dead": True}])
    assert routers(graph, 0, 1) == [0, 3, 4, 1]
    assert routers(graph, 1, 0) == [1, 4, 3, 0]
    assert routers(graph, 3, 2) == [3, 4, 5, 2]


def test_a_link_is_slowed_one_way():
    slow = {"src": [0, 0], "dst": [1, 0], "bw": 8, "latency": 30, "one_way": True}
    graph = graph_of(shape=[2, 1], hop_latency=2, degraded=[slow])
    assert set(graph.links) == {(0, 1, 8, 30), (1, 0, 64, 2)}


def test_parallel_links_add_their_rates():
    links = [{"src": 0, "dst": 1, "bw": 8, "latency": 3}, {"src": 0, "dst": 1, "bw": 4}]
    assert graph_of(links=links).links[0] == (0, 1, 12, 3)


def test_shortest_is_by_hops_and_then_by_latency():
    ends = [(0, 1, 9), (1, 3, 9), (0, 2, 1), (2, 3, 1), (0, 4, 50), (2, 4, 1)]
    graph = graph_of(links=[{"src": a, "dst": b, "latency": cycles} for a, b, cycles in ends])
    assert routers(graph, 0, 3) == [0, 2, 3]
    assert routers(graph, 0, 4) == [0, 4]


def test_there_is_no_path_against_a_one_way_link():
    assert graph_of(links=[{"src": 0, "dst": 1, "one_way": True}]).path(1, 0) is None


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ({"shape": [3, 3], "degraded": [{"src": 0, "dst": 4, "bw": 1}]}, "no link between 0 and 4"),
        ({"shape": [3, 3], "degraded": [{"src": 0, "dst": 1}]}, "nothing is changed"),
        ({"shape": [3, 3], "memory_ports": [9]}, "unknown node '9'"),
        ({"shape": [3, 3], "direction": "increasing"}, "would cut a network"),
        ({"shape": [2, 2, 2]}, "3 dimensions"),
        ({"links": [{"src": 0, "dst": 1}], "routing": "xy"}, "no axes"),
        ({"links": [{"src": 0, "dst": 1}, {"src": 1, "dst": "hub"}]}, "unknown node 'hub'"),
    ],
)
def test_bad_wiring_is_refused(network, cause):
    with pytest.raises(InputError, match=cause):
        graph_of(**network)
