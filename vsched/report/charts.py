"""Plotly figures, as the JSON that plotly.js draws."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from vsched.report.frames import resource_totals
from vsched.report.text import printable
from vsched.whatif.compare.measures import is_gpu

Figure = dict[str, Any]

_BEFORE, _AFTER, _ALERT = "#b8c2cc", "#2563a8", "#d9480f"
# It changes fastest near the top, where a few percent decide whether a pod fits.
_SCALE = [[0, "#f3f6e4"], [0.4, "#b5e0c3"], [0.7, "#5bbcc4"], [0.9, "#2a7fbb"], [1, "#0b1f5c"]]
_MOST_BARS, _MOST_ZONES, _LONGEST_LABEL = 12, 12, 48
_MAP_WIDTH, _LARGEST_CELL = 440, 34  # in pixels


def utilisation(usage: pl.DataFrame) -> Figure:
    unused = pl.col("before") + pl.col("after") == 0
    totals = resource_totals(usage).sort(unused, maintain_order=True).head(_MOST_BARS // 2)
    series = {
        moment: (colour, (totals[moment] / totals["allocatable"]).to_list())
        for moment, colour in (("before", _BEFORE), ("after", _AFTER))
    }
    figure = _bars(totals["resource"].to_list(), series, ".1%")
    highest = max((share for _, shares in series.values() for share in shares), default=0)
    figure["layout"]["xaxis"] |= {"tickformat": ".0%", "range": [0, 1.08 * max(1, highest)]}
    return figure


def counts(labels: Sequence[str], values: Sequence[float]) -> Figure:
    return _bars(labels[:_MOST_BARS], {"pods": (_ALERT, values[:_MOST_BARS])}, ",")


def node_map(usage: pl.DataFrame, zones: pl.DataFrame, marked: Sequence[str]) -> Figure:
    """A cell for each node, by zone and then by load, so that thousands of them read as a few gradients."""
    nodes = _loads(usage).join(zones, on="node", how="left")
    if nodes["zone"].n_unique() > _MOST_ZONES:
        nodes = nodes.with_columns(zone=pl.lit(None, pl.String))
    width = max(12, math.ceil(math.sqrt(1.6 * len(nodes))))
    rows: list[Sequence[tuple[Any, ...]]] = []
    ticks = {}
    ordered = nodes.sort("zone", "after", "before", "node", descending=[False, True, True, False])
    for (zone,), own in ordered.group_by("zone", maintain_order=True):
        members = own.select("node", "before", "after").rows()
        rows += [[]] if rows else []
        height = math.ceil(len(members) / width)
        ticks[len(rows) + (height - 1) / 2] = _label(str(zone or "no zone"))
        rows += [members[start : start + width] for start in range(0, len(members), width)]
    grid = [[*row, *[(None, None, None)] * (width - len(row))] for row in rows]
    names = [[name and _text(name) for name, *_ in row] for row in grid]
    cell, wanted = min(_LARGEST_CELL, _MAP_WIDTH / width), set(marked)
    dots = [(x, y) for y, row in enumerate(grid) for x, (name, *_) in enumerate(row) if name in wanted]
    data, layout = [], _layout(round(len(rows) * cell) + 70)
    for side, moment in enumerate(("before", "after"), 1):
        axes = {"xaxis": f"x{side}".removesuffix("1"), "yaxis": "y"}
        data.append(
            axes
            | {"type": "heatmap", "z": [[each[side] for each in row] for row in grid], "text": names}
            | {"coloraxis": "coloraxis", "hoverongaps": False, "xgap": int(cell > 7), "ygap": int(cell > 7)}
            | {"hovertemplate": f"%{{text}}<br>%{{z:.0%}} {moment}<extra></extra>"}
        )
        layout[f"xaxis{side}".removesuffix("1")] = _bare() | {
            "domain": [0, 0.485] if side == 1 else [0.515, 1],
            "range": [-0.5, width - 0.5],
            "showticklabels": False,
            "side": "top",
            "title": {"text": moment.capitalize(), "standoff": 6},
        }
    data.append(
        {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "showlegend": False, "xaxis": "x2"}
        | {"x": [x for x, _ in dots], "y": [y for _, y in dots]}
        | {"marker": {"color": _ALERT, "size": max(2.5, cell / 2.5)}}
    )
    layout["xaxis2"]["matches"] = "x"
    layout["yaxis"] = _bare() | {"range": [len(rows) - 0.5, -0.5], "automargin": True}
    layout["yaxis"] |= {"ticklabelstandoff": 6, "tickvals": list(ticks), "ticktext": list(ticks.values())}
    bar = {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0}
    layout["coloraxis"] = {"colorscale": _SCALE, "cmin": 0, "cmax": 1, "colorbar": bar}
    return {"data": data, "layout": layout}


def _loads(usage: pl.DataFrame) -> pl.DataFrame:
    """A node is as full as its fullest resource."""
    weighed = ["cpu", "memory", "pods", *filter(is_gpu, usage["resource"].unique())]
    share = (pl.col("before", "after") / pl.col("allocatable")).filter(pl.col("allocatable") > 0)
    return (
        usage.filter(pl.col("resource").is_in(weighed))
        .group_by("node")
        .agg(share.max().fill_null(0).round(3))
    )


def _bars(labels: Sequence[str], series: Mapping[str, tuple[str, Sequence[float]]], form: str) -> Figure:
    places = list(range(len(labels)))
    data = [
        {"type": "bar", "orientation": "h", "name": name, "x": list(values), "y": places}
        | {"marker": {"color": colour}, "texttemplate": f"%{{x:{form}}}", "textposition": "outside"}
        | {"cliponaxis": False, "hovertext": list(map(_text, labels)), "hoverinfo": "text"}
        for name, (colour, values) in series.items()
    ]
    layout: dict[str, Any] = _layout(70 + len(labels) * (12 + 15 * len(series))) | {
        "showlegend": len(series) > 1,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": {"gridcolor": "#e6eaee", "zeroline": False, "rangemode": "tozero", "automargin": True},
        "yaxis": _bare() | {"autorange": "reversed", "automargin": True, "ticklabelstandoff": 6},
    }
    layout["yaxis"] |= {"tickvals": places, "ticktext": list(map(_label, labels))}
    return {"data": data, "layout": layout}


def _layout(height: int) -> dict[str, Any]:
    font = {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2933"}
    return {"height": height, "margin": {"l": 10, "r": 50, "t": 34, "b": 24}, "font": font}


def _bare() -> dict[str, Any]:
    return {"showgrid": False, "zeroline": False, "ticks": ""}


def _label(text: str) -> str:
    return _text(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def _text(text: str) -> str:
    """Plotly reads some tags in any text, links among them."""
    return html.escape(printable(text), quote=False)
