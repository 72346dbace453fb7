"""The files and the sweep of docs/start.md run, and lead to the decision that the page draws."""

import json
import re
import shlex
from pathlib import Path

import pytest

from comet_sim.cli.main import main

PAGE = Path(__file__).parent.parent / "docs" / "start.md"


def test_the_sweep_leads_to_the_decision(tmp_path, monkeypatch, capsys):
    text = PAGE.read_text(encoding="utf-8")
    for name, content in re.findall(r"```yaml\n# (\S+)\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    command = shlex.split(re.search(r"^comet-sim (sweep .*)", text, re.MULTILINE)[1])
    assert main([*command, "--workers", "1", "--json"]) == 0
    rows = {
        (row["design"], row["prompt"]): row for row in json.loads(capsys.readouterr().out)["rows"]
    }

    # For each token a chip reads a quarter of the 69.5 G weights that are not embeddings.
    reading_ms = 69.5e9 * 2 / 4 / (3.35e12 * 0.87) * 1e3
    assert reading_ms < rows["today", 512]["time_per_token_ms"] < 1.4 * reading_ms
    cycles = {point: row["cycles"] for point, row in rows.items()}
    assert cycles["faster HBM", 512] < cycles["faster links", 512] < cycles["today", 512]
    assert cycles["faster links", 4096] < cycles["faster HBM", 4096] < cycles["today", 4096]
    for (design, prompt), simulated in cycles.items():
        shown = re.search(rf"^{design} +{prompt} +([\d,]+)", text, re.MULTILINE)[1]
        assert int(shown.replace(",", "")) == pytest.approx(simulated, rel=0.05)
