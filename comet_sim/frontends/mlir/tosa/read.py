"""The graph of a model's function."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.frontends.graph import GraphNode, GraphValue, ModelGraph
from comet_sim.frontends.mlir.source import MAX_OPERATIONS, named_function, unused
from comet_sim.frontends.mlir.statements import Function, MlirStatement, Module, Type, walk
from comet_sim.frontends.mlir.tosa import (
    constants,
    elementwise,
    generic,
    layouts,
    linalg,
    products,
    reductions,
)
from comet_sim.frontends.mlir.tosa.reading import Reading
from comet_sim.frontends.mlir.tosa.scope import Scope
from comet_sim.frontends.steps import NotUnderstoodError

MAX_CALL_DEPTH = 32

_READERS = {
    name: reader
    for family in (elementwise, products, reductions, layouts, constants, generic, linalg)
    for name, reader in family.READERS.items()
}
_RETURNS = ("func.return", "util.return")
# These take tensors, and do no work on them.
_SINKS = (
    *_RETURNS,
    "tosa.variable_write",
    "tosa.variable.write",
    "ml_program.global_store",
    "util.global.store",
    "bufferization.dealloc_tensor",
    "memref.dealloc",
)


class TosaModel(NamedTuple):
    # The graph of the function to run.
    graph: ModelGraph
    # The graphs of all functions, that one included.
    graphs: tuple[ModelGraph, ...]
    warnings: tuple[str, ...]


def read_model(
    module: Module, given: Mapping[str, object], function: str | None = None
) -> TosaModel:
    """The graphs of a module. `given` has the dynamic extents from `--set`.

    Unless `function` names one, the function with the most work is chosen to run.
    """
    chosen = None if function is None else named_function(module, function)
    scopes = {name: Scope(given) for name in module.functions}
    graphs = {name: _graph(module, found, scopes[name]) for name, found in module.functions.items()}
    if chosen is None:
        chosen = max(module.functions.values(), key=lambda found: _work(found, graphs[found.name]))
    _check_arguments(chosen, graphs[chosen.name])
    warnings = unused(given, scopes[chosen.name].extents, f"function {chosen.name}")
    return TosaModel(graphs[chosen.name], tuple(graphs.values()), tuple(warnings))


def _check_arguments(function: Function, graph: ModelGraph) -> None:
    """Refuses an argument of unknown rank or element width, which nothing else can supply."""
    used = {value.name for node in graph.nodes if node.understood for value in node.operands}
    for name, type_ in function.body.arguments:
        if name not in used or type_ is None or type_.kind != "tensor":
            continue
        if type_.shape is None:
            remedy = "Write its shape, with ? for each size that --set is to give."
            raise InputError(f"the argument {name} has no rank", function.place, remedy)
        if not type_.bits:
            cause = f"the argument {name} has elements of {type_.element}, of unknown width"
            raise InputError(cause, function.place, "Use an integer or float type.")


def _work(function: Function, graph: ModelGraph) -> tuple[int, ...]:
    """A sort key that ranks functions by the work that they do.

    A function without arguments is a test harness, so the work of its callees is not counted.
    """
    own = {statement.dictionary for statement in walk(function.body.statements)}
    nodes = [node for node in graph.nodes if graph.arguments or node.dictionary in own]
    points = sum(prod(step.sizes) for node in nodes for step in node.steps if step.works)
    # The size of what cannot be read is the best guess at its work.
    points += sum(value.elements for node in nodes if node.fault for value in node.results)
    return points, len(graph.arguments) > 0, -len(graph.nodes)


def _graph(module: Module, function: Function, scope: Scope) -> ModelGraph:
    arguments = []
    for name, declared in function.body.arguments:
        type_ = declared or Type("scalar")
        arguments.append(
            scope.define(name, type_, function.place, scope.batch_of(type_, function.place))
        )
    reader = _FunctionReader(module)
    reader.read(function, scope, (function.name,))
    unsized = tuple(name for name, missing in scope.extents.items() if missing)
    return ModelGraph(function.name, tuple(arguments), tuple(reader.nodes), function.place, unsized)


class _FunctionReader:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.nodes: list[GraphNode] = []
        self.statements = 0

    def read(self, function: Function, scope: Scope, calls: tuple[str, ...]) -> list[GraphValue]:
        """Adds the function's nodes, and gives what it returns."""
        returned = []
        for statement in function.body.statements:
            self.statements += 1
            if self.statements > MAX_OPERATIONS:
                cause = f"{calls[0]} has more than the limit of {MAX_OPERATIONS:,} operations"
                raise InputError(cause, function.place)
            reading = Reading(statement, scope)
            callee = self.module.functions.get(statement.symbol("callee"))
            if statement.name in ("func.call", "util.call") and callee:
                self._call(reading, callee, calls)
            elif statement.name in _RETURNS and len(calls) > 1:
                returned = reading.operands()
                self._check(reading, partial(_check_types, reading, function))
            elif node := _node(reading, function):
                self.nodes.append(node)
        return returned

    def _call(self, reading: Reading, callee: Function, calls: tuple[str, ...]) -> None:
        statement, scope = reading.statement, reading.scope
        if callee.name in calls or len(calls) > MAX_CALL_DEPTH:
            raise statement.error(f"recurses, or nests more than {MAX_CALL_DEPTH} calls deep")
        names = [name for name, _ in callee.body.arguments]
        values = dict(zip(names, reading.operands(len(names)), strict=True))
        inner = replace(scope, values=values, prefix=f"{callee.name}.{self.statements}")

        def check_arguments() -> None:
            for name, type_ in statement.operand_types:
                reading.typed(name, reading.value(name), type_)
            for name, (_, taken) in zip(statement.operands, callee.body.arguments, strict=False):
                reading.typed(name, reading.value(name), taken, f" in @{callee.name}")

        def check_results() -> None:
            results = zip(statement.results, returned, statement.result_types, strict=False)
            for name, value, type_ in results:
                reading.typed(name, value, type_)

        self._check(reading, check_arguments)
        returned = self.read(callee, inner, (*calls, callee.name))
        scope.values |= dict(zip(statement.results, returned, strict=False))
        self._check(reading, check_results)

    def _check(self, reading: Reading, check: Callable[[], None]) -> None:
        """Runs a check on a call or a return. These become nodes only to carry a fault."""
        statement = reading.statement
        try:
            check()
        except InputError as fault:
            where = statement.place, statement.dictionary
            self.nodes.append(
                GraphNode(statement.name, (), (), (), reading.counts, *where, fault, True)
            )


