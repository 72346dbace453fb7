"""Finds the data for the benchmarks, which run as `python -m benchmarks.NAME`."""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# What was recorded for this project is in the repository; other people's data is not.
RECORDED = ROOT / "benchmarks" / "recorded"
REFERENCE = Path(os.environ.get("COMET_SIM_REFERENCE", ROOT.parent / "shared" / "reference"))
# Shipped machines that have the figures of COMET's own files.
_STAND_INS = {
    "upstream/iterative_mapper/arch.yaml": ROOT / "hw_models" / "edge.yaml",
    "upstream/iterative_mapper/arch_cloud.yaml": ROOT / "hw_models" / "cloud.yaml",
}


def _find(name):
    return next((path for top in (RECORDED, REFERENCE) if (path := top / name).exists()), None)


def reference(name, missing=sys.exit):
    """The path of a data set or of a file in one; `missing` gets the reason where it is absent."""
    return _find(name) or missing(f"no data at {REFERENCE / name}; set COMET_SIM_REFERENCE")


def comet_cases():
    """COMET's recorded runs by id, each with `files`: its architecture, problem and mapping.

    A case is left out if it needs an example file of COMET's that is absent.
    """
    cases = {}
    for line in reference("comet/results.jsonl").read_text().splitlines():
        case = json.loads(line)
        names = [case[key] for key in ("arch", "problem", "mapping")]
        case["files"] = [_find(f"comet/inputs/{name}") or _STAND_INS.get(name) for name in names]
        if all(case["files"]):
            cases[case["id"]] = case
    return cases


def is_regular(case):
    return case["family"] not in ("quirk", "invalid")
