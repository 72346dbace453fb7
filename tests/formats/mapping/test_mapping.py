import pytest

import comet_sim
from comet_sim.spec.dtype import DType
from comet_sim.spec.mapping import Collective, Entry, Step, walk
from tests.formats.samples import (
    CLUSTERS,
    GB_TILE,
    GONE,
    LEAF,
    REDUCTION,
    STEP,
    changed,
    loaded,
    refusal,
)

VECTOR_STEP = f"{GB_TILE}.subtree.4.subtree.0.subtree.0"


def nodes(changes=()):
    return {node.number: node for node in walk(loaded(changes).workloads[0].mapping)}


def test_nodes_are_numbered_in_file_order_with_the_bindings():
    found = nodes()
    assert list(found) == [0, 1, 2, 4, 5, 6, 8, 9, 10, 11]
    assert found[2].bindings == ("pipeline", "sequential")
    assert [type(found[number]) for number in (6, 8, 11)] == [Step, Collective, Step]


def test_constants_and_single_values_are_filled_in():
    found = nodes()
    assert (found[0].permutation, found[0].constants) == (("K", "N", "M"), {"M": {"M_t": 2}})
    assert found[4].entries[2] == Entry("C", "GEMM", "GB", "OB", DType(16), ({"M": 2}, {"N": 2}))
    assert list(found[6].primitive.items()) == [("M", 16), ("N", 32), ("K", 32)]
    assert (found[6].reduction_dims, found[6].reduction_factors) == (("M",), (16,))
    # K is a constant too, but here it is the dimension.
    assert found[5].permutation == ("K",)


def test_optional_keys():
    found = nodes(
        {
            "mapping.pad": ["n"],
            "mapping.fit": "Live",
            "mapping.permutation": ["M", "K", "N"],
            f"{GB_TILE}.subtree.0.binding": "Sharing_tile",
            f"{VECTOR_STEP}.type": "Add + EXP",
            f"{REDUCTION}.type": "Reduce_Scatter",
            f"{REDUCTION}.reduction_op": "SUB",
            f"{REDUCTION}.algorithm": "Ring",
            f"{REDUCTION}.chunks": "4",
        }
    )
    assert (found[0].pad, found[0].fit_live, found[0].permutation) == (("N",), True, tuple("MKN"))
    assert (found[2].bindings[0], found[11].type) == ("sharing", "add+exp")
    node = found[8]
    assert (node.type, node.reduction_op) == ("reducescatter", "add")
    assert (node.algorithm, node.chunks) == ("ring", 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"const.M_t": GONE}, "the constant 'M_t' is not defined"),
        ({"const.ORDER": GONE}, "neither a defined constant nor made of the dimensions"),
        ({"const.ORDER": "MN"}, "must name each of M, N, K once"),
        ({"const.ORDER": "MNKK"}, "must name each of M, N, K once"),
        ({"mapping.type": "spatial"}, "the root of a mapping must be a temporal tile"),
        ({"mapping.type": "temporel"}, "Did you mean temporal?"),
        ({"mapping.tensors": ["A", "B", "X"]}, "unknown tensor 'X'"),
        ({"mapping.tag": "MATMUL"}, "unknown operation or tag 'MATMUL'"),
        ({"mapping.target": ["DRAM"]}, "target has 1 items, but the tile lists 3"),
        ({"mapping.target": "chips"}, "`chips` can only be the target of a spatial tile"),
        ({"mapping.precision": 256}, "at most 255"),
        ({"mapping.factors": "M=[2,2]"}, "M has 2 factors, but the tile lists 3"),
        ({"mapping.factors": "M=0"}, "at least 1"),
        ({"mapping.factors": "M=2x"}, "must be a whole number, but is '2x'"),
        ({"mapping.factors": "M=2 M=1"}, "gives M twice"),
        ({"mapping.factors": "M=[2,2,2"}, "cannot read"),
        ({"mapping.factors": ["M=2", "N=1"]}, "a temporal tile has one string"),
        ({"mapping.subtree.0.child": "IB"}, "between DRAM and IB, which are not connected"),
        ({f"{GB_TILE}.subtree.0": GONE}, "write [binding, node, binding, node, node]"),
        ({f"{GB_TILE}.subtree.0.binding": "fused"}, "unknown binding 'fused'"),
        ({f"{LEAF}.type": "spatial"}, "the only child of a temporal tile"),
        ({f"{LEAF}.child": "OB"}, "OB, which cannot compute"),
        ({f"{LEAF}.child": "SE"}, "SE is a vector unit, which cannot run a GEMM"),
        ({f"{STEP}.TileSteps.B": GONE}, "lack its tensor B"),
        ({f"{STEP}.TilePrimitive": "M=[1,2]"}, "takes one value for M"),
        ({f"{STEP}.type": "gemm+exp"}, "cannot be joined"),
        ({f"{STEP}.compute_attributes.reduction_factors": [7]}, "the array streams 7"),
        ({f"{STEP}.compute_attributes.reduction_factors": []}, "0 reduction_factors"),
        ({f"{VECTOR_STEP}.type": "gelu"}, "unknown operation type 'gelu'"),
        ({f"{REDUCTION}.type": "shuffle"}, "unknown collective 'shuffle'"),
        ({f"{REDUCTION}.child": "OB"}, "its child is OB"),
        ({f"{REDUCTION}.out_tensor": "E"}, "works in place"),
        ({f"{REDUCTION}.reduction_op": "min"}, "unknown reduction_op 'min'"),
        ({f"{REDUCTION}.type": "gather", f"{REDUCTION}.src": ["DRAM"]}, "a single source"),
        ({f"{REDUCTION}.type": "scatter", f"{REDUCTION}.dest": ["DRAM"]}, "a single destination"),
        ({f"{CLUSTERS}.attributes.link_transfers": False}, "`link_transfers: true`"),
    ],
)
def test_a_bad_mapping_is_refused(changes, cause):
    assert cause in str(refusal(changed(changes)))


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"mapping.precision": GONE, f"{LEAF}.precision": GONE}, "elements have 1 bit"),
        ({f"{STEP}.Scale": {"A": "undefined"}}, "`Scale` has no effect"),
        ({"mapping.type": "Temporal"}, "COMET would take `type: Temporal` as spatial"),
        ({f"{REDUCTION}.reduction_op": GONE}, "has no `reduction_op`"),
        ({"mapping.tag": "GEMM"}, "E is tagged GEMM, which does not use it"),
        ({f"{LEAF}.pad": ["M"]}, "unknown key 'pad'"),
    ],
)
def test_a_silent_default_gets_one_warning(changes, text):
    (warning,) = loaded(changes).warnings
    assert text in warning


def test_a_vector_type_on_a_matrix_unit_gets_a_warning():
    (warning,) = loaded({f"{STEP}.type": "mult"}).warnings
    assert "GEMMEngine is a matrix unit" in warning


def test_a_mapping_that_leaves_chips_idle_gets_a_warning():
    (warning,) = comet_sim.load(changed(), chips="1x4").warnings
    assert "uses one of the 4 chips" in warning
