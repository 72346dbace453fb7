"""One function of a compiler's model: its operations, and the simple steps that each is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from typing import Literal, NamedTuple

from comet_sim.errors import InputError, Place, located
from comet_sim.spec.dtype import DType, dtype_named

# The first three do work. The others only say where their readers find the elements: "alias" by
# its loops (a transpose or a broadcast), "reshape" in row-major order, and "layout" in a way that
# is not followed (a slice, a join, a gather).
StepKind = Literal["contraction", "map", "reduction", "alias", "reshape", "layout"]

# The formula of every contraction.
PRODUCT = "sum({0} * {1})"

# The attributes that hold an operation's `OpCounts`, in order.
COUNT_NAMES = (
    "numArithmeticOpsEstimative",
    "numMemoryOpsEstimative",
    "numArithmeticOpsInKernel",
    "numMemoryOpsInKernel",
)


class GraphValue(NamedTuple):
    """A tensor, or with no axes a number. Its name is unique in the graph."""

    name: str
    shape: tuple[int, ...]
    element: str
    bits: int
    # Whether an extent is dynamic and was not given, so that 1 stands in for it.
    unsized: bool = False

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> DType:
        """Its element type where that has a name here, and otherwise only the width."""
        return dtype_named(self.element) or DType(self.bits)

    @property
    def bytes(self) -> int:
        return -(-self.dtype.size_bits(self.elements) // 8)


class LoopWindow(NamedTuple):
    """An axis of `size` elements whose index is `offset` plus the sum of loop x step."""

    # (loop, step)
    terms: tuple[tuple[int, int], ...]
    offset: int
    size: int

    def is_row_major(self, sizes: Sequence[int]) -> bool:
        """Whether loops of these extents visit each element once and in order, as in a reshape."""
        inner = 1
        for loop, step in reversed(self.terms):
            if sizes[loop] > 1 and step != inner:
                return False
            inner *= sizes[loop]
        return (self.offset, self.size) == (0, inner)


class TensorAccess(NamedTuple):
    """A value as one step reads or writes it."""

    value: GraphValue
    # The loops that run along its axes, outermost first; None for an axis of one element.
    loops: tuple[int | None, ...] = ()
    # The axes along which several of those loops slide together.
    windows: tuple[LoopWindow, ...] = ()


class GraphStep(NamedTuple):
    """One loop nest, or one rearrangement of elements, within an operation."""

    kind: StepKind
    output: TensorAccess
    inputs: tuple[TensorAccess, ...]
    # The extent of each loop.
    sizes: tuple[int, ...] = ()
    # The arithmetic, in the syntax of an operation's `computes`, with {0}, {1}, ... for the inputs.
    formula: str = ""
    # The MACs that count for each point of a contraction. It is not 1 where the work is padded.
    useful: Fraction = Fraction(1)

    @property
    def works(self) -> bool:
        return self.kind in ("contraction", "map", "reduction")


class OpCounts(NamedTuple):
    """The arithmetic and memory operations in an operation's lowering to loop nests.

    The first two are totals. The `in_kernel` pair counts one iteration of each nest's body.
    """

    arithmetic: int = 0
    memory: int = 0
    arithmetic_in_kernel: int = 0
    memory_in_kernel: int = 0


@dataclass(frozen=True)
class GraphNode:
    """One operation of the file."""

    name: str
    operands: tuple[GraphValue, ...]
    results: tuple[GraphValue, ...]
    steps: tuple[GraphStep, ...]
    counts: OpCounts
    place: Place
    # The start and end of its attribute dictionary in the file's text. If it has none, both are the
    # offset at which one can be inserted.
    dictionary: tuple[int, int] = (0, 0)
    # The reason why it cannot be simulated, if any: it is invalid, or it is not `understood`.
    fault: InputError | None = None
    understood: bool = True

    @property
    def macs(self) -> int:
        products = (step for step in self.steps if step.kind == "contraction")
        return sum(int(prod(step.sizes) * step.useful) for step in products)


@dataclass(frozen=True)
class ModelGraph:
    function: str
    arguments: tuple[GraphValue, ...]
    # In an order in which they can run, with the bodies of called functions in place.
    nodes: tuple[GraphNode, ...]
    place: Place
    # The names by which `--set` gives the dynamic extents that were not given.
    unsized: tuple[str, ...] = ()
    # What the `line` of a node's place counts: a binary file has nodes, and no lines.
    numbered_by: str = "line"

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @property
    def how_to_size(self) -> str:
        """A sentence that tells the user how to supply the extents in `unsized`."""
        flags = " ".join(f"--set {name}=N" for name in self.unsized[:8])
        batch = any(name.endswith("_dim0") for name in self.unsized)
        return f"Give {flags}." + " --set batch=N gives the first axis of every argument." * batch


def skipped(graph: ModelGraph, skip_unknown: bool) -> list[str]:
    """A warning for each operation that is not understood, or else an error for the first."""
    unknown = [node.fault for node in graph.nodes if node.fault and not node.understood]
    if unknown and not skip_unknown:
        raise unknown[0]
    warnings = (located(f"{fault.cause}; skipped, at no cost", fault.place) for fault in unknown)
    return list(dict.fromkeys(warnings))
