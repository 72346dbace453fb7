"""A search's simulated mappings and its Pareto front, in latency and energy."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from comet_sim.views.text.search import OBJECTIVE_NAMES


def plot(found: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    cycles, energy_pj = zip(*found["points"], strict=True)
    # Far-off mappings would squeeze the front into a corner.
    across, up = _range(found, "cycles"), _range(found, "energy_pj")
    beyond = sum(x > across[1] or y > up[1] for x, y in found["points"])
    label = "simulated" + f"\n({beyond} off the chart)" * (beyond > 0)
    axes.scatter(cycles, energy_pj, s=14, color="#aab2bf", label=label)
    cycles, energy_pj = zip(*((p["cycles"], p["energy_pj"]) for p in found["front"]), strict=True)
    axes.step(cycles, energy_pj, "o-", where="post", color="C0", markersize=4, label="front")
    marks = (("chosen", "best", "*", "C1"), ("comet_pick", "COMET's pick", "s", "C4"))
    for key, label, marker, colour in marks:
        if point := found[key]:
            at = point["cycles"], point["energy_pj"]
            axes.plot(*at, marker, markersize=14, fillstyle="none", color=colour, label=label)
    axes.axvline(found["lower_bound_cycles"], color="black", lw=0.8, ls=":", label="lower bound")
    axes.axhline(found["lower_bound_energy_pj"], color="black", lw=0.8, ls=":")
    axes.set(xlabel="latency (cycles)", ylabel="energy")
    axes.set_title(f"Search for least {OBJECTIVE_NAMES[found['objective']]}")
    axes.set(xlim=across, ylim=up)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(lambda pj, _: EngFormatter("J").format_data(pj * 1e-12))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _range(found: dict[str, Any], key: str) -> tuple[float, float]:
    """The limits of an axis, which take in the lower bound, the front and COMET's pick."""
    least = found[f"lower_bound_{key}"]
    most = max(1, *(point[key] for point in (*found["front"], found["comet_pick"]) if point))
    margin = max(most - least, 0.05 * most)
    return max(0, least - 0.1 * margin), most + 0.6 * margin
