import pytest

from comet_sim.errors import InputError
from comet_sim.frontends.graph import skipped
from tests.frontends.mlir.snippets import Function, graph_of, tensor

WINDOW = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>"
POOL = WINDOW + ", kernel = array<i64: 2, 2>"
AXIS = "axis = 1 : i32"
# The output of an 8 x 8 image of 3 channels under a 2 x 2 window has 7 x 7 positions.
IMAGE, AT = "1x8x8x3", 49


def single(name, inputs, output, attributes=""):
    model = Function(*inputs.split())
    model.op(name, output, *model.arguments, attributes=attributes)
    return model


def linalg(name, inputs, output, before="", after=""):
    """One linalg operation on arguments, into an empty tensor."""
    types = [tensor(shape) for shape in inputs.split()]
    names = [f"%a{k}" for k in range(len(types))]
    return f"""func.func @f({", ".join(map(": ".join, zip(names, types, strict=True)))}) {{
      %e = tensor.empty() : {tensor(output)}
      %r = linalg.{name} {before} ins({", ".join(names)} : {", ".join(types)})
           outs(%e : {tensor(output)}) {after}
      return
    }}"""


# Counts as MLIR 19's lowering to linalg gives them: totals, then those in the kernel.
@pytest.mark.parametrize(
    ("name", "inputs", "output", "attributes", "counts", "macs"),
    [
        *((x, "4x4 4x1", "4x4", "", (16, 48, 1, 3), 0) for x in ("add", "sub", "mul", "maximum")),
        ("greater", "4x4 4x4", "4x4xi1", "", (16, 48, 1, 3), 0),
        ("pow", "4x4 4x4", "4x4", "", (0, 48, 0, 3), 0),
        *((x, "4x4", "4x4", "", (0, 32, 0, 2), 0) for x in ("exp", "erf", "abs", "floor")),
        *((x, "4x4", "4x4", "", (16, 32, 1, 2), 0) for x in ("reciprocal", "negate")),
        ("cast", "4x4", "4x4xf16", "", (16, 32, 1, 2), 0),
        ("cast", "4x4", "4x4xi8", "", (48, 32, 3, 2), 0),
        ("gather", "1x9x5 1x3xi32", "1x3x5", "", (15, 30, 1, 2), 0),
        ("clamp", "4x4", "4x4", "min_val = 0.0, max_val = 6.0", (32, 32, 2, 2), 0),
        ("sigmoid", "4x4", "4x4", "", (48, 32, 3, 2), 0),
        ("select", "4x4xi1 4x4 4x4", "4x4", "", (16, 64, 1, 4), 0),
        ("rescale", "4x4xi32", "4x4xi8", "", (64, 32, 4, 2), 0),
        ("transpose", "2x3", "3x2", "perms = array<i32: 1, 0>", (0, 12, 0, 2), 0),
        ("reshape", "2x3", "6", "", (0, 0, 0, 0), 0),
        ("slice", "2x3", "2x2", "", (0, 0, 0, 0), 0),
        ("concat", "2x3 2x1", "2x4", AXIS, (0, 0, 0, 0), 0),
        ("reduce_sum", "3x5", "3x1", AXIS, (15, 3 * 15 + 2 * 3, 1, 5), 0),
        ("argmax", "3x5", "3xi32", AXIS, (60, 5 * 15 + 4 * 3, 4, 9), 0),
        ("matmul", "1x8x16 1x16x12", "1x8x12", "", (3072, 6336, 2, 6), 1536),
        ("matmul", "1x2x3xi8 1x3x4xi8", "1x2x4xi32", "", (96, 112, 4, 6), 24),
        ("fully_connected", "3x5 7x5 7", "3x7", "", (210, 420 + 42 + 70, 2, 8), 105),
        ("conv2d", f"{IMAGE} 5x2x2x3 5", "1x7x7x5", WINDOW, (AT * 120, AT * 250, 2, 6), AT * 60),
        (
            "depthwise_conv2d",
            f"{IMAGE} 2x2x3x1 3",
            "1x7x7x3",
            WINDOW,
            (AT * 27, AT * 63, 3, 9),
            AT * 12,
        ),
        ("max_pool2d", IMAGE, "1x7x7x3", POOL, (AT * 12, AT * 42, 1, 5), 0),
        ("avg_pool2d", IMAGE, "1x7x7x3", POOL, (AT * 15, AT * 48, 2, 7), 0),
    ],
)
def test_counts_and_macs(tmp_path, name, inputs, output, attributes, counts, macs):
    node = graph_of(tmp_path, single(name, inputs, output, attributes)).nodes[0]
    assert (node.fault, node.counts, node.macs) == (None, counts, macs)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "macs"),
    [
        ("matmul", "16x4 4x8", "16x8", 512),
        ("matmul_transpose_b", "16x4 8x4", "16x8", 512),
        ("batch_matmul", "3x16x4 3x4x8", "3x16x8", 1536),
        ("matvec", "16x4 4", "16", 64),
        ("conv_2d_nchw_fchw", "1x3x8x8 5x3x2x2", "1x5x7x7", AT * 5 * 12),
        ("conv_2d_nhwc_hwcf", f"{IMAGE} 2x2x3x5", "1x7x7x5", AT * 5 * 12),
        ("depthwise_conv_2d_nhwc_hwc", f"{IMAGE} 2x2x3", "1x7x7x3", AT * 3 * 4),
    ],
)
def test_linalg_products_count_no_fill(tmp_path, name, inputs, output, macs):
    node = graph_of(tmp_path, linalg(name, inputs, output, after=f"-> {tensor(output)}")).nodes[1]
    assert (node.fault, node.macs, node.counts) == (None, macs, (2 * macs, 4 * macs, 2, 4))


