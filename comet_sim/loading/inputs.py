"""What a user gave, and how the parts combine into one set of top-level keys and constants."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from comet_sim.errors import InputError, Place, located
from comet_sim.formats.constants import Constants
from comet_sim.formats.quantities import without_units
from comet_sim.formats.settings import TOP_FIGURES, apply_setting, is_figure, units_with_fidelity
from comet_sim.formats.values import UNUSED_CONSTANT, Override, Table, Value, brief, match, nearest
from comet_sim.formats.yamlfile import from_data, merge, parse
from comet_sim.loading.documents import Document
from comet_sim.loading.readers import ReaderOptions

HARDWARE_KEYS = ("ComputeTiles", "MemoryTypes", "Hierarchy", "Chips", *TOP_FIGURES)
WORK_KEYS = ("problem", "mapping", "scenario")
# Read by `search` and `sweep`, or written by them.
_OTHER_KEYS = ("mapping_constraints", "sweep", "format")


@dataclass(frozen=True)
class Inputs:
    """The arguments of `load`, with the files read."""

    files: tuple[Document, ...] = ()
    arch: Document | None = None
    workload: Document | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    chips: Any = None
    topology: str | None = None
    tuned: str | None = None
    reading: ReaderOptions = field(default_factory=ReaderOptions)

    @property
    def documents(self) -> list[Document]:
        return [each for each in (self.arch, self.workload, *self.files) if each]


class Combined:
    """The top-level keys of all inputs, with the settings applied, and their constants."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.warnings = [text for each in inputs.documents for text in each.warnings]
        self.set_constants = {
            name: _setting(name, value)
            for name, value in inputs.overrides.items()
            if not is_figure(name)
        }
        own = self._own_tops()
        given = merge(map(_constants_of, own))
        self.constants = Constants(overlaid(dict(given.entries()), self.set_constants))
        top = merge(without(each, ["const", "format"]) for each in own)
        top = self._at_fidelity(top)
        if inputs.workload and inputs.workload.top:
            top = self._with_workload(top, inputs.workload)
        for name, value in inputs.overrides.items():
            if is_figure(name):
                top = apply_setting(top, name, _setting(name, value), self.warnings)
        self.top = Table(without_units(top, HARDWARE_KEYS), self.warnings)
        self.top.ignore(*HARDWARE_KEYS, *WORK_KEYS, *_OTHER_KEYS, "const")

    def _own_tops(self) -> list[Value]:
        """The top-level keys of every input but the workload.

        A mapping saved by `build` or `search` comes with its problem, which the builder may have
        rewritten. That problem then replaces one given in another file.
        """
        files = [each for each in (self.inputs.arch, *self.inputs.files) if each]
        saved = next((f for f in files if all(map(f.has, ("format", "problem", "mapping")))), None)
        tops = []
        for file in files:
            top = file.top
            if top and saved and file.has("problem") and not file.has("mapping"):
                text = f"this problem is ignored, since {saved.name} has its own"
                self.warnings.append(located(text, top.table([])["problem"].place))
                top = without(top, ["problem"])
            tops += [top] if top else []
        return tops

    def _at_fidelity(self, top: Value) -> Value:
        """Moves the constant `fidelity` into the units that have one, whatever the workload."""
        values = dict(self.constants.values)
        name = match("fidelity", values)
        units = units_with_fidelity(top) if name else []
        if name is None or not units:
            return top
        fidelity = Override(*values.pop(name))
        self.constants = Constants(values)
        self.set_constants = {k: v for k, v in self.set_constants.items() if match(k, values)}
        if fidelity.content is not None and fidelity.text():
            for unit in units:
                top = apply_setting(top, f"ComputeTiles.{unit}.fidelity", fidelity, self.warnings)
        return top

    def _with_workload(self, top: Value, workload: Document) -> Value:
        """A workload's constants and mapping are defaults, which other inputs may replace."""
        assert workload.top is not None
        own = top.table([])
        document, values = workload.top, dict(self.constants.values)
        taken: dict[str, Value] = {}
        if workload.shipped and workload.has("problem"):
            from comet_sim.formats.builder_settings import SETTING_NAMES
            from comet_sim.frontends.catalog import workload_document

            # The catalog refuses other names, which are right only if something else may use them.
            known = workload_document(workload.shipped, {})["const"]
            alone = "mapping" not in own and "scenario" not in own
            given = {name: value for name, value in values.items() if alone or match(name, known)}
            document = from_data(workload_document(workload.shipped, given), workload.name)
            taken = {name: values.pop(name) for name in given if not match(name, SETTING_NAMES)}
        self.constants = Constants(overlaid(dict(_constants_of(document).entries()), values))
        self.constants.used.update(taken)
        replaced = [key for key in ("problem", "mapping") if key in own and "mapping" in own]
        return merge([without(document, ["const", "format", *replaced]), top])

    def misspelling_of(self, key: str) -> str:
        """Points to a likely misspelling of a missing top-level key, for the error message."""
        written = dict(self.top.value.entries())
        close = nearest(key, written, cutoff=0.75)
        return f" (see {brief(close)} at {written[close].place})" if close else ""

    def warn_of_unused(self) -> None:
        self.top.warn_unknown()
        used = {name.casefold() for name in self.constants.used}
        for name, setting in self.set_constants.items():
            if name.casefold() not in used:
                hint = self.constants.hint(name)
                self.top.warn(f"{UNUSED_CONSTANT} {name}{hint}", setting.place)


def without(top: Value, keys: Iterable[str]) -> Value:
    dropped = {key.casefold() for key in keys}
    return top.holding({k: v for k, v in top.entries() if k.casefold() not in dropped})


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Both merged. Where they share a name, in any letter case, the value of `over` wins."""
    return {**under, **{match(name, under) or name: value for name, value in over.items()}}


def _constants_of(top: Value) -> Value:
    table = top.table([])
    if table.integer("format", 1) != 1:
        cause = f"this file has format {table.text('format')}, but only 1 is known"
        raise table["format"].error(cause, "Install a newer comet-sim.")
    return table.get("const") or top.holding(None)


def _setting(name: object, value: object) -> Override:
    if not isinstance(name, str):
        raise InputError(f"the name of a constant must be a string, not {name!r}")
    if isinstance(value, Value):
        return Override(value.content, value.place, name)
    where = f"--set {name}"
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = parse(f"value: {value}", where).plain()["value"]
    return Override(from_data(value, where).content, Place(where), name)
