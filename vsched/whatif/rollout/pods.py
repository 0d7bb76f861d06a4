"""Puts the pods of a play that has come to rest into decisions and frames."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions, Status
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE

_VICTIM_SCHEMA = dict.fromkeys(
    ("namespace", "name", "preemptor", "replacement", "node", "message"), pl.String
)


def final_decisions(simulator: Simulator, supply: Supply, play: Play) -> tuple[Decisions, Ints]:
    """Return a decision for each pod that the play has placed, left pending or had refused, and its workload.

    Pods that were deleted again are left out. The workload is NONE for a pod outside the release.
    """
    catalog, victims, plan = simulator.catalog, play.victims, play.plan
    last = simulator.schedule(play.pending())  # which places nothing, and says why
    attempt = np.zeros(catalog.pods.count, np.int64)
    before = 0
    for batch in (*play.batches, last):
        attempt[batch.pods] = batch.attempt + before
        before += int(batch.attempt.max(initial=0))
    tables = [
        pods.take(np.flatnonzero(attempt[pods.row] | (pods.node == NONE))) for pods in play.pods.values()
    ]
    rows, owners = [each.row for each in tables], [each.owner for each in tables]
    notes = last.notes | {pod: why.message for pod, why in victims.withheld.items()}
    refused = concat_ids()
    for each in play.refused.values():
        rows.append(supply.create(each.model, plan.source[each.revision]))
        owners.append(plan.owner[each.revision])
        notes |= zip(rows[-1].tolist(), each.messages, strict=True)
        refused = concat_ids(refused, rows[-1])
    order = np.argsort(concat_ids(*owners), kind="stable")
    others = concat_ids([*victims.placed, *victims.unplaced, *victims.withheld])
    pods = concat_ids(concat_ids(*rows)[order], others)

    status = np.full(catalog.pods.count, Status.Scheduled, last.status.dtype)
    reasons = np.zeros(catalog.pods.count, last.reasons.dtype)
    status[last.pods], reasons[last.pods] = last.status, last.reasons
    status[refused] = Status.Rejected
    status[list(victims.withheld)] = [why.status for why in victims.withheld.values()]
    evictions = np.concatenate([last.evictions, *play.evictions])
    decisions = Decisions(
        pods=pods,
        status=status[pods],
        node=simulator.engine.node_of(pods),
        attempt=np.append(attempt, np.zeros(len(refused), np.int64))[pods],
        reasons=reasons[pods],
        reason_counts=last.reason_counts,
        evictions=evictions[np.isin(evictions["preemptor"], pods)],
        claims=(concat_ids(), concat_ids(), concat_ids()),
        node_count=last.node_count,
        gangs=last.gangs,
        notes=notes,
        devices=simulator.engine.devices_of(pods),
    )
    return decisions, concat_ids(concat_ids(*owners)[order], np.full(len(others), NONE))


def victim_frame(catalog: Catalog, play: Play, pods: Ids, placements: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each pod that was preempted. `placements` has a row for each of `pods`."""
    position = {pod: at for at, pod in enumerate(pods.tolist())} if play.evictions else {}
    rows = []
    for evictions in play.evictions:
        for victim, preemptor in evictions[["victim", "preemptor"]].tolist():
            outcome: tuple[str | None, ...] = "InRelease", None, None
            if victim in play.victims.lost:
                outcome = "Lost", None, play.victims.lost[victim]
            elif victim in play.victims.evicted_from:
                outcome = placements.select("status", "node", "message").row(position[victim])
            elif catalog.pods.array["terminating"][victim]:
                continue
            names = catalog.pod_namespaces[victim], catalog.pod_names[victim], catalog.pod_name(preemptor)
            rows.append((*names, *outcome))
    return pl.DataFrame(rows, _VICTIM_SCHEMA, orient="row")
