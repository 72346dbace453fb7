"""The tree of a mapping: tiles, with their entries, bindings and children."""

import re
from collections.abc import Sequence
from dataclasses import replace

from comet_sim.errors import InputError
from comet_sim.formats.constants import Constants
from comet_sim.formats.dtypes import read_precision
from comet_sim.formats.mapping.collective import read_collective
from comet_sim.formats.mapping.context import Context
from comet_sim.formats.mapping.dealing import with_dealing
from comet_sim.formats.mapping.step import read_step
from comet_sim.formats.values import Table, Value, brief, match
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Binding, Entry, Node, Step, Tile, walk
from comet_sim.spec.problem import Problem

_TILE, _STEP, _BINDING = "DataMovement_Tile", "Operation", "inter_tile_binding"
_NODE_TYPES = (_TILE, _STEP, _BINDING, "CollectiveOperation")
# COMET matches a binding by substring, and tries these in order.
_BINDINGS: dict[str, Binding] = {
    "seq": "sequential",
    "para": "parallel",
    "pipe": "pipeline",
    "shar": "sharing",
}


def read_mapping(
    value: Value, hardware: Hardware, problem: Problem, constants: Constants, warnings: list[str]
) -> Tile:
    context = Context(hardware, problem, constants, warnings)
    tags = dict.fromkeys((*problem.operations, *_collective_tags(value)))
    with value.table(warnings) as table:
        root = None
        if table.choice("node_type", _NODE_TYPES) == _TILE:
            root = _tile(table, context, tags)
        if root is None or not root.temporal or root.step:
            raise value.error(
                "the root of a mapping must be a temporal tile with tiles under it",
                f"Start with a temporal and a spatial tile whose target is {hardware.root}.",
            )
        pad, remainder = (
            tuple(map(context.dimension, table.items(key))) for key in ("pad", "remainder")
        )
        if both := [dim for dim in pad if dim in remainder]:
            cause = f"{both[0]} is under both `pad` and `remainder`"
            raise table["remainder"].error(cause, "Its last tile is either padded or smaller.")
        root = replace(root, pad=pad, remainder=remainder)
        # COMET's check knows only whole tiles, one for each instance.
        uneven = any(isinstance(node, Tile) and node.uneven_keys for node in walk(root))
        live = table.choice("fit", ("comet", "live"), "comet") == "live"
        keep = dict.fromkeys(item.choice(context.tensors, "tensor") for item in table.items("keep"))
        return replace(root, fit_live=live or uneven, keep=tuple(keep))


def _collective_tags(value: Value) -> list[str]:
    """The tags of all collectives, read in advance since a tile names those beneath it."""
    table = value.table([])
    if "in_tensor" in table and "tag" in table:
        return [table.text("tag")]
    return [tag for child in table.items("subtree") for tag in _collective_tags(child)]


def _tile(table: Table, context: Context, tags: dict[str, None]) -> Tile:
    number = context.nodes
    context.nodes += 1
    temporal = table.choice("type", ("temporal", "spatial")) == "temporal"
    if temporal and table.text("type") != "temporal":
        context.warn_once(table, f"COMET would take `type: {table.text('type')}` as spatial")
    count = len(table["tensors"].items())
    if not count:
        raise table["tensors"].error("this tile lists no tensor", "List at least one.")
    factors, constants = _factors(table["factors"], context, count)
    if temporal and len(factors[0]) > 1:
        cause = f"a temporal tile has one string of factors, but this one has {len(factors[0])}"
        raise table["factors"].error(cause, "Join them, or make the tile spatial.")
    entries = _entries(table, context, tags, factors)
    permutation = _permutation(table, context, list(factors[0][0]), temporal)
    children, bindings = _children(table, context, tags, entries)
    tile = Tile(
        number, temporal, entries, permutation, children, bindings, (), constants, table.place
    )
    _check_levels(tile, context.hardware)
    return with_dealing(tile, table, context)


def _column(table: Table, key: str, count: int) -> Sequence[Value]:
    """The values of `key`, one for each tensor of the tile. A lone value applies to all."""
    value = table[key]
    if not value.is_list:
        return [value] * count
    if len(value.items()) != count:
        cause = f"{key} has {len(value.items())} items, but the tile lists {count} tensors"
        raise value.error(cause, "Give one item for each tensor, in the same order.")
    return value.items()


def _entries(
    table: Table, context: Context, tags: dict[str, None], factors: list[list[dict[str, int]]]
) -> tuple[Entry, ...]:
    count = len(factors)
    tensors = [item.choice(context.tensors, "tensor") for item in table["tensors"].items()]
    served = [item.choice(tags, "operation or tag") for item in _column(table, "tag", count)]
    targets, children = (
        [item.choice(context.levels, "level") for item in _column(table, key, count)]
        for key in ("target", "child")
    )
    if "precision" in table:
        dtypes = [read_precision(item) for item in _column(table, "precision", count)]
    else:
        dtypes = [context.default_precision(table)] * count
    rmw, _ = (
        [item.flag() for item in _column(table, key, count)] if key in table else [False] * count
        for key in ("rmw", "wb_output")
    )
    for tensor, tag in zip(tensors, served, strict=True):
        operation = context.problem.operations.get(tag)
        if operation and tensor not in operation.tensors:
            table.warn(f"{tensor} is tagged {tag}, which does not use it, so it is not moved here")
    strings = map(tuple, factors)
    return tuple(map(Entry, tensors, served, targets, children, dtypes, strings, rmw))


