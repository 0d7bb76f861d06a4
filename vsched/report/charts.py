"""Builds Plotly figures, as the JSON that plotly.js draws."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from vsched.report.frames import resource_totals
from vsched.report.text import printable
from vsched.whatif.outcome import COUNTS_DEVICES, is_gpu

Figure = dict[str, Any]
# A cell of the node map: the node's name, and its load before and after. A blank cell has None for each.
_Cell = tuple[Any, ...]

_BLANK_CELL: _Cell = (None, None, None)
_BEFORE_COLOUR = "#b8c2cc"
_AFTER_COLOUR = "#2563a8"
_ALERT_COLOUR = "#d9480f"
# The scale changes fastest near the top, where a few percent decide whether a pod fits.
_LOAD_COLOURS = [[0, "#f3f6e4"], [0.4, "#b5e0c3"], [0.7, "#5bbcc4"], [0.9, "#2a7fbb"], [1, "#0b1f5c"]]
_BARE_AXIS: Figure = {"showgrid": False, "zeroline": False, "ticks": ""}

_MOST_BARS = 12
_MOST_RESOURCES = 8
_MOST_ZONES = 12  # with more, the map is not divided by zone
_LONGEST_LABEL = 48  # characters
_MAP_WIDTH = 440  # pixels
_LARGEST_CELL = 34  # pixels


def utilisation(usage: pl.DataFrame) -> Figure:
    """Draw the share of each resource that is requested before and after. Resources in use come first."""
    unused = pl.col("before") + pl.col("after") == 0
    totals = resource_totals(usage).sort(unused, maintain_order=True).head(_MOST_RESOURCES)
    before = (totals["before"] / totals["allocatable"]).to_list()
    after = (totals["after"] / totals["allocatable"]).to_list()
    series = {"before": (_BEFORE_COLOUR, before), "after": (_AFTER_COLOUR, after)}
    figure = _bars(totals["resource"].to_list(), series, ".1%")
    figure["layout"]["xaxis"] |= {"tickformat": ".0%", "range": [0, 1.08 * max([1, *before, *after])]}
    return figure


def counts(labels: Sequence[str], values: Sequence[float]) -> Figure:
    """Draw a bar for each of the first few counts of pods."""
    return _bars(labels[:_MOST_BARS], {"pods": (_ALERT_COLOUR, values[:_MOST_BARS])}, ",")


def node_map(usage: pl.DataFrame, zones: pl.DataFrame, marked: Sequence[str]) -> Figure:
    """Draw the nodes' loads as two heatmaps, before and after, with a dot on each marked node in the second.

    Cells are ordered by zone and then by load, so that thousands of them read as a few gradients.
    """
    nodes = _loads(usage).join(zones, on="node", how="left")
    if nodes["zone"].n_unique() > _MOST_ZONES:
        nodes = nodes.with_columns(zone=pl.lit(None, pl.String))
    width = max(12, math.ceil(math.sqrt(1.6 * len(nodes))))  # in cells
    cell_size = min(_LARGEST_CELL, _MAP_WIDTH / width)
    grid, zone_labels = _arrange(nodes, width)
    data = [*_heatmaps(grid, cell_size), _dots(grid, set(marked), cell_size)]
    layout = base_layout(height=round(len(grid) * cell_size) + 70) | {
        "xaxis": _map_axis("Before", [0, 0.485], width),
        "xaxis2": _map_axis("After", [0.515, 1], width) | {"matches": "x"},
        "yaxis": {
            **_BARE_AXIS,
            "range": [len(grid) - 0.5, -0.5],
            "automargin": True,
            "ticklabelstandoff": 6,
            "tickvals": list(zone_labels),
            "ticktext": list(zone_labels.values()),
        },
        "coloraxis": {
            "colorscale": _LOAD_COLOURS,
            "cmin": 0,
            "cmax": 1,
            "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
        },
    }
    return {"data": data, "layout": layout}


def _loads(usage: pl.DataFrame) -> pl.DataFrame:
    """Return each node's load before and after: the share requested of its fullest resource."""
    resources = ["cpu", "memory", "pods", *filter(is_gpu, usage["resource"].unique())]
    share = (pl.col("before", "after") / pl.col("allocatable")).filter(pl.col("allocatable") > 0)
    return (
        usage.filter(pl.col("resource").is_in(resources) | COUNTS_DEVICES, pl.col("node").is_not_null())
        .group_by("node")
        .agg(share.max().fill_null(0).round(3))
    )


