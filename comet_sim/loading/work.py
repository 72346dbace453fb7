"""The work of a job: a problem with its mapping, or a compiler's file."""

from pathlib import Path

from comet_sim.errors import SIMULATE_INSTEAD, InputError, Place
from comet_sim.formats.mapping.tree import read_mapping
from comet_sim.formats.problem import read_problem
from comet_sim.frontends.multicast_matmul import NAME as MULTICAST_MATMUL
from comet_sim.frontends.multicast_matmul import read_multicast_matmul
from comet_sim.loading.documents import KERNEL, Document
from comet_sim.loading.inputs import Combined
from comet_sim.mapper.builder.settings import SETTING_NAMES, Settings, read_settings
from comet_sim.plan.root import root_need
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.mapping import Tile, walk
from comet_sim.spec.problem import Problem


def _whole_workloads(given: Combined) -> list[Document]:
    """The inputs that are work without a `problem`."""
    return [d for d in given.inputs.documents if d.top is None or d.shipped == MULTICAST_MATMUL]


def problem_of(given: Combined) -> Problem:
    if "problem" not in given.top:
        if whole := _whole_workloads(given):
            cause = "this is a whole workload, with no single problem to map"
            raise InputError(cause, Place(whole[0].name), SIMULATE_INSTEAD)
        remedy = "Add a file with `problem`, or name a workload with --workload."
        raise InputError(f"no input describes a problem{given.slip_for('problem')}", remedy=remedy)
    return read_problem(given.top["problem"], given.constants, given.warnings)


def work_of(given: Combined, hardware: Hardware, room: Hardware) -> Job:
    """`room` is the part of the hardware that a mapping is built for, where none is given."""
    whole = _whole_workloads(given)
    if len(whole) > 1 or (whole and ("problem" in given.top or "mapping" in given.top)):
        cause = "this is a whole workload, but other work is given beside it"
        raise InputError(cause, Place(whole[0].name), "Run them one at a time.")
    if whole:
        # Their readers report the constants that they have no use for.
        given.constants.used.update(given.constants.values)
        if whole[0].top is None:
            return _program(given, room, whole[0])
        matmul = read_multicast_matmul(given.constants.values, hardware, given.warnings)
        return Job(hardware, multicast_matmul=matmul)
    if "mapping" in given.top:
        problem = problem_of(given)
        root = read_mapping(
            given.top["mapping"], hardware, problem, given.constants, given.warnings
        )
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


def settings_of(given: Combined) -> Settings:
    """The constants that steer the builder, which then count as used."""
    for name in SETTING_NAMES:
        given.constants.name(name)
    return read_settings(given.constants.values)


def _built(given: Combined, hardware: Hardware) -> Job:
    from comet_sim.mapper.builder.build import build_whole
    from comet_sim.mapper.builder.space import Space

    space = Space(hardware, problem_of(given), settings_of(given))
    built, root_bytes = build_whole(space, given.inputs.tuned)
    given.warnings.extend(built.warnings)
    return Job(hardware, (built.workload,), notes=(built.note,), root_bytes=root_bytes)


def _program(given: Combined, hardware: Hardware, program: Document) -> Job:
    inputs, constants = given.inputs, given.constants.scalars()
    if program.suffix == KERNEL:
        from comet_sim.frontends.mlir.pto import read_kernel

        kernel = read_kernel(
            Path(program.name),
            hardware,
            constants,
            binds=inputs.bind,
            rank_arg=inputs.rank_arg,
            function=inputs.function,
            skip_unknown=inputs.skip_unknown,
        )
        given.warnings.extend(kernel.warnings)
        return Job(hardware, kernel=kernel)

    from comet_sim.loading.model import load_model

    model = load_model(
        Path(program.name),
        hardware,
        constants,
        function=inputs.function,
        fuse=inputs.fuse,
        skip_unknown=inputs.skip_unknown,
    )
    given.warnings.extend(model.warnings)
    return Job(hardware, model.workloads, notes=model.notes, root_bytes=model.root_bytes)
