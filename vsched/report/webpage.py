"""Renders a report as one HTML page that needs no other file and no network."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from vsched.engine.result import Result
from vsched.report import charts
from vsched.report.frames import by_message, by_reason, given_devices, victims
from vsched.report.jobs import broken_gang_section
from vsched.report.sections import MOST_ON_PAGE, Section, format_rows, non_empty, numeric_columns
from vsched.report.text import counted, printable
from vsched.whatif.outcome import Outcome

_MOST_NAMES = 5  # of a list in a cell
_MOST_VIEWS = 12


class View(NamedTuple):
    """A cluster before and after some pods were scheduled."""

    title: str
    outcome: Outcome | Result
    zones: pl.DataFrame  # the zone of each node
    marked: Sequence[str] = ()  # nodes that get a dot on the map
    marking: str = ""  # what such a dot marks, as in "a new node"
    # The utilisation of nodes that are on the map, and count for no total.
    vacated: pl.DataFrame | None = None


class Page(NamedTuple):
    """What a command puts on its page."""

    command: str
    sections: Sequence[Section]  # the first is the headline
    views: Sequence[View]
    figures: Mapping[str, charts.Figure] | None = None  # charts, by title

    def render(self, warnings: Sequence[str]) -> bytes:
        """Return the page as HTML, with the warnings of its run below the headline."""
        import jinja2
        from plotly.offline import get_plotlyjs

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("vsched.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["printable"] = printable
        headline, *rest = non_empty(self.sections)
        page = environment.get_template("page.html").render(
            command=self.command,
            headline=headline.text,
            warnings=warnings,
            figures=self.figures or {},
            sections=list(map(_section, rest)),
            views=list(map(_view, self.views[:_MOST_VIEWS])),
            more_views=len(self.views[_MOST_VIEWS:]),
            plotly=get_plotlyjs(),
        )
        return page.encode(errors="backslashreplace")


def _section(section: Section) -> dict[str, Any]:
    """Return what the template needs to show a section."""
    most = None if section.whole else MOST_ON_PAGE
    table = section.table
    if table is None:
        items = section.items or ()
        return {
            "text": section.text,
            "header": None,
            "lines": items[:most],
            "more": len(items) - len(items[:most]),
        }
    rows = format_rows(table, most, _MOST_NAMES)
    return {
        "text": section.text,
        "header": table.columns,
        "rows": rows,
        "right": numeric_columns(table),
        "more": len(table) - len(rows),
    }


def _view(view: View) -> dict[str, Any]:
    """Return what the template needs to show a view: its charts, and its tables of pods."""
    pods, usage = view.outcome.placements, view.outcome.utilisation
    mapped = usage if view.vacated is None else pl.concat([usage, view.vacated])
    unplaced = by_message(pods)
    reasons = by_reason(unplaced)
    reasons_chart = None
    if len(reasons):
        reasons_chart = charts.counts(reasons["reason"].to_list(), reasons["pods"].to_list())
    tables = [
        Section("Unplaced pods", unplaced),
        Section("Victims", victims(pods)),
        broken_gang_section(pods),
        Section("Devices", given_devices(pods)),
    ]
    return {
        "title": view.title,
        "nodes": counted(view.outcome.summary.nodes, "node"),
        "marking": view.marking if view.marked else "",
        "utilisation": charts.utilisation(usage) if len(usage) else None,
        "map": charts.node_map(mapped, view.zones, view.marked) if len(mapped) else None,
        "reasons": reasons_chart,
        "sections": list(map(_section, non_empty(tables))),
    }
