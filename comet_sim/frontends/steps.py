"""Building the steps of one operation, for any front end that reads a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest

from comet_sim.errors import InputError
from comet_sim.frontends.formulas import ONE, ZERO, enclosed
from comet_sim.frontends.graph import (
    PRODUCT,
    GraphStep,
    GraphValue,
    OpCounts,
    StepKind,
    TensorAccess,
)

MAX_ELEMENTS = 2**48
# A constant with a longer formula is read from memory, as any other tensor is.
MAX_SPLAT_CHARACTERS = 80
_COPIES = {"{0}", f"{{0}} + {ZERO}", f"{ZERO} + {{0}}", f"{{0}} - {ZERO}"}
_COPIES |= {f"{{0}} * {ONE}", f"{ONE} * {{0}}", f"{{0}} / {ONE}"}


class NotUnderstoodError(Exception):
    """Raised for an operation that may be valid, but whose work is not known.

    The message follows the operation's name in the error, as in "on buffers".
    """


class StepBuilder(ABC):
    """The steps and counts of one operation so far. Each method returns the value that it makes."""

    def __init__(self, splats: dict[str, str]) -> None:
        # For each value of the model whose elements are all one constant, that constant's formula.
        self.splats = splats
        self.steps: list[GraphStep] = []
        self.counts = OpCounts()

    @abstractmethod
    def error(self, cause: str) -> InputError:
        """An error that names the operation and its place, followed by `cause`."""

    @abstractmethod
    def require(self, holds: bool, cause: str) -> None:
        """Raises unless a rule on extents holds."""

    @abstractmethod
    def temporary(self, shape: Sequence[int], like: GraphValue) -> GraphValue:
        """A new value with the element type of `like`."""

    def shaped(self, shape: Sequence[int | None], *values: GraphValue) -> None:
        """Checks that each value has this shape, in which None matches any extent."""
        for value in values:
            cause = f"has {spelled(value)} where its other shapes call for {extents_text(shape)}"
            self.require(agree(value.shape, shape), cause)

    def ranked(self, rank: int, *values: GraphValue) -> None:
        """Checks that each value has `rank` axes."""
        for value in values:
            if len(value.shape) != rank:
                raise self.error(f"needs {rank} axes where it has {spelled(value)}")

    def nest(self, trips: int, arithmetic: int, memory: int) -> None:
        """Counts one loop nest of the operation's lowering, given what its body holds."""
        more = (trips * arithmetic, trips * memory, arithmetic, memory)
        self.counts = OpCounts(*(a + b for a, b in zip(self.counts, more, strict=True)))

    def step(
        self,
        kind: StepKind,
        output: TensorAccess,
        inputs: Sequence[TensorAccess],
        sizes: Sequence[int] = (),
        formula: str = "",
    ) -> GraphValue:
        for access in (output, *inputs) if kind not in ("reshape", "layout") else ():
            if not access.windows:
                self.shaped([1 if k is None else sizes[k] for k in access.loops], access.value)
        step = GraphStep(kind, output, tuple(inputs), tuple(sizes), formula)
        if kind == "map":
            step = self._with_constants(step)
        if step.inputs:
            self.steps.append(step)
        if step.kind in ("alias", "reshape"):
            self.inherit(step.inputs[0].value, output.value)
        return output.value

    def map(self, formula: str, inputs: Sequence[GraphValue], output: GraphValue) -> GraphValue:
        """An element-wise step. Operands are broadcast as in NumPy."""
        rank = len(output.shape)
        for value in inputs:
            if len(value.shape) > rank:
                raise self.error(f"cannot make {spelled(output)} of {spelled(value)}")
        accesses = [along(value, range(rank - len(value.shape), rank)) for value in inputs]
        return self.step("map", along(output, range(rank)), accesses, output.shape, formula)

    def reduce(
        self, formula: str, value: GraphValue, axes: Sequence[int], output: GraphValue
    ) -> GraphValue:
        """`output` lacks the reduced axes, or has them with one element."""
        loops = range(len(value.shape))
        kept: list[int | None] = [None if axis in axes else axis for axis in loops]
        if len(output.shape) < len(kept):
            kept = [axis for axis in kept if axis is not None]
        whole = [along(value, loops)]
        return self.step(
            "reduction", TensorAccess(output, tuple(kept)), whole, value.shape, formula
        )

    def reshape(self, value: GraphValue, output: GraphValue) -> GraphValue:
        cause = f"cannot make {spelled(output)} of {spelled(value)}"
        self.require(value.elements == output.elements, cause)
        return self.step("reshape", TensorAccess(output), [TensorAccess(value)])

    def layout(self, inputs: Sequence[GraphValue], output: GraphValue) -> GraphValue:
        return self.step("layout", TensorAccess(output), [TensorAccess(value) for value in inputs])

    def matmul(self, a: GraphValue, b: GraphValue, output: GraphValue) -> GraphValue:
        """Products of the matrices in the last two axes. The axes before them are broadcast."""
        rank = len(output.shape)
        m, n, k = range(rank - 2, rank + 1)
        inputs = [
            along(value, (*range(rank - len(value.shape), m), *last))
            for value, last in ((a, (m, k)), (b, (k, n)))
        ]
        batch = broadcast([value._replace(shape=value.shape[:-2]) for value in (a, b)])
        sizes = (*batch, a.shape[-2], b.shape[-1], a.shape[-1])
        whole = TensorAccess(output, tuple(range(rank)))
        return self.step("contraction", whole, inputs, sizes, PRODUCT)

    def softmax(self, value: GraphValue, axes: Sequence[int], output: GraphValue) -> GraphValue:
        row = [1 if axis in axes else extent for axis, extent in enumerate(value.shape)]
        peak = self.reduce("max({0})", value, axes, self.temporary(row, value))
        powers = self.map("exp({0} - {1})", [value, peak], self.temporary(value.shape, value))
        total = self.reduce("sum({0})", powers, axes, self.temporary(row, value))
        return self.map("{0} / {1}", [powers, total], output)

    def transpose(self, value: GraphValue, order: Sequence[int], output: GraphValue) -> GraphValue:
        source = TensorAccess(value, tuple(range(len(order))))
        return self.step("alias", TensorAccess(output, tuple(order)), [source], value.shape)

    def tile(self, value: GraphValue, multiples: Sequence[int], output: GraphValue) -> GraphValue:
        """Copies of a value side by side: a broadcast along a new axis before each of its own."""
        sizes = [extent for pair in zip(multiples, value.shape, strict=True) for extent in pair]
        copies = TensorAccess(self.temporary(sizes, value), tuple(range(len(sizes))))
        self.step("alias", copies, [TensorAccess(value, tuple(range(1, len(sizes), 2)))], sizes)
        return self.reshape(copies.value, output)

    def fetch(self, sources: Sequence[GraphValue], output: GraphValue) -> GraphValue:
        """A copy of the elements that indices choose. Only those are read."""
        chosen = self.layout(sources, self.temporary(output.shape, output))
        return self.map("+{0}", [chosen], output)

    def scatter(
        self, table: GraphValue, indices: GraphValue, new: GraphValue, output: GraphValue
    ) -> GraphValue:
        """An update in place, in which only the new elements move."""
        written = self.fetch([new, indices], self.temporary(new.shape, new))
        return self.layout([table, written], output)

    def interpolate(self, image: GraphValue, points: int, output: GraphValue) -> GraphValue:
        """Each result is a weighted sum of so many points of the image."""
        corners = self.layout([image], self.temporary((*output.shape, points), image))
        return self.reduce(f"sum({{0}} * {1 / points})", corners, [len(output.shape)], output)

    def inherit(self, source: GraphValue, target: GraphValue) -> None:
        """Marks `target` as a uniform constant, if `source`, whose elements it takes, is one."""
        if source.name in self.splats:
            self.splats[target.name] = self.splats[source.name]

    def _with_constants(self, step: GraphStep) -> GraphStep:
        """An element-wise step with its uniform constants written into the formula.

        The step may thereby become a constant itself, or a plain copy, which is turned into an
        alias.
        """
        splats = self.splats
        inputs = tuple(dict.fromkeys(a for a in step.inputs if a.value.name not in splats))
        terms = (splats.get(a.value.name) or f"{{{inputs.index(a)}}}" for a in step.inputs)
        formula = step.formula.format(*terms)
        if not inputs and len(formula) <= MAX_SPLAT_CHARACTERS:
            splats[step.output.value.name] = enclosed(formula)
        copies = formula in _COPIES and not inputs[0].windows
        if copies and inputs[0].value.element == step.output.value.element:
            return GraphStep("alias", step.output, inputs[:1], step.sizes)
        return step._replace(inputs=inputs, formula=formula)


def broadcast(values: Sequence[GraphValue]) -> tuple[int, ...]:
    columns = zip_longest(*(reversed(value.shape) for value in values), fillvalue=1)
    return tuple(max(column) if all(column) else 0 for column in columns)[::-1]


def along(value: GraphValue, loops: Sequence[int | None]) -> TensorAccess:
    """An access in which the axes of one element are broadcast."""
    paired = zip(value.shape, loops, strict=False)
    return TensorAccess(value, tuple(None if extent == 1 else loop for extent, loop in paired))


def spelled(value: GraphValue) -> str:
    return extents_text(value.shape)


def extents_text(shape: Sequence[int | None]) -> str:
    return "x".join("?" if extent is None else str(extent) for extent in shape) or "a scalar"


def agree(shape: Sequence[int], other: Sequence[int | None]) -> bool:
    same = (wanted in (None, extent) for extent, wanted in zip(shape, other, strict=False))
    return len(shape) == len(other) and all(same)
