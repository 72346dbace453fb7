"""Counts the operations of a model, and draws how they depend on each other and fuse."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from comet_sim.cli.options import assignments, print_json, warn
from comet_sim.errors import SIMULATE_INSTEAD, InputError, Place
from comet_sim.files import replacing
from comet_sim.formats.shipped import find, shipped
from comet_sim.frontends.graph import ModelGraph, skipped
from comet_sim.frontends.grouping.groups import group
from comet_sim.frontends.mlir.source import read_module
from comet_sim.frontends.mlir.tosa.read import read_model
from comet_sim.loading.model_file import is_onnx, obstacles, read_graph
from comet_sim.views.annotated_mlir import annotated
from comet_sim.views.plots.graph import graph_dot
from comet_sim.views.readable import plain
from comet_sim.views.text.graph import graph_json, graph_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .onnx or .mlir file, or the name of a shipped model")
    add("--function", metavar="NAME", help="default: the one with the most work")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="give a dynamic size")
    add("--no-fuse", action="store_true", help="make each operation a group of its own")
    add("--skip-unknown", action="store_true", help="let unknown operations count as nothing")
    add("--dot", type=Path, metavar="FILE", help="write the graph, for Graphviz")
    add("--annotate", type=Path, metavar="FILE", help="write the MLIR with the counts in it")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    models = {name: path for name, path in shipped("workloads").items() if path.suffix == ".mlir"}
    model = find(args.model, models, "model")
    if model.suffix.lower() == ".pto":
        raise InputError("a kernel has no graph of tensors", Place(args.model), SIMULATE_INSTEAD)
    if args.dot and args.dot.resolve() in (p.resolve() for p in (model, args.annotate) if p):
        written = "model" if is_onnx(model) else "MLIR"
        raise InputError(f"the graph would overwrite the {written}", Place(str(args.dot)))
    graphs: Sequence[ModelGraph] = ()
    unused: Sequence[str]
    if not is_onnx(model):
        module = read_module(model)
        graph, graphs, unused = read_model(module, assignments(args.set), args.function)
    elif args.annotate or args.function:
        raise InputError("--annotate and --function are only for a .mlir file", Place(args.model))
    else:
        graph, unused = read_graph(model, assignments(args.set))
    warnings = [*unused, *skipped(graph, args.skip_unknown), *obstacles(graph)]
    warn(warnings)
    groups = {found.name: found.nodes for found in group(graph, not args.no_fuse)}
    if args.dot:
        _write(args.dot, graph_dot(graph, groups))
    if args.annotate:
        _write(args.annotate, annotated(module.text, (*graphs, graph)))
    if args.json:
        print_json({**graph_json(graph, groups), "warnings": warnings})
    else:
        print(graph_table(graph, groups))
        if others := [g.function for g in graphs if g is not graph]:
            print(f"\nFor the other functions, give --function: {plain(', '.join(others))}")
    return 0


def _write(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
