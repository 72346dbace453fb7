"""The numerical check of a job's mappings."""

import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from comet_sim.errors import InputError
from comet_sim.program.program import Program
from comet_sim.spec.job import Job
from comet_sim.verify.diagnosis import (
    TOLERANCE,
    Fault,
    Witness,
    errors,
    fault_in,
    likely_cause,
    shift_reads,
    total_reads,
    typical,
)
from comet_sim.verify.sample import Iterations, Size, sampled, size_of
from comet_sim.verify.tiled import lowered, run_tiled
from comet_sim.verify.untiled import Subject, seeded, subject_of
from comet_sim.verify.values import Array, Block
from comet_sim.views.readable import plain

# Each limit is about ten seconds of work, or 1 GB of memory.
WHOLE_LIMIT = Size(tasks=150_000, elements=20_000_000, products=10_000_000_000)
SAMPLE_LIMIT = WHOLE_LIMIT._replace(tasks=1_500_000)
_STRUCTURE = (
    "that the factors cover every operation, that the tiles fit, and that every operand is brought "
    "to its level."
)


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true if the check passed."""

    passed: bool
    # "whole": every element. "sample": some coordinates of each dimension. "structure": no values.
    scope: Literal["whole", "sample", "structure"]
    # What was checked, in words.
    checked: str
    # The largest relative error of an output, if it passed on values.
    max_error: float | None = None
    # If it failed: the first wrong tensor, its workload, a wrong element and the likely cause.
    tensor: str | None = None
    workload: str | None = None
    finding: str | None = None
    cause: str | None = None
    warnings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        where = f" of {self.workload}" if self.workload else ""
        if not self.passed:
            head = f"FAILED: the first wrong tensor is {self.tensor}{where}."
            lines = [head, self.finding or "", f"Likely cause: {self.cause}"]
        elif self.max_error is None:
            lines = ["NOT RUN ON VALUES: only the structure passed."]
        else:
            lines = [f"PASSED: the largest relative error of an output is {self.max_error:.1e}."]
        return "\n".join(textwrap.fill(plain(line), 100) for line in (*lines, self.checked))

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "warnings": list(self.warnings)}


def verify(job: Job, *, seed: int = 0) -> Verdict:
    """Runs the job's mappings on seeded data, and compares with the operations done untiled."""
    if not job.workloads:
        cause = "there is no mapping to verify: scenarios, kernels and traces carry no values"
        raise InputError(cause, remedy="Give a problem, with or without a mapping, or --workload.")
    if seed < 0:
        raise InputError(f"the seed is {seed}, and it cannot be negative")
    return _verdict(job, seed, WHOLE_LIMIT, SAMPLE_LIMIT)


def quick_verdict(job: Job) -> Verdict:
    """`verify` with much lower limits on size, for a search that has many mappings to check."""
    small = Size(tasks=2_000, elements=500_000, products=100_000_000)
    return _verdict(job, 0, small, WHOLE_LIMIT._replace(tasks=60_000))


def structure_verdict(job: Job) -> Verdict:
    """For mappings that have been planned, where there is no time to run them on values."""
    checked = f"There was no time to compare values. Checked instead: {_STRUCTURE}"
    return Verdict(True, "structure", checked, warnings=job.warnings)


def _verdict(job: Job, seed: int, whole_limit: Size, sample_limit: Size) -> Verdict:
    program = lowered(job)
    subjects = {workload.name: subject_of(workload) for workload in job.workloads}
    warnings = tuple(dict.fromkeys((*job.warnings, *program.warnings)))
    size = size_of(program, subjects, {})
    if size.within(whole_limit):
        start = Verdict(True, "whole", "Checked every element.", warnings=warnings)
        return _compare(program, subjects, {}, seed, start)
    large = (
        f"Too large to run whole ({size.tasks:,} tasks, {size.elements:,} elements, "
        f"{size.products:,} products)"
    )
    subjects, iterations = sampled(program, subjects)
    if size_of(program, subjects, iterations).within(sample_limit):
        checked = (
            f"{large}. Checked instead: the same program, with every instance and collective, on "
            f"a sample{_sample_text(subjects)} that has both ends of every tile in the first and "
            "last iteration of every loop."
        )
        start = Verdict(True, "sample", checked, warnings=warnings)
        return _compare(program, subjects, iterations, seed, start)
    checked = f"{large}, or on a sample, so no values were compared. Checked instead: {_STRUCTURE}"
    return Verdict(True, "structure", checked, warnings=warnings)


