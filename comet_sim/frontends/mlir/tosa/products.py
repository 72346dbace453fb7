"""TOSA's matrix products and convolutions, each as one contraction."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.graph import GraphValue, TensorAccess
from comet_sim.frontends.mlir.tosa.elementwise import broadcast
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading, along, spelled

PRODUCT = "sum({0} * {1})"


def count_products(reading: Reading, products: int, first: GraphValue, output: GraphValue) -> None:
    """Counts the multiply-add nest. A wider output costs two more operations, to extend inputs."""
    reading.nest(products, 4 if output.bits > first.bits else 2, 4)


def convolve(
    reading: Reading,
    image: GraphValue,
    weights: GraphValue,
    output: GraphValue,
    roles: tuple[str, str],
) -> GraphValue:
    """A convolution as a GEMM of the image's patches with the weights.

    `roles` has a letter for each axis of the weights and of the output: m for a position, n for
    an output channel, g for a group, and k for what is summed over.
    """
    of_weights, of_output = roles
    reading.ranked(len(of_weights), weights)
    reading.ranked(len(of_output), output)
    sizes = list(output.shape)
    weight_loops = []
    for role, extent in zip(of_weights, weights.shape, strict=True):
        weight_loops.append(len(sizes) if role == "k" else of_output.index(role))
        sizes += [extent] * (role == "k")
    loops = tuple(k for k in range(len(sizes)) if of_output[k : k + 1] != "n")
    patches = reading.layout([image], reading.temporary([sizes[k] for k in loops], image))
    inputs = [TensorAccess(patches, loops), TensorAccess(weights, tuple(weight_loops))]
    count_products(reading, prod(sizes), image, output)
    whole = TensorAccess(output, tuple(range(len(of_output))))
    return reading.step("contraction", whole, inputs, sizes, PRODUCT)


def slid(reading: Reading, image: GraphValue, kernel: Sequence[int], channels: int) -> GraphValue:
    """The result of sliding a window over a channels-last image."""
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
    return reading.gives(wanted, output)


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
    m, n, k = range(len(batch), len(batch) + 3)
    inputs = [
        along(value, (*range(len(output.shape) - len(value.shape), m), *last))
        for value, last in ((a, (m, k)), (b, (k, n)))
    ]
    sizes = (*batch, a.shape[-2], b.shape[-1], a.shape[-1])
    reading.step("contraction", TensorAccess(output, tuple(range(k))), inputs, sizes, PRODUCT)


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
    output = slid(reading, image, weights.shape[1:-1], weights.shape[0])
    if spatial == 3:
        reading.nest(weights.elements, 0, 2)
    reading.nest(output.elements, 0, 2)
    sums = reading.temporary(output.shape, output)
    roles = ("n" + "k" * (spatial + 1), "m" * (spatial + 1) + "n")
    reading.map("{0} + {1}", [convolve(reading, image, weights, sums, roles), bias], output)


def _depthwise(reading: Reading) -> None:
    image, weights, bias = reading.operands(3)
    reading.ranked(4, image, weights)
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    reading.require(image.shape[3] == weights.shape[2], cause)
    output = slid(reading, image, weights.shape[:2], prod(weights.shape[2:]))
    reading.nest(output.elements, 0, 2)
    reading.nest(output.elements, 1, 3)
    sums = reading.temporary(output.shape[:3] + weights.shape[2:], output)
    convolve(reading, image, weights, sums, ("kkgn", "mmmgn"))
    merged = reading.reshape(sums, reading.temporary(output.shape, output))
    reading.map("{0} + {1}", [merged, bias], output)


def _transposed(reading: Reading) -> None:
    """Each pixel is multiplied by the whole kernel, and the products that overlap are summed."""
    image, weights, bias = reading.operands(3)
    reading.ranked(4, image, weights)
    stride = reading.known("stride", 2)
    pad = reading.known("out_pad", 4) if "out_pad" in reading.statement.attributes else (0,) * 4
    positions = [
        (image.shape[k + 1] - 1) * stride[k] + pad[2 * k] + pad[2 * k + 1] + weights.shape[k + 1]
        for k in range(2)
    ]
    output = reading.result((image.shape[0], *positions, weights.shape[0]))
    sizes = (*image.shape[:3], *weights.shape)
    reading.nest(output.elements, 0, 2)
    count_products(reading, prod(sizes), image, output)
    spread = TensorAccess(reading.temporary(sizes[:6], output), tuple(range(6)))
    inputs = [TensorAccess(image, (0, 1, 2, 6)), TensorAccess(weights, (3, 4, 5, 6))]
    reading.step("contraction", spread, inputs, sizes, PRODUCT)
    overlap = -(-spread.value.elements // max(output.elements, 1))
    stacked = reading.layout([spread.value], reading.temporary((*output.shape, overlap), output))
    sums = reading.reduce("sum({0})", stacked, [4], reading.temporary(output.shape, output))
    reading.map("{0} + {1}", [sums, bias], output)


READERS: dict[str, Reader] = {
    "tosa.matmul": _matmul,
    "tosa.fully_connected": _fully_connected,
    "tosa.conv2d": partial(_convolution, spatial=2),
    "tosa.conv3d": partial(_convolution, spatial=3),
    "tosa.depthwise_conv2d": _depthwise,
    "tosa.transpose_conv2d": _transposed,
}
