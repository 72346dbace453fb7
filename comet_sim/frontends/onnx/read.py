"""The graph of an ONNX model."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import replace
from math import prod

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import brief
from comet_sim.frontends.graph import GraphNode, GraphValue, ModelGraph, OpCounts
from comet_sim.frontends.mlir.source import unused
from comet_sim.frontends.onnx import (
    attention,
    convolutions,
    elementwise,
    folding,
    layouts,
    products,
    quantized,
    recurrent,
    reductions,
)
from comet_sim.frontends.onnx.node import Node, Reader, RunTimeValueError
from comet_sim.frontends.onnx.sizes import Sizes
from comet_sim.frontends.onnx.values import FLOAT, TYPES, Origin, Values
from comet_sim.frontends.steps import MAX_ELEMENTS, NotUnderstoodError, spelled

CONSTANT = "onnx.Constant"
# An operator of onnxruntime's own domain is listed with the domain only where ONNX has another
# operator of the same name.
READERS = {
    name: reader
    for family in (
        attention,
        convolutions,
        elementwise,
        folding,
        layouts,
        products,
        quantized,
        recurrent,
        reductions,
    )
    for name, reader in family.READERS.items()
}
_DOMAINS = ("", "ai.onnx", "com.microsoft")
# Where the shape that these give is not known, the one that the file declares will do.
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_REARRANGEMENTS = (
    *_RESHAPES,
    "Slice",
    "Split",
    "Expand",
    "Tile",
    "Pad",
    "Range",
    "ConstantOfShape",
)
_ARITHMETIC = re.compile(r" [-+*/] |^-|max|min|relu|select|greater|clamp")

# The values by the names that the file gives them.
Scope = MutableMapping[str, GraphValue]


def read_model(
    model: ModelProto, given: Mapping[str, object], file: str
) -> tuple[ModelGraph, list[str]]:
    """The graph, and a warning for each size in `given`, from `--set`, that it does not use."""
    place = Place(file)
    reader = _GraphReader(model, Sizes(given, place), place)
    scope: Scope = {}
    reader.store(model.graph, scope)
    # Early files list their weights among the inputs too.
    inputs = {x.name: reader.argument(x) for x in model.graph.input if x.name not in scope}
    scope.update(inputs)
    results = reader.read(model.graph, scope)
    if not results:
        raise InputError("the model has no outputs", place)
    end = GraphNode(
        "onnx.Return", tuple(results), (), (), OpCounts(), Place(file, len(model.graph.node) + 1)
    )
    nodes = tuple(_with_constants(_needed([*reader.nodes, end]), reader.values))
    name, unsized = model.graph.name or "main", tuple(reader.sizes.missing)
    graph = ModelGraph(name, tuple(inputs.values()), nodes, place, unsized, numbered_by="node")
    return graph, unused(given, reader.sizes.names, "the model")


def _opset(model: ModelProto) -> int:
    return max((x.version for x in model.opset_import if x.domain in _DOMAINS[:2]), default=1)


class _GraphReader:
    def __init__(self, model: ModelProto, sizes: Sizes, place: Place) -> None:
        self.sizes = sizes
        self.place = place
        self.opset = _opset(model)
        self.values = Values()
        self.nodes: list[GraphNode] = []
        self.declared: dict[str, ValueInfoProto] = {}

    def store(self, graph: GraphProto, scope: Scope) -> None:
        """Defines a graph's weights."""
        self.declared |= {info.name: info for info in (*graph.value_info, *graph.output)}
        sparse = (
            onnx.TensorProto(name=x.values.name, data_type=x.values.data_type, dims=x.dims)
            for x in graph.sparse_initializer
        )
        for tensor in (*graph.initializer, *sparse):
            try:
                scope[tensor.name] = self.values.stored(tensor.name, tensor)
            except (ValueError, TypeError) as error:
                cause = f"the constant {brief(tensor.name)} cannot be read: {error}"
                raise InputError(cause, self.place) from None

    def argument(self, info: ValueInfoProto) -> GraphValue:
        tensor, name = info.type.tensor_type, brief(info.name)
        if tensor.elem_type not in TYPES:
            raise InputError(f"the input {name} is not a tensor of real numbers", self.place)
        if not tensor.HasField("shape"):
            remedy = "Export it with a shape, and a name for each size that --set is to give."
            raise InputError(f"the input {name} has no shape", self.place, remedy)
        value = TYPES[tensor.elem_type]._replace(name=info.name, shape=self.sizes.of_input(info))
        if value.elements > MAX_ELEMENTS:
            cause = f"the input {name} has more elements than the limit of 2^48"
            raise InputError(cause, self.place)
        return value

    def read(self, graph: GraphProto, scope: Scope, within: int = 0) -> list[GraphValue]:
        """Adds a graph's nodes, and gives its outputs. A branch's nodes have their If's number."""
        for number, proto in enumerate(graph.node, 1):
            if proto.output:
                results = self._results(proto, scope, within or number)
                scope.update(zip(proto.output, results, strict=False))
        return [self._defined(info.name, scope, "the model's output") for info in graph.output]

    def _defined(self, name: str, scope: Scope, user: str) -> GraphValue:
        if name not in scope:
            raise InputError(
                f"{user} needs {brief(name)}, which nothing before it makes", self.place
            )
        return scope[name]

    def _results(self, proto: NodeProto, scope: Scope, number: int) -> list[GraphValue]:
        domain = "" if proto.domain in _DOMAINS[:2] else f"{proto.domain}."
        named = f" {brief(proto.name)}" if proto.name else ""
        label = f"{domain}{proto.op_type} (node {number}{named})"
        inputs = [self._defined(name, scope, label) if name else None for name in proto.input]
        attributes = {
            x.name: onnx.helper.get_attribute_value(x)
            for x in proto.attribute
            if not x.ref_attr_name
        }
        origin = Origin(proto.op_type, inputs, attributes)
        node = Node(origin, proto.output, self.opset, self.values, label, self.place)
        if proto.op_type == "If" and (branch := _taken(node)):
            inner = ChainMap({}, scope)
            self.store(branch, inner)
            return self.read(branch, inner, number)
        reader = READERS.get(f"{domain}{proto.op_type}") or READERS.get(proto.op_type)
        fault, understood = None, True
        try:
            results = self._read(node, reader if proto.domain in _DOMAINS else None)
        except NotUnderstoodError as error:
            remedy = "Give --skip-unknown to leave it out, at no cost."
            fault, understood = node.error(f"{error} is not understood".lstrip(), remedy), False
        except InputError as error:
            fault = error
        if fault:
            results = self._stand_ins(node, proto)
        for value in results:
            if value not in inputs:
                self.values.origins.setdefault(value.name, origin)
        if node.steps or fault:
            name, place = f"{domain or 'onnx.'}{proto.op_type}", Place(self.place.file, number)
            kept = tuple(results[: len(proto.output)])
            parts = tuple(node.given()), kept, tuple(node.steps), _counted(node)
            self.nodes.append(GraphNode(name, *parts, place, fault=fault, understood=understood))
        return results

    def _read(self, node: Node, reader: Reader | None) -> list[GraphValue]:
        if reader is None:
            raise NotUnderstoodError
        try:
            through = node.operator in quantized.KEEP_QUANTIZED
            found = quantized.on_quantized(node, reader) if through else reader(node)
            results = found if isinstance(found, list) else [found]
            if constants := folding.folded(node, results):
                node.steps.clear()
                return constants
        except RunTimeValueError:
            declared = [x for x in map(self._declared, node.outputs) if x]
            if node.operator not in _REARRANGEMENTS or len(declared) < len(node.outputs):
                raise
            if node.operator in _RESHAPES:
                return [node.view(node.input(0), declared[0].shape)]
            return [node.layout(node.given(0), node.temporary(x.shape, x)) for x in declared]
        except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError):
            # An attribute of the wrong kind, or a list of the wrong length.
            shapes = ", ".join(map(spelled, node.given()))
            raise node.error(
                f"has attributes that do not suit it or its inputs ({shapes})"
            ) from None
        if any(node.outputs[len(results) :]):
            raise NotUnderstoodError(f"with {len(node.outputs)} results")
        return results

    def _declared(self, name: str) -> GraphValue | None:
        """The shape and type that the file states for a value."""
        info = self.declared.get(name)
        shape = self.sizes.of_result(info) if info else None
        if info is None or shape is None or prod(shape) > MAX_ELEMENTS:
            return None
        return TYPES.get(info.type.tensor_type.elem_type, FLOAT)._replace(shape=shape)

    def _stand_ins(self, node: Node, proto: NodeProto) -> list[GraphValue]:
        """Results for a node that cannot be read, so that those after it still can.

        Each is as the file declares it, or else like the first input.
        """
        node.steps.clear()
        first = next(iter(node.given()), FLOAT)
        likes = (self._declared(name) or first for name in proto.output)
        return [node.layout(node.given(), node.temporary(x.shape, x)) for x in likes]


