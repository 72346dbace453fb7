import pytest

import comet_sim
from comet_sim.errors import InputError
from comet_sim.spec.scenario import Message, Node

NETWORK = {"shape": [4, 4], "link_bw": 64}
SEND = {"name": "a", "src": 0, "dst": 1, "bytes": 64}
SUMS = {"name": "s", "type": "allreduce", "nodes": [0, 1], "bytes": 64}
GEMM = {"name": "w", "workload": "gemm"}


def first_item(arch=None, chips=None, **scenario):
    network = {} if arch else {"network": NETWORK}
    return (
        comet_sim.load({"scenario": network | scenario}, arch=arch, chips=chips).work[-1].items[0]
    )


def test_a_file_as_typed(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_bytes(
        b"\xef\xbb\xbfconst: {SIZE: 2K}\r\nScenario:\r\n"
        b"  Network: {nodes: [cpu, gpu], topology: Line, link_bw: '8'}\r\n"
        b"  Transfers:  # one\r\n    - {Name: up, SRC: CPU, dst: gpu, bytes: SIZE, strat: 5}\r\n"
    )
    job = comet_sim.load(path)
    assert job.work[-1].items[0].work == Message(Node("node", 0), (Node("node", 1),), 2048)
    assert job.warnings == (
        f"{path}:5: unknown key 'strat' is ignored; the nearest known key is start",
    )
    assert comet_sim.load(path, constants={"SIZE": 7}).work[-1].items[0].work.size_bytes == 7


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4096", 4096),
        ("4k", 4096),
        ("1.5 MiB", 3 << 19),
        ("2MB", 2_000_000),
        ("64 B", 64),
        ("1e3", 1000),
    ],
)
def test_sizes(text, size):
    assert first_item(transfers=[SEND | {"bytes": text}]).work.size_bytes == size


@pytest.mark.parametrize(
    ("chips", "level", "nodes", "expected"),
    [
        (None, None, [3, "0-1"], "GB[3] GB[0] GB[1]"),
        (None, None, "all", "GB[0] GB[1] GB[2] GB[3]"),
        (None, None, ["dram", "ob[14..15]"], "DRAM[0] OB[14] OB[15]"),
        (None, "OB", [9, 4], "OB[9] OB[4]"),
        (2, None, "all", "DRAM[0] DRAM[1]"),
        (2, None, ["chips[1]", "GB[7]"], "DRAM[1] GB[7]"),
    ],
)
def test_nodes_of_an_architecture(chips, level, nodes, expected):
    item = first_item("edge", chips, level=level, collectives=[SUMS | {"nodes": nodes}])
    assert " ".join(map(str, item.work.nodes)) == expected


def test_a_root_turns_the_ring_and_names_are_forgiving():
    keys = {"type": "Reduce", "nodes": "0-3", "root": 2, "algorithm": "Bidirectional_Ring"}
    work = first_item(collectives=[SUMS | keys]).work
    assert [node.number for node in work.nodes] == [2, 3, 0, 1]
    assert (work.kind, work.algorithm) == ("reduction", "bidirectional-ring")


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"transfers": [SEND | {"dst": 16}]}, r"unknown node '16'.*node\[15\]"),
        ({"transfers": [SEND | {"src": "cpu"}]}, "unknown node 'cpu'"),
        ({"transfers": [SEND | {"src": "all"}]}, "src must be one node"),
        ({"transfers": [SEND | {"bytes": 0}]}, "bytes must be at least 1"),
        ({"transfers": [SEND | {"bytes": "3 Mbit"}]}, "bytes must be a whole number"),
        ({"transfers": [SEND | {"start": -1}]}, "start must be at least 0"),
        ({"transfers": [SEND, SEND]}, "'a' is used twice"),
        ({"transfers": [SEND | {"after": "b"}]}, "'a' is after 'b', but nothing"),
        ({"transfers": [SEND | {"after": "a"}]}, "cycle: a is after a"),
        (
            {
                "transfers": [SEND | {"after": "s"}, SEND | {"name": "b", "after": "a"}],
                "collectives": [SUMS | {"after": "b"}],
            },
            "cycle: a is after s is after b is after a",
        ),
        ({"background": [SEND], "collectives": [SUMS | {"after": "a"}]}, "never ends"),
        ({"background": [{"bytes": 64, "seed": 1}]}, "lacks a value for period"),
        ({"collectives": [SUMS | {"nodes": [0, "0-1"]}]}, r"lists node\[0\] twice"),
        ({"collectives": [SUMS | {"nodes": [0]}]}, "two nodes or more"),
        ({"collectives": [SUMS | {"type": "barrier"}]}, "unknown collective 'barrier'"),
        ({"collectives": [SUMS | {"algorithm": "fast"}]}, "unknown algorithm 'fast'"),
        ({"collectives": [SUMS | {"bytes": [[0, 1], [1, 0]]}]}, "only an alltoall"),
        ({"collectives": [SUMS | {"type": "alltoall", "bytes": [[0, 1]]}]}, "2 rows of 2"),
        ({"collectives": [SUMS | {"type": "alltoall", "bytes": [[5, 0], [0, 5]]}]}, "no bytes go"),
    ],
)
def test_bad_items_are_refused_by_name(scenario, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        first_item(**scenario)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"workloads": [GEMM | {"clusters": [4]}]}, "at most 3"),
        ({"workloads": [GEMM | {"clusters": [1, 1]}]}, "listed twice"),
        ({"workloads": [GEMM | {"after": "w"}]}, "cycle: w is after w"),
        ({"workloads": [{"name": "w"}]}, "no `workload` and no `files`"),
        (
            {"workloads": [GEMM | {"after": "a"}], "transfers": [SEND | {"after": "w"}]},
            "cycle: a is after w is after a",
        ),
        ({"workloads": [GEMM | {"after": "a"}], "background": [SEND]}, "never ends"),
        ({"workloads": [GEMM], "transfers": [SEND | {"name": "w"}]}, "'w' is used twice"),
    ],
)
def test_bad_workloads_are_refused_by_name(scenario, message):
    with pytest.raises(InputError, match=message):
        first_item("edge", **scenario)


def test_a_long_chain_of_dependencies_needs_no_recursion():
    chain = [SEND | {"name": n, "after": [n + 1]} for n in range(1500)] + [SEND | {"name": 1500}]
    assert first_item(transfers=chain).after == ("1",)


def test_nodes_may_be_joined_by_commas():
    work = first_item(collectives=[SUMS | {"nodes": "0-2, 7"}]).work
    assert [node.number for node in work.nodes] == [0, 1, 2, 7]


def test_clusters_may_be_a_range():
    def clusters(written):
        scenario = {"workloads": [GEMM | {"clusters": written}]}
        return comet_sim.load({"scenario": scenario}, arch="edge").workloads[0].clusters

    assert clusters("1-3") == (1, 2, 3)
    for written in ("2-4", "3-1"):
        with pytest.raises(InputError, match="clusters must be at"):
            clusters(written)


def test_a_root_outside_the_nodes_never_joins_them_unnoticed():
    with pytest.raises(InputError, match="allreduce has no root"):
        first_item(collectives=[SUMS | {"root": 5}])
    scatter = SUMS | {"type": "scatter", "root": "memory"}
    job = comet_sim.load({"scenario": {"network": NETWORK, "collectives": [scatter]}})
    assert "one of 3 shards" in job.warnings[0]
