"""COMET's estimate as text. It imports little, so that `estimate` starts quickly."""

from comet_sim.analytic.comet.energy import NETWORK
from comet_sim.analytic.estimate import Estimate
from comet_sim.views.text.layout import number, paragraphs, table


def estimate_text(estimate: Estimate) -> str:
    bound = estimate.lower_bound_cycles
    headline = [
        f"Root cost      {estimate.root_cycles:,} cycles  (COMET's latency of the whole tree)",
        f"Printed total  {estimate.cycles:,} cycles  (what COMET prints as Total Cycles)",
    ]
    if bound is not None:
        headline.append(f"Lower bound    {number(bound)} cycles  (no simulation can be faster)")
    headline.append(f"Energy         {number(estimate.energy_pj)} pJ")
    if bound is not None and estimate.root_cycles < bound:
        headline.append("The root cost is below the lower bound; `comet-sim compare` says why.")
    return paragraphs(headline, extension_lines(estimate), *_details(estimate, True))


def comet_text(estimate: Estimate, with_network: bool) -> str:
    """The estimate, ending in COMET's lines of totals, spelt alike since scripts look for them."""
    energy_pj = estimate.energy_pj - (0 if with_network else estimate.noc_energy_pj)
    totals = [
        f"********* Total Cycles = {estimate.cycles}",
        f"  ➤ Total Cycles = {estimate.cycles}",
        f"   ➤ Total Energy (pJ) = {energy_pj:.6e}",
    ]
    return paragraphs(*_details(estimate, with_network), extension_lines(estimate), totals)


def extension_lines(estimate: Estimate) -> list[str]:
    return [f"Extension, which COMET itself cannot price: {what}." for what in estimate.extensions]


def _details(estimate: Estimate, with_network: bool) -> list[list[str]]:
    tree = [
        (
            f"{'  ' * node.depth}{node.number} {node.name}",
            number(node.cycles),
            number(node.repeats),
            number(node.compulsory_stall_cycles or None),
            number(node.optional_stall_cycles or None),
        )
        for node in estimate.nodes
    ]
    rows = {
        row: energy_pj
        for row, energy_pj in estimate.energy_by_level.items()
        if with_network or NETWORK not in row
    }
    total_pj = sum(rows.values()) or 1
    energy = [(row, f"{pj:,.2f}", f"{pj / total_pj:.1%}") for row, pj in rows.items()]
    ideal = [(name, number(cycles)) for name, cycles in estimate.ideal_cycles.items()]
    busy = [(unit, f"{share:.1%}") for unit, share in estimate.utilization.items()]
    return [
        table(("Node", "Cycles each", "Repeats", "Compulsory stall", "Optional stall"), tree),
        table(("Level", "Energy (pJ)", "Share"), energy),
        table(("Operation", "Ideal cycles"), ideal),
        table(("Unit", "Utilization"), busy),
    ]
