"""Simulate compound operations on spatial ML accelerators.

    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants={"M": 256})
    print(comet_sim.simulate(job))

The names below are the public API. The subpackages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from comet_sim.analytic.estimate import Estimate as Estimate
    from comet_sim.analytic.estimate import estimate as estimate
    from comet_sim.api.load import load as load
    from comet_sim.errors import CometSimError as CometSimError
    from comet_sim.errors import DeadlockError as DeadlockError
    from comet_sim.errors import InputError as InputError
    from comet_sim.explore.compare import Comparison as Comparison
    from comet_sim.explore.compare import Ranking as Ranking
    from comet_sim.explore.compare import compare as compare
    from comet_sim.explore.search.result import SearchResult as SearchResult
    from comet_sim.explore.search.run import search as search
    from comet_sim.explore.sweep.result import SweepResult as SweepResult
    from comet_sim.explore.sweep.run import sweep as sweep
    from comet_sim.explore.verify.check import Verdict as Verdict
    from comet_sim.explore.verify.check import verify as verify
    from comet_sim.running.result import Result as Result
    from comet_sim.running.result import load_result as load_result
    from comet_sim.running.simulate import simulate as simulate
    from comet_sim.spec.job import Job as Job

# Each is imported when it is first used, so that a command pays only for what it runs.
_MODULES = {
    "load": "api.load",
    "Job": "spec.job",
    "simulate": "running.simulate",
    "load_result": "running.result",
    "Result": "running.result",
    "estimate": "analytic.estimate",
    "Estimate": "analytic.estimate",
    "compare": "explore.compare",
    "Comparison": "explore.compare",
    "Ranking": "explore.compare",
    "verify": "explore.verify.check",
    "Verdict": "explore.verify.check",
    "search": "explore.search.run",
    "SearchResult": "explore.search.result",
    "sweep": "explore.sweep.run",
    "SweepResult": "explore.sweep.result",
    "CometSimError": "errors",
    "InputError": "errors",
    "DeadlockError": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'comet_sim' has no attribute {name!r}")
    return getattr(import_module(f"comet_sim.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
