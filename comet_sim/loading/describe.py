"""What `show` says: the shipped files, and the figures of one piece of hardware or workload."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from comet_sim.errors import InputError, Place
from comet_sim.formats.shipped import find, models, shipped, summary
from comet_sim.loading.documents import (
    Document,
    read_arch,
    read_document,
    read_workload,
    workload_names,
)
from comet_sim.loading.hardware import hardware_of
from comet_sim.loading.inputs import Combined, Inputs
from comet_sim.loading.readers import coded_workloads
from comet_sim.loading.work import problem_of, settings_of
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.problem import Operation, Problem
from comet_sim.views.text.hardware import hardware_figures

Json = dict[str, Any]

# Where a workload is described with no hardware named.
_USUAL_ARCH = "edge"


def listing() -> Json:
    from comet_sim.frontends.catalog import WORKLOADS

    stated = WORKLOADS | {name: reader.summary for name, reader in coded_workloads().items()}
    files = shipped("workloads").items()
    others = {name: summary(path) for name, path in files if name not in stated}
    return {
        "hardware": {name: summary(path) for name, path in shipped("hw_models").items()},
        "workloads": stated | others,
        "models": {name: summary(path) for name, path in models().items()},
    }


def describe(name: str, arch: str | None, options: Inputs) -> Json:
    """The figures of hardware where `name` holds any, and otherwise of a workload on `arch`."""
    workloads = workload_names()
    path = find(name, shipped("hw_models") | workloads, "hardware or workload")
    document = read_workload(name) if path in workloads.values() else _read(path)
    if document.kind == "config":
        from comet_sim.loading.transformer.job import describe_model

        constants = Combined(replace(options, arch=read_arch(arch) if arch else None)).constants
        return describe_model(document.name, constants.values)
    if document.kind == "onnx":
        from comet_sim.loading.model_file import describe_onnx

        constants = Combined(replace(options, arch=read_arch(arch) if arch else None)).constants
        return describe_onnx(path, constants.scalars())
    if document.top is None:
        return {"name": path.stem, "summary": summary(path), "text": document.shown()}
    own_network = "network" in document.top.table([]).table("scenario")
    if document.has("Hierarchy") or (own_network and not document.shipped):
        if arch:
            raise InputError("show describes one machine at a time", remedy="Leave out --arch.")
        given = Combined(replace(options, arch=document))
        found = hardware_figures(hardware_of(given))
    else:
        given = Combined(replace(options, workload=document, arch=read_arch(arch or _USUAL_ARCH)))
        found = _workload(given, document)
    given.warn_of_unused()
    return found | {"warnings": list(dict.fromkeys(given.warnings))}


def _read(path: Path) -> Document:
    """A file that holds a model, or else one that may describe hardware."""
    document = read_document(path, str(path))
    return document if document.top or document.kind in ("config", "onnx") else read_arch(path)


def _workload(given: Combined, document: Document) -> Json:
    if not document.shipped and "problem" not in given.top:
        slip = Combined(Inputs(arch=document)).misspelling_of("Hierarchy")
        cause = f"this file holds no hardware and no problem{slip}"
        raise InputError(cause, Place(document.name), "To check a mapping, use `estimate`.")
    name = document.shipped or document.name
    found: Json = {
        "name": name,
        "summary": listing()["workloads"].get(name, ""),
        "constants": given.constants.scalars(),
    }
    if "problem" in given.top:
        problem = problem_of(given)
        operations = problem.operations.values()
        found |= {
            "dimensions": dict(problem.sizes),
            "macs": sum(problem.points(each) for each in operations if is_contraction(each)),
            "operations": [_operation(problem, each) for each in operations],
            "dataflows": [] if "mapping" in given.top else _dataflows(given, problem),
        }
    given.constants.used.update(found["constants"] if document.shipped else ())
    return found


def _dataflows(given: Combined, problem: Problem) -> list[str]:
    from comet_sim.mapper.builder.space import Space

    return Space(hardware_of(given), problem, settings_of(given)).dataflows()


def _operation(problem: Problem, operation: Operation) -> Json:
    return {
        "name": operation.name,
        "inputs": {name: list(operation.tensors[name].dims) for name in operation.inputs},
        "output": operation.output,
        "output_dimensions": list(operation.tensors[operation.output].dims),
        "computes": operation.computes,
        "points": problem.points(operation),
    }
