"""Reading an MLIR file into its functions."""

import os
import re
from collections.abc import Collection, Mapping
from importlib.util import find_spec

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import brief, suggest
from comet_sim.formats.yamlfile import read_text
from comet_sim.frontends.mlir.statements import Function, Module, walk

MAX_MEGABYTES = 64
MAX_OPERATIONS = 200_000


def read_module(path: str | os.PathLike[str]) -> Module:
    place = Place(os.fspath(path))
    if find_spec("xdsl") is None:
        remedy = "Install it with: pip install 'comet-sim[mlir]'"
        raise InputError("reading MLIR needs the xdsl package", place, remedy)
    from comet_sim.frontends.mlir.syntax import parse

    text = read_text(path, MAX_MEGABYTES)
    # Counted by their results, since parsing that many would take minutes.
    if sum(1 for _ in re.finditer(r"\n[ \t]*+%", text)) > MAX_OPERATIONS:
        cause = f"the file has more than the limit of {MAX_OPERATIONS:,} operations"
        raise InputError(cause, place)
    functions: dict[str, Function] = {}
    for statement in walk(parse(text, place.file)):
        if statement.name not in ("func.func", "util.func") or not statement.regions:
            continue
        name, body = statement.symbol("sym_name"), statement.regions[-1]
        # Test files hold several modules, whose functions may share a name.
        if name in functions:
            name = f"{name}:{statement.place.line}"
        if body.statements:
            functions[name] = Function(name, body, statement.place, statement.returns)
    if not functions:
        raise InputError("the file defines no function", place, "It needs a func.func with a body.")
    return Module(text, functions, place)


def named_function(module: Module, name: str) -> Function:
    """The function that the user asked for."""
    found = module.functions.get(name.removeprefix("@"))
    if found is None:
        cause = f"there is no function {brief(name)}"
        raise InputError(cause, module.place, suggest(name, module.functions))
    return found


def whole_number(constants: Mapping[str, object], name: str, place: Place) -> int:
    """A value given with `--set`."""
    try:
        return int(str(constants[name]))
    except ValueError:
        cause = f"{name} is set to {brief(str(constants[name]))}, which is no whole number"
        raise InputError(cause, place) from None


def unused(constants: Collection[str], known: Collection[str], file: str) -> list[str]:
    """A warning for each `--set` that names nothing."""
    return [
        f"--set {name} names nothing in {file}. {suggest(name, known)}"
        for name in constants
        if name not in known
    ]