def _sample_text(subjects: Mapping[str, Subject]) -> str:
    if len(subjects) > 1:
        return ""
    (subject,) = subjects.values()
    sizes = subject.problem.sizes
    return f" ({', '.join(f'{len(subject.kept[d])} of {sizes[d]:,} {d}' for d in sizes)})"


def _compare(
    program: Program,
    subjects: Mapping[str, Subject],
    iterations: Iterations,
    seed: int,
    verdict: Verdict,
) -> Verdict:
    tensors = {name: seeded(subject, seed) for name, subject in subjects.items()}
    if any(not r.operation.computes for s in subjects.values() for r in s.rules.values()):
        stood_in = " Where an operation has no `computes`, its `type` stood in on both sides."
        verdict = replace(verdict, checked=verdict.checked + stood_in)
    shifts = {name: Witness(s, tensors[name], shift_reads(s)) for name, s in subjects.items()}
    outputs = run_tiled(program, subjects, tensors, iterations, shifts)
    worst = 0.0
    for (name, tensor), copies in outputs.items():
        subject, expected = subjects[name], tensors[name][tensor]
        verdict = replace(
            verdict, warnings=verdict.warnings + _undefined(subject, tensor, expected)
        )
        block, error = _nearest(copies, expected)
        worst = max(worst, float(error.max()))
        fault = next(iter(shifts[name].faults.values()), None)
        if worst > TOLERANCE:
            at = {dim: subject.kept[dim] for dim in subject.dims[tensor]}
            fault = fault_in(block, expected, error > TOLERANCE, at, tensor, "")
        if fault:
            witness = Witness(subject, tensors[name], total_reads(subject))
            run_tiled(program, subjects, tensors, iterations, {name: witness})
            fault = witness.first(fault)
            return replace(
                verdict,
                passed=False,
                tensor=fault.tensor,
                workload=name or None,
                finding=_finding(fault),
                cause=likely_cause(program, name, subject, fault),
            )
    return replace(verdict, max_error=worst)


def _nearest(copies: list[Block], expected: Array) -> tuple[Block, Array]:
    """The most accurate copy of each element among the chips, and its error.

    An output may be left spread over chips, so no single copy need be complete.
    """
    best, least = Block.empty(expected.shape), np.full(expected.shape, np.inf)
    scale = typical(expected)
    for copy in copies:
        error = errors(copy, expected, scale)
        better = copy.filled & (error <= least)
        np.copyto(best.values, copy.values, where=better)
        np.copyto(best.filled, True, where=better)
        np.copyto(least, error, where=better)
    return best, least


def _undefined(subject: Subject, tensor: str, expected: Array) -> tuple[str, ...]:
    """A warning if some expected elements are not finite, or an error if none is finite.

    Such elements compare equal whatever the mapping does, so they check nothing.
    """
    count = int((~np.isfinite(expected)).sum())
    if count == expected.size:
        cause = f"{tensor} is infinite or undefined on all the data tried, even when untiled"
        remedy = "Look for a division by zero or a root of a negative number in `computes`."
        raise InputError(cause, subject.problem.place, remedy)
    text = f"{count:,} elements of {tensor} are not finite even when untiled, and prove nothing"
    return (text,) if count else ()


def _finding(fault: Fault) -> str:
    element = f"{fault.tensor}[{', '.join(f'{dim}={at}' for dim, at in fault.at.items())}]"
    found = "missing" if fault.found is None else f"{fault.found:.9g}"
    when = f"when {fault.reader} reads it" if fault.reader else "at the end"
    return f"{element} is {found} {when}, and should be {fault.expected:.9g}."
