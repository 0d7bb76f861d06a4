"""Builds the Plotly figures of a replay: lines over time, and bars of waits."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from vsched.report.charts import Figure, base_layout, label
from vsched.report.times import has_dates, span

_COLOURS = "#2563a8", "#d9480f", "#2b8a3e", "#862e9c", "#e0a100", "#0c8599", "#868e96", "#c2255c"
_MOST_LINES = 12
_UNITS = ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
_GRID = {"gridcolor": "#e6eaee", "zeroline": False, "automargin": True}
_LEGEND = {"orientation": "h", "y": 1, "yanchor": "bottom"}


def shares(use: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return `lines` for each resource's share that is requested, and for any that preemption wastes."""
    found = {}
    for (resource,), rows in use.filter(pl.col("allocatable") > 0).group_by("resource", maintain_order=True):
        found[str(resource)] = rows.select("time", pl.col("requested") / pl.col("allocatable"))
        if rows["lost"].max():
            found[f"{resource}, lost to preemption"] = rows.select(
                "time", pl.col("lost") / pl.col("allocatable")
            )
    return found


def lines(series: Mapping[str, pl.DataFrame], begin: float, is_share: bool = False) -> Figure:
    """Draw the first few of some frames, each of which has times and values, as steps."""
    last = max((frame["time"][-1] for frame in series.values()), default=begin)
    unit, size = _unit(last - begin)
    dated = has_dates(begin)
    data = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": label(name),
            "x": (frame["time"] * 1000 if dated else frame["time"] / size).round(4).to_list(),
            "y": frame.to_series(1).round(4).to_list(),
            "line": {"shape": "hv", "width": 1.5, "color": _COLOURS[number % len(_COLOURS)]},
        }
        for number, (name, frame) in enumerate(list(series.items())[:_MOST_LINES])
    ]
    if dated:  # Plotly would show a number in the browser's own zone
        for trace in data:
            trace["x"] = (
                pl.Series(trace["x"]).cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.String).to_list()
            )
    layout = base_layout(height=300) | {
        "showlegend": True,
        "legend": _LEGEND,
        "hovermode": "x unified",
        "xaxis": _GRID | {"type": "date" if dated else "linear", "title": {"text": "UTC" if dated else unit}},
        "yaxis": _GRID | {"rangemode": "tozero"} | ({"tickformat": ".0%"} if is_share else {}),
    }
    return {"data": data, "layout": layout}


def waits(groups: Sequence[str], series: Mapping[str, Sequence[float | None]], title: str) -> Figure:
    """Draw a bar of each series for each group. The values are seconds."""
    unit, size = _unit(max((value or 0 for values in series.values() for value in values), default=0))
    data: list[dict[str, Any]] = [
        {
            "type": "bar",
            "name": label(name),
            "y": [value and value / size for value in values],
            "hovertext": list(map(span, values)),
            "hoverinfo": "text+name",
            "marker": {"color": _COLOURS[number % len(_COLOURS)]},
        }
        for number, (name, values) in enumerate(list(series.items())[:_MOST_LINES])
    ]
    ticks = {"tickvals": list(range(len(groups))), "ticktext": list(map(label, groups))}
    layout = base_layout(height=300) | {
        "showlegend": True,
        "legend": _LEGEND,
        "xaxis": ticks | {"automargin": True, "title": {"text": title}},
        "yaxis": _GRID | {"rangemode": "tozero", "title": {"text": unit}},
    }
    return {"data": data, "layout": layout}


def _unit(seconds: float) -> tuple[str, int]:
    """Return the name and the length of the largest unit of which this is at least three."""
    return next((each for each in _UNITS if seconds >= 3 * each[1]), _UNITS[-1])