def generic(maps, inputs, output, body):
    written = ", ".join(f"affine_map<(i, j, k) -> ({x})>" for x in maps)
    block = f"{{ ^bb0(%a: f32, %b: f32, %c: f32): {body} linalg.yield %y : f32 }}"
    before = f"{{indexing_maps = [{written}]}}"
    return linalg("generic", inputs, output, before, f"{block} -> {tensor(output)}")


MULTIPLY_ADD = "%p = arith.mulf %a, %b : f32  %y = arith.addf %c, %p : f32"


@pytest.mark.parametrize(
    ("text", "formulas", "macs"),
    [
        (generic(("i, k", "j, k", "i, j"), "2x5 3x5", "2x3", MULTIPLY_ADD), ["sum({0} * {1})"], 30),
        # A window: a convolution along one axis.
        (generic(("i + k", "j, k", "i, j"), "6 3x5", "2x3", MULTIPLY_ADD), ["sum({0} * {1})"], 30),
        (
            generic(
                ("i, k", "j, k", "i, j"),
                "2x5 3x5",
                "2x3",
                "%t = math.tanh %a : f32 " + MULTIPLY_ADD.replace("%a", "%t"),
            ),
            ["tanh({0})", "sum({0} * {1})"],
            30,
        ),
        (
            generic(
                ("i, j, k", "k", "i, j, k"),
                "2x3x5 5",
                "2x3x5",
                "%d = arith.subf %a, %b : f32  %y = math.exp %d : f32",
            ),
            ["exp(({0} - {1}))"],
            0,
        ),
        (linalg("reduce", "2x3", "2", "{ arith.addf }", "dimensions = [1]"), ["sum({0})"], 0),
        (linalg("map", "2x3 2x3", "2x3", "{ arith.divf }"), ["{0} / {1}"], 0),
        (
            linalg("softmax", "2x3", "2x3", "dimension(1)", "-> tensor<2x3xf32>"),
            ["max({0})", "exp({0} - {1})", "sum({0})", "{0} / {1}"],
            0,
        ),
    ],
    ids=range(7),
)
def test_a_linalg_body_becomes_formulas(tmp_path, text, formulas, macs):
    node = graph_of(tmp_path, text).nodes[1]
    assert ([step.formula for step in node.steps if step.works], node.macs) == (formulas, macs)


def test_both_versions_of_tosa_give_the_same_steps(tmp_path):
    old = Function("1x2x3", "1x2x3")
    order = old.op("const", "3xi32", attributes="value = dense<[0, 2, 1]> : tensor<3xi32>")
    product = old.op("matmul", "1x2x2", "%arg0", old.op("transpose", "1x3x2", "%arg1", order))
    old.op("mul", "1x2x2", product, product, attributes="shift = 0 : i8")
    new = Function("1x2x3", "1x2x3")
    zero = new.constant(0, "1")
    turned = new.transpose("%arg1", "1x3x2", 0, 2, 1)
    product = new.op("matmul", "1x2x2", "%arg0", turned, zero, zero)
    new.op("mul", "1x2x2", product, product, zero)
    found = [[(n.steps, n.counts) for n in graph_of(tmp_path, x).nodes] for x in (old, new)]
    assert found[0] == found[1]
    assert [len(step.inputs) for steps, _ in found[1] for step in steps] == [1, 2, 1]


def dynamic_model():
    model = Function("?x?x?x3", "5x2x2x3", "5", "1x5x4")
    image = model.op("conv2d", "?x?x?x5", "%arg0", "%arg1", "%arg2", attributes=WINDOW)
    rows = model.op("reshape", "1x?x5", image, attributes="new_shape = array<i64: 1, -1, 5>")
    model.softmax(model.op("matmul", "1x?x4", rows, "%arg3"), 2)
    return model


def test_dynamic_sizes_are_given_for_the_arguments_and_follow_from_them(tmp_path):
    graph = graph_of(tmp_path, dynamic_model(), batch=2, arg0_dim1="8", arg0_dim2=4)
    positions = 2 * 7 * 3
    assert (graph.unsized, graph.macs) == ((), positions * (5 * 12 + 5 * 4))
    assert graph.nodes[-2].results[0].shape == (1, positions, 4)


def test_a_dynamic_size_that_is_not_given_is_listed_and_counts_as_one(tmp_path):
    graph = graph_of(tmp_path, single("add", "?x4 ?x4", "?x4"), arg1_dim0=1)
    assert (graph.unsized, graph.nodes[0].counts.arithmetic) == (("arg0_dim0",), 4)
    with pytest.raises(InputError, match="at least 1"):
        graph_of(tmp_path, single("add", "?x4 ?x4", "?x4"), batch=0)


