"""Puts the answer of `shrink` into sentences and tables, for the terminal and the HTML page."""

from vsched.report import drain
from vsched.report.sections import Section, format_cell
from vsched.report.text import counted
from vsched.whatif.shrink.results import Shrink


def of_shrink(found: Shrink) -> list[Section]:
    """Name the nodes that can go, list what their drain does, and say what keeps each of the others."""
    nodes = found.nodes if found.saving is not None else found.nodes.drop("price")
    *moves, assumed = drain.of_drain(found.drain)[1:]
    return [
        Section(_headline(found)),
        Section("Can go:", nodes),
        *(each._replace(text="Go with their nodes:") if each.text == "Staying:" else each for each in moves),
        Section("Kept:", found.kept),
        assumed,
    ]


def _headline(found: Shrink) -> str:
    tried = counted(len(found.removed) + len(found.kept), "node")
    if not found.removed:
        return f"None of {tried} can go."
    moved = counted(len(found.placements), "pod")
    headline = f"{len(found.removed):,} of {tried} can go together, with {moved} moved."
    if found.saving is not None:
        unpriced = found.nodes["price"].null_count()
        without = f", not counting {counted(unpriced, 'node')} without a price" if unpriced else ""
        headline += f" That saves {format_cell(found.saving)}{without}."
    if found.exhaustive:
        return f"{headline} Their drain passes, and no further node can go. This need not be the best set."
    return (
        f"{headline} Their drain passes. This need not be the best set, and a further node may be able to "
        "go: only --exhaustive tries each with so large a set."
    )
