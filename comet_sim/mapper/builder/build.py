"""A mapping for a problem: from a table of tuned ones if it is there, or else by the mapper."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import prod
from os import PathLike
from typing import Any, NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.mapper.builder.choice import FLASH_DECODING, Choice
from comet_sim.mapper.builder.cost import rounds_of
from comet_sim.mapper.builder.kinds import guesses
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.traffic import traffic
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
    # The sum of its stages' times: each simulated alone or estimated.
    cycles: float
    # How many parts each dimension has over the chips.
    chip_split: Mapping[str, int]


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
    built = build_in(space, tuned, whole=True)
    if (choice := space.with_keeping_tried(built.choice, built.cycles)) != built.choice:
        workload, document = space.workload(choice), space.document(choice)
        built = built._replace(choice=choice, workload=workload, document=document)
    try:
        return built, root_need(space.hardware, built.workload)
    except InputError:
        for dataflow in ("fused", "flash") if space.settings.dataflow == AUTO else ():
            with suppress(InputError):
                choice, cycles = space.best(dataflow)
                fused = _built(space, choice, cycles, "the heuristic", built.warnings)
                note = f"{fused.note}, fused to fit {space.hardware.root}"
                return fused._replace(note=note), root_need(space.hardware, fused.workload)
        raise


def build_in(
    space: Space, tuned: str | PathLike[str] | None = None, *, whole: bool = False
) -> Built:
    """`whole` says that the problem is all of a job."""
    warnings = list(guesses(list(space.problem.operations.values())))
    found = None
    if tuned:
        from comet_sim.mapper.builder.tuned import find_entry

        found = find_entry(tuned, space, warnings)
    if found:
        choice, place = found
        try:
            plan(space.hardware, space.workload(choice))
        except InputError as error:
            warnings.append(f"{place}: this entry is passed over, since {error.cause}")
        else:
            cycles, name = space.estimated_cycles(choice), f"the tuned table {tuned}"
            return _built(space, choice, cycles, name, warnings)._replace(source="table")
    choose = space.best_as_a_whole if whole else space.best
    best = _built(space, *choose(space.settings.dataflow), "the heuristic", warnings)
    pinned = any(group.tile_pins for group, _ in space.stages(best.choice))
    if (space.settings.query_tile or space.settings.key_tile) and not pinned:
        warnings.append("query_tile and key_tile have no effect, since no stage is FlashAttention")
    return best._replace(warnings=tuple(warnings))


def _built(
    space: Space, choice: Choice, cycles: float, source: str, warnings: Iterable[str]
) -> Built:
    note, document = _note(space, choice, source), space.document(choice)
    workload, split = space.workload(choice), choice.sharding.parts
    return Built(workload, choice, "heuristic", note, tuple(warnings), document, cycles, split)


def _note(space: Space, choice: Choice, source: str) -> str:
    note = f"mapping from {source}, dataflow {choice.dataflow}"
    if choice.stages[1:]:
        kinds = list(dict.fromkeys(stage.style for stage in choice.stages))
        note += f" in {len(choice.stages)} stages"
        note += "" if kinds == [choice.dataflow] else f" ({', '.join(kinds)})"
    stages, sharding = space.stages(choice), choice.sharding
    for group, stage in stages:
        if stage.dataflow == FLASH_DECODING:
            parts = prod(f for spread in stage.spatial for dim, f in spread if dim in group.carried)
            note += f", keys split over {parts} cores"
    if space.hardware.chips == 1:
        return note
    splits = [" x ".join(f"{d}={f}" for d, f in split.items()) for split in sharding.splits]
    if not any(splits) and space.shardings[1:]:
        return f"{note}, on one chip, since that is quicker than any split over several"
    if not any(splits):
        return f"{note}, on one chip, since no dimension can be split over several"
    note += f", {sharding.parallel}-parallel over chips ({', '.join(splits[::-1])})"
    rounds = [
        int(rounds_of(Tilings.of(group, [stage]), exchange)[1][0])
        for group, stage in stages
        for exchange in traffic(group, stage).exchanges
        if not exchange.depth
    ]
    if not rounds:
        return note
    if not space.settings.overlap:
        return f"{note}, collectives not overlapped"
    if max(rounds) == 1:
        return f"{note}, collectives not overlapped, since one piece is quickest"
    return f"{note}, collectives overlapped in up to {max(rounds)} pieces"
