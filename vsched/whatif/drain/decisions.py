"""Joins the batches of a rescheduling into one set of decisions, with a row for each pod that has to move."""

import numpy as np

from vsched.engine.batch import Decisions, Status
from vsched.engine.engine import Engine
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import NONE


def final_decisions(rescheduling: Rescheduling, last: Decisions, engine: Engine) -> Decisions:
    """Return each replacement's latest decision, in the order in which they were first queued.

    `last` is the last batch, or an empty one if there was none. It has all the pods that got no node. The
    engine is in the state that follows.
    """
    batches = rescheduling.batches or [last]
    attempts: dict[int, int] = {}  # by pod: the number of its latest, counted over all batches
    before = 0
    for batch in batches:
        attempts.update(zip(batch.pods.tolist(), (batch.attempt + before).tolist(), strict=True))
        before += int(batch.attempt.max(initial=0))
    placed, withheld = rescheduling.placed, rescheduling.withheld
    moving = {*placed, *rescheduling.unplaced, *withheld}
    pods = [pod for pod in dict.fromkeys([*attempts, *withheld]) if pod in moving]
    position = {pod: at for at, pod in enumerate(pods)}

    status = np.full(len(pods), Status.Scheduled, last.status.dtype)
    reasons = np.zeros(len(pods), last.reasons.dtype)
    is_unplaced = np.isin(last.pods, rescheduling.unplaced)
    unplaced = [position[pod] for pod in last.pods[is_unplaced].tolist()]
    status[unplaced] = last.status[is_unplaced]
    reasons[unplaced] = last.reasons[is_unplaced]
    status[[position[pod] for pod in withheld]] = [why.status for why in withheld.values()]

    evictions = np.concatenate([batch.evictions for batch in batches])
    claims = {
        (position[pod], claim): volume
        for batch in batches
        for pod, claim, volume in np.column_stack([batch.pods[batch.claims[0]], *batch.claims[1:]]).tolist()
        if pod in position
    }
    return Decisions(
        pods=concat_ids(pods),
        status=status,
        node=concat_ids([placed.get(pod, NONE) for pod in pods]),
        attempt=np.array([attempts.get(pod, 0) for pod in pods], np.int64),
        reasons=reasons,
        reason_counts=last.reason_counts,
        evictions=evictions[np.isin(evictions["preemptor"], pods)],
        claims=(
            concat_ids([at for at, _ in claims]),
            concat_ids([claim for _, claim in claims]),
            concat_ids(list(claims.values())),
        ),
        node_count=last.node_count,
        gangs=last.gangs,
        pod_set_members=last.pod_set_members,
        notes=last.notes | {pod: why.message for pod, why in withheld.items()},
        devices=engine.devices_of(concat_ids(pods)),
    )
