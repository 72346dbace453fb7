"""Mappings that pass COMET's fit check, though not all that is in use together fits."""

from dataclasses import replace
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.analytic.bound import lower_bound_cycles
from comet_sim.analytic.traffic import traffic_bytes
from tests.reference import comet_cases
from tests.sim.checks import check_run, simulated
from tests.small_jobs import operation, problem

# Two GEMMs and a residual, so C is needed again long after it was made. Every element is a byte.
DIMS = {"A": "MK", "B": "KN", "C": "MN", "D": "NL", "E": "ML", "F": "LN", "G": "MN", "Y": "MN"}
OPERATIONS = {"one": "ABC", "two": "CDE", "three": "EFG", "residual": "GCY"}
BUFFER = {"A": "IB", "B": "WB", "D": "WB", "F": "WB"}
MOVED = {"A": "one", "B": "one", "D": "two", "F": "three", "Y": "residual"}
SIDE = 8
TILE_BYTES = SIDE * SIDE


def tile(kind, tags, target, child, factors, *subtree):
    """`target` and `child` are a level, or None for each tensor's buffer in a core."""

    def each(dim):
        ranges = ("".join(DIMS[tensor] for tensor in OPERATIONS[tag]) for tag in tags.values())
        return [factors.get(dim, 1) if dim in dims else 1 for dims in ranges]

    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": list(tags),
        "tag": list(tags.values()),
        "target": [target or BUFFER.get(name, "OB") for name in tags],
        "child": [child or BUFFER.get(name, "OB") for name in tags],
        "precision": [8] * len(tags),
        "factors": [" ".join(f"{dim}={each(dim)}" for dim in "MNKL")],
        "permutation": "".join(dict.fromkeys([*reversed(factors), *"MNKL"])),
        "subtree": list(subtree),
    }


def leaf(name):
    def text(dims):
        return " ".join(f"{dim}={SIDE}" for dim in dict.fromkeys(dims))

    tensors, adds = OPERATIONS[name], name == "residual"
    step = {"node_type": "Operation", "name": name, "type": "add" if adds else "GEMM"}
    step["tensors"] = list(tensors)
    step["TilePrimitive"] = text("".join(DIMS[tensor] for tensor in tensors))
    step["TileSteps"] = {tensor: text(DIMS[tensor]) for tensor in tensors}
    unit = "SE" if adds else "GEMMEngine"
    return tile("temporal", dict.fromkeys(tensors, name), None, unit, {}, step)


def chain(room, dram=None, clusters=None, gb=None, cores=None):
    """`room` is in tiles, by memory type. Loops are listed outermost first."""
    factors = [found or {} for found in (dram, clusters, gb, cores)]
    sizes = {dim: SIDE * prod(found.get(dim, 1) for found in factors) for dim in "MNKL"}
    operations = [
        operation(
            name,
            f"{a} + {b}" if name == "residual" else f"sum({a} * {b})",
            out,
            **{tensor: DIMS[tensor] for tensor in (a, b, out)},
        )
        for name, (a, b, out) in OPERATIONS.items()
    ]
    binding = {"node_type": "inter_tile_binding", "binding": "sequential"}
    one, two, three, residual = map(leaf, OPERATIONS)
    leaves = [binding, one, binding, two, binding, three, residual]
    node = tile("spatial", MOVED, "GB", None, factors[3], *leaves)
    node = tile("temporal", MOVED, "GB", None, factors[2], node)
    node = tile("spatial", MOVED, "DRAM", "GB", factors[1], node)
    node = tile("temporal", MOVED, "DRAM", "GB", factors[0], node)
    figures = {f"{memory}.width": TILE_BYTES for memory in room}
    figures |= {f"{memory}.depth": tiles for memory, tiles in room.items()}
    documents = problem(sizes, "A, B, D, F", "Y", *operations) | {"mapping": node}
    return comet_sim.load(documents, arch="edge", constants=figures)


def checked(job):
    """The report of a run, once all that must hold of it has been checked."""
    _, machine, trace = simulated(job)
    check_run(machine, trace)
    report = comet_sim.simulate(job).to_dict()
    assert report["traffic_bytes"] == traffic_bytes(machine, job.workloads[0], {})
    assert lower_bound_cycles(job) <= report["cycles"]
    assert comet_sim.verify(job).passed
    return report


def extra_tiles(tight, roomy, level, way):
    return (tight["traffic_bytes"][level][way] - roomy["traffic_bytes"][level][way]) / TILE_BYTES


def test_weights_that_take_turns_are_fetched_again_in_every_iteration():
    roomy, tight = (checked(chain({"WeightBuffer": tiles}, gb={"M": 5})) for tiles in (3, 1))
    # Three weights come five times each, and not once.
    assert extra_tiles(tight, roomy, "WB", "write") == 3 * (5 - 1)
    assert extra_tiles(tight, roomy, "GB", "read") == 3 * (5 - 1)
    assert extra_tiles(tight, roomy, "DRAM", "read") == 0
    assert tight["cycles"] > roomy["cycles"]
    assert tight["energy_pj"] > roomy["energy_pj"]
    assert any("do not fit in WB" in text for text in tight["warnings"])


def test_no_more_is_spilled_than_has_to_be():
    roomy, tight = (checked(chain({"WeightBuffer": tiles}, gb={"M": 5})) for tiles in (3, 2))
    # One weight stays, and the other two share the second place.
    assert extra_tiles(tight, roomy, "WB", "write") == 2 * (5 - 1)


@given(
    room=st.fixed_dictionaries(
        {"WeightBuffer": st.integers(1, 3), "OutputBuffer": st.sampled_from([3, 4, 6, 64])}
    ),
    dram=st.sampled_from([{}, {"M": 2}, {"L": 2}, {"M": 2, "K": 2}]),
    clusters=st.sampled_from([{}, {"M": 2}]),
    gb=st.sampled_from([{}, {"M": 3}, {"M": 2, "K": 2}, {"M": 2, "L": 2}, {"K": 2, "M": 2}]),
    cores=st.sampled_from([{}, {"M": 4}]),
)
def test_whatever_spills_the_run_is_sound(room, dram, clusters, gb, cores):
    checked(chain(room, dram, clusters, gb, cores))


def test_a_result_that_waits_for_a_later_operation_goes_up_and_comes_back():
    # With K outside M, both tiles of C are sums under way. G and Y are in use beside them.
    loops = {"K": 2, "M": 2}
    roomy, tight = (checked(chain({"OutputBuffer": tiles}, gb=loops)) for tiles in (64, 3))
    # Each of two tiles goes up twice. It comes back once to be continued, and for its two readers.
    assert extra_tiles(tight, roomy, "GB", "write") == 2 * 2
    assert extra_tiles(tight, roomy, "GB", "read") == 2 * (1 + 2)
    assert any("in OB, so it spills C:" in text for text in tight["warnings"])


def test_a_mapping_that_asks_for_the_live_check_is_refused_instead():
    job = chain({"WeightBuffer": 1}, gb={"M": 5})
    workload = replace(job.workloads[0], mapping=replace(job.workloads[0].mapping, fit_live=True))
    with pytest.raises(comet_sim.InputError, match="need 192 B of WB, which holds 64 B"):
        comet_sim.simulate(replace(job, work=(workload,)))


@pytest.mark.parametrize("name", ["gemm_gemm-038", "gemm_gemm-111", "attention-039"])
def test_recorded_mappings_that_overfill_the_weight_buffer(name):
    case = comet_cases()[name]
    report = checked(comet_sim.load(*case["files"], {"const": case["const"]}))
    assert any("do not fit in WB" in text for text in report["warnings"])
