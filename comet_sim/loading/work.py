"""The work of a job: a problem with its mapping, or an input that has its own reader."""

from dataclasses import replace

from comet_sim.errors import SIMULATE_INSTEAD, InputError, Place
from comet_sim.formats.builder_settings import SETTING_NAMES, Settings, read_settings
from comet_sim.formats.mapping.tree import read_mapping
from comet_sim.formats.problem import read_problem
from comet_sim.loading.documents import Document
from comet_sim.loading.inputs import Combined
from comet_sim.loading.readers import READERS, ReadRequest
from comet_sim.plan.root import root_need
from comet_sim.spec.collective import AUTO, algorithm_named
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.mapping import Collective, Node, Tile, walk
from comet_sim.spec.problem import Problem


def _whole_workloads(given: Combined) -> list[Document]:
    """The inputs that are work without a `problem`."""
    return [each for each in given.inputs.documents if each.kind]


def problem_of(given: Combined) -> Problem:
    """The problem as written. Refuses inputs that have none."""
    if "problem" not in given.top:
        if whole := _whole_workloads(given):
            cause = "this is a whole workload, with no single problem to map"
            raise InputError(cause, Place(whole[0].name), SIMULATE_INSTEAD)
        remedy = "Add a file with `problem`, or name a workload with --workload."
        raise InputError(
            f"no input describes a problem{given.misspelling_of('problem')}", remedy=remedy
        )
    return read_problem(given.top["problem"], given.constants, given.warnings)


def work_of(given: Combined, hardware: Hardware, room: Hardware) -> Job:
    """A job with all the work but a scenario.

    `room` is the part of the hardware that a mapping is built for, where none is given.
    """
    whole = _whole_workloads(given)
    if len(whole) > 1 or (whole and ("problem" in given.top or "mapping" in given.top)):
        cause = "this is a whole workload, but other work is given beside it"
        raise InputError(cause, Place(whole[0].name), "Run them one at a time.")
    if whole:
        reader, constants = READERS[whole[0].kind], given.constants
        if reader.checks_constants:
            constants.used.update(constants.values)
        options = given.inputs.reading
        return reader.read(ReadRequest(whole[0].name, room, constants, options, given.warnings))
    if "mapping" in given.top:
        problem = problem_of(given)
        root = read_mapping(
            given.top["mapping"], hardware, problem, given.constants, given.warnings
        )
        if given.constants.is_set("algorithm") and any(
            isinstance(n, Collective) for n in walk(root)
        ):
            name = given.constants.values[given.constants.name("algorithm") or ""]
            root = _with_algorithm(root, algorithm_named(name.text(), name.place))
        tiles = (node for node in walk(root) if isinstance(node, Tile))
        if hardware.chips > 1 and all(tile.entries[0].target != CHIPS for tile in tiles):
            text = (
                f"this mapping uses one of the {hardware.chips} chips, as it has no spatial tile "
                f"with the target `{CHIPS}`"
            )
            given.top.warn(text, root.place)
        workload = Workload(problem, root)
        return Job(hardware, (workload,), root_bytes=root_need(hardware, workload))
    return _built(given, room) if "problem" in given.top else Job(hardware)


def _with_algorithm(tile: Tile, algorithm: str) -> Tile:
    """A written mapping with this algorithm in every collective of a kind that it can run."""
    from comet_sim.lowering.collectives.choose import BY_NAME

    def changed(node: Node) -> Node:
        if isinstance(node, Collective) and (algorithm == AUTO or node.type in BY_NAME[algorithm]):
            return replace(node, algorithm=algorithm)
        return _with_algorithm(node, algorithm) if isinstance(node, Tile) else node

    return replace(tile, children=tuple(map(changed, tile.children)))


def settings_of(given: Combined) -> Settings:
    """Reads the constants that steer the builder, and marks them as used."""
    for name in SETTING_NAMES:
        given.constants.name(name)
    return read_settings(given.constants.values)


def _built(given: Combined, hardware: Hardware) -> Job:
    from comet_sim.mapper.builder.build import build_whole
    from comet_sim.mapper.builder.space import Space

    space = Space(hardware, problem_of(given), settings_of(given))
    built, root_bytes = build_whole(space, given.inputs.tuned)
    given.warnings.extend((*built.warnings, *space.settings.without_effect(space.problem)))
    return Job(hardware, (built.workload,), notes=(built.note,), root_bytes=root_bytes)
