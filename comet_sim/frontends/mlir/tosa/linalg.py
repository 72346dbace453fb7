"""linalg's named operations."""

import re
from functools import partial
from math import prod

from comet_sim.frontends.formulas import arity
from comet_sim.frontends.graph import PRODUCT, GraphValue, TensorAccess
from comet_sim.frontends.mlir.statements import IndexMap
from comet_sim.frontends.mlir.tosa.elementwise import FORMULAS
from comet_sim.frontends.mlir.tosa.generic import accesses, accumulate, operands
from comet_sim.frontends.mlir.tosa.layouts import transpose
from comet_sim.frontends.mlir.tosa.products import convolve, count_products
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.mlir.tosa.reductions import pooled
from comet_sim.frontends.steps import NotUnderstoodError, spelled
from comet_sim.frontends.windows import LaidOut, Slide

# The loops along the axes of the two operands and of the result.
_CONTRACTIONS = {
    "matmul": "mk kn mn",
    "quantized_matmul": "mk kn mn",
    "matmul_transpose_a": "km kn mn",
    "matmul_transpose_b": "mk nk mn",
    "batch_matmul": "bmk bkn bmn",
    "quantized_batch_matmul": "bmk bkn bmn",
    "batch_matmul_transpose_a": "bkm bkn bmn",
    "batch_matmul_transpose_b": "bmk bnk bmn",
    "batch_reduce_matmul": "bmk bkn mn",
    "matvec": "mk k m",
    "vecmat": "k kn n",
    "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn",
    "dot": "k k ",
    "mmt4d": "MKmk NKnk MNmn",
    "batch_mmt4d": "bMKmk bNKnk bMNmn",
    "contract": "",
}
_CONVOLUTION = re.compile(r"linalg\.(depthwise_)?conv_\dd_([a-z]+)_([a-z]+)(?:_q)?")
_POOL = re.compile(r"linalg\.pooling_([a-z]+)_(sum|max|min)(?:_unsigned)?")
# linalg lowers these to operations of the `math` dialect, which count as no arithmetic.
_MATH = ("exp", "log", "abs", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf", "powf")


def windowed(name: str) -> Reader | None:
    """The reader of a convolution or pool, whose name spells out the order of its axes."""
    if found := _CONVOLUTION.fullmatch(name):
        depthwise, image, weights = found.groups()
        filters = set("m") & set(weights) if depthwise else {"f"}
        if not (set(image) <= set("ngcdhw") and set(weights) == set(image) - {"n"} | filters):
            return None
        return partial(_convolution, axes=(image, weights), depthwise=bool(depthwise))
    if found := _POOL.fullmatch(name):
        return partial(
            _pool, formula="sum({0})" if found[2] == "sum" else "max({0})", axes=found[1]
        )
    return None


def _operands(reading: Reading, count: int) -> list[GraphValue]:
    """The first `count` operands of `ins`, followed by the first of `outs`."""
    ins, outs = operands(reading)
    if len(ins) < count:
        raise reading.statement.error(f"takes {count} inputs, and has {len(ins)}")
    return [*ins[:count], outs[0]]


def _contraction(reading: Reading, loops: str) -> None:
    values = _operands(reading, 2)
    maps = reading.statement.attributes.get("indexing_maps")
    if not isinstance(maps, tuple):
        letters = sorted(set(loops) - {" "})
        maps = tuple(IndexMap(len(letters), tuple(map(letters.index, x))) for x in loops.split(" "))
    (a, b, start), sizes = accesses(reading, values, maps)
    count_products(reading, prod(sizes), a.value, start.value)
    if "indexing_maps" not in reading.statement.attributes:
        # These do not broadcast, so an axis of one element is checked as any other.
        a, b, start = (
            TensorAccess(value, tuple(k for k in found.results if isinstance(k, int)))
            for value, found in zip(values, maps, strict=True)
        )
    accumulate(reading, PRODUCT, [a, b], start, sizes)


def _convolution(reading: Reading, axes: tuple[str, str], depthwise: bool = False) -> None:
    """`axes` has the letters that the name gives to the axes of the image and of the weights."""
    image, weights, start = _operands(reading, 2)
    output = reading.result(start.shape)
    if depthwise:
        # Each channel is a group, with m output channels.
        of_image, of_weights = (x.replace("c", "g").replace("m", "f") for x in axes)
        of_output = of_image + "f" * ("f" in of_weights)
    else:
        of_image, of_weights, of_output = *axes, axes[0].replace("c", "f")
    reading.ranked(len(of_output), output)
    slides = _slides(reading, image, weights, output, axes)
    filters = dict(zip(of_weights, weights.shape, strict=True))
    reading.shaped([filters[x] if x in "gf" else None for x in of_output], output)
    layouts = [" ".join(letters) for letters in (of_image, of_weights, of_output)]
    sums = convolve(reading, (image, weights, output), layouts, slides)
    reading.map("{0} + {1}", [sums, start], output)


def _slides(
    reading: Reading,
    image: GraphValue,
    window: GraphValue,
    output: GraphValue,
    axes: tuple[str, str],
) -> list[Slide]:
    """How the window moves along each spatial axis, once the shapes are checked.

    The image has the batch and channels of the others, and room for every window. As in MLIR, it
    may have more rows and columns than the windows reach.
    """
    reading.ranked(len(axes[0]), image)
    reading.ranked(len(axes[1]), window)
    of_image, of_output = (dict(zip(axes[0], x.shape, strict=False)) for x in (image, output))
    of_window = dict(zip(axes[1], window.shape, strict=True))
    reading.shaped([(of_output | of_window)[x] if x in "ncg" else None for x in axes[0]], image)
    spatial = [axis for axis in axes[0] if axis in "dhw"]
    strides, dilations = (
        reading.known(name, len(spatial)) if reading.integers(name) else (1,) * len(spatial)
        for name in ("strides", "dilations")
    )
    if min(*strides, *dilations, 1, 1) < 1:
        raise reading.statement.error("has a stride or dilation under 1")
    for axis, stride, dilation in zip(spatial, strides, dilations, strict=True):
        needed = (of_output[axis] - 1) * stride + (of_window.get(axis, 1) - 1) * dilation + 1
        cause = (
            f"has a result of {spelled(output)}, whose windows span {needed} where the image,"
            f" {spelled(image)}, has {of_image[axis]}"
        )
        reading.require(needed <= of_image[axis], cause)
    return list(map(Slide, strides, dilations))


def _pool(reading: Reading, formula: str, axes: str) -> None:
    image, window, start = _operands(reading, 2)
    reading.ranked(len(axes), start)
    slides = _slides(reading, image, window, start, (axes, re.sub("[^dhw]", "", axes)))
    output = reading.result(start.shape)
    pooled(reading, formula, LaidOut(image, " ".join(axes)), output, window.shape, slides)


def _elementwise(reading: Reading, name: str = "") -> None:
    given = reading.statement.attributes
    name = name or "".join(re.findall(r"<(\w+)>", str(given.get("kind", given.get("fun")))))
    if name not in FORMULAS:
        raise NotUnderstoodError(f"of kind {name}")
    *inputs, start = _operands(reading, arity(FORMULAS[name]))
    output = reading.result(start.shape)
    reading.nest(output.elements, int(name not in (*_MATH, "copy")), len(inputs) + 1)
    if isinstance(maps := given.get("indexing_maps"), tuple):
        (*read, written), sizes = accesses(reading, [*inputs, output], maps)
        reading.step("map", written, read, sizes, FORMULAS[name])
    else:
        reading.shaped(output.shape, *(value for value in inputs if value.shape))
        reading.map(FORMULAS[name], inputs, output)


def _transpose(reading: Reading) -> None:
    value, start = _operands(reading, 1)
    transpose(reading, value, reading.known("permutation", len(value.shape)))
    reading.shaped(reading.value(reading.statement.results[0]).shape, start)


def _broadcast(reading: Reading) -> None:
    value, start = _operands(reading, 1)
    output = reading.result(start.shape)
    reading.nest(output.elements, 0, 2)
    loops = tuple(range(len(output.shape)))
    kept = tuple(axis for axis in loops if axis not in reading.integers("dimensions"))
    reading.step("alias", TensorAccess(output, loops), [TensorAccess(value, kept)], output.shape)


def _softmax(reading: Reading) -> None:
    value, start = _operands(reading, 1)
    reading.shaped(value.shape, start)
    axis = reading.axis(value, "dimension")
    output = reading.result(value.shape)
    row = (*value.shape[:axis], 1, *value.shape[axis + 1 :])
    # As MLIR takes it apart: two filled reductions, and two element-wise nests.
    for _ in range(2):
        reading.nest(prod(row), 0, 2)
        reading.nest(value.elements, 1, 3)
        reading.nest(value.elements, 1, 3)
    reading.softmax(value, [axis], output)


READERS: dict[str, Reader] = {
    **{f"linalg.{name}": partial(_elementwise, name=name) for name in FORMULAS},
    **{f"linalg.{name}": partial(_contraction, loops=x) for name, x in _CONTRACTIONS.items()},
    **{
        f"linalg.conv_{n}d": partial(_convolution, axes=("dhw"[-n:], "dhw"[-n:])) for n in (1, 2, 3)
    },
    **{f"linalg.elem{name}": _elementwise for name in ("entwise", "wise_unary", "wise_binary")},
    "linalg.fill": partial(_elementwise, name="copy"),
    "linalg.transpose": _transpose,
    "linalg.broadcast": _broadcast,
    "linalg.softmax": _softmax,
}
