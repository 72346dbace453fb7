"""COMET's estimate of a job, on a mapping that COMET's model can express."""

from contextlib import suppress
from dataclasses import replace

from comet_sim.analytic.estimate import Estimate
from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import read_settings
from comet_sim.loading.loader import LoadedJob, loader_of
from comet_sim.spec.collective import AUTO
from comet_sim.spec.job import Job

# The dataflows to fall back on. FlashAttention carries state, for which COMET has no formula.
_PLAIN_DATAFLOWS = ("rows", "distributed", "partly-fused", "unfused")


def estimate(job: Job) -> Estimate:
    """Prices a job with COMET's analytical model. Raises InputError where that cannot be done.

    If the builder chose a mapping that the model cannot express, the quickest one that it can is
    priced, and a warning gives the settings that build it.
    """
    return priceable(job)[1]


def priceable(job: Job) -> tuple[Job, Estimate]:
    """The job and its estimate, or else those of the same problem with a plainer built mapping."""
    try:
        return job, Estimate(job)
    except InputError:
        if not _has_built_mapping(job):
            raise
        asked = read_settings(loader_of(job).constants).dataflow
        if found := _rebuilt(job, asked):
            return found
        others = _PLAIN_DATAFLOWS if asked in (AUTO, "fused") else ()
        rivals = [found for dataflow in others if (found := _rebuilt(job, dataflow))]
        if not rivals:
            raise
    from comet_sim.run.cost import simulated_cost

    return min(rivals, key=lambda rival: simulated_cost(rival[0]).cycles)


def _has_built_mapping(job: Job) -> bool:
    """Whether the job is one problem, mapped by the builder, that another mapping could help."""
    if not isinstance(job, LoadedJob) or len(job.work) != 1 or job.hardware.chips > 1:
        return False
    loader = loader_of(job)
    if not loader.section("problem") or loader.section("mapping"):
        return False
    return not any(operation.causal for operation in loader.problem().operations.values())


def _rebuilt(job: Job, dataflow: str) -> tuple[Job, Estimate] | None:
    """The job under this dataflow and without waves, if that can be built and priced."""
    with suppress(InputError):
        plain = loader_of(job).changed(constants={"dataflow": dataflow, "waves": "false"}).job()
        warning = (
            "COMET's model cannot express the mapping that `run` takes, so this is the mapping of "
            f"--set dataflow={dataflow} --set waves=false"
        )
        plain = replace(plain, warnings=(*plain.warnings, warning))
        return plain, Estimate(plain)
    return None
