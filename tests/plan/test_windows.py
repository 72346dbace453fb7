"""Sliding windows in a problem file: what they read, what they move, and what they compute."""

from itertools import product

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError
from comet_sim.plan.build import plan
from comet_sim.spec.window import Window
from comet_sim.verify import check
from comet_sim.verify.tiled import tiled_outputs


def convolution(rank="P*stride + R*dilation - pad", shape=None, **constants):
    """A convolution along one axis, from 4 channels to 8."""
    image = {"name": "X", "projection": [rank, "C"]} | ({"shape": shape} if shape else {})
    tensors = [
        image,
        {"name": "W", "projection": ["R", "C", "K"]},
        {"name": "Y", "projection": ["P", "K"], "read-write": True},
    ]
    operation = {"name": "CONV", "ins": "X, W", "out": "Y", "computes": "sum(X * W)"}
    return {
        "const": {"P": 16, "R": 3, "stride": 1, "dilation": 1, "pad": 1} | constants,
        "problem": {
            "io": {"ins": "X, W", "outs": "Y"},
            "dimensions": ["P", "R", "C", "K"],
            "instance": {"P": "P", "R": "R", "C": 4, "K": 8},
            "operations": [operation | {"tensors": tensors}],
        },
    }


def tile(kind, target, child, factors, subtree, order="RCKP"):
    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": ["X", "W", "Y"],
        "tag": "CONV",
        "precision": 8,
        "target": target,
        "child": child,
        "factors": factors,
        "permutation": order,
        "subtree": [subtree],
    }


def by_hand(in_time, in_space):
    """P, of 16, is cut into tiles that follow one another, and each of those over clusters."""
    rows = 16 // in_time // in_space
    block = f"P={rows} R=3 C=4 K=8"
    step = {"node_type": "Operation", "name": "CONV", "type": "GEMM", "tensors": ["X", "W", "Y"]}
    step |= {"TilePrimitive": block, "TileSteps": dict.fromkeys("XWY", block)}
    step["compute_attributes"] = {"reduction_dimensions": ["P"], "reduction_factors": [rows]}
    cores = ["IB", "WB", "OB"]
    inner = tile("temporal", "GB", cores, "P=1", tile("temporal", cores, "GEMMEngine", "P=1", step))
    spread = tile("spatial", "DRAM", "GB", f"P={in_space}", inner)
    return {"mapping": tile("temporal", "DRAM", "GB", f"P={in_time}", spread)}


def load(folder, document, arch="edge", **more):
    (path := folder / "conv.yaml").write_text(yaml.safe_dump(document))
    return comet_sim.load(path, arch=arch, **more)


def image_of(job):
    return job.workloads[0].problem.operations["CONV"].tensors["X"]


@pytest.mark.parametrize(
    "rank",
    ["P*2 + R*3 - 1", "2 * p+r*3-pad", "-1 + P*stride + dilation*R", [["P", 2], ["R*3 - 1"]]],
)
def test_a_window_may_be_spelt_in_many_ways(tmp_path, rank):
    job = load(tmp_path, convolution(rank, stride=2, dilation=3))
    # The last index is 15 x 2 + 2 x 3 - 1 = 35, which is padding, as -1 is.
    assert image_of(job).windows == (Window((("P", 2), ("R", 3)), -1, 35),)


@pytest.mark.parametrize(
    ("rank", "shape", "cause"),
    [
        ("P - R", None, "subtracts a dimension"),
        ("P*R", None, "multiplies two dimensions"),
        ("P + R + P", None, "P in two ranks"),
        ("P/2 + R", None, "is no rank"),
        ("P*strid + R", None, "constant 'strid' is not defined"),
        ("P + RR", None, "unknown dimension 'RR'"),
        ("P*0 + R", None, "at least 1"),
        ("3", None, "has no dimension"),
        ("P + R - 40", [8, 4], "nothing but padding"),
        ("P*9999999 + R", None, "limit"),
        ("P + R", [18], "2 ranks, but its shape has 1"),
    ],
)
def test_a_bad_window_is_refused(tmp_path, rank, shape, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, convolution(rank, shape))


@given(st.tuples(*[st.integers(1, 7)] * 6), st.integers(-5, 3), st.integers(1, 30))
def test_a_window_counts_the_elements_that_its_tiles_touch(numbers, offset, size):
    stride, dilation, positions, taps, rows, part = numbers
    window = Window((("P", stride), ("R", dilation)), offset, size)
    fetched = 0
    for p, r in product(range(0, positions, rows), range(0, taps, part)):
        points = product(range(positions)[p : p + rows], range(taps)[r : r + part])
        fetched += len({i * stride + j * dilation + offset for i, j in points} & set(range(size)))
    density = window.density({"P": rows, "R": part}, {"P": positions, "R": taps})
    assert density * positions * taps == fetched


