"""ONNX's operators: their shapes, their MACs, and the groups that they fall into."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import comet_sim
from benchmarks.onnx_models import Builder
from comet_sim.frontends.grouping.groups import group
from comet_sim.frontends.grouping.problem import pose
from comet_sim.frontends.onnx.read import read_model

I8, U8, I32, I64 = TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32, TensorProto.INT64
MS = "com.microsoft."


def graph_of(net, *outputs, **sizes):
    graph, _ = read_model(net.model(*outputs), sizes, "model.onnx")
    assert [str(node.fault) for node in graph.nodes if node.fault] == []
    return graph


def shapes(graph):
    return [value.shape for value in graph.nodes[-1].operands]


def kinds(graph):
    return [found.name.partition(" (")[0] for found in group(graph)]


def one_node(operator, inputs, attributes, opset=21):
    """An input is a shape, a shape with a type, a list of constants, or None."""
    net = Builder(opset)
    names = []
    for given_ in inputs:
        if isinstance(given_, tuple):
            names.append(
                net.input(*given_) if given_ and type(given_[0]) is tuple else net.input(given_)
            )
        else:
            kind = np.float32 if np.array(given_).dtype.kind == "f" else np.int64
            names.append("" if given_ is None else net.constant(given_, kind))
    made = net.add(operator, *names, **attributes)
    return net, made if isinstance(made, list) else [made]


def inferred(net, outputs):
    """The shapes by the onnx package's own inference."""
    model = onnx.shape_inference.infer_shapes(net.model(*outputs), strict_mode=True, data_prop=True)
    return [tuple(d.dim_value for d in x.type.tensor_type.shape.dim) for x in model.graph.output]


