"""The table of `explain`."""

import shlex
from typing import Any

from comet_sim.views.text.layout import paragraphs, table


def explanation_text(found: dict[str, Any]) -> str:
    """No setting is cut short, so that each row can be pasted into a shell."""
    head = [f"Latency        {found['cycles']:,} cycles", f"Bottleneck     {found['bottleneck']}"]
    if not found["changes"]:
        return paragraphs(head, ["No setting bears on the critical path."])
    rows = [
        (
            change["what"],
            f"{change['speedup']:,.2f}x",
            f"{change['cycles']:,}",
            " ".join(f"--set {shlex.quote(word)}" for word in change["set"]),
        )
        for change in found["changes"]
    ]
    return paragraphs(head, table(("Change", "speedup", "cycles", "add to `run`"), rows, (0, 3)))
