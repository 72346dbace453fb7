"""Several workloads in one scenario: their order, and their shares of the buffers."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError
from tests.reference import ROOT

CASES = ROOT / "tests" / "cases"
GB_BYTES = 2 * 2**20
SMALL = {"M": 64, "N": 64, "K": 64}


def gemm(name, const=SMALL, **keys):
    return {"name": name, "workload": "gemm", "const": const} | keys


def load(*workloads, constants=None, **traffic):
    scenario = {"workloads": list(workloads)} | traffic
    return comet_sim.load({"scenario": scenario}, arch="edge", constants=constants)


def report(job):
    return comet_sim.simulate(job).to_dict()


def fullness(found):
    return max(each["peak_bytes"] / each["capacity_bytes"] for each in found["buffers"].values())


def gb_shares(job):
    return {w.name: w.room_bytes.get("GB", GB_BYTES) for w in job.workloads}


def test_four_tenants_on_the_same_clusters_get_a_quarter_each():
    job = comet_sim.load(CASES / "tenants-same-clusters.yaml", arch="edge")
    assert set(gb_shares(job).values()) == {GB_BYTES // 4}
    found = report(job)
    assert fullness(found) <= 1
    assert found["macs"] == 4 * 2048**3


def test_only_workloads_that_can_meet_share():
    send = {"name": "send", "src": 0, "dst": 1, "bytes": 64, "after": "a"}
    # b follows a by way of a transfer, so c meets one of them at a time. d is alone.
    job = load(
        gemm("a", clusters=[0]),
        gemm("b", clusters=[0, 1], after="send"),
        gemm("c", clusters=[0, 2]),
        gemm("d", clusters=[3]),
        transfers=[send],
    )
    half = GB_BYTES // 2
    assert gb_shares(job) == {"a": half, "b": half, "c": half, "d": GB_BYTES}


def test_rivals_on_different_clusters_do_not_add_up():
    job = load(gemm("wide"), gemm("left", clusters=[0, 1]), gemm("right", clusters=[2, 3]))
    assert set(gb_shares(job).values()) == {GB_BYTES // 2}


@pytest.fixture
def given_mapping(tmp_path):
    """On one core, it adds 1 to four rows of 1 KiB. A row and its result take 2 KiB a level."""

    def tile(kind, target, child, subtree, factors="M=1"):
        keys = {"node_type": "DataMovement_Tile", "type": kind, "tensors": ["X", "Y"], "tag": "ADD"}
        keys |= {"target": target, "child": child, "precision": 8, "permutation": "NM"}
        return keys | {"factors": factors if kind == "temporal" else ["M=1"], "subtree": [subtree]}

    step = {"node_type": "Operation", "name": "ADD", "type": "add"}
    node = tile("temporal", "OB", "SE", step | {"TilePrimitive": "M=1 N=16"}, "M=1 N=32")
    node["subtree"][0]["TileSteps"] = dict.fromkeys("XY", "M=1 N=16")
    node = tile("temporal", "GB", "OB", tile("spatial", "GB", "OB", node), "N=2")
    node = tile("temporal", "DRAM", "GB", tile("spatial", "DRAM", "GB", node), "M=4")
    tensors = [{"name": name, "projection": ["M", "N"]} for name in "XY"]
    tensors[1]["read-write"] = True
    add = {"name": "ADD", "ins": "X", "out": "Y", "dimensions": ["M", "N"], "tensors": tensors}
    problem = {"io": {"ins": "X", "outs": "Y"}, "dimensions": ["M", "N"], "operations": [add]}
    problem["instance"] = {"M": 4, "N": 1024}
    path = tmp_path / "given.yaml"
    path.write_text(yaml.safe_dump({"problem": problem, "mapping": node}))
    return lambda name, **keys: {"name": name, "files": [str(path)]} | keys


def gb_of(kib):
    return {"GB.width": 1024, "GB.depth": kib}


def test_given_mappings_that_cannot_fit_together_are_refused(given_mapping):
    a, b = given_mapping("a"), given_mapping("b")
    with pytest.raises(InputError, match=r"a, b .* GB, which holds 3.0 KiB.* need 4.0 KiB"):
        load(a, b, constants=gb_of(3))
    for apart in ({"after": "a"}, {"clusters": [1]}):
        assert fullness(report(load(a, b | apart, constants=gb_of(3)))) <= 1


@pytest.mark.parametrize("kib", [4, 5, 6, 8])
def test_given_mappings_give_up_second_slots_to_fit(given_mapping, kib):
    found = report(load(given_mapping("a"), given_mapping("b"), constants=gb_of(kib)))
    assert fullness(found) <= 1
    assert any("second tile" in text for text in found["warnings"]) == (kib < 8)


def test_a_built_mapping_gets_what_a_given_one_leaves(given_mapping):
    # Two slots of 2 KiB, and only on cluster 0.
    job = load(given_mapping("a"), gemm("b", clusters=[0]), gemm("c", clusters=[1]))
    assert gb_shares(job) == {"a": GB_BYTES, "b": GB_BYTES - 4096, "c": GB_BYTES}
    with pytest.raises(InputError, match="nothing is left"):
        load(given_mapping("a"), gemm("b"), constants=gb_of(2))


@settings(max_examples=4, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sets(st.integers(0, 3), min_size=1), st.sets(st.integers(0, 3), max_size=1)),
        min_size=3,
        max_size=4,
    )
)
def test_no_buffer_is_ever_overfull(tenants):
    const = {"M": 128, "N": 256, "K": 256}
    listed = [
        gemm(f"t{n}", const, clusters=sorted(clusters), after=[f"t{m}" for m in waits if m < n])
        for n, (clusters, waits) in enumerate(tenants)
    ]
    assert fullness(report(load(*listed, constants=gb_of(64) | {"OB.depth": 4}))) <= 1


@pytest.mark.parametrize(
    ("arch", "figures"),
    [("wormhole", {}), ("edge", {"GB.degraded": [{"src": 2, "dst": 3, "bw": 1}]})],
)
def test_part_of_a_network_that_names_its_routers_takes_a_tenant(arch, figures):
    scenario = {"workloads": [gemm("a", clusters=[0, 1]), gemm("b", clusters=[1, 2, 3])]}
    found = report(comet_sim.load({"scenario": scenario}, arch=arch, constants=figures))
    assert found["macs"] == 2 * 64**3
    assert fullness(found) <= 1


def test_workloads_wait_for_a_collective():
    groups = report(comet_sim.load(CASES / "moe-chain.yaml", arch="edge"))["groups"]
    assert groups["busy"]["start"] == groups["quiet"]["start"] == groups["dispatch"]["end"] > 0


def test_the_run_waits_for_traffic_after_a_workload():
    alone = report(load(gemm("a")))["cycles"]
    tail = {"name": "tail", "nodes": 0, "cycles": 5000, "after": "a"}
    assert report(load(gemm("a"), compute=[tail]))["cycles"] == alone + 5000


def test_a_workload_keeps_to_its_start_and_cannot_repeat():
    alone = report(load(gemm("a")))["cycles"]
    assert report(load(gemm("a", start=7000)))["cycles"] == 7000 + alone
    with pytest.raises(InputError, match="cannot have `repeat`"):
        load(gemm("a", repeat=2))


def test_a_model_runs_beside_a_product():
    job = comet_sim.load(CASES / "model-tenant.yaml", arch="edge", constants={"M": 64}, fuse=False)
    assert not job.warnings
    found = report(job)
    assert found["macs"] == 2 * 128 * 256 * 1024 + 64 * 1024 * 1024
    assert [group["start"] for group in found["groups"].values()][:2] == [0, 0]


def test_a_whole_model_takes_its_turn():
    model = {"name": "model", "workload": "mlp-block", "after": "first"}
    job = load(gemm("last", after="model"), model, gemm("first"))
    assert set(gb_shares(job).values()) == {GB_BYTES}
    found = report(job)
    groups = found["groups"]
    assert found["ends"]["model"] == groups["last"]["start"]
    assert [name.partition("/")[0] for name in groups] == ["first", "model", "model", "last"]
    spans = list(groups.values())
    assert [span["start"] for span in spans[1:]] == [span["end"] for span in spans[:-1]]
    assert comet_sim.verify(job).passed
