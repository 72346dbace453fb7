"""`comet_sim.search`: turns inputs into a space of mappings, for `mapper/search/` to search."""

import math
import time

from comet_sim.formats.builder_settings import read_settings
from comet_sim.formats.constraints import read_constraints
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import Source, read
from comet_sim.loading.loader import Loader, loader_of
from comet_sim.mapper.search.built import built_space
from comet_sim.mapper.search.result import SearchResult
from comet_sim.mapper.search.run import DEFAULT_SECONDS, Options, Prepared, search_space
from comet_sim.spec.job import Job
from comet_sim.studies.search.template import template_space
from comet_sim.studies.workers import open_pool

# Building a start for each dataflow may take this share of the budget, or else this long.
_STARTS_SHARE, _STARTS_SECONDS = 0.5, 3


def search(
    job: Job,
    *,
    objective: str = "latency",
    max_energy_pj: float | None = None,
    max_power_mw: float | None = None,
    template: Source | None = None,
    constraints: Source | None = None,
    seed: int = 0,
    seconds: float = DEFAULT_SECONDS,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SearchResult:
    """Finds the best mapping of a job's problem for "latency", "energy" or their product, "edp".

    It searches the builder's mappings, or the constants of the job's own mapping if it has one.
    `template` is a mapping whose undefined constants are to be filled in, and `constraints` a COMET
    constraints file. The work goes to `workers` processes, or to the Dask cluster at `scheduler`.
    The same seed gives the same result, unless the time budget ends the search.
    """
    options = Options(objective, max_energy_pj, max_power_mw, seed, seconds)
    loader, started = loader_of(job), time.time()
    if template is not None:
        top = read(template, "<template>").table([])
        loader = loader.changed(mapping=top["mapping"].plain())
    fixed = None
    if constraints is not None:
        fixed = read(constraints, "<constraints>").table([])["mapping_constraints"]
    with open_pool(workers, scheduler) as pool:
        return search_space(prepare(loader, seconds, fixed), options, pool, started)


def prepare(
    loader: Loader, seconds: float = math.inf, constraints: Value | None = None
) -> Prepared:
    """The space for a search of `seconds`: the inputs' template, or else the builder's mappings.

    `constraints`, if given, replaces the inputs' `mapping_constraints`.
    """
    deadline = time.time() + max(_STARTS_SHARE * seconds, _STARTS_SECONDS)
    warnings: list[str] = []
    hardware, problem = loader.hardware(), loader.problem()
    written = constraints or loader.section("mapping_constraints")
    fixed = read_constraints(written, hardware, problem, warnings) if written else ()
    if loader.section("mapping"):
        return Prepared(template_space(loader, fixed), warnings)
    base, settings = loader.job(), read_settings(loader.constants)
    space = built_space(base, problem, settings, loader.tuned, fixed, deadline)
    return Prepared(space, warnings, space.skipped, space.stage_trials)
