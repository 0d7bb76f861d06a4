"""Lays out paragraphs, lists and whole answers for the terminal."""

from collections.abc import Sequence

from vsched.report.text import printable, terminal_width, wrap


def paragraph(text: str, indent: str = "") -> list[str]:
    """Wrap text to the terminal's width, and return the lines."""
    return wrap(printable(text), terminal_width(), indent, " " * len(indent))


def items(texts: Sequence[str]) -> list[str]:
    """Return the lines of a list. Each item is indented, and its later lines are indented further."""
    width = terminal_width()
    return [line for text in texts for line in wrap(printable(text), width, "  ", "      ")]


def some(names: Sequence[str], total: int | None = None, most: int | None = 3) -> str:
    """List the first few names, as in "a, b, c and 7 more". Give `total` if `names` is itself cut short."""
    rest = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest else "")


def more_rows(count: int) -> list[str]:
    """Return the line that says how many rows a table leaves out, or no line if it leaves out none."""
    return [f"and {count:,} more; --all lists them"] if count else []


def document(blocks: Sequence[Sequence[str]]) -> bytes:
    """Join blocks of lines into the output, with a blank line between them. Empty blocks are skipped."""
    return ("\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n").encode()
