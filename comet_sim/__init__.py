"""Simulate compound operations on spatial ML accelerators.

    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants={"M": 256})
    print(comet_sim.simulate(job))

The names below are the public API. The subpackages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from comet_sim.analytic.estimate import Estimate as Estimate
    from comet_sim.errors import CometSimError as CometSimError
    from comet_sim.errors import DeadlockError as DeadlockError
    from comet_sim.errors import InputError as InputError
    from comet_sim.loading.load import load as load
    from comet_sim.mapper.search.result import SearchResult as SearchResult
    from comet_sim.run.result import Result as Result
    from comet_sim.run.result import load_result as load_result
    from comet_sim.run.simulate import simulate as simulate
    from comet_sim.spec.job import Job as Job
    from comet_sim.studies.compare import Comparison as Comparison
    from comet_sim.studies.compare import Ranking as Ranking
    from comet_sim.studies.compare import compare as compare
    from comet_sim.studies.estimate import estimate as estimate
    from comet_sim.studies.explain.result import Explanation as Explanation
    from comet_sim.studies.explain.run import explain as explain
    from comet_sim.studies.search.run import search as search
    from comet_sim.studies.sweep.result import SweepResult as SweepResult
    from comet_sim.studies.sweep.run import sweep as sweep
    from comet_sim.verify.check import Verdict as Verdict
    from comet_sim.verify.check import verify as verify

# Each is imported when it is first used, so that a command pays only for what it runs.
_MODULES = {
    "load": "loading.load",
    "Job": "spec.job",
    "simulate": "run.simulate",
    "load_result": "run.result",
    "Result": "run.result",
    "explain": "studies.explain.run",
    "Explanation": "studies.explain.result",
    "estimate": "studies.estimate",
    "Estimate": "analytic.estimate",
    "compare": "studies.compare",
    "Comparison": "studies.compare",
    "Ranking": "studies.compare",
    "verify": "verify.check",
    "Verdict": "verify.check",
    "search": "studies.search.run",
    "SearchResult": "mapper.search.result",
    "sweep": "studies.sweep.run",
    "SweepResult": "studies.sweep.result",
    "CometSimError": "errors",
    "InputError": "errors",
    "DeadlockError": "errors",
}
__all__ = list(_MODULES)

# `verify` names both a function and a subpackage. Python binds a subpackage to its parent when it
# is first imported, which would hide the function. So that happens here, and is undone.
import_module("comet_sim.verify")
del globals()["verify"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'comet_sim' has no attribute {name!r}")
    return getattr(import_module(f"comet_sim.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