def _factors(
    value: Value, context: Context, count: int
) -> tuple[list[list[dict[str, int]]], dict[str, dict[str, int]]]:
    """For each entry, its factors in each string; and the constants used, by dimension."""
    factors: list[list[dict[str, int]]] = [[] for _ in range(count)]
    constants: dict[str, dict[str, int]] = {}
    for string in value.items() or [value.holding("")]:
        for own in factors:
            own.append({})
        for dim, given in context.assignments(string, "M=[2,2,2] N=[1,4,4]").items():
            tokens = [given] * count if isinstance(given, str) else given
            if len(tokens) != count:
                cause = f"{dim} has {len(tokens)} factors, but the tile lists {count} tensors"
                raise string.error(cause, "Give one factor for each tensor, in the same order.")
            for own, token in zip(factors, tokens, strict=True):
                own[-1][dim] = context.constants.integer(token, string)
                if name := context.constants.name(token):
                    constants.setdefault(dim, {})[name] = own[-1][dim]
    return factors, constants


def _permutation(
    table: Table, context: Context, dims: list[str], temporal: bool
) -> tuple[str, ...]:
    if not temporal and "permutation" not in table:
        return tuple(dims)
    given = table["permutation"]
    value = given if given.is_list else context.letters(given)
    words = [word for item in value.items() for word in re.findall(r"[^\s,]+", item.text())]
    if len(words) == 1 and not match(words[0], context.problem.sizes):
        if value is given and not all(match(letter, context.problem.sizes) for letter in words[0]):
            raise given.error(
                f"the permutation {brief(words[0])} is neither a defined constant nor made of "
                f"the dimensions {', '.join(context.problem.sizes)}",
                "Define it under `const`, or write the dimensions, innermost first.",
            )
        words = list(words[0])
    order = tuple(context.dimension(value.holding(word)) for word in words)
    if len(set(order)) < len(order) or not set(order) >= set(dims):
        named = "" if value is given else f" ({given.text()})"
        raise given.error(
            f"the permutation {brief(' '.join(order))}{named} must name each of "
            f"{', '.join(dims)} once",
            "List the dimensions of the factors, innermost first.",
        )
    return order


def _children(
    table: Table, context: Context, tags: dict[str, None], entries: tuple[Entry, ...]
) -> tuple[tuple[Node, ...], tuple[Binding, ...]]:
    children: list[Node] = []
    bindings: list[Binding] = []
    layout = []
    for item in table["subtree"].items():
        with item.called("this node").table(context.warnings) as node:
            kind = node.choice("node_type", _NODE_TYPES)
            layout.append("binding" if kind == _BINDING else "node")
            if kind == _TILE:
                children.append(_tile(node, context, tags))
                continue
            if kind == _BINDING:
                bindings.append(_binding(node["binding"]))
            elif kind == _STEP:
                children.append(read_step(node, context, entries))
            else:
                children.append(read_collective(node, context))
            context.nodes += 1
    wanted = ["binding", "node"] * (len(children) - 1) + ["node"]
    if layout != wanted:
        raise table["subtree"].error(
            f"this subtree is laid out as [{', '.join(layout)}]",
            f"A binding joins the next two nodes, so write [{', '.join(wanted)}].",
        )
    return tuple(children), tuple(bindings)


def _binding(value: Value) -> Binding:
    for part, binding in _BINDINGS.items():
        if part in value.text().lower():
            return binding
    return value.choice(tuple(_BINDINGS.values()))


def _check_levels(tile: Tile, hardware: Hardware) -> None:
    """Refuses a tile whose targets and children do not fit the hardware's hierarchy."""

    def refuse(cause: str, remedy: str) -> InputError:
        return InputError(cause, tile.place, remedy)

    if any(isinstance(child, Step) for child in tile.children):
        if len(tile.children) > 1 or not tile.temporal:
            cause = "an operation must be the only child of a temporal tile"
            raise refuse(cause, "Put it under a temporal tile of its own.")
        if len({entry.child for entry in tile.entries}) > 1:
            raise refuse("this leaf names several children", "Name one compute unit throughout.")
    below = {e.target for child in tile.children if isinstance(child, Tile) for e in child.entries}
    for entry in tile.entries:
        target, child = entry.target, entry.child
        if CHIPS in (target, child):
            if tile.temporal or target != CHIPS or child not in (CHIPS, hardware.root):
                cause = f"`{CHIPS}` can only be the target of a spatial tile"
                raise refuse(cause, f"The child of that tile is {hardware.root}.")
        elif hardware.levels[target].is_compute:
            raise refuse(f"the target {target} is a compute unit", "Name the memory that feeds it.")
        elif (target, child) not in hardware.connections:
            # Any other temporal tile only supplies loop counts to its spatial children.
            moves = not tile.temporal or tile.step or (child != target and child in below)
            if moves:
                linked = ", ".join(c for parent, c in hardware.connections if parent == target)
                cause = (
                    f"{entry.tensor} moves between {target} and {child}, which are not connected"
                )
                raise refuse(cause, f"The children of {target} are: {linked or 'none'}.")
