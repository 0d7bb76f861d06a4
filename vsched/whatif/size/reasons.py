"""Says why a new node does not take the pods that no number of them helps."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from vsched.engine.batch import Decisions, Status
from vsched.engine.engine import Engine
from vsched.engine.inspection import inspect_pod
from vsched.explanation.causes import Cause, find_causes
from vsched.whatif.tasks import stop_if_cancelled
from vsched_kernels.columns.tables import NONE

# Each distinct pod costs a cycle with every filter on every node.
MOST_EXPLAINED = 200
_SIGNATURE = ["shape", "requests", "containers", "labels", "volumes"]


def reasons_on_new_nodes(
    engine: Engine, backlog: Decisions, spares: dict[str, str | None]
) -> tuple[pl.Series, int]:
    """Return a reason for each pod of the backlog, and how many unschedulable pods were not looked at.

    `spares` gives the zone of each of the engine's new nodes that have no pod of the backlog. The reason is
    null for a pod that is not unschedulable, that would fit a spare node, or that PreFilter rejects.
    """
    positions = np.flatnonzero(backlog.status == Status.Unschedulable)
    rows = engine.catalog.pods.array[backlog.pods[positions]]
    signatures = np.stack([rows[field] for field in _SIGNATURE], axis=1)
    _, firsts, groups, sizes = np.unique(
        signatures, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    zones = dict(zip(engine.slots_named(spares).tolist(), spares.values(), strict=True))
    largest_first = np.lexsort((firsts, -sizes))
    by_group = np.full(len(firsts), None, object)
    for group in largest_first[:MOST_EXPLAINED].tolist():
        stop_if_cancelled()
        by_group[group] = _reason(engine, int(backlog.pods[positions[firsts[group]]]), zones)
    reasons = np.full(len(backlog.pods), None, object)
    reasons[positions] = by_group[groups.ravel()]
    return pl.Series(reasons.tolist(), dtype=pl.String), int(sizes[largest_first[MOST_EXPLAINED:]].sum())


def _reason(engine: Engine, pod: int, zones: dict[int, str | None]) -> str | None:
    """Return why the nodes in some slots, one in each zone, all refuse a pod."""
    cycle = inspect_pod(engine, pod)
    is_spare = np.zeros(len(engine.names), bool)
    is_spare[[slot for slot in zones if slot != NONE]] = True
    statuses = {name: np.where(is_spare, each[: len(is_spare)], 0) for name, each in cycle.statuses.items()}
    causes = find_causes(replace(cycle, statuses=statuses))
    if causes.keys() != zones.keys():
        return None
    zones_by_text = defaultdict(list)
    for slot, zone in zones.items():
        zones_by_text[_worded(causes[slot])].append(zone)
    return " ".join(
        f"On a new node{' in zone ' + ', '.join(filter(None, where)) if any(where) else ''}: {text}."
        for text, where in zones_by_text.items()
    )


def _worded(causes: list[Cause]) -> str:
    """Return kube-scheduler's reasons, each followed by its particulars."""
    details: dict[str, list[str]] = defaultdict(list)
    for cause in causes:
        details[cause.reason] += [cause.detail.text] if cause.detail.text != cause.reason else []
    return ", ".join(f"{reason} ({'; '.join(each)})" if each else reason for reason, each in details.items())
