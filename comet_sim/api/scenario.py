"""Adds a scenario to a job: its traffic, and the workloads that it lists."""

from dataclasses import replace
from pathlib import Path

from comet_sim.api.documents import (
    Document,
    read_document,
    read_workload,
    workload_names,
)
from comet_sim.api.inputs import Combined, overlaid
from comet_sim.api.work import work_of
from comet_sim.errors import InputError
from comet_sim.readers.scenario import Tenant, cut_down, read_scenario, read_tenants
from comet_sim.readers.values import Value, match
from comet_sim.spec.job import Job


def with_scenario(job: Job, given: Combined) -> Job:
    value = given.top["scenario"]
    scenario = read_scenario(value, job.hardware, given.warnings, given.constants)
    tenants = read_tenants(value, job.hardware, given.warnings)
    if tenants and (job.workloads or job.kernel or job.multicast_matmul):
        cause = "this scenario lists its workloads, but another one is given beside it"
        raise InputError(cause, tenants[0].place, "List that one in the scenario too.")
    for tenant in tenants:
        job = _with_tenant(job, given, tenant)
    return replace(job, scenario=scenario if scenario.items else None)


def _with_tenant(job: Job, outer: Combined, tenant: Tenant) -> Job:
    given = _inputs(outer, tenant)
    own = work_of(given, job.hardware, cut_down(job.hardware, len(tenant.clusters)))
    if len(own.workloads) != 1 or "scenario" in given.top or "Hierarchy" in given.top:
        cause = f"the files of {tenant.name} must hold one problem, and no hardware or scenario"
        raise InputError(cause, tenant.place, "Keep only `problem`, `mapping` and `const` in them.")
    # A constant from `--set` need be used by only one of the workloads.
    for name in outer.set_constants:
        if given.set_constants.pop(name, None) and match(name, given.constants.used):
            outer.constants.used.add(name)
    given.warn_of_unused()
    outer.warnings.extend(given.warnings)
    workload = replace(
        own.workloads[0], name=tenant.name, clusters=tenant.clusters, after=tenant.after
    )
    return replace(
        job,
        workloads=(*job.workloads, workload),
        notes=(*job.notes, *(f"{tenant.name}: {note}" for note in own.notes)),
        inputs={**job.inputs, **{each.name: each.shown() for each in given.inputs.documents}},
    )


def _inputs(outer: Combined, tenant: Tenant) -> Combined:
    """A workload's own constants may name the scenario's, and `--set` overrides them."""
    own = {
        name: outer.constants.resolve(value)
        for name, value in (tenant.const.entries() if tenant.const else ())
    }
    workload = None
    if tenant.workload and match(tenant.workload.text(), workload_names()):
        workload = read_workload(tenant.workload.text())
    elif tenant.workload:
        workload = _beside(tenant.workload)
    inputs = replace(
        outer.inputs, arch=None, workload=workload, files=tuple(map(_beside, tenant.files))
    )
    overrides = outer.set_constants
    if workload and workload.shipped:
        # A shipped workload refuses a name that it does not know.
        known = Combined(replace(inputs, overrides=own)).constants.values
        overrides = {name: value for name, value in overrides.items() if match(name, known)}
    return Combined(replace(inputs, overrides=overlaid(own, overrides)))


def _beside(name: Value) -> Document:
    """A file named relative to the scenario's own."""
    path = Path(name.place.file).parent / name.text()
    try:
        return read_document(path, "")
    except InputError as error:
        if error.place.line:
            raise
        remedy = f"Name a file, or a shipped workload: {', '.join(workload_names())}."
        raise name.error(f"{path}: {error.cause}", remedy) from None
