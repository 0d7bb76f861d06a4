"""Lays out plain columns and paragraphs for the terminal, in the manner of kubectl."""

import shutil
import textwrap
from collections.abc import Sequence

from vsched.report.text import printable


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Align rows of cells, and return a line for each. The columns listed in `right` are right-aligned."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    # One format string for all rows, since there may be a row for each of a million pods.
    alignments = [">" if index in right else "<" for index in range(len(widths))]
    template = "   ".join(f"{{:{align}{width}}}" for align, width in zip(alignments, widths, strict=True))
    return [template.format(*row).rstrip() for row in cells]


def paragraph(text: str, indent: str = "") -> list[str]:
    """Wrap text to the terminal's width, and return the lines."""
    width = max(60, shutil.get_terminal_size((110, 0)).columns)
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def some(names: Sequence[str], total: int | None = None, most: int = 3) -> str:
    """List the first few names, as in "a, b, c and 7 more". Give `total` if `names` is itself cut short."""
    rest = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest else "")


def more_rows(count: int) -> list[str]:
    """Return the line that says how many rows a table leaves out, or no line if it leaves out none."""
    return [f"and {count:,} more; --all lists them"] if count else []


def document(blocks: Sequence[Sequence[str]]) -> bytes:
    """Join blocks of lines into the output, with a blank line between them. Empty blocks are skipped."""
    return ("\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n").encode()
