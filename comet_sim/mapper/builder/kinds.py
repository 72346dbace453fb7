"""The `type` that a mapping gives each operation."""

from comet_sim.spec.formula import is_contraction, step_type
from comet_sim.spec.problem import Operation

# Parts of names, for problems in COMET's own style, which do not say what they compute.
_HINTS = {
    "exp": "exp",
    "sqrt": "sqrt",
    "div": "div",
    "mul": "mult",
    "scale": "mult",
    "square": "mult",
    "relu": "max",
    "softmax": "softmax",
    "max": "max",
}


def type_of(operation: Operation) -> str:
    if operation.computes:
        return step_type(operation)
    if is_contraction(operation):
        return "gemm"
    name = operation.name.casefold()
    if operation.reduced_dims:
        return "rowmax" if "max" in name else "rowsum"
    return next((kind for hint, kind in _HINTS.items() if hint in name), "add")


def guesses(operations: list[Operation]) -> tuple[str, ...]:
    """A warning that names the operations whose type rests on their name alone."""
    guessed = [
        f"{each.name} as {type_of(each)}"
        for each in operations
        if not each.computes and not is_contraction(each)
    ]
    text = f"some operations have no `computes`, so they are priced by name: {', '.join(guessed)}"
    return (text,) if guessed else ()