IMAGE, ROWS = (2, 8, 9, 12), (2, 5, 16)
BYTE = ((), U8)
# The operator, its inputs, its attributes, its MACs, and its operator set if not 21.
STANDARD = [
    ("MatMul", [(3, 1, 4, 5), (2, 5, 6)], {}, 3 * 2 * 4 * 5 * 6),
    ("MatMul", [(5,), (2, 5, 6)], {}, 60),
    ("MatMul", [(4, 5), (5,)], {}, 20),
    ("Gemm", [(5, 4), (6, 5), (6,)], {"transA": 1, "transB": 1, "alpha": 2.0}, 120),
    ("Einsum", [(2, 3, 4), (2, 5, 4)], {"equation": "...id, ...jd -> ...ij"}, 120),
    ("Einsum", [(3, 4), (4, 5)], {"equation": "ij,jk"}, 60),
    ("Einsum", [(3,), (4,)], {"equation": "i,j->ij"}, 0),
    ("Einsum", [(3, 4)], {"equation": "ij->j"}, 0),
    ("Conv", [(1, 4, 20), (6, 2, 3), (6,)], {"group": 2, "dilations": [2]}, 6 * 16 * 2 * 3),
    ("Conv", [(1, 2, 4, 4, 4), (3, 2, 2, 2, 2)], {}, 3 * 27 * 16),
    ("Conv", [IMAGE, (4, 8, 3, 3)], {"auto_pad": "SAME_UPPER", "strides": [2, 2]}, 240 * 72),
    ("ConvTranspose", [IMAGE, (8, 3, 3, 3), (6,)], {"strides": [2, 2], "group": 2}, 1728 * 27),
    ("ConvInteger", [(IMAGE, U8), ((4, 8, 1, 1), U8)], {}, 1728 * 4),
    ("QLinearMatMul", [((4, 8), U8), (), BYTE, ((8, 3), U8), (), BYTE, (), BYTE], {}, 96),
    ("QLinearConv", [(IMAGE, U8), (), BYTE, ((4, 8, 1, 1), U8), (), BYTE, (), BYTE], {}, 6912),
    ("DynamicQuantizeLinear", [ROWS], {"results": 3}, 0),
    ("DequantizeLinear", [((8, 6), I8), (2, 6)], {"axis": 0, "block_size": 4}, 0),
    ("QuantizeLinear", [IMAGE, (8,)], {}, 0),
    ("LSTM", [ROWS, (1, 12, 16), (1, 12, 3), (1, 24)], {"hidden_size": 3, "results": 3}, 120 * 19),
    ("GRU", [ROWS, (2, 9, 16), (2, 9, 3)], {"hidden_size": 3, "direction": "bidirectional"}, 3420),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}, 0),
    ("AveragePool", [IMAGE], {"kernel_shape": [3, 3], "pads": [1, 0, 1, 0]}, 0),
    ("GlobalMaxPool", [IMAGE], {}, 0),
    ("LRN", [IMAGE], {"size": 3}, 0),
    ("ReduceMean", [IMAGE], {"axes": [-1, 1], "keepdims": 0}, 0, 13),
    ("ReduceL2", [IMAGE, [2]], {}, 0),
    ("ReduceSum", [IMAGE], {}, 0),
    ("ArgMax", [ROWS], {"axis": -1, "keepdims": 0}, 0),
    ("TopK", [ROWS, [3]], {"results": 2}, 0),
    ("Softmax", [ROWS], {}, 0, 11),
    ("LogSoftmax", [ROWS], {}, 0),
    ("LayerNormalization", [ROWS, (16,), (16,)], {"results": 3}, 0),
    ("InstanceNormalization", [IMAGE, (8,), (8,)], {}, 0),
    ("LpNormalization", [ROWS], {}, 0),
    ("PRelu", [IMAGE, (8, 1, 1)], {}, 0),
    ("Clip", [ROWS, None, 1.0], {}, 0),
    ("Pow", [ROWS, 3.0], {}, 0),
    ("Mean", [ROWS, (16,), (5, 1)], {}, 0),
    ("Trilu", [ROWS], {}, 0),
    ("CumSum", [ROWS, 1], {}, 0),
    ("Reshape", [IMAGE, [0, -1, 6]], {}, 0),
    ("Flatten", [IMAGE], {"axis": -1}, 0),
    ("Unsqueeze", [ROWS, [-1, 0]], {}, 0),
    ("Squeeze", [(1, 4, 1)], {"axes": [2]}, 0, 11),
    ("Expand", [(5, 1), [2, 1, 7]], {}, 0),
    ("Tile", [(2, 3), [2, 4]], {}, 0),
    ("Slice", [ROWS, [-1, 1], [-(2**63), 2**63 - 1], [2, 1], [-3, 2]], {}, 0),
    ("Slice", [ROWS], {"starts": [1], "ends": [99], "axes": [1]}, 0, 9),
    ("Split", [ROWS], {"axis": 1, "num_outputs": 2, "results": 2}, 0),
    ("Pad", [ROWS, [1, 2], None, [-1]], {}, 0),
    ("DepthToSpace", [IMAGE], {"blocksize": 2}, 0),
    ("SpaceToDepth", [IMAGE], {"blocksize": 3}, 0),
    ("Gather", [ROWS, ((3, 2), I64)], {"axis": 1}, 0),
    ("Gather", [ROWS, 0], {"axis": 1}, 0),
    ("GatherND", [ROWS, ((2, 3, 1), I64)], {"batch_dims": 1}, 0),
    ("ScatterND", [ROWS, ((1, 1), I64), (1, 5, 16)], {}, 0),
    ("OneHot", [((4,), I64), 6, (2,)], {}, 0),
    ("Resize", [IMAGE, None, [1.0, 1.0, 2.0, 1.5]], {"mode": "linear"}, 0),
    ("Resize", [IMAGE, None, None, [2, 8, 5, 5]], {}, 0),
    ("RotaryEmbedding", [(2, 4, 5, 8), (50, 4), (50, 4), ((2, 5), I64)], {}, 0, 23),
    ("Attention", [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 6), (5, 7)], {}, 280 * (8 + 6), 23),
]
CACHE = (2, 2, 6, 4)
HEADS = {"num_heads": 4, "results": 2}
# The same, with the shapes that onnxruntime's list of operators gives in the last place.
CONTRIBUTED = [
    (
        "Attention",
        [ROWS, (16, 48), (48,), ((2,), I32)],
        HEADS,
        7680 + 1600,
        [ROWS, (2, 2, 4, 5, 4)],
    ),
    (
        "MultiHeadAttention",
        [ROWS, (2, 7, 16), (2, 7, 16), (48,), ((2, 7), I32)],
        HEADS,
        2240,
        [ROWS, (2, 4, 7, 4)],
    ),
    (
        "GroupQueryAttention",
        [(2, 1, 32), None, None, CACHE, CACHE, ((2,), I32), 7, (9, 2), (9, 2)],
        HEADS | {"kv_num_heads": 2, "do_rotary": 1},
        2 * 4 * 7 * 8,
        [(2, 1, 16), (2, 2, 7, 4)],
    ),
    ("RotaryEmbedding", [ROWS, ((2, 5), I64), (9, 2), (9, 2)], {}, 0, [ROWS]),
    ("SkipLayerNormalization", [ROWS, ROWS, (16,), (16,), (16,)], {}, 0, [ROWS]),
    (
        "EmbedLayerNormalization",
        [((2, 5), I32), ((2, 5), I32), (99, 16), (9, 16), (2, 16), (16,), (16,)],
        {"results": 2},
        0,
        [ROWS, (2,)],
    ),
    ("FusedMatMul", [ROWS, (2, 7, 16)], {"transB": 1, "alpha": 0.5}, 1120, [(2, 5, 7)]),
    ("FusedConv", [IMAGE, (4, 8, 1, 1), (4,)], {"activation": "Relu"}, 6912, [(2, 4, 9, 12)]),
    ("BiasGelu", [ROWS, (16,)], {}, 0, [ROWS]),
    (
        "MatMulNBits",
        [ROWS, ((6, 1, 8), U8), (6,)],
        {"K": 16, "N": 6, "block_size": 16},
        960,
        [(2, 5, 6)],
    ),
    ("DynamicQuantizeMatMul", [ROWS, ((16, 6), I8), (6,)], {}, 960, [(2, 5, 6)]),
    ("QLinearAdd", [(ROWS, U8), (), BYTE, (ROWS, U8), (), BYTE, (), BYTE], {}, 0, [ROWS]),
]


