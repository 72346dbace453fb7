"""Where expert parallelism overtakes tensor parallelism, as the links between chips slow down.

Usage: python -m benchmarks.expert_study [PICTURE]
"""

import sys

from matplotlib.figure import Figure

import comet_sim

LINKS_GB_PER_S = (28, 56, 112, 225, 450, 900)
REQUEST = {"batch": 32, "prompt": 1024, "generate": 128, "skew": 0.5}
SPLITS = {"tensor parallel, tp=8": {"tp": 8}, "expert parallel, ep=8": {"ep": 8}}
PANELS = {
    "time_to_first_token_ms": "time to first token (ms)",
    "time_per_token_ms": "time a token (ms)",
    "tokens_per_second": "tokens a second",
}


def figures(split, link_gb_per_s):
    constants = REQUEST | split | {"chips.link_bw": f"{link_gb_per_s}GB/s"}
    job = comet_sim.load(arch="h100", workload="mixtral-8x7b", chips=8, constants=constants)
    return comet_sim.simulate(job).to_dict()["model"]


def main():
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle("Mixtral 8x7B on eight H100s: 32 prompts of 1,024 tokens, 128 tokens made")
    panels = dict(zip(PANELS, figure.subplots(1, 3), strict=True))
    for (name, split), style in zip(SPLITS.items(), ("o-", "s-"), strict=True):
        found = [figures(split, rate) for rate in LINKS_GB_PER_S]
        for key, axes in panels.items():
            print(f"{name}, {PANELS[key]}:", *(f"{each[key]:,.2f}" for each in found), flush=True)
            axes.semilogx(LINKS_GB_PER_S, [each[key] for each in found], style, label=name)
    for key, axes in panels.items():
        axes.set(xlabel="each chip's link (GB/s each way)", ylabel=PANELS[key], ylim=(0, None))
        axes.set_xticks(LINKS_GB_PER_S, map(str, LINKS_GB_PER_S))
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
    panels["time_to_first_token_ms"].legend(frameon=False)
    if sys.argv[1:]:
        figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
