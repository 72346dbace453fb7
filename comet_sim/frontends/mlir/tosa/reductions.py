"""TOSA's reductions and pools, and the operations that fetch elements by their index."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.tosa.products import slid, unpadded
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.windows import LaidOut, Slide, pool

# A formula reduces by sum or by maximum, so the others take the one that costs the same.
_REDUCTIONS = {
    "sum": "sum({0})",
    "prod": "sum({0})",
    "product": "sum({0})",
    "max": "max({0})",
    "min": "max({0})",
    "any": "max({0})",
    "all": "max({0})",
}


def pooled(
    reading: Reading,
    formula: str,
    image: LaidOut,
    output: GraphValue,
    kernel: Sequence[int],
    slides: Sequence[Slide],
) -> None:
    """A reduction over each window. The result has the image's layout."""
    reading.nest(output.elements * prod(kernel), 1, 3)
    image, slides = unpadded(reading, image, slides)
    reading.steps.append(pool(formula, image, LaidOut(output, image.layout), kernel, slides))


def _reduce(reading: Reading, formula: str) -> None:
    (value,) = reading.operands(1)
    axis = reading.axis(value)
    output = reading.result((*value.shape[:axis], 1, *value.shape[axis + 1 :]))
    reading.nest(output.elements, 0, 2)
    reading.nest(value.elements, 1, 3)
    reading.reduce(formula, value, [axis], output)


def _argmax(reading: Reading) -> None:
    (value,) = reading.operands(1)
    axis = reading.axis(value)
    output = reading.result(value.shape[:axis] + value.shape[axis + 1 :])
    # The lowering initializes and updates two tensors: the maximum and its index.
    reading.nest(output.elements, 0, 2)
    reading.nest(output.elements, 0, 2)
    reading.nest(value.elements, 4, 5)
    reading.reduce("max(select({0}, {0}, 0))", value, [axis], output)


def _pool(reading: Reading, average: bool) -> None:
    (image,) = reading.operands(1)
    reading.ranked(4, image)
    kernel = reading.known("kernel", 2)
    output, slides = slid(reading, image, kernel, image.shape[3])
    reading.nest(output.elements, 0, 2)
    if average:
        reading.nest(output.elements, 1, 2)
    formula = f"sum({{0}} / {prod(kernel)})" if average else "max({0})"
    pooled(reading, formula, LaidOut(image, "n h w c"), output, kernel, slides)


def _gather(reading: Reading) -> None:
    table, indices = reading.operands(2)
    reading.ranked(3, table)
    reading.shaped((table.shape[0], None), indices)
    output = reading.result((*indices.shape, *table.shape[-1:]))
    reading.nest(output.elements, 1, 2)
    reading.fetch([table, indices], output)


def _scatter(reading: Reading) -> None:
    table, indices, new = reading.operands(3)
    reading.ranked(3, table)
    reading.shaped((table.shape[0], None), indices)
    reading.shaped((*indices.shape, table.shape[2]), new)
    reading.scatter(table, indices, new, reading.result(table.shape))


def _resized(reading: Reading, image: GraphValue) -> list[int | None]:
    """The height and width. `scale` has a numerator and a denominator for each."""
    scale, offset, border = (
        [n for n in reading.integers(name, operand) if n is not None]
        for operand, name in enumerate(("scale", "offset", "border"), 1)
    )
    if (len(scale), len(offset), len(border)) != (4, 2, 2) or min(scale) < 1:
        return [None, None]
    return [
        ((image.shape[k + 1] - 1) * scale[2 * k] - offset[k] + border[k]) // scale[2 * k + 1] + 1
        for k in range(2)
    ]


def _resize(reading: Reading) -> None:
    (image,) = reading.operands(1)
    reading.ranked(4, image)
    output = reading.result((image.shape[0], *_resized(reading, image), image.shape[3]))
    if "BILINEAR" not in str(reading.statement.attributes.get("mode")):
        reading.nest(output.elements, 26, 1)
        reading.fetch([image], output)
        return
    reading.nest(output.elements, 40, 1)
    reading.interpolate(image, 4, output)


READERS: dict[str, Reader] = {
    **{f"tosa.reduce_{name}": partial(_reduce, formula=f) for name, f in _REDUCTIONS.items()},
    "tosa.argmax": _argmax,
    "tosa.max_pool2d": partial(_pool, average=False),
    "tosa.avg_pool2d": partial(_pool, average=True),
    "tosa.gather": _gather,
    "tosa.scatter": _scatter,
    "tosa.resize": _resize,
}
