"""Convolutions and pools from MLIR, through mapping, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import comet_sim
from comet_sim.verify.tiled import tiled_outputs
from tests.frontends.mlir.snippets import saved
from tests.frontends.mlir.tosa.test_tosa import single

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(9, 11, 4))
SLIDE = "pad = array<i64: 1, 1, 2, 0>, stride = array<i64: 2, 1>"


def patches(dilation=1, padding=0.0):
    """The 3 x 3 windows of `IMAGE` under `SLIDE`, as (row, column, channel, 3, 3)."""
    padded = np.pad(IMAGE, ((1, 1), (2, 0), (0, 0)), constant_values=padding)
    span = 2 * dilation + 1
    return sliding_window_view(padded, (span, span), (0, 1))[::2, :, :, ::dilation, ::dilation]


def computed(folder, model, *inputs):
    """The result of a model of one group. Each input is reshaped as the group's problem has it."""
    job = comet_sim.load(saved(folder, model), arch="edge")
    problem = job.workloads[0].problem
    views = {name: t for op in problem.operations.values() for name, t in op.tensors.items()}
    given = zip(problem.inputs, inputs, strict=True)
    values = {name: x.reshape(views[name].shape(problem.sizes)) for name, x in given}
    (found,) = tiled_outputs(job, values).values()
    return found.ravel()


@pytest.mark.parametrize(("dilation", "groups"), [(1, 1), (2, 1), (1, 2)])
def test_a_convolution(tmp_path, dilation, groups):
    weights, bias = (
        RANDOM.normal(size=(groups, 6 // groups, 3, 3, 4 // groups)),
        RANDOM.normal(size=6),
    )
    windows = patches(dilation)
    rows, columns = windows.shape[:2]
    windows = windows.reshape(rows, columns, groups, -1, 3, 3)
    expected = np.einsum("pqgcrs,gfrsc->pqgf", windows, weights).reshape(rows, columns, 6) + bias
    attributes = f"{SLIDE}, dilation = array<i64: {dilation}, {dilation}>, group = {groups}"
    model = single("conv2d", f"1x9x11x4 6x3x3x{4 // groups} 6", f"1x{rows}x{columns}x6", attributes)
    np.testing.assert_allclose(computed(tmp_path, model, IMAGE, weights, bias), expected.ravel())


def test_a_depthwise_convolution(tmp_path):
    weights, bias = RANDOM.normal(size=(3, 3, 4, 2)), RANDOM.normal(size=(4, 2))
    expected = np.einsum("pqcrs,rscm->pqcm", patches(), weights) + bias
    model = single("depthwise_conv2d", "1x9x11x4 3x3x4x2 8", "1x5x11x8", SLIDE)
    np.testing.assert_allclose(computed(tmp_path, model, IMAGE, weights, bias), expected.ravel())


def test_a_pool_ignores_its_padding(tmp_path):
    model = single("max_pool2d", "1x9x11x4", "1x5x11x4", f"{SLIDE}, kernel = array<i64: 3, 3>")
    expected = patches(padding=-np.inf).max((3, 4))
    np.testing.assert_allclose(computed(tmp_path, model, IMAGE), expected.ravel())


_LINALG = """
func.func @f(%x: tensor<1x9x11x4xf32>, %w: tensor<3x3x4x6xf32>) -> tensor<1x5x11x6xf32> {{
  %zero = arith.constant 0.0 : f32
  %start = arith.constant dense<0.0> : tensor<1x5x11x6xf32>
  %p = tensor.pad %x low[0, 1, 2, 0] high[0, 1, 0, 0] {{
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : f32
  }} : tensor<1x9x11x4xf32> to tensor<1x11x13x4xf32>
  %y = {name} {{{attributes}}} ins(%{image}, %w : tensor<{shape}xf32>, tensor<3x3x4x6xf32>)
    outs(%start : tensor<1x5x11x6xf32>) {body} -> tensor<1x5x11x6xf32>
  return %y : tensor<1x5x11x6xf32>
}}"""


def test_a_named_linalg_convolution_takes_in_the_padding_before_it(tmp_path):
    attributes = "strides = dense<[2, 1]> : tensor<2xi64>"
    name = "linalg.conv_2d_nhwc_hwcf"
    text = _LINALG.format(name=name, attributes=attributes, image="p", shape="1x11x13x4", body="")
    weights = RANDOM.normal(size=(3, 3, 4, 6))
    expected = np.einsum("pqcrs,rscf->pqf", patches(), weights)
    np.testing.assert_allclose(computed(tmp_path, text, IMAGE, weights), expected.ravel())


def test_a_generic_nest_slides_as_its_indexing_map_says(tmp_path):
    results = ("n, p * 2 + r, q + s, c", "r, s, c, f", "n, p, q, f")
    maps = ", ".join(f"affine_map<(n, p, q, f, r, s, c) -> ({x})>" for x in results)
    kinds = ", ".join(['"parallel"'] * 4 + ['"reduction"'] * 3)
    body = """{ ^bb0(%a: f32, %b: f32, %c: f32):
      %m = arith.mulf %a, %b : f32
      %s = arith.addf %c, %m : f32
      linalg.yield %s : f32 }"""
    attributes = f"indexing_maps = [{maps}], iterator_types = [{kinds}]"
    text = _LINALG.format(
        name="linalg.generic", attributes=attributes, image="p", shape="1x11x13x4", body=body
    )
    weights, padded = RANDOM.normal(size=(3, 3, 4, 6)), np.pad(IMAGE, ((1, 1), (2, 0), (0, 0)))
    expected = np.einsum("pqcrs,rscf->pqf", patches(), weights)
    np.testing.assert_allclose(computed(tmp_path, text, padded, weights), expected.ravel())
