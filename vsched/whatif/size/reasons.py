"""Says why a new node does not take the pods that no number of them helps."""

from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.engine.batch import Decisions, Status
from vsched.engine.inspection import inspect_pod
from vsched.explanation.causes import Cause, find_causes
from vsched.explanation.hints import unplaced_hints
from vsched.plugins.helper.cycle_view import CycleView
from vsched.whatif.simulator import Simulator
from vsched.whatif.tasks import stop_if_cancelled
from vsched_kernels.columns.tables import NONE

# Each distinct pod costs a cycle with every filter on every node.
MOST_EXPLAINED = 200
_SIGNATURE = ["shape", "requests", "containers", "labels", "volumes"]


def reasons_on_new_nodes(
    simulator: Simulator, backlog: Decisions, spares: dict[str, str | None]
) -> tuple[pl.Series, int]:
    """Return a reason for each pod of the backlog, and how many unschedulable pods were not looked at.

    `spares` gives the zone of each of the engine's new nodes that have no pod of the backlog. The reason is
    null for a pod that is not unschedulable, that would fit a spare node, or that PreFilter rejects.
    """
    engine = simulator.engine
    positions = np.flatnonzero(backlog.status == Status.Unschedulable)
    rows = engine.catalog.pods.array[backlog.pods[positions]]
    claims = _alike_claims(engine.catalog, rows["claims"])
    signatures = np.stack([*(rows[field] for field in _SIGNATURE), claims], axis=1)
    _, firsts, groups, sizes = np.unique(
        signatures, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    zones = dict(zip(engine.slots_named(spares).tolist(), spares.values(), strict=True))
    largest_first = np.lexsort((firsts, -sizes))
    by_group = np.full(len(firsts), None, object)
    for group in largest_first[:MOST_EXPLAINED].tolist():
        stop_if_cancelled()
        by_group[group] = _reason(simulator, int(backlog.pods[positions[firsts[group]]]), zones)
    reasons = np.full(len(backlog.pods), None, object)
    reasons[positions] = by_group[groups.ravel()]
    return pl.Series(reasons.tolist(), dtype=pl.String), int(sizes[largest_first[MOST_EXPLAINED:]].sum())


def _alike_claims(catalog: Catalog, claims: Ints) -> Ints:
    """Number some pods' `claims`. Claims of their own that ask for the same count as equal."""
    rows, row_of_pod = np.unique(claims, return_inverse=True)
    numbers: dict[bytes, int] = {}
    found = []
    for row in rows.tolist():
        span = 0 if row == NONE else catalog.pod_claims.array["entries"][row]
        entries = catalog.claim_entries.array[span_rows(span)]
        named = np.where(entries["when_full"] == NONE, NONE, entries["claim"])
        found.append(numbers.setdefault(np.stack([entries["name"], entries["spec"], named]).tobytes(), row))
    return np.array(found, np.int32)[row_of_pod]


def _reason(simulator: Simulator, pod: int, zones: dict[int, str | None]) -> str | None:
    """Return why the nodes in some slots, one in each zone, all refuse a pod."""
    cycle = _narrowed(inspect_pod(simulator.engine, pod), list(zones))
    causes = find_causes(cycle)
    if causes.keys() != zones.keys():
        return None
    zones_by_text = defaultdict(list)
    for slot, zone in zones.items():
        zones_by_text[_worded(causes[slot])].append(zone)
    sentences = [
        f"On a new node{' in zone ' + ', '.join(filter(None, where)) if any(where) else ''}: {text}."
        for text, where in zones_by_text.items()
    ]
    hints = unplaced_hints(simulator.cluster, cycle, causes, "")
    return " ".join([*sentences, *(hint for hint in hints if hint.startswith("Claim "))])


@dataclass(frozen=True)
class _SomeNodes(CycleView):
    """A cycle's answers for a few nodes, so that explaining it costs nothing for the others."""

    chosen: list[int] = field(kw_only=True)

    @cached_property
    def slots(self) -> list[int]:
        """The nodes that are shown."""
        return self.chosen


def _narrowed(cycle: CycleView, slots: list[int]) -> CycleView:
    """Return a cycle as if it had only these nodes."""
    is_chosen = np.isin(np.arange(len(cycle.scored)), slots)
    statuses = {name: each * is_chosen for name, each in cycle.statuses.items()}
    given = {each.name: getattr(cycle, each.name) for each in fields(cycle)}
    given["statuses"] = statuses
    return _SomeNodes(**given, chosen=slots)


def _worded(causes: list[Cause]) -> str:
    """Return kube-scheduler's reasons, each followed by its particulars."""
    details: dict[str, list[str]] = defaultdict(list)
    for cause in causes:
        details[cause.reason] += [cause.detail.text] if cause.detail.text != cause.reason else []
    return ", ".join(f"{reason} ({'; '.join(each)})" if each else reason for reason, each in details.items())
