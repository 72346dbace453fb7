"""Writes the example outputs in this folder, and the Gantt chart of the docs, again."""

from pathlib import Path

import comet_sim

HERE = Path(__file__).parent
EXAMPLES = {
    "gemm": {"arch": "edge", "workload": "gemm", "constants": {"M": 256, "N": 256, "K": 128}},
    "slow-link": {"workload": "slow-link"},
}

for name, inputs in EXAMPLES.items():
    comet_sim.simulate(comet_sim.load(**inputs)).save(HERE / name)
first_example = comet_sim.simulate(comet_sim.load(arch="edge", workload="gemm-softmax"))
first_example.gantt().savefig(HERE.parent / "docs" / "images" / "gantt.png")
