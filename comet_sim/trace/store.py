"""A run in one NumPy archive: arrays for what is long, JSON for the rest, and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from comet_sim.errors import InputError, Place
from comet_sim.machine.model import Resource
from comet_sim.program.instructions import Label, Members, MemberSize, Stream
from comet_sim.program.program import LoopNest, Pick, SingleBuffer
from comet_sim.trace.model import Merging, Occupancy, Repeats, Rows, Task, Totals, Trace
from comet_sim.trace.setting import AccessEnergy, Drawing, Instance, Setting

# Format 1 has no classes of instances.
FORMAT = 2
MOST_UNPACKED_BYTES = 2 << 30
_TABLES: dict[str, Any] = {
    "rows": Rows,
    "repeats": Repeats,
    "occupancy": Occupancy,
    "totals": Totals,
    # Only where the timeline was cut.
    "path_rows": Rows,
    # Only where instances were merged.
    "merging": Merging,
}
_RECORDS: dict[str, Any] = {
    "resources": Resource,
    "memories": Instance,
    "units": Instance,
    "drawings": Drawing,
    "picks": Pick,
    "nests": LoopNest,
    "single_buffers": SingleBuffer,
}
_AGAIN = "Write it again with `comet-sim run --out DIR`."


def save(path: Path, trace: Trace, setting: Setting) -> None:
    arrays = {
        f"{name}.{column.name}": getattr(getattr(trace, name), column.name)
        for name, table in _TABLES.items()
        if getattr(trace, name) is not None
        for column in fields(table)
    }
    labels = {label: number for number, label in enumerate({t.label: 0 for t in trace.tasks})}
    classes = {found: n for n, found in enumerate({t.members: 0 for t in trace.tasks if t.members})}
    numbered = {
        "label": [labels[task.label] for task in trace.tasks],
        "members": [task.members and classes[task.members] for task in trace.tasks],
    }
    described = {
        "trace": {key: value for key, value in _fields(trace).items() if key not in _TABLES}
        | {"tasks": _columns(trace.tasks) | numbered},
        "members": _columns(list(classes)),
        "labels": _columns(list(labels)),
        "setting": _fields(setting)
        | {name: _columns(getattr(setting, name)) for name in _RECORDS}
        | {
            "tariffs": {level: tariff._asdict() for level, tariff in setting.tariffs.items()},
            "work_pj": [[*key, price] for key, price in setting.work_pj.items()],
            "useful": [[*key, str(share)] for key, share in setting.useful.items()],
        },
    }
    arrays["format"] = np.array(FORMAT)
    arrays["json"] = np.frombuffer(json.dumps(described, default=dict).encode(), np.uint8)
    # `savez_compressed` has no setting for the level, and its own takes several times as long.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def load(path: Path) -> tuple[Trace, Setting]:
    place = Place(str(path))
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise InputError("this file unpacks to more than 2 GiB", place, _AGAIN)
        with np.load(path, allow_pickle=False) as arrays:
            if (found := int(arrays["format"])) not in range(1, FORMAT + 1):
                cause = f"this run is saved in format {found}, and this version reads 1 to {FORMAT}"
                raise InputError(cause, place, "Open it with the version that wrote it.")
            described = json.loads(arrays["json"].tobytes())
            trace, setting = _trace(described, arrays), _setting(described["setting"])
        _check(trace, setting)
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}", place, _AGAIN) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError):
        raise InputError("this is not a saved run, or it is damaged", place, _AGAIN) from None
    return trace, setting


def _fields(record: Trace | Setting) -> dict[str, Any]:
    return {column.name: getattr(record, column.name) for column in fields(record)}


def _columns(records: Sequence[Any]) -> dict[str, Any]:
    """Named tuples as a list for each field, so that a later version may add fields."""
    if not records:
        return {}
    return dict(zip(records[0]._fields, zip(*records, strict=True), strict=True))


def _records(kind: Any, columns: Mapping[str, Iterable[Any]]) -> tuple[Any, ...]:
    rows = zip(*columns.values(), strict=True)
    return tuple(kind(**dict(zip(columns, map(_frozen, row), strict=True))) for row in rows)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if type(value) is list else value


def _trace(described: dict[str, Any], arrays: Any) -> Trace:
    labels = _records(Label, described["labels"])
    saved = described["trace"]
    tasks = saved.pop("tasks")
    tasks["label"] = [labels[number] for number in tasks["label"]]
    if "members" in tasks:
        classes = list(map(_with_sizes, _records(Members, described["members"])))
        tasks["members"] = [None if n is None else classes[n] for n in tasks["members"]]
    # Format 1 wrote out the copies that this counts.
    saved.pop("copied_clusters", None)
    tasks["streams"] = [[Stream(*one) for one in streams] for streams in tasks.get("streams", ())]
    tables = {
        name: table(*(arrays[f"{name}.{column.name}"] for column in fields(table)))
        for name, table in _TABLES.items()
        if name not in ("path_rows", "merging") or f"{name}.{fields(table)[0].name}" in arrays
    }
    rest = {key: _frozen(value) for key, value in saved.items()}
    return Trace(tasks=_records(Task, tasks), **tables, **rest)


def _with_sizes(members: Members) -> Members:
    sizes = (MemberSize(*each) for each in members.sizes)
    typed = (s._replace(streams=tuple(Stream(*one) for one in s.streams)) for s in sizes)
    return members._replace(sizes=tuple(typed))


def _setting(saved: dict[str, Any]) -> Setting:
    found = {key: _frozen(value) for key, value in saved.items()}
    found |= {name: _records(kind, saved[name]) for name, kind in _RECORDS.items() if name in saved}
    found["tariffs"] = {level: AccessEnergy(**tariff) for level, tariff in saved["tariffs"].items()}
    found["work_pj"] = {(level, op_type): price for level, op_type, price in saved["work_pj"]}
    found["useful"] = {(group, name): Fraction(share) for group, name, share in saved["useful"]}
    return Setting(**found)


def _check(trace: Trace, setting: Setting) -> None:
    """Refuses columns that do not belong together, which a report would trip over or loop on."""
    rows = trace.rows.followed_by(trace.path_rows) if trace.path_rows else trace.rows
    sound = (
        len({len(getattr(rows, column.name)) for column in fields(rows)}) == 1
        and len(trace.totals.executions) == len(trace.tasks)
        and (trace.merging is not None or not any(task.members for task in trace.tasks))
        and trace.last_row < len(rows.task)
        and (rows.task < len(trace.tasks)).all()
        and (rows.limit < len(setting.resources)).all()
        and (rows.cause < np.arange(len(rows.cause))).all()
    )
    if not sound:
        raise ValueError
