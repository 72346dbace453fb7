"""The figures of a run as headlines and tables of text, for the terminal and the page alike."""

from collections.abc import Sequence
from typing import NamedTuple

from comet_sim.report.energy import STATIC, links_of
from comet_sim.report.figures import Json
from comet_sim.report.report import Report
from comet_sim.report.usage import members
from comet_sim.views import readable
from comet_sim.views.readable import percent
from comet_sim.views.text.mapping import mapping_lines

_MOST_NESTS = 3
_MOST_CAUSES = 3
# The causes of contention get a headline if it is at least this share of the run.
_NOTABLE_CONTENTION = 0.1
# An array that is filled less than this is named as a cause.
_POOR_FILL = 0.5


class FigureTable(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    # The columns that hold names; the others hold numbers.
    names: tuple[int, ...] = (0,)


def headlines(report: Report, found: Json) -> list[tuple[str, str]]:
    setting, cycles = report.setting, found["cycles"]
    latency = (
        f"{cycles:,} cycles, {readable.duration(found['time_us'])}"
        f" on {setting.hardware} at {setting.frequency_ghz:g} GHz"
    )
    if setting.network != "shared":
        latency += f", {setting.network} network"
    lines = [("Latency", latency)]
    if report.bottleneck:
        parts = found["critical_path"].items()
        lines.append(("Bottleneck", bottleneck(report)))
        shares = (f"{name} {percent(part / max(cycles, 1))}" for name, part in parts)
        lines.append(("Critical path", ", ".join(shares)))
    causes = list(found["contention_by_cause"].items())[:_MOST_CAUSES]
    if causes and found["critical_path"]["contention"] >= _NOTABLE_CONTENTION * cycles:
        named = ", ".join(f"{percent(part / cycles)} from {name}" for name, part in causes)
        lines.append(("Contention", named))
    if (bound := report.bound) and bound.cycles:
        distance = f"the run takes {cycles / bound.cycles:,.2f}x that"
        lines.append(
            ("Lower bound", f"{bound.cycles:,} cycles, the work of {bound.name}; {distance}")
        )
    for buffer, most in list(report.single_buffers.items())[:1]:
        lack = f"{buffer.level} is single-buffered for {', '.join(buffer.tensors)}"
        lines.append(
            ("Buffering", f"{lack}, which may cost up to {percent(most / cycles)} of the time")
        )
    if found["macs"]:
        rate = (
            f"{readable.count(found['macs'])} MACs,"
            f" {readable.count(found['macs_per_cycle'])} a cycle,"
            f" {percent(found['share_of_peak_macs'])} of peak"
        )
        lines.append(("Throughput", rate))
    spent = f"{readable.energy(found['energy_pj'])}, {readable.power(found['power_mw'])} on average"
    if static := found["energy_by_level"][STATIC]:
        spent += f", {readable.energy(static)} of it static"
    lines.append(("Energy", spent + (" *" if found["energy_defaults"] else "")))
    picks: dict[str, dict[str, None]] = {}
    for pick in found["collectives"]:
        picks.setdefault(pick["algorithm"], {})[pick["name"]] = None
    if picks:
        uses = (f"{algorithm} for {', '.join(names)}" for algorithm, names in picks.items())
        lines.append(("Collectives", "; ".join(uses)))
    weights = {row.name: row.path_share + bool(row.macs) for row in report.operations}
    nests = mapping_lines(setting.nests, weights, _MOST_NESTS)
    return lines + [("" if number else "Mapping", line) for number, line in enumerate(nests)]


def bottleneck(report: Report) -> str:
    found = report.bottleneck
    if found is None:
        return "nothing ran"
    held = f"{percent(found.path_share)} of the critical path"
    if found.kind == "latency":
        return f"latency (flight, issue and start times): {held}"
    if not found.group:
        return f"{found.name}: {held}"
    what = links_of(found.group) if found.kind == "link" else f"{found.group} {found.kind}s"
    busy = f"{percent(found.utilization)} busy"
    main = next((row for row in report.operations if row.unit == found.group), None)
    if main and main.array_fill is not None and main.array_fill < _POOR_FILL:
        busy += f" with its array {percent(main.array_fill)} full"
    return f"{found.name}, {busy}; {what} hold {held}"


def defaults(found: Json) -> str:
    """The text of the footnote to starred energies, which rest on default figures. May be empty."""
    return ", ".join(dict.fromkeys(found["energy_defaults"].values()))


def operations(found: Json) -> FigureTable:
    rows = [
        (
            row["name"],
            row["unit"] or "-",
            percent(row["path_share"]),
            readable.count(row["macs"]) if row["macs"] else "-",
            "-" if row["array_fill"] is None else percent(row["array_fill"]),
        )
        for row in found["operations"]
    ]
    header = ("Operation", "unit", "of critical path", "MACs", "array full")
    return FigureTable("Operations", header, rows, (0, 1))


def units(report: Report, found: Json) -> FigureTable:
    rows = []
    for level, indices in members(unit.level for unit in report.setting.units).items():
        if used := int((report.usage.unit_share[indices] > 0).sum()):
            split = found["unit_cycles"][level].values()
            shares = (percent(part / max(found["cycles"], 1)) for part in split)
            rows.append((level, f"{used}/{len(indices)}", *shares, _energy(found, level)))
    header = ("Unit", "used", "busy", "wait: data", "collective", "space", "idle", "energy")
    return FigureTable("Compute units", header, rows)


def memories(found: Json) -> FigureTable:
    rows = []
    for level, traffic in found["traffic_bytes"].items():
        if any(traffic.values()):
            peak = "-"
            if held := found["buffers"].get(level):
                peak = readable.size(held["peak_bytes"])
                if held["capacity_bytes"]:
                    peak += f" ({percent(held['peak_bytes'] / held['capacity_bytes'])})"
            ports = [port for port in found["ports"].values() if port["group"] == level]
            busiest = percent(max((port["utilization"] for port in ports), default=0))
            moved = readable.size(traffic["read"]), readable.size(traffic["write"])
            rows.append((level, *moved, peak, busiest, _energy(found, level)))
    header = ("Memory", "read", "written", "peak use", "busiest port", "energy")
    return FigureTable("Memories", header, rows)


def networks(found: Json) -> FigureTable:
    rows = []
    for family in found["energy_by_network"]:
        links = {name: link for name, link in found["links"].items() if link["group"] == family}
        name = max(links, key=lambda name: links[name]["utilization"])
        moved = readable.size(sum(link["bytes"] for link in links.values()))
        busy = percent(links[name]["utilization"])
        rows.append((family, moved, name, busy, _energy(found, links_of(family))))
    return FigureTable(
        "Networks", ("Network", "bytes x hops", "busiest link", "busy", "energy"), rows, (0, 2)
    )


def groups(found: Json) -> FigureTable:
    header = ("Name", "start", "end", "cycles", "MACs", "energy")
    rows = [
        (
            name,
            f"{group['start']:,}",
            "running" if group["end"] is None else f"{group['end']:,}",
            "-" if group["end"] is None else f"{group['end'] - group['start']:,}",
            readable.count(group["macs"]),
            readable.energy(group["energy_pj"]),
        )
        for name, group in found["groups"].items()
    ]
    return FigureTable("Workloads and traffic", header, rows)


def slowdowns(found: Json) -> FigureTable:
    rows = [
        (
            slow["name"],
            f"{slow['slowdown']:,.2f}x",
            slow["limit"] or "-",
            ", ".join(_cause(cause, slow["name"]) for cause in slow["causes"]),
        )
        for slow in found["slowdowns"]
        if slow["slowdown"] >= 1.005
    ]
    return FigureTable(
        "Who slowed down whom", ("Slowed", "by", "at", "shared with"), rows, (0, 2, 3)
    )


def _cause(cause: Json, victim: str) -> str:
    group = victim[: victim.find("/") + 1]
    return f"{cause['name'].removeprefix(group)} {percent(cause['share'])}"


def _energy(found: Json, level: str) -> str:
    star = "*" if level in found["energy_defaults"] else ""
    return star + readable.energy(found["energy_by_level"].get(level, 0))
