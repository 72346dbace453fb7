"""Columns and paragraphs for the terminal.

Every table is set by `table`. This file imports little, so that commands start quickly.
"""

from collections.abc import Container, Sequence

from comet_sim.views.readable import plain

_GAP = "  "


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    left: Container[int] = (0,),
    max_width: int | None = None,
    min_widths: Sequence[int] = (),
) -> list[str]:
    """The lines of a table. The columns numbered in `left` are left-aligned, the others right.

    The widest columns are narrowed until the table fits in `max_width` characters.
    `min_widths` gives the least width of each column, from the first on.
    """
    cells = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    widths[: len(min_widths)] = map(max, widths, min_widths)
    while max_width and sum(widths) + len(_GAP) * (len(widths) - 1) > max_width:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in cells:
        # Names are cut in the middle, but the last column may hold a list, best cut at its end.
        if len(row[-1]) > widths[-1]:
            row[-1] = row[-1][: widths[-1] - 2] + ".."
        aligned = (
            plain(cell, width).ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append(_GAP.join(aligned).rstrip())
    return lines


def section(
    header: Sequence[str], rows: Sequence[Sequence[str]], left: Container[int]
) -> list[str]:
    """A table after an empty line, or no lines at all if it has no rows."""
    return ["", *table(header, rows, left)] if rows else []


def number(value: float | None) -> str:
    """A whole number with thousands separators, or an empty cell for None."""
    return "" if value is None else f"{value:,.0f}"


def paragraphs(*blocks: Sequence[str]) -> str:
    """Blocks of lines as one text, with an empty line between them. Empty blocks are dropped."""
    return "\n\n".join("\n".join(map(plain, block)) for block in blocks if block)
