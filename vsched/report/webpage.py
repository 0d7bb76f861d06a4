"""Renders a report as one HTML page that needs no other file and no network."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from vsched.engine.result import Result
from vsched.report import charts
from vsched.report.frames import REASONS, by_message, victims
from vsched.report.sections import Section, format_rows, non_empty, numeric_columns
from vsched.report.text import counted, printable
from vsched.whatif.outcome import Outcome

_MOST_ROWS = 200  # of a table
_MOST_VIEWS = 12


class View(NamedTuple):
    """A cluster before and after some pods were scheduled."""

    title: str
    outcome: Outcome | Result
    zones: pl.DataFrame  # the zone of each node
    marked: Sequence[str] = ()  # nodes that get a dot on the map
    marking: str = ""  # what such a dot marks, as in "a new node"


def render(
    command: str,
    sections: Sequence[Section],
    views: Sequence[View],
    figures: Mapping[str, charts.Figure] | None = None,
) -> bytes:
    """Render a command's page. The first section is the headline, and `figures` are charts by title."""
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
    headline, *rest = non_empty(sections)
    page = environment.get_template("page.html").render(
        command=command,
        headline=headline.text,
        figures=figures or {},
        sections=list(map(_section, rest)),
        views=list(map(_view, views[:_MOST_VIEWS])),
        more_views=len(views[_MOST_VIEWS:]),
        plotly=get_plotlyjs(),
    )
    return page.encode(errors="backslashreplace")


def _section(section: Section) -> dict[str, Any]:
    """Return what the template needs to show a section."""
    table = section.table
    if table is None:
        return {"text": section.text, "header": None}
    rows = format_rows(table, None if section.whole else _MOST_ROWS)
    return {
        "text": section.text,
        "header": table.columns,
        "rows": rows,
        "right": numeric_columns(table),
        "more": len(table) - len(rows),
    }


def _view(view: View) -> dict[str, Any]:
    """Return what the template needs to show a view: its charts, its unplaced pods and its victims."""
    pods, usage = view.outcome.placements, view.outcome.utilisation
    reasons = _reasons(pods)
    reasons_chart = None
    if len(reasons):
        reasons_chart = charts.counts(reasons["reason"].to_list(), reasons["len"].to_list())
    tables = [Section("Unplaced pods", by_message(pods)), Section("Victims", victims(pods))]
    return {
        "title": view.title,
        "nodes": counted(view.outcome.summary.nodes, "node"),
        "marking": view.marking if view.marked else "",
        "utilisation": charts.utilisation(usage) if len(usage) else None,
        "map": charts.node_map(usage, view.zones, view.marked) if len(usage) else None,
        "reasons": reasons_chart,
        "sections": list(map(_section, non_empty(tables))),
    }


def _reasons(pods: pl.DataFrame) -> pl.DataFrame:
    """Count, for each reason, the unplaced pods to which some node gives it. The commonest comes first."""
    reason = pl.when(pl.col("status") == "Unschedulable").then(REASONS).otherwise(pl.concat_list("status"))
    return (
        pods.drop_nulls("message")
        .group_by("status", "message")
        .len()
        .select(reason.alias("reason"), "len")
        .explode("reason")
        .group_by(pl.col("reason").str.replace(r"^node\(s\) ", ""))
        .agg(pl.col("len").sum())
        .sort("len", "reason", descending=[True, False])
    )
