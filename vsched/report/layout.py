"""Plain columns and paragraphs for the terminal, in the manner of kubectl."""

import shutil
import textwrap
from collections.abc import Sequence

from vsched.report.text import printable


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """The first row is the header. `right` lists the columns that hold numbers."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    template = "   ".join(
        f"{{:{'>' if index in right else '<'}{width}}}" for index, width in enumerate(widths)
    )
    return [template.format(*row).rstrip() for row in cells]


def paragraph(text: str, indent: str = "") -> list[str]:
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
    rest = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest else "")


def document(sections: Sequence[Sequence[str]]) -> bytes:
    return ("\n\n".join("\n".join(lines) for lines in sections if lines) + "\n").encode()