def test_sizes_follow_through_tensor_dim_and_expand_shape(tmp_path):
    text = """func.func @f(%a: tensor<?x6xf32>) {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %a, %c0 : tensor<?x6xf32>
      %twice = arith.addi %n, %n : index
      %e = tensor.empty(%twice) : tensor<?x3xf32>
      %x = tensor.expand_shape %a [[0], [1, 2]] : tensor<?x6xf32> into tensor<?x2x3xf32>
      %y = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x2x3xf32> into tensor<?x3xf32>
      %z = linalg.negf ins(%y : tensor<?x3xf32>) outs(%e : tensor<?x3xf32>) -> tensor<?x3xf32>
      return
    }"""
    graph = graph_of(tmp_path, text, batch=5)
    assert [node.fault for node in graph.nodes] == [None] * 5
    assert graph.nodes[-1].results[0].shape == (10, 3)


CALL = "call @layer(%x, %x) : (tensor<1x4x4xf32>, tensor<1x4x4xf32>) -> tensor<1x4x4xf32>"
LAYER = Function("1x4x4", "1x4x4", name="layer")
LAYER.op("matmul", "1x4x4", "%arg0", "%arg1")
HARNESS = f"""func.func @main() {{
  %x = arith.constant dense<1.0> : tensor<1x4x4xf32>
  %t = call @rtclock() : () -> f64
  %a = {CALL}  %b = {CALL}  %c = {CALL}
  call @printMemrefF32(%a) : (tensor<1x4x4xf32>) -> ()
  vector.print %t : f64
  return
}}"""
NETWORK = f"func.func @network(%x: tensor<1x4x4xf32>) {{ %a = {CALL}  %b = {CALL} return }}"


@pytest.mark.parametrize(
    ("others", "asked", "function", "macs"),
    [
        (HARNESS, None, "layer", 64),
        (HARNESS, "@main", "main", 192),
        (HARNESS + NETWORK, None, "network", 128),
    ],
    ids=range(3),
)
def test_the_default_function_has_the_most_work(tmp_path, others, asked, function, macs):
    graph = graph_of(tmp_path, others + LAYER.text(), asked)
    assert (graph.function, graph.macs, skipped(graph, False)) == (function, macs, [])


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("%r = tosa.custom %x : (tensor<4xf32>) -> tensor<4xf32>", "tosa.custom"),
        ("%r = acme.fold %x by [2] twice : tensor<4xf32>", "acme.fold"),
        ("%r = call @outside(%x) : (tensor<4xf32>) -> tensor<4xf32>", "func.call to @outside"),
        ("linalg.exp ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)", "linalg.exp on buffers"),
        ("affine.for %i = 0 to 4 { %v = affine.load %m[%i] : memref<4xf32> }", "affine.for"),
    ],
)
def test_unknown_work_is_named_with_its_line(tmp_path, line, named):
    text = f"func.func @f(%x: tensor<4xf32>, %m: memref<4xf32>) {{\n\n{line}\nreturn }}"
    graph = graph_of(tmp_path, text)
    with pytest.raises(InputError, match=f"model.mlir:3: {named}.* is not understood"):
        skipped(graph, False)
    (warning,) = skipped(graph, True)
    assert f"model.mlir:3: {named}" in warning


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (single("matmul", "4x4 2x3", "2x4"), "cannot multiply 4x4 by 2x3"),
        (
            single("matmul", "1x4x2 1x2x3", "1x4x5"),
            "has a result of 1x4x5, but its operands give 1x4x3",
        ),
        (single("add", "4x3 4x2", "4x3"), "has 4x2 where"),
        (single("add", "4x3", "4x3"), "takes 2 operands"),
        (single("reshape", "4x3", "13"), "cannot make 13 of 4x3"),
        (single("reduce_sum", "4", "1", AXIS), "has axis 1"),
        (single("conv2d", f"{IMAGE} 5x2x2x3 5", "1x9x9x5", WINDOW), "9x9"),
    ],
)
def test_an_invalid_operation_keeps_its_fault(tmp_path, model, cause):
    node = graph_of(tmp_path, model).nodes[0]
    assert node.understood
    assert cause in str(node.fault)


@pytest.mark.parametrize(
    ("type_", "said"), [("*xf32", "%a has no rank"), ("4x!foo.t", "!foo.t, of unknown width")]
)
def test_an_argument_of_unknown_size_is_refused_if_it_is_used(tmp_path, type_, said):
    text = f"""func.func @f(%a: tensor<{type_}>, %b: tensor<4xf32>) {{
      %r = tosa.exp OPERAND -> tensor<*xf32>
      return
    }}"""
    with pytest.raises(InputError, match=said):
        graph_of(tmp_path, text.replace("OPERAND", f"%a : (tensor<{type_}>)"))
    (node,) = graph_of(tmp_path, text.replace("OPERAND", "%b : (tensor<4xf32>)")).nodes
    assert node.results[0].shape == (4,)