def _arrange(nodes: pl.DataFrame, width: int) -> tuple[list[list[_Cell]], dict[float, str]]:
    """Lay the nodes out in rows, with a blank row between zones.

    Return the rows, and each zone's label by the position of the zone's middle row.
    """
    rows: list[list[_Cell]] = []
    zone_labels = {}
    ordered = nodes.sort("zone", "after", "before", "node", descending=[False, True, True, False])
    for (zone,), members in ordered.group_by("zone", maintain_order=True):
        cells = members.select("node", "before", "after").rows()
        if rows:
            rows.append([])
        height = math.ceil(len(cells) / width)
        zone_labels[len(rows) + (height - 1) / 2] = label(str(zone or "no zone"))
        rows += [cells[start : start + width] for start in range(0, len(cells), width)]
    return [row + [_BLANK_CELL] * (width - len(row)) for row in rows], zone_labels


def _heatmaps(grid: list[list[_Cell]], cell_size: float) -> list[Figure]:
    """Return the traces of the loads before and after."""
    names = [[name and _escaped(name) for name, *_ in row] for row in grid]
    gap = int(cell_size > 7)
    return [
        {
            "xaxis": axis,
            "yaxis": "y",
            "type": "heatmap",
            "z": [[cell[field] for cell in row] for row in grid],
            "text": names,
            "coloraxis": "coloraxis",
            "hoverongaps": False,
            "xgap": gap,
            "ygap": gap,
            "hovertemplate": f"%{{text}}<br>%{{z:.0%}} {moment}<extra></extra>",
        }
        for moment, field, axis in (("before", 1, "x"), ("after", 2, "x2"))
    ]


def _dots(grid: list[list[_Cell]], marked: set[str], cell_size: float) -> Figure:
    """Return the trace that puts a dot on each marked node of the second heatmap."""
    points = [(x, y) for y, row in enumerate(grid) for x, (name, *_) in enumerate(row) if name in marked]
    return {
        "type": "scatter",
        "mode": "markers",
        "hoverinfo": "skip",
        "showlegend": False,
        "xaxis": "x2",
        "x": [x for x, _ in points],
        "y": [y for _, y in points],
        "marker": {"color": _ALERT_COLOUR, "size": max(2.5, cell_size / 2.5)},
    }


def _map_axis(title: str, domain: list[float], width: int) -> Figure:
    """Return the x axis of one heatmap. `domain` is the part of the figure's width that it takes."""
    return {
        **_BARE_AXIS,
        "domain": domain,
        "range": [-0.5, width - 0.5],
        "showticklabels": False,
        "side": "top",
        "title": {"text": title, "standoff": 6},
    }


def _bars(
    labels: Sequence[str], series: Mapping[str, tuple[str, Sequence[float]]], number_format: str
) -> Figure:
    """Draw horizontal bars. `series` has a colour and the values by name, and the format is one of d3's."""
    positions = list(range(len(labels)))
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": list(values),
            "y": positions,
            "marker": {"color": colour},
            "texttemplate": f"%{{x:{number_format}}}",
            "textposition": "outside",
            "cliponaxis": False,
            "hovertext": list(map(_escaped, labels)),
            "hoverinfo": "text",
        }
        for name, (colour, values) in series.items()
    ]
    layout = base_layout(height=70 + len(labels) * (12 + 15 * len(series))) | {
        "showlegend": len(series) > 1,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": {"gridcolor": "#e6eaee", "zeroline": False, "rangemode": "tozero", "automargin": True},
        "yaxis": {
            **_BARE_AXIS,
            "autorange": "reversed",
            "automargin": True,
            "ticklabelstandoff": 6,
            "tickvals": positions,
            "ticktext": list(map(label, labels)),
        },
    }
    return {"data": data, "layout": layout}


def base_layout(height: int) -> Figure:
    """Return what the layouts of all figures share."""
    font = {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2933"}
    return {"height": height, "margin": {"l": 10, "r": 50, "t": 34, "b": 24}, "font": font}


def label(text: str) -> str:
    """Return a user's text for a figure: escaped, and cut short if it is long."""
    return _escaped(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def _escaped(text: str) -> str:
    """Escape text for Plotly, which reads some HTML tags in any text, links among them."""
    return html.escape(printable(text), quote=False)
