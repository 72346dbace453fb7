"""Every kind of operation reads with the right shapes, and is refused when any one is changed."""

import re
from pathlib import Path

import pytest

import comet_sim
from comet_sim.errors import InputError
from tests.frontends.mlir.snippets import graph_of, tensor
from tests.frontends.mlir.tosa.test_tosa import (
    AXIS,
    IMAGE,
    MULTIPLY_ADD,
    POOL,
    WINDOW,
    generic,
    linalg,
    single,
)

CASES = Path(__file__).parents[3] / "cases"
STRIDED = "{strides = dense<2> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"


def array(**lists):
    return ", ".join(f"{key} = array<i64: {str(x)[1:-1]}>" for key, x in lists.items())


def faults(folder, text, function=None):
    return [str(node.fault) for node in graph_of(folder, text, function).nodes if node.fault]


def changed(shapes, fixed=""):
    """Each way to make one extent 3 larger, but for the shapes in `fixed`."""
    for found in re.finditer(r"(?<![a-wyz\d])\d+", shapes):
        if shapes.split()[shapes.count(" ", 0, found.start())] not in fixed.split():
            yield f"{shapes[: found.start()]}{int(found[0]) + 3}{shapes[found.end() :]}"


def tosa(name, attributes=""):
    return lambda shapes: single(name, *shapes.rsplit(" ", 1), attributes).text()


def named(name, before="", after=None):
    def text(shapes):
        inputs, output = shapes.rsplit(" ", 1)
        return linalg(name, inputs, output, before, after or f"-> {tensor(output)}")

    return text


def line(form):
    def text(shapes):
        types = [tensor(shape) for shape in shapes.split()]
        arguments = ", ".join(f"%a{k}: {type_}" for k, type_ in enumerate(types[:-1]))
        return f"func.func @f({arguments}) {{ %r = {form.format(*types)} return }}"

    return text


def nest(*maps):
    return lambda shapes: generic(maps, *shapes.rsplit(" ", 1), MULTIPLY_ADD)


PACK = "inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %a1 : {0} -> {2}"
# The shapes of the operands and then of the result, and those that may be larger.
OPERATIONS = [
    (tosa("add"), "4x2 4x2 4x2", ""),
    (tosa("exp"), "4x1 4x1", ""),
    (tosa("clamp"), "4x1 4x1", ""),
    (tosa("rescale"), "1x4xi32 1x4xi8", ""),
    (tosa("matmul"), "2x4x3 2x3x5 2x4x5", ""),
    (tosa("fully_connected"), "3x5 7x5 7 3x7", ""),
    (tosa("conv2d", WINDOW), f"{IMAGE} 5x2x2x3 5 1x7x7x5", ""),
    (tosa("depthwise_conv2d", WINDOW), f"{IMAGE} 2x2x3x2 6 1x7x7x6", ""),
    (tosa("transpose_conv2d", array(stride=[2, 2])), f"{IMAGE} 5x4x4x3 5 1x18x18x5", ""),
    (tosa("max_pool2d", POOL), f"{IMAGE} 1x7x7x3", ""),
    (tosa("reduce_sum", AXIS), "3x5 3x1", "3x5"),
    (tosa("argmax", AXIS), "3x5 3xi32", "3x5"),
    (tosa("gather"), "2x9x5 2x3xi32 2x3x5", "2x9x5"),
    (tosa("scatter"), "2x9x5 2x3xi32 2x3x5 2x9x5", ""),
    (
        tosa("resize", array(scale=[2, 1, 3, 1], offset=[0, 0], border=[1, 0])),
        f"{IMAGE} 1x16x22x3",
        "",
    ),
    (tosa("transpose", array(perms=[1, 0])), "2x3 3x2", ""),
    (tosa("reshape", array(new_shape=[3, 2])), "2x3 3x2", ""),
    (tosa("slice", array(start=[1, 1], size=[2, 3])), "9x9 2x3", "9x9"),
    (tosa("concat", AXIS), "2x3 2x1 2x4", ""),
    (tosa("pad", array(padding=[1, 1, 0, 2])), "2x3 4x5", ""),
    (tosa("tile", array(multiples=[2, 3])), "2x3 4x9", ""),
    (tosa("reverse", AXIS), "2x3 2x3", ""),
    (tosa("identity"), "2x3 2x3", ""),
    (named("matmul"), "1x4 4x8 1x8", ""),
    (named("add"), "1x4 1x4 1x4", ""),
    (named("conv_2d_nhwc_hwcf"), f"{IMAGE} 2x2x3x5 1x7x7x5", IMAGE),
    (named("conv_2d_nchw_fchw", STRIDED), "1x3x8x9 5x3x2x2 1x5x4x4", "1x3x8x9"),
    (named("conv_2d_ngchw_gfchw"), "1x2x3x8x8 2x5x3x2x2 1x2x5x7x7", "1x2x3x8x8"),
    (named("conv_1d"), "8 2 7", "8"),
    (named("depthwise_conv_2d_nhwc_hwcm"), f"{IMAGE} 2x2x3x2 1x7x7x3x2", IMAGE),
    (named("pooling_nhwc_max", STRIDED), "1x8x9x3 2x2 1x4x4x3", "1x8x9x3"),
    (named("transpose", after="permutation = [1, 0]"), "2x3 3x2", ""),
    (named("softmax", "dimension(1)"), "2x3 2x3", ""),
    (named("map", "{ arith.divf }", " "), "1x3 1x3 1x3", ""),
    (named("reduce", "{ arith.addf }", "dimensions = [1]"), "1x3 1", "1x3"),
    (nest("i, k", "j, k", "i, j"), "1x5 3x5 1x3", ""),
    (nest("i + k", "j, k", "i, j"), "6 3x5 2x3", "6"),
    (line("arith.addf %a0, %a1 : {2}"), "1x3 1x3 1x3", ""),
    (line("util.optimization_barrier %a0 : {1}"), "2x3 2x3", ""),
    (
        line("tensor.extract_slice %a0[0, 1, 0] [1, 2, 1] [1, 2, 1] : {} to {}"),
        "4x4x4 2x1",
        "4x4x4",
    ),
    (line("tensor.insert_slice %a0 into %a1[0, 1] [1, 2] [1, 1] : {0} into {2}"), "2 4x4 4x4", ""),
    (line("tensor.expand_shape %a0 [[0], [1, 2]] : {} into {}"), "2x6 2x2x3", ""),
    (line("tensor.collapse_shape %a0 [[0], [1, 2]] : {} into {}"), "2x2x3 2x6", ""),
    (line("tensor.pad %a0 low[1, 0] high[1, 2] {{ tensor.yield }} : {} to {}"), "2x3 4x5", ""),
    (line(f"linalg.pack %a0 {PACK}"), "4x6 2x3x2x2 2x3x2x2", ""),
    (line(f"linalg.unpack %a0 {PACK}"), "2x3x2x2 4x6 4x6", ""),
]


