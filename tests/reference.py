"""Finds the reference data, which is not part of the repository."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = Path(os.environ.get("COMET_SIM_REFERENCE", ROOT.parent / "shared" / "reference"))


def reference(name):
    """The path of one reference set; the test is skipped where it is absent."""
    path = REFERENCE / name
    if not path.exists():
        pytest.skip(f"no reference data at {path}; set COMET_SIM_REFERENCE")
    return path


def comet_cases():
    """COMET's recorded runs by id, each with `files`: its architecture, problem and mapping."""
    folder = reference("comet")
    cases = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    for case in cases:
        case["files"] = [folder / "inputs" / case[key] for key in ("arch", "problem", "mapping")]
    return {case["id"]: case for case in cases}