def _taken(node: Node) -> GraphProto | None:
    """The branch of an If whose condition follows from shapes and constants."""
    condition = node.values.numbers.get(node.input(0).name)
    if condition is None:
        return None
    branch = node.attributes.get("then_branch" if condition.all() else "else_branch")
    return branch if isinstance(branch, GraphProto) else None


def _counted(node: Node) -> OpCounts:
    """The counts of a node's steps, each taken as one loop nest."""
    for step in node.steps:
        trips = prod(step.sizes)
        if step.kind == "map":
            node.nest(trips, len(_ARITHMETIC.findall(step.formula)), len(step.inputs) + 1)
        elif step.works:
            # Its accumulator is filled first, and is loaded and stored at each point.
            node.nest(step.output.value.elements, 0, 2)
            node.nest(trips, len(step.inputs), len(step.inputs) + 2)
    return node.counts


def _needed(nodes: Sequence[GraphNode]) -> list[GraphNode]:
    """The nodes and steps that lead to the model's outputs, each with the operands that it reads.

    Others made a value that is only asked for its shape, or that a later reader looked through.
    """
    live = {value.name for value in nodes[-1].operands}
    kept = [nodes[-1]]
    for node in reversed(nodes[:-1]):
        steps = []
        for step in reversed(node.steps):
            if step.output.value.name in live:
                steps.append(step)
                live.update(access.value.name for access in step.inputs)
        made = {step.output.value for step in steps}
        read = (access.value for step in reversed(steps) for access in step.inputs)
        operands = tuple(dict.fromkeys(value for value in read if value not in made))
        if steps or node.fault:
            kept.append(replace(node, steps=tuple(reversed(steps)), operands=operands))
    return kept[::-1]


def _with_constants(nodes: Sequence[GraphNode], values: Values) -> Iterator[GraphNode]:
    """The nodes, with one for each constant just before its first reader."""
    waiting = values.constants | values.splats.keys()
    for node in nodes:
        for value in node.operands:
            if value.name in waiting:
                waiting.remove(value.name)
                yield GraphNode(CONSTANT, (), (value,), (), OpCounts(), node.place)
        waiting.difference_update(step.output.value.name for step in node.steps)
        yield node
