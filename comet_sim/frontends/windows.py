"""Convolutions and pools as steps of a graph, for any front end.

The layout of a tensor is a string with a word for each axis, such as "n h w gc". Its letters are n
for the batch, g for a group, c for an input channel of the group, f for an output channel of the
group, and d, h and w for positions. A word of two letters is an axis that holds both, in row-major
order. In the weights, d, h and w are places within the kernel.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from comet_sim.frontends.graph import PRODUCT, GraphStep, GraphValue, LoopWindow, TensorAccess

SPATIAL = frozenset("dhw")


class LaidOut(NamedTuple):
    """A value with its layout."""

    value: GraphValue
    layout: str

    @property
    def extents(self) -> dict[str, int]:
        """The extent of each axis, by its word."""
        return dict(zip(self.layout.split(), self.value.shape, strict=True))

    @property
    def spatial(self) -> list[str]:
        return [word for word in self.layout.split() if word in SPATIAL]


class Slide(NamedTuple):
    """How a window moves along one axis of an image."""

    stride: int = 1
    dilation: int = 1
    # The padding before the first element. That after the last follows from the result's extent.
    pad: int = 0


def convolution(
    image: LaidOut, weights: LaidOut, output: LaidOut, slides: Sequence[Slide], groups: int = 1
) -> GraphStep:
    """`slides` has one item for each spatial axis, in the image's order."""
    loops = _Loops(_channels(groups, image, weights, output))
    for axis in image.spatial:
        loops.sizes |= {axis: output.extents[axis], f"{axis} kernel": weights.extents[axis]}
    kernel = {axis: _Index(((f"{axis} kernel", 1),)) for axis in image.spatial}
    inputs = (loops.access(image, _sliding(image, slides)), loops.access(weights, kernel))
    return GraphStep("contraction", loops.access(output), inputs, loops.extents, PRODUCT)


def pool(
    formula: str, image: LaidOut, output: LaidOut, kernel: Sequence[int], slides: Sequence[Slide]
) -> GraphStep:
    """A reduction over each window, by a formula such as "max({0})"."""
    loops = _Loops(output.extents)
    loops.sizes |= {f"{a} kernel": size for a, size in zip(image.spatial, kernel, strict=True)}
    inputs = (loops.access(image, _sliding(image, slides)),)
    return GraphStep("reduction", loops.access(output), inputs, loops.extents, formula)


def transposed_convolution(
    image: LaidOut, weights: LaidOut, output: LaidOut, strides: Sequence[int], groups: int = 1
) -> GraphStep:
    """An ordinary convolution that makes a block of stride x stride results at each position.

    Compilers lower it so, since each result is then finished in one place. The kernel is padded to
    a multiple of the stride, and the window is centred on the image. Each spatial extent of
    `output` must be a multiple of its stride: the caller crops what is too much.
    """
    loops = _Loops(_channels(groups, image, weights, output))
    # By convention, the MACs are those of every pixel with the whole kernel.
    macs = prod(loops.extents)
    of_image, of_weights, of_output = {}, {}, {}
    for axis, stride in zip(image.spatial, strides, strict=True):
        pixels, kernel = image.extents[axis], weights.extents[axis]
        positions, taps = output.extents[axis] // stride, -(-kernel // stride)
        phase, tap = f"{axis} phase", f"{axis} kernel"
        loops.sizes |= {axis: positions, phase: stride, tap: taps}
        of_image[axis] = _Index(((axis, 1), (tap, 1)), (pixels - (positions + taps - 1)) // 2)
        of_weights[axis] = _Index(((tap, stride), (phase, 1)))
        of_output[axis] = _Index(((axis, stride), (phase, 1)))
        macs *= pixels * kernel
    inputs = (loops.access(image, of_image), loops.access(weights, of_weights))
    useful = Fraction(macs, prod(loops.extents) or 1)
    written = loops.access(output, of_output)
    return GraphStep("contraction", written, inputs, loops.extents, PRODUCT, useful)


class _Index(NamedTuple):
    """The index of an axis: `offset` plus the sum of loop x step, with loops by name."""

    terms: tuple[tuple[str, int], ...]
    offset: int = 0


class _Loops:
    """The loops of a step, by name."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    def access(self, tensor: LaidOut, indices: Mapping[str, _Index] | None = None) -> TensorAccess:
        """Axes without an index of their own run along the loops that their word names."""
        number = {name: k for k, name in enumerate(self.sizes)}
        loops: list[int] = []
        windows = []
        for word, size in tensor.extents.items():
            if index := (indices or {}).get(word):
                terms = tuple((number[name], step) for name, step in index.terms)
                window = LoopWindow(terms, index.offset, size)
                windows += [] if window.is_row_major(self.extents) else [window]
                loops += [loop for loop, _ in terms]
            else:
                loops += [number[letter] for letter in word]
        return TensorAccess(tensor.value, tuple(loops), tuple(windows))


def _sliding(image: LaidOut, slides: Sequence[Slide]) -> dict[str, _Index]:
    return {
        axis: _Index(((axis, slide.stride), (f"{axis} kernel", slide.dilation)), -slide.pad)
        for axis, slide in zip(image.spatial, slides, strict=True)
    }


def _channels(groups: int, *tensors: LaidOut) -> dict[str, int]:
    """The extents of the loops that are not spatial."""
    sizes = {"g": groups}
    for tensor in tensors:
        for word, extent in tensor.extents.items():
            if word not in SPATIAL:
                sizes[word[-1]] = extent // max(groups, 1) if word[1:] else extent
    return sizes
