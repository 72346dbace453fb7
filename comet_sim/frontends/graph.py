"""One function of a compiler's model: its operations, and the simple steps that each is made of."""

from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

from comet_sim.errors import InputError, Place
from comet_sim.spec.dtype import DType, dtype_named

# The first three do work. The others only say where their readers find the elements: "alias" by
# its loops (a transpose or a broadcast), "reshape" in row-major order, and "layout" in a way that
# is not followed (a slice, a join, the patches of a convolution).
StepKind = Literal["contraction", "map", "reduction", "alias", "reshape", "layout"]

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


class TensorAccess(NamedTuple):
    """A value as one step reads or writes it."""

    value: GraphValue
    # The loop that runs along each axis; None on an axis of one element.
    loops: tuple[int | None, ...] = ()


class GraphStep(NamedTuple):
    """One loop nest, or one rearrangement of elements, within an operation."""

    kind: StepKind
    output: TensorAccess
    inputs: tuple[TensorAccess, ...]
    # The extent of each loop.
    sizes: tuple[int, ...] = ()
    # The arithmetic, in the syntax of an operation's `computes`, with {0}, {1}, ... for the inputs.
    formula: str = ""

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
    dictionary: tuple[int, int]
    # The reason why it cannot be simulated, if any: it is invalid, or it is not `understood`.
    fault: InputError | None = None
    understood: bool = True

    @property
    def macs(self) -> int:
        return sum(prod(step.sizes) for step in self.steps if step.kind == "contraction")


@dataclass(frozen=True)
class ModelGraph:
    function: str
    arguments: tuple[GraphValue, ...]
    # In an order in which they can run, with the bodies of called functions in place.
    nodes: tuple[GraphNode, ...]
    place: Place
    # The names by which `--set` gives the dynamic extents that were not given.
    unsized: tuple[str, ...] = ()

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @property
    def how_to_size(self) -> str:
        """A sentence that tells the user how to supply the extents in `unsized`."""
        flags = " ".join(f"--set {name}=N" for name in self.unsized[:8])
        batch = any(name.endswith("_dim0") for name in self.unsized)
        return f"Give {flags}." + " --set batch=N gives the first axis of every argument." * batch
