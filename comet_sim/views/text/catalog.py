"""The list of what ships, and one workload, as text."""

import textwrap
from typing import Any

from comet_sim.views.readable import plain
from comet_sim.views.text.layout import section

Json = dict[str, Any]


def listing_text(found: Json) -> str:
    width = max(len(name) for group in found.values() for name in group)
    lines = []
    for title, key in (
        ("Hardware (--arch)", "hardware"),
        ("Workloads (--workload)", "workloads"),
        ("Whole models (--workload)", "models"),
    ):
        lines += [title, *(f"  {name:<{width}}  {text}" for name, text in found[key].items()), ""]
    return "\n".join([*lines, "For the details of one: comet-sim show NAME"])


def workload_text(found: Json) -> str:
    lines = [plain(": ".join(filter(None, (found["name"], found["summary"])))), ""]
    if "text" in found:
        return "\n".join([*lines, found["text"].partition("\n")[2].rstrip()])
    for title, items in (
        ("Constants", [f"{name}={value}" for name, value in found["constants"].items()]),
        ("Dimensions", [f"{dim}={size}" for dim, size in found.get("dimensions", {}).items()]),
        ("MACs", [f"{found['macs']:,}"] if found.get("macs") else []),
        ("Dataflows", found.get("dataflows", [])),
    ):
        lines += textwrap.wrap(
            plain("  ".join(items)),
            100,
            initial_indent=title.ljust(12),
            subsequent_indent=" " * 12,
            break_on_hyphens=False,
        )
    rows = [
        (
            each["name"],
            f"{each['output']}[{','.join(each['output_dimensions'])}]",
            each["computes"] or f"from {', '.join(each['inputs'])}",
            f"{each['points']:,}",
        )
        for each in found.get("operations", ())
    ]
    lines += section(("Operation", "output", "computes", "points"), rows, left=(0, 1, 2))
    if found["constants"]:
        lines += ["", "Change a constant with --set NAME=VALUE."]
    return "\n".join(lines).rstrip()
