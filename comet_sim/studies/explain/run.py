"""`comet_sim.explain`."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from comet_sim.errors import CometSimError
from comet_sim.loading.loader import Loader, loader_of
from comet_sim.report.report import Report
from comet_sim.run.pool import Lost, Pool
from comet_sim.run.simulate import simulate
from comet_sim.spec.job import Job
from comet_sim.studies.explain.change import Candidate
from comet_sim.studies.explain.hardware import HardwareChanges
from comet_sim.studies.explain.result import Change, Explanation
from comet_sim.studies.explain.work import WorkChanges
from comet_sim.studies.workers import open_pool
from comet_sim.views.text.tables import bottleneck

# With the job itself and one combination, that makes nine runs.
MOST_CHANGES = 7
# A change that promises a smaller share of the run is not worth simulating.
_LEAST_PROMISE = 0.002
# If no change is this much quicker, several limits may be in balance. They are relaxed together.
_LEAST_SPEEDUP, _COMBINED = 1.05, 3


class _Trial(NamedTuple):
    loader: Loader
    exact: bool
    network: str


def explain(
    job: Job,
    *,
    exact: bool = False,
    network: str = "auto",
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Explanation:
    """Simulates a job, and again with each likely limit relaxed. Ranks the changes by their gain.

    Each change is loaded anew from the job's inputs, so a built mapping is built again for it.
    `exact` and `network` are as in `simulate`. `workers` is the number of processes, by default one
    a core. `progress` is called with the number of changes simulated, and of all.
    """
    loader = loader_of(job)
    result = simulate(job, exact=exact, network=network)
    likely = _likely(loader, job, result.report)
    changes: list[Change] = []
    warnings = result.warnings

    def attempt(pool: Pool, candidates: list[Candidate]) -> None:
        loaders = (loader.changed(constants=each.settings) for each in candidates)
        answers = {}
        for index, answer in pool.run(_cycles, (_Trial(x, exact, network) for x in loaders)):
            answers[index] = answer.reason if isinstance(answer, Lost) else answer
            progress(len(answers), len(candidates))
        for index, (what, settings, _) in enumerate(candidates):
            words = [f"{name}={value}" for name, value in settings.items()]
            if isinstance(cycles := answers[index], str):
                warnings.append(f"{' '.join(words)} was tried, but cannot run: {cycles}")
            else:
                changes.append(Change(what, words, cycles, result.cycles / max(cycles, 1)))

    if workers is None:
        workers = max(1, min(len(likely), os.cpu_count() or 1))
    with open_pool(workers) as pool:
        attempt(pool, likely)
        if len(changes) > 1 and all(change.speedup < _LEAST_SPEEDUP for change in changes):
            harmless = {change.what for change in changes if change.speedup > 0.99}
            parts = [each for each in likely if each.what in harmless][:_COMBINED]
            attempt(pool, [_together(parts)] if len(parts) > 1 else [])
    changes.sort(key=lambda change: change.cycles)
    return Explanation(result.cycles, bottleneck(result.report), changes, tuple(warnings))


def _likely(loader: Loader, job: Job, report: Report) -> list[Candidate]:
    """The changes that promise most, the best first."""
    scenario = loader.section("scenario")
    own_network = scenario is not None and "network" in scenario.table([])
    merged: dict[object, Candidate] = {}
    for each in (
        *WorkChanges(loader, job, report).candidates(),
        *HardwareChanges(job.hardware, report, own_network=own_network).candidates(),
    ):
        key = frozenset(each.settings.items())
        first = merged.get(key, each._replace(promise=0))
        merged[key] = first._replace(promise=first.promise + each.promise)
    worthwhile = (x for x in merged.values() if x.settings and x.promise >= _LEAST_PROMISE)
    return sorted(worthwhile, key=lambda each: -each.promise)[:MOST_CHANGES]


def _together(parts: Iterable[Candidate]) -> Candidate:
    names, settings = [], dict[str, str]()
    for part in parts:
        if settings.keys().isdisjoint(part.settings):
            names.append(part.what)
            settings |= part.settings
    return Candidate(" + ".join(names), settings, 0)


def _cycles(trial: _Trial) -> int | str:
    """Runs on a worker. A change that cannot be run gives the reason."""
    try:
        return simulate(trial.loader.job(), exact=trial.exact, network=trial.network).cycles
    except CometSimError as error:
        return str(error).splitlines()[0]
