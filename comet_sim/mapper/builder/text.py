"""Problems as dictionaries, and documents as readable YAML."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any

import yaml

from comet_sim.spec.problem import Carry, Operation, Problem


def problem_dict(problem: Problem) -> dict[str, Any]:
    return {
        "io": {"ins": ", ".join(problem.inputs), "outs": ", ".join(problem.outputs)},
        "dimensions": list(problem.sizes),
        "instance": dict(problem.sizes),
        "operations": [_operation_dict(op, problem.sizes) for op in problem.operations.values()],
    }


def _operation_dict(operation: Operation, sizes: Mapping[str, int]) -> dict[str, Any]:
    optional = {
        "computes": operation.computes,
        "carry": operation.carry and _carry_dict(operation.carry),
        "causal": operation.causal and {k: v for k, v in vars(operation.causal).items() if v},
    }
    return {
        "name": operation.name,
        **{key: value for key, value in optional.items() if value},
        "ins": ", ".join(operation.inputs),
        "out": operation.output,
        "dimensions": list(operation.declared_dims),
        "tensors": [
            {"name": name, "projection": [[[str(axis)]] for axis in tensor.axes]}
            | ({"shape": list(tensor.shape(sizes))} if tensor.windows else {})
            | ({"read-write": True} if name == operation.output else {})
            for name, tensor in operation.tensors.items()
        ],
    }


def _carry_dict(carry: Carry) -> dict[str, Any]:
    """JSON has no infinity, so that is written as the text which the problem reader takes."""
    initial = carry.initial
    return {"over": carry.over, "initial": initial if isfinite(initial) else str(initial)}


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Iterable[Any]) -> yaml.SequenceNode:
        """Lists of names on one line, and nodes and factor strings on a line each."""
        long = any(isinstance(item, dict) or "=" in str(item) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=not long)


_Dumper.add_representer(list, _Dumper.represent_list)


def document_text(document: Mapping[str, Any], comment: str = "") -> str:
    head = "".join(f"# {line}\n" for line in comment.splitlines())
    options: dict[str, Any] = {"sort_keys": False, "width": 1000, "allow_unicode": True}
    return head + str(yaml.dump(dict(document), Dumper=_Dumper, **options))
