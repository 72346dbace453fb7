"""A mapping for a problem: from a table of tuned ones if it is there, or else by the heuristic."""

from contextlib import suppress
from os import PathLike
from typing import Any, NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.mapper.builder.choice import Choice
from comet_sim.mapper.builder.kinds import guesses
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.tiles import Tiles
from comet_sim.mapper.builder.traffic import traffic
from comet_sim.mapper.builder.tuned import find_entry, shipped_table
from comet_sim.plan.build import plan
from comet_sim.plan.root import root_need
from comet_sim.spec.collective import AUTO
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Problem


class Built(NamedTuple):
    workload: Workload
    choice: Choice
    # "table" or "heuristic".
    source: str
    note: str
    warnings: tuple[str, ...]
    # The problem and the mapping, as a file would hold them.
    document: dict[str, Any]


def build(
    hardware: Hardware,
    problem: Problem,
    settings: Settings | None = None,
    tuned: str | PathLike[str] | None = None,
) -> Built:
    return build_in(Space(hardware, problem, settings), tuned)


def build_whole(space: Space, tuned: str | PathLike[str] | None = None) -> tuple[Built, int]:
    """For a problem that is all of a job: its mapping, and the bytes of root memory that it needs.

    If the quickest dataflow passes more through the root than that holds, one that fuses is taken.
    """
    built = build_in(space, tuned)
    try:
        return built, root_need(space.hardware, built.workload)
    except InputError:
        for dataflow in ("fused", "flash") if space.settings.dataflow == AUTO else ():
            with suppress(InputError):
                choice, workload = space.best(dataflow)
                root_bytes = root_need(space.hardware, workload)
                note = _note(space, choice, "the heuristic")
                note += f", fused to fit {space.hardware.root}"
                document = space.document(choice)
                fused = Built(workload, choice, "heuristic", note, built.warnings, document)
                return fused, root_bytes
        raise


def build_in(space: Space, tuned: str | PathLike[str] | None = None) -> Built:
    warnings = list(guesses(list(space.problem.operations.values())))
    tables = [(tuned, f"the tuned table {tuned}")] if tuned else []

    def built(choice: Choice, source: str, name: str) -> Built:
        note, document = _note(space, choice, name), space.document(choice)
        return Built(space.workload(choice), choice, source, note, tuple(warnings), document)

    for path, name in (*tables, (shipped_table(), "the shipped tuned table")):
        if found := find_entry(path, space, warnings):
            choice, place = found
            try:
                plan(space.hardware, space.workload(choice))
                return built(choice, "table", name)
            except InputError as error:
                warnings.append(f"{place}: this entry is passed over, since {error.cause}")
    return built(space.best(space.settings.dataflow)[0], "heuristic", "the heuristic")


def _note(space: Space, choice: Choice, source: str) -> str:
    note = f"mapping from {source}, dataflow {choice.dataflow}"
    if choice.stages[1:]:
        kinds = list(dict.fromkeys(stage.dataflow for stage in choice.stages))
        note += f" in {len(choice.stages)} stages"
        note += "" if kinds == [choice.dataflow] else f" ({', '.join(kinds)})"
    if space.hardware.chips == 1:
        return note
    splits = [" x ".join(f"{d}={f}" for d, f in split.items()) for split in space.sharding.splits]
    if not any(splits):
        return f"{note}, on one chip, since no dimension can be split over several"
    note += f", {space.sharding.parallel}-parallel over chips ({', '.join(splits[::-1])})"
    rounds = [
        Tiles(space.group(stage), stage).rounds(exchange)
        for stage in choice.stages
        for exchange in traffic(space.group(stage), stage).exchanges
        if not exchange.depth
    ]
    if not rounds:
        return note
    if not space.settings.overlap:
        return f"{note}, collectives not overlapped"
    if max(rounds) == 1:
        return f"{note}, collectives not overlapped, since one piece is estimated to be quickest"
    return f"{note}, collectives overlapped in up to {max(rounds)} pieces"