@pytest.mark.parametrize(("write", "shapes", "free"), OPERATIONS, ids=range(len(OPERATIONS)))
def test_a_shape_that_disagrees_is_a_fault(tmp_path, write, shapes, free):
    assert faults(tmp_path, write(shapes)) == []
    assert [x for x in changed(shapes, free) if not faults(tmp_path, write(x))] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tosa("slice", array(start=[8, 1], size=[2, 3]))("9x9 2x3"), "reaches index 9 of axis 0"),
        (tosa("reshape", array(new_shape=[3, 2]))("6 2x3"), "call for 3x2"),
        (tosa("gather")("5x9x5 2x3xi32 2x3x5"), "call for 5x?"),
        (tosa("conv2d", WINDOW)("1x8x8x6 5x2x2x3 5 1x7x7x5"), "image of 1x8x8x6"),
        (named("conv_2d_nhwc_hwcf")("1x8x8x6 2x2x3x5 1x7x7x5"), "call for 1x?x?x3"),
        (named("pooling_nhwc_max")("2x8x8x3 2x2 1x7x7x3"), "call for 1x?x?x3"),
        (line("tosa.exp %a0 : ({1}) -> {0}")("4 5"), "has %a0 as 5, but it is 4"),
        (tosa("exp")("4 4").replace("-> (tensor<4", "-> (tensor<5"), "as 5 in the type of @main"),
        (line("arith.constant dense<[1.0, 2.0]> : {1}")("1 3"), "2 values for 3"),
        (
            line("call @main(%a0) : ({0}) -> {1}")("5 4") + tosa("exp")("4 4"),
            "has %a0 as 4 in @main, but it is 5",
        ),
        (line("call @main(%a0) : ({0}) -> {1}")("4 5") + tosa("exp")("4 4"), "has %r as 5"),
    ],
    ids=range(11),
)
def test_the_fault_says_what_disagrees(tmp_path, text, cause):
    assert cause in faults(tmp_path, text, "f" if "@f(" in text else None)[0]


def simulated(path):
    return comet_sim.simulate(comet_sim.load(path, arch="edge")).to_dict()


def test_a_model_with_such_a_fault_does_not_run():
    # (8 - 1) x 2 + 4 = 18
    with pytest.raises(InputError, match="1x99x99x16, but its operands give 1x18x18x16"):
        simulated(CASES / "bad-shape-tosa.mlir")


def test_a_result_may_be_given_its_destination():
    assert simulated(CASES / "materialize.mlir")["macs"] == 32 * 64 * 16


def test_a_barrier_that_returns_its_operand_is_free(tmp_path):
    text = (CASES / "identity-op.mlir").read_text()
    (tmp_path / "plain.mlir").write_text(re.sub(r"%same = .*", "", text).replace("%same", "%x"))
    assert simulated(CASES / "identity-op.mlir") == simulated(tmp_path / "plain.mlir")


def test_a_barrier_returns_each_of_its_operands(tmp_path):
    text = line("util.optimization_barrier %a0, %a1 : {0}, {1}")("2 3 1").replace("%r", "%r:2")
    assert [value.shape for value in graph_of(tmp_path, text).nodes[0].results] == [(2,), (3,)]
