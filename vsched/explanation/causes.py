"""Collects, from each filter that refuses a node, the particulars of why, and groups the nodes by them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from vsched.engine.inspection import status_reasons
from vsched.engine.messages import OUTSIDE_DOMAIN
from vsched.plugins import PLUGINS
from vsched.plugins.helper.cycle_view import NOMINEES, CycleView, Detail
from vsched_kernels.state.filter_status import ERROR, REASON_BITS

GROUPS_SCHEMA = pl.Schema(
    {"causes": pl.List(pl.String), "nodes": pl.List(pl.String), "details": pl.List(pl.String)}
)
_BUILT_IN = {plugin.NAME: plugin for plugin in PLUGINS}


class Cause(NamedTuple):
    """One thing that keeps the pod off one node."""

    plugin: str
    reason: str  # in kube-scheduler's words
    detail: Detail


def find_causes(cycle: CycleView) -> dict[int, list[Cause]]:
    """Return the causes by slot, in the order of the profile's filters. A feasible node has no entry."""
    causes = defaultdict(list)
    for name, statuses in cycle.statuses.items():
        if not statuses.any():
            continue
        explainer = _BUILT_IN[name].explain(cycle) if name in _BUILT_IN else None
        for slot in np.flatnonzero(statuses).tolist():
            status = int(statuses[slot])
            reason = ", ".join(status_reasons(cycle, status))
            if status & ERROR:
                details = [Detail(reason, cause=f"an error in {name}")]
            else:
                details = explainer(slot, status & REASON_BITS) if explainer else [Detail(reason)]
            for detail in details or [Detail(NOMINEES)]:
                causes[slot].append(Cause(name, detail.reason or reason, detail))
    if cycle.domain and not cycle.rejected:
        key, is_inside = cycle.domain
        outside = Cause("Gang", OUTSIDE_DOMAIN, Detail(f"its gang is held to another {key}"))
        for slot in cycle.slots:
            if not is_inside[slot]:
                causes[slot].append(outside)
    return dict(causes)


def group_by_cause(cycle: CycleView, causes: dict[int, list[Cause]]) -> pl.DataFrame:
    """Return a row for each set of causes, with its nodes and each one's details. The nearest come first.

    A node is nearer if fewer filters refuse it, and then if it lacks a smaller share of what the pod needs.
    """
    own = {
        slot: [each for each in causes[slot] if not each.detail.implied]
        for slot in cycle.slots
        if slot in causes
    }

    def distance(slot: int) -> tuple[int, float]:
        gaps = {(each.plugin, each.detail.cause or each.detail.text): each.detail.gap for each in own[slot]}
        return len({plugin for plugin, _ in gaps}), sum(gaps.values())

    groups = defaultdict(list)
    for slot in sorted(own, key=distance):
        names = (each.detail.cause or each.reason.removeprefix("node(s) ") for each in own[slot])
        groups[tuple(dict.fromkeys(names))].append(slot)
    rows = [
        (
            list(names),
            list(map(cycle.node_name, slots)),
            ["; ".join(each.detail.text for each in own[slot]) for slot in slots],
        )
        for names, slots in groups.items()
    ]
    return pl.DataFrame(rows, schema=GROUPS_SCHEMA, orient="row")
