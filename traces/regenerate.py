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

# The README's first example. Only its chart is kept, since its traces are large.
sizes = {"tokens": 2048, "heads": 32, "kv_heads": 8, "head_size": 128, "hidden": 14336}
constants = {**sizes, "dtype": "bf16", "parallel": "tensor"}
layer = comet_sim.load(arch="h100", chips="4", workload="transformer-layer", constants=constants)
comet_sim.simulate(layer).gantt().savefig(HERE.parent / "docs" / "images" / "gantt.png")
