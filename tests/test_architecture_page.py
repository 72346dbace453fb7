"""The worked example of docs/architecture.md runs, and gives the figures that the page shows."""

import re
from math import ceil
from pathlib import Path

import comet_sim

PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"


def test_the_example_takes_the_time_that_the_page_says(tmp_path):
    text = PAGE.read_text(encoding="utf-8")
    mapping = tmp_path / "two-tiles.yaml"
    mapping.write_text(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    sizes = {"M": 64, "N": 32, "K": 32}
    job = comet_sim.load(mapping, arch="edge", workload="gemm", constants=sizes)

    # DRAM moves 25 bytes a cycle, and the connections on the chip 64.
    first_fills = 2 * 1024 / 25 + 1024 / 64
    gemm = 1024 / 64 + (2 * 32 + 32 + 32 - 2) + 2048 / 64
    last_drains = 2048 / 64 + 2048 / 25
    cycles = ceil(first_fills + 2 * gemm + last_drains)
    assert comet_sim.simulate(job).cycles == cycles
    assert f"Latency        {cycles} cycles" in text