@pytest.mark.parametrize(
    ("in_time", "in_space", "rows"),
    # Each cut between clusters fetches two rows twice. Tiles that follow one another share theirs.
    [(1, 1, 16), (4, 1, 16), (1, 4, 16 + 3 * 2), (2, 2, 16 + 3 * 2)],
)
def test_only_halos_between_instances_are_fetched_twice(tmp_path, in_time, in_space, rows):
    job = load(tmp_path, convolution() | by_hand(in_time, in_space))
    read = comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]["read"]
    assert read == rows * 4 + 3 * 4 * 8
    assert comet_sim.verify(job)


def test_a_buffer_holds_a_tile_with_its_halo(tmp_path):
    job = load(tmp_path, convolution() | by_hand(4, 1))
    buffers = plan(job.hardware, job.workloads[0]).buffers
    slots = {b.level: b.slot_bits for b in buffers if b.tensor == "X" and b.level != "DRAM"}
    assert slots == dict.fromkeys(("GB", "IB"), (4 + 2) * 4 * 8)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(3, 90), st.integers(1, 5), st.integers(1, 3), st.integers(1, 2)),
    st.integers(0, 2),
    st.sampled_from(["edge", "wormhole"]),
)
def test_a_built_convolution_computes_what_numpy_does(tmp_path_factory, numbers, pad, arch):
    positions, taps, stride, dilation = numbers
    length = positions * stride
    constants = {"P": positions, "R": taps, "stride": stride, "dilation": dilation, "pad": pad}
    job = load(tmp_path_factory.getbasetemp(), convolution(shape=[length, 4], **constants), arch)
    random = np.random.default_rng(0)
    x, w = random.normal(size=(length, 4)), random.normal(size=(taps, 4, 8))
    padded = np.pad(x, ((pad, taps * dilation), (0, 0)))
    expected = sum(padded[r * dilation :: stride][:positions] @ w[r] for r in range(taps))
    np.testing.assert_allclose(tiled_outputs(job, {"X": x, "W": w})["Y"], expected)


def test_a_pool_reads_the_result_of_a_convolution(tmp_path, monkeypatch):
    document = convolution(P=64)
    problem = document["problem"]
    tensors = [
        {"name": "Y", "projection": ["Q*2 + S - 1", "K"]},
        {"name": "Z", "projection": ["Q", "K"], "read-write": True},
    ]
    pool = {"name": "POOL", "ins": "Y", "out": "Z", "computes": "max(Y)", "tensors": tensors}
    problem["operations"].append(pool)
    problem["dimensions"] += ["Q", "S"]
    problem["instance"] |= {"Q": 32, "S": 3}
    problem["io"]["outs"] = "Z"
    job = load(tmp_path, document)
    random = np.random.default_rng(0)
    x, w = random.normal(size=(64, 4)), random.normal(size=(3, 4, 8))
    y = sum(np.pad(x, ((1, 1), (0, 0)))[r : r + 64] @ w[r] for r in range(3))
    y = np.pad(y, ((1, 0), (0, 0)), constant_values=-np.inf)
    expected = np.max([y[s : s + 64 : 2] for s in range(3)], axis=0)
    np.testing.assert_allclose(tiled_outputs(job, {"X": x, "W": w})["Z"], expected)
    monkeypatch.setattr(check, "WHOLE_LIMIT", check.WHOLE_LIMIT._replace(elements=1))
    verdict = comet_sim.verify(job)
    assert (verdict.passed, verdict.scope) == (True, "sample")


def test_a_kept_tensor_spares_the_root_and_takes_room_beneath_it(tmp_path):
    document = convolution() | by_hand(4, 1)
    document["mapping"]["keep"] = ["X", "Y"]
    job = load(tmp_path, document)
    assert comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"] == {"read": 96, "write": 0}
    # X has 16 x 4 bytes and Y 16 x 8, and there are four GBs.
    assert plan(job.hardware, job.workloads[0]).reserved_bytes == (64 + 128) // 4


def test_kept_tensors_leave_less_room_for_tiles(tmp_path):
    document = convolution(shape=[2**21 - 50, 4]) | by_hand(4, 1)
    assert comet_sim.simulate(load(tmp_path, document)).cycles
    # A quarter of X leaves 50 bytes of each GB, and the weights alone have 96.
    document["mapping"] |= {"keep": ["X"], "fit": "live"}
    with pytest.raises(InputError, match="of GB, which holds 50 B"):
        comet_sim.simulate(load(tmp_path, document))