def _node(reading: Reading, function: Function) -> GraphNode | None:
    """The node of one operation, or None if it has nothing to do with tensors."""
    statement, scope = reading.statement, reading.scope
    fault, understood = None, True
    try:
        _read(reading, function)
    except NotUnderstoodError as error:
        remedy = "Give --skip-unknown to leave it out, at no cost."
        fault, understood = statement.error(f"{error} is not understood".lstrip(), remedy), False
    except InputError as error:
        fault = error
    operands = [scope.values[name] for name in statement.operands if name in scope.values]
    if fault:
        # Stand-in steps define its results, so that later operations can still be read and keep
        # their dependencies on earlier ones.
        reading.steps.clear()
        for index in range(len(statement.result_types)):
            reading.layout(operands, reading.declared(next((v.shape for v in operands), ()), index))
    results = [scope.values[name] for name in statement.results if name in scope.values]
    shaped = any(value.name not in scope.scalars for value in (*operands, *results))
    if not (shaped or fault or statement.name.startswith("tosa.")):
        return None
    return GraphNode(
        statement.name,
        tuple(operands),
        tuple(results),
        tuple(reading.steps),
        reading.counts,
        statement.place,
        statement.dictionary,
        fault,
        understood,
    )


def _read(reading: Reading, function: Function) -> None:
    statement = reading.statement
    if function.body.branches and statement.name.startswith("cf.") and "br" in statement.name:
        raise NotUnderstoodError
    reader = _READERS.get(statement.name) or linalg.windowed(statement.name)
    if reader or statement.name in _SINKS:
        _check_types(reading, function)
    if not _touches_tensors(statement, reading.scope):
        is_constant = statement.name in constants.READERS
        (reader if reader and is_constant else constants.scalar)(reading)
    elif reader:
        reader(reading)
    elif statement.name == "func.call":
        if statement.results or "print" not in statement.symbol("callee").lower():
            raise NotUnderstoodError(f"to @{statement.symbol('callee')}, which has no body,")
    elif statement.results or not (statement.name in _SINKS or statement.name.startswith("check.")):
        raise NotUnderstoodError


def _check_types(reading: Reading, function: Function) -> None:
    """Checks operands against their stated types, and returned values against the function's."""
    statement = reading.statement
    for name, type_ in statement.operand_types:
        if type_.kind == "tensor":
            reading.typed(name, reading.value(name), type_)
    if statement.name in _RETURNS:
        for name, type_ in zip(statement.operands, function.returns, strict=False):
            if type_.kind == "tensor":
                reading.typed(name, reading.value(name), type_, f" in the type of @{function.name}")


def _touches_tensors(statement: MlirStatement, scope: Scope) -> bool:
    for inner in walk((statement,)):
        used = (scope.values[name] for name in inner.operands if name in scope.values)
        if any(value.name not in scope.scalars for value in used):
            return True
        if any(type_.kind in ("tensor", "memref") for type_ in inner.result_types):
            return True
    return False
