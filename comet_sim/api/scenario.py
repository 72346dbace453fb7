"""Adds a scenario to a job: its traffic, and the workloads that it lists."""

from dataclasses import replace
from pathlib import Path

from comet_sim.api.documents import Document, read_document, read_named
from comet_sim.api.inputs import Combined, overlaid
from comet_sim.api.work import work_of
from comet_sim.errors import InputError
from comet_sim.readers.scenario import Tenant, cut_down, read_scenario, read_tenants
from comet_sim.readers.shipped import shipped
from comet_sim.readers.values import match
from comet_sim.spec.job import Job


def with_scenario(job: Job, given: Combined) -> Job:
    value = given.top["scenario"]
    scenario = read_scenario(value, job.hardware, given.warnings, given.constants.scalars())
    job = replace(job, scenario=scenario)
    return job
