"""The work of a job: a problem with its mapping, or a compiler's file."""

from pathlib import Path

from comet_sim.api.documents import KERNEL, MODEL, Document
from comet_sim.api.inputs import Combined
from comet_sim.errors import InputError, Place
from comet_sim.readers.mapping.tree import read_mapping
from comet_sim.readers.problem import read_problem
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.problem import Problem


def problem_of(given: Combined) -> Problem:
    if "problem" not in given.top:
        remedy = "Add a file with `problem`, or name a workload with --workload."
        raise InputError(f"no input describes a problem{given.slip_for('problem')}", remedy=remedy)
    return read_problem(given.top["problem"], given.constants, given.warnings)


def work_of(given: Combined, hardware: Hardware, room: Hardware) -> Job:
    """`room` is the part of the hardware that a mapping is built for, where none is given."""
    if programs := [each for each in given.inputs.documents if each.top is None]:
        return _program(given, room, programs)
    if "mapping" in given.top:
        problem = problem_of(given)
        root = read_mapping(
            given.top["mapping"], hardware, problem, given.constants, given.warnings
        )
        return Job(hardware, (Workload(problem, root),))
    return _built(given, room) if "problem" in given.top else Job(hardware)


def _built(given: Combined, hardware: Hardware) -> Job:
    from comet_sim.explore.builder.build import build
    from comet_sim.explore.builder.settings import SETTING_NAMES, read_settings

    problem = problem_of(given)
    for name in SETTING_NAMES:
        given.constants.name(name)
    built = build(hardware, problem, read_settings(given.constants.scalars()), given.inputs.tuned)
    given.warnings.extend(built.warnings)
    return Job(hardware, (built.workload,), notes=(built.note,))


def _program(given: Combined, hardware: Hardware, programs: list[Document]) -> Job:
    """A compiler's file, whose reader reports the constants that it has no use for."""
    inputs, program = given.inputs, programs[0]
    if len(programs) > 1 or "problem" in given.top or "mapping" in given.top:
        cause = f"a {MODEL} or {KERNEL} file is the whole workload, but other work is given too"
        raise InputError(cause, Place(program.name), "Run them one at a time.")
    constants = given.constants.scalars()
    given.constants.used.update(constants)
    if program.suffix == KERNEL:
        from comet_sim.readers.mlir.pto import read_kernel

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

    from comet_sim.explore.graph.load import load_model

    model = load_model(
        Path(program.name),
        hardware,
        constants,
        function=inputs.function,
        fuse=inputs.fuse,
        skip_unknown=inputs.skip_unknown,
    )
    given.warnings.extend(model.warnings)
    return Job(hardware, model.workloads, notes=model.notes)
