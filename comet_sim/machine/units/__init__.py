"""The kinds of compute unit, one to a file. `spec/unit.py` has the interface that they share."""

from importlib import import_module

from comet_sim.spec.unit import UnitType

# The file and the class of each kind. A new kind needs a line here, and no other change.
_CLASSES = {
    "systolic_array": "SystolicArray",
    "tensor_core": "TensorCore",
    "vector": "VectorUnit",
    "gemm": "GemmUnit",
    "integer_mac": "IntegerMac",
    "mac": "Mac",
}

_kinds = [getattr(import_module(f"{__name__}.{file}"), name) for file, name in _CLASSES.items()]
# By the `name` that a hardware file gives under `ComputeTiles`.
KINDS: dict[str, type[UnitType]] = {kind.model: kind for kind in _kinds}
