"""TOSA's matrix products and convolutions, each as one contraction."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.graph import PRODUCT, GraphValue, TensorAccess
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.steps import broadcast, spelled
from comet_sim.frontends.windows import SPATIAL, LaidOut, Slide, convolution, transposed_convolution


def count_products(reading: Reading, products: int, first: GraphValue, output: GraphValue) -> None:
    """Counts the multiply-add nest. A wider output costs two more operations, to extend inputs."""
    reading.nest(products, 4 if output.bits > first.bits else 2, 4)


def unpadded(
    reading: Reading, image: LaidOut, slides: Sequence[Slide]
) -> tuple[LaidOut, list[Slide]]:
    """The image before any operation padded it, with that padding added to the slides."""
    source, before = reading.scope.padded.get(image.value.name, (None, ()))
    if source is not None:
        plain = LaidOut(source, image.layout)
        if all(plain.extents[x] == n for x, n in image.extents.items() if x not in SPATIAL):
            pads = dict(zip(image.extents, before, strict=True))
            paired = zip(image.spatial, slides, strict=True)
            return plain, [slide._replace(pad=slide.pad + pads[axis]) for axis, slide in paired]
    return image, list(slides)


def convolve(
    reading: Reading,
    values: Sequence[GraphValue],
    layouts: Sequence[str],
    slides: Sequence[Slide],
    groups: int = 1,
) -> GraphValue:
    """The sums of a convolution. `values` and `layouts` are of the image, weights and result."""
    for value, layout in zip(values, layouts, strict=True):
        reading.ranked(len(layout.split()), value)
    sums = reading.temporary(values[2].shape, values[2])
    image, weights, output = map(LaidOut, (*values[:2], sums), layouts)
    image, slides = unpadded(reading, image, slides)
    step = convolution(image, weights, output, slides, groups)
    count_products(reading, prod(step.sizes), image.value, sums)
    reading.steps.append(step)
    return sums


def slid(
    reading: Reading, image: GraphValue, kernel: Sequence[int], channels: int
) -> tuple[GraphValue, list[Slide]]:
    """The result of sliding a window over a channels-last image, and how the window moves."""
    count, given = len(kernel), reading.statement.attributes
    pad = reading.known("pad", 2 * count) if "pad" in given else (0,) * 2 * count
    stride, dilation = (
        reading.known(name, count) if name in given else (1,) * count
        for name in ("stride", "dilation")
    )
    if min(*stride, *dilation, *kernel) < 1:
        raise reading.statement.error("has a kernel, stride or dilation under 1")
    padded = (image.shape[k + 1] + pad[2 * k] + pad[2 * k + 1] for k in range(count))
    positions = tuple(
        (extent - (kernel[k] - 1) * dilation[k] - 1) // stride[k] + 1
        for k, extent in enumerate(padded)
    )
    # With no stride stated, only the result's type tells how the window moves.
    known = positions if "stride" in given else [None] * count
    output = reading.declared((image.shape[0], *positions, channels))
    wanted = (image.shape[0], *known, channels)
    reading.gives(wanted, output)
    if "stride" not in given:
        stride = tuple(
            max(image.shape[k] // max(output.shape[k], 1), 1) for k in range(1, count + 1)
        )
    return output, list(map(Slide, stride, dilation, pad[::2]))


def _matmul(reading: Reading) -> None:
    a, b = reading.operands(2)
    if min(len(a.shape), len(b.shape)) < 2:
        raise reading.statement.error(f"cannot multiply {spelled(a)} by {spelled(b)}")
    batch = broadcast([value._replace(shape=value.shape[:-2]) for value in (a, b)])
    reading.require(a.shape[-1] == b.shape[-2], f"cannot multiply {spelled(a)} by {spelled(b)}")
    output = reading.result((*batch, a.shape[-2], b.shape[-1]))
    reading.ranked(len(batch) + 2, output)
    reading.nest(output.elements, 0, 2)
    count_products(reading, output.elements * a.shape[-1], a, output)
    reading.matmul(a, b, output)


def _fully_connected(reading: Reading) -> None:
    rows, weights, bias = reading.operands(3)
    reading.ranked(2, rows, weights)
    output = reading.result((rows.shape[0], weights.shape[0]))
    # Its lowering transposes the weights, and starts the sums from the bias.
    reading.nest(weights.elements, 0, 2)
    reading.nest(output.elements, 0, 2)
    sizes = (rows.shape[0], *weights.shape)
    count_products(reading, prod(sizes), rows, output)
    sums = TensorAccess(reading.temporary(output.shape, output), (0, 1))
    inputs = [TensorAccess(rows, (0, 2)), TensorAccess(weights, (1, 2))]
    reading.map(
        "{0} + {1}", [reading.step("contraction", sums, inputs, sizes, PRODUCT), bias], output
    )


def _convolution(reading: Reading, spatial: int) -> None:
    image, weights, bias = reading.operands(3)
    reading.ranked(spatial + 2, image, weights)
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    groups = reading.known("group", 1)[0] if "group" in reading.statement.attributes else 1
    reading.require(image.shape[-1] == groups * weights.shape[-1], cause)
    output, slides = slid(reading, image, weights.shape[1:-1], weights.shape[0])
    cause = f"cannot divide {weights.shape[0]} output channels among {groups} groups"
    reading.require(groups > 0 and weights.shape[0] % groups == 0, cause)
    if spatial == 3:
        reading.nest(weights.elements, 0, 2)
    reading.nest(output.elements, 0, 2)
    axes = " ".join("dhw"[-spatial:])
    layouts = f"n {axes} gc", f"gf {axes} c", f"n {axes} gf"
    sums = convolve(reading, (image, weights, output), layouts, slides, groups)
    reading.map("{0} + {1}", [sums, bias], output)


def _depthwise(reading: Reading) -> None:
    image, weights, bias = reading.operands(3)
    reading.ranked(4, image, weights)
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    reading.require(image.shape[3] == weights.shape[2], cause)
    output, slides = slid(reading, image, weights.shape[:2], prod(weights.shape[2:]))
    reading.nest(output.elements, 0, 2)
    reading.nest(output.elements, 1, 3)
    layouts = "n h w g", "h w g f", "n h w gf"
    sums = convolve(reading, (image, weights, output), layouts, slides, image.shape[3])
    reading.map("{0} + {1}", [sums, bias], output)


def _transposed(reading: Reading) -> None:
    image, weights, bias = reading.operands(3)
    reading.ranked(4, image, weights)
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    reading.require(image.shape[3] == weights.shape[3], cause)
    stride = reading.known("stride", 2)
    if min(stride) < 1:
        raise reading.statement.error("has a stride under 1")
    pad = reading.known("out_pad", 4) if "out_pad" in reading.statement.attributes else (0,) * 4
    positions = [
        (image.shape[k + 1] - 1) * stride[k] + pad[2 * k] + pad[2 * k + 1] + weights.shape[k + 1]
        for k in range(2)
    ]
    output = reading.result((image.shape[0], *positions, weights.shape[0]))
    reading.ranked(4, output)
    reading.nest(output.elements, 0, 2)
    count_products(reading, prod(image.shape[:3]) * weights.elements, image, output)
    blocks = (-(-output.shape[k + 1] // stride[k]) * stride[k] for k in range(2))
    sums = reading.temporary((output.shape[0], *blocks, output.shape[3]), output)
    tensors = LaidOut(image, "n h w c"), LaidOut(weights, "f h w c"), LaidOut(sums, "n h w f")
    reading.steps.append(transposed_convolution(*tensors, stride))
    if sums.shape == output.shape:
        reading.map("{0} + {1}", [sums, bias], output)
    else:
        uncropped = reading.map("{0} + {1}", [sums, bias], reading.temporary(sums.shape, output))
        reading.layout([uncropped], output)


READERS: dict[str, Reader] = {
    "tosa.matmul": _matmul,
    "tosa.fully_connected": _fully_connected,
    "tosa.conv2d": partial(_convolution, spatial=2),
    "tosa.conv3d": partial(_convolution, spatial=3),
    "tosa.depthwise_conv2d": _depthwise,
    "tosa.transpose_conv2d": _transposed,
}
