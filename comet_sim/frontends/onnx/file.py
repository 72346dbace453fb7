"""Opening an ONNX file. Weights that lie in other files are never opened."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from comet_sim.errors import InputError, Place

if TYPE_CHECKING:
    from onnx import ModelProto

MAX_NODES = 200_000
# The limit of Protocol Buffers, in which the format is written.
MAX_BYTES = 2**31
# A model starts with the tag of its `ir_version`.
_FIRST_BYTE = b"\x08"
_EXPORT = "Export the model again, as with torch.onnx.export."


def open_model(path: Path) -> ModelProto:
    """The model in a file, with the calls of its own functions replaced by their bodies."""
    place = Place(str(path))
    if find_spec("onnx") is None:
        remedy = "Install it with: pip install 'comet-sim[onnx]'"
        raise InputError("reading ONNX needs the onnx package", place, remedy)
    model = _parsed(path, place)
    if model.functions:
        from onnx.checker import ValidationError
        from onnx.inliner import inline_local_functions

        try:
            model = inline_local_functions(model)
        except (RuntimeError, ValidationError) as error:
            raise InputError(f"the model's functions cannot be inlined: {error}", place) from None
    if len(model.graph.node) > MAX_NODES:
        raise InputError(f"the model has more than the limit of {MAX_NODES:,} nodes", place)
    return model


def _parsed(path: Path, place: Place) -> ModelProto:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
    from onnx import ModelProto

    try:
        if path.stat().st_size > MAX_BYTES:
            remedy = "Save the model with its weights as external data."
            raise InputError("the file is over ONNX's limit of 2 GiB", place, remedy)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}", place) from None
    if not data:
        raise InputError("the file is empty", place, _EXPORT)
    if data.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, and not the model", place, "Run git lfs pull.")
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        model.Clear()
    # The operator sets follow the graph, so a file that is cut between two fields lacks them.
    if model.HasField("graph") and model.opset_import and _names_are_text(model):
        return model
    if data.startswith(_FIRST_BYTE):
        cause = f"this ONNX model is truncated or damaged (the file has {len(data):,} bytes)"
        raise InputError(cause, place, "Copy or export it again.")
    raise InputError("this is not an ONNX model", place, _EXPORT)


def _names_are_text(model: ModelProto) -> bool:
    """Protocol Buffers gives bytes for a name that damage has left as invalid UTF-8."""
    graph = model.graph
    infos = (*graph.input, *graph.output, *graph.value_info)
    names = [graph.name, *(info.name for info in infos)]
    names += [dim.dim_param for info in infos for dim in info.type.tensor_type.shape.dim]
    return all(isinstance(name, str) for name in names)
