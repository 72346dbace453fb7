"""Finds the reference data for the benchmarks, which run as `python -m benchmarks.NAME`."""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = Path(os.environ.get("COMET_SIM_REFERENCE", ROOT.parent / "shared" / "reference"))


def reference(name, missing=sys.exit):
    """The path of one reference set; `missing` gets the reason where it is absent."""
    path = REFERENCE / name
    if not path.exists():
        missing(f"no reference data at {path}; set COMET_SIM_REFERENCE")
    return path


def comet_cases(missing=sys.exit):
    """COMET's recorded runs by id, each with `files`: its architecture, problem and mapping."""
    folder = reference("comet", missing)
    cases = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    for case in cases:
        case["files"] = [folder / "inputs" / case[key] for key in ("arch", "problem", "mapping")]
    return {case["id"]: case for case in cases}


def is_regular(case):
    return case["family"] not in ("quirk", "invalid")