@pytest.mark.parametrize("case", STANDARD, ids=lambda case: case[0])
def test_shapes_agree_with_onnx(case):
    operator, inputs, attributes, macs, *opset = case
    net, outputs = one_node(operator, inputs, attributes, *opset)
    graph = graph_of(net, *outputs)
    assert (shapes(graph), graph.macs) == (inferred(net, outputs), macs)
    assert all(pose(found).problem.outputs for found in group(graph))


@pytest.mark.parametrize("case", CONTRIBUTED, ids=lambda case: case[0])
def test_operators_of_onnxruntime(case):
    operator, inputs, attributes, macs, expected = case
    net, outputs = one_node(MS + operator, inputs, attributes)
    graph = graph_of(net, *outputs)
    assert (shapes(graph), graph.macs) == (expected, macs)
    assert ("attention" in kinds(graph)) == ("Attention" in operator)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(*(st.integers(low, high) for low, high in ((7, 20), (1, 3), (1, 4), (1, 3), (0, 3))))
def test_windows_agree_with_onnx(extent, kernel, stride, dilation, pad):
    moves = {"strides": [stride], "dilations": [dilation], "pads": [pad, 1]}
    net, outputs = one_node("Conv", [(1, 2, extent), (3, 2, kernel)], moves)
    graph, (shape,) = graph_of(net, *outputs), inferred(net, outputs)
    assert (shapes(graph), graph.macs) == ([shape], np.prod(shape) * 2 * kernel)


def test_shape_arithmetic_and_branches_are_folded():
    net = Builder()
    x, whole = net.input(["batch", "tokens", 12]), net.constant
    shape = net.add("Shape", x)
    size = net.add("Div", net.add("Gather", shape, whole(2)), whole(3))
    front = net.add("Slice", shape, whole([0]), whole([2]))
    split = net.add("Concat", front, whole([-1]), net.add("Unsqueeze", size, whole([0])), axis=0)
    branches = {
        f"{name}_branch": helper.make_graph(
            [helper.make_node(operator, inputs, [name])], name, [], [onnx.ValueInfoProto(name=name)]
        )
        for name, operator, inputs in (("then", "Reshape", [x, split]), ("else", "Exp", [x]))
    }
    chosen = net.add("If", net.add("Equal", size, whole(4)), **branches)
    graph = graph_of(net, net.add("Relu", chosen), batch=2, tokens=5)
    assert shapes(graph) == [(2, 5, 3, 4)]
    assert [node.name for node in graph.nodes] == ["onnx.Reshape", "onnx.Relu", "onnx.Return"]


def test_a_quantized_network_stays_narrow():
    net = Builder()
    scale, zero = net.constant(0.1, np.float32), net.constant(3, np.int8)

    def wide(value):
        return net.add("DequantizeLinear", value, scale, zero)

    def conv(value):
        weights = net.add(
            "DequantizeLinear", net.weight(8, 8, 3, 3, element=I8), net.weight(8), axis=0
        )
        return net.add("QuantizeLinear", net.add("Conv", wide(value), weights), scale, zero)

    pooled = net.add("MaxPool", wide(conv(net.input(IMAGE, I8))), kernel_shape=[2, 2])
    graph = graph_of(net, conv(net.add("QuantizeLinear", pooled, scale, zero)))
    posed = [pose(found) for found in group(graph)]
    assert len(posed) == 3
    assert {x.dtypes[t].bits for x in posed for t in x.problem.inputs + x.problem.outputs} == {8}


def test_four_bit_weights_are_fetched_as_four_bits(tmp_path):
    net = Builder()
    packed, scales = net.weight(64, 4, 16, element=U8), net.weight(256)
    y = net.add(MS + "MatMulNBits", net.input([1, 128]), packed, scales, K=128, N=64, block_size=32)
    onnx.save(net.model(y), tmp_path / "model.onnx")
    found = comet_sim.simulate(comet_sim.load(tmp_path / "model.onnx", arch="edge")).to_dict()
    assert found["macs"] == 128 * 64
    assert found["traffic_bytes"]["DRAM"]["read"] == 128 * 64 // 2 + 256 * 4 + 128 * 4
