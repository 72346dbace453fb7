"""Adds a scenario to a job: its traffic, and the workloads that it lists."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from comet_sim.errors import InputError
from comet_sim.formats.scenario import Tenant, cluster_count, cut_down, read_scenario
from comet_sim.formats.values import Value, match
from comet_sim.loading.documents import (
    Document,
    read_document,
    read_workload,
    workload_names,
)
from comet_sim.loading.inputs import Combined, overlaid
from comet_sim.loading.work import work_of
from comet_sim.plan.fit import size_text
from comet_sim.plan.root import check_root
from comet_sim.plan.shares import Claimant, buffer_shares
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.overlap import Overlaps


def with_scenario(job: Job, given: Combined) -> Job:
    """The job with the scenario's items, and with its tenants: the workloads that it lists."""
    hardware = job.hardware
    scenario, tenants = read_scenario(
        given.top["scenario"], hardware, given.warnings, given.constants
    )
    if not tenants:
        return replace(job, work=(*job.work, scenario)) if scenario.items else job
    if job.work:
        cause = "this scenario lists its workloads, but another one is given beside it"
        raise InputError(cause, tenants[0].place, "List that one in the scenario too.")
    after = {item.name: item.after for item in scenario.items}
    overlaps = Overlaps(after | {tenant.name: tenant.after for tenant in tenants})
    own = _tenant_jobs(hardware, given, tenants, overlaps)
    sizes = {name: each.root_bytes for name, each in own.items()}
    together = overlaps.heaviest(sizes)
    place = next((t.place for t in reversed(tenants) if t.name in together), tenants[0].place)
    remedy = "These can run at once. Put one `after` another"
    root_bytes = check_root(hardware, [(name, sizes[name]) for name in together], place, remedy)

    # To come after a model is to come after its last group.
    last = {name: each.workloads[-1].name for name, each in own.items()}

    def awaited(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(last.get(name, name) for name in names)

    workloads: list[Workload] = []
    for tenant in tenants:
        first, *rest = own[tenant.name].workloads
        workloads += replace(first, start=tenant.start, after=awaited(tenant.after)), *rest
    items = tuple(replace(item, after=awaited(item.after)) for item in scenario.items)
    return replace(
        job,
        work=(*workloads, replace(scenario, items=items)) if items else tuple(workloads),
        notes=tuple(f"{name}: {note}" for name, each in own.items() for note in each.notes),
        inputs={name: text for each in own.values() for name, text in each.inputs.items()},
        root_bytes=root_bytes,
    )


def _tenant_jobs(
    hardware: Hardware, outer: Combined, tenants: list[Tenant], overlaps: Overlaps
) -> dict[str, Job]:
    """A job for each tenant, by name.

    Tenants with a written mapping are read first. The mappings of the others are built for the
    buffer space that those leave.
    """
    inputs = {tenant.name: _inputs(outer, tenant) for tenant in tenants}
    jobs, claimants = {}, {}
    for tenant in tenants:
        name, workload = tenant.name, None
        if "mapping" in inputs[name].top:
            jobs[name] = _tenant_job(hardware, outer, inputs[name], tenant, {})
            workload = jobs[name].workloads[0]
        clusters = frozenset(tenant.clusters or range(cluster_count(hardware)))
        claimants[name] = Claimant(clusters, workload, tenant.place)
    shares = buffer_shares(hardware, claimants, overlaps)
    for tenant in tenants:
        name, share = tenant.name, shares[tenant.name]
        job = jobs.pop(name, None) or _tenant_job(hardware, outer, inputs[name], tenant, share)
        jobs[name] = replace(
            job,
            work=tuple(replace(each, room_bytes=share) for each in job.workloads),
            notes=(*job.notes, *([_share_text(share)] if share else [])),
        )
    return jobs


def _share_text(share: Mapping[str, int]) -> str:
    sizes = ", ".join(f"{size_text(size)} of each {level}" for level, size in share.items())
    return f"its share of the buffers is {sizes}"


def _tenant_job(
    hardware: Hardware, outer: Combined, given: Combined, tenant: Tenant, share: Mapping[str, int]
) -> Job:
    """One workload, or the groups of a model, with the tenant's name and clusters."""
    room = cut_down(hardware, tenant.clusters).narrowed(share)
    try:
        own = work_of(given, hardware, room)
    except InputError as error:
        cause = f"{tenant.name}: {error.cause}"
        remedy = f"{error.remedy} Beside other workloads, {_share_text(share)}."
        place = error.place if error.place.file else tenant.place
        raise InputError(cause, place, remedy.strip() if share else error.remedy) from None
    if not own.workloads or "scenario" in given.top or "Hierarchy" in given.top:
        cause = f"{tenant.name} must be one problem or one model, with no hardware or scenario"
        raise InputError(cause, tenant.place, "Keep only `problem`, `mapping` and `const` in YAML.")
    # A constant from `--set` need be used by only one of the workloads.
    for name in outer.set_constants:
        unused = [w for w in given.warnings if f"--set {name} names nothing" in w]
        given.warnings[:] = [w for w in given.warnings if w not in unused]
        if given.set_constants.pop(name, None) and match(name, given.constants.used) and not unused:
            outer.constants.used.add(name)
    given.warn_of_unused()
    outer.warnings.extend(given.warnings)

    model = tenant.name if own.workloads[1:] else ""

    def named(group: str) -> str:
        return f"{model}/{group}" if model else tenant.name

    workloads = tuple(
        replace(
            each,
            name=named(each.name),
            model=model,
            after=tuple(map(named, each.after)),
            clusters=tenant.clusters,
        )
        for each in own.workloads
    )
    texts = {each.name: each.shown() for each in given.inputs.documents}
    return replace(own, work=workloads, inputs=texts)


def _inputs(outer: Combined, tenant: Tenant) -> Combined:
    """A tenant's inputs. Its constants may name the scenario's, and `--set` overrides them."""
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
