"""Words what became of each workload, and finds the pod that is in a stuck one's way."""

from typing import NamedTuple

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.controlplane.rolling.state import Strategy
from vsched.objects.owners import Deployment, Job
from vsched.whatif.rollout.plan import Controller
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.verdicts import Verdicts
from vsched_kernels.columns.tables import NONE

_VERBS = {"Unschedulable": "fits nowhere", "Rejected": "is refused"}


class Account(NamedTuple):
    """What there is to say of a workload beside its counts."""

    pod: str | None = None  # that is in the way
    message: str | None = None


def accounts(
    catalog: Catalog, play: Play, verdicts: Verdicts, placements: pl.DataFrame, owners: Ints
) -> list[Account]:
    """Return each workload's account. `owners` has the workload of each row of `placements`."""
    # A workload's latest pod is of its new template, if any is.
    waiting = (
        placements.with_columns(owner=owners).filter(pl.col("node").is_null()).unique("owner", keep="last")
    )
    obstacles = {
        owner: Account(name, f"pod {name} {_VERBS.get(status, f'is {status}')}: {message}")
        for owner, name, status, message in waiting["owner", "name", "status", "message"].rows()
    }
    for pods in play.pods.values():
        for at in np.flatnonzero(~pods.is_ready & (pods.node != NONE)).tolist():
            name = catalog.pod_names[pods.row[at]]
            obstacles.setdefault(int(pods.owner[at]), Account(name, f"pod {name} runs, but is not ready"))
    return [_account(play, verdicts, each, obstacles.get(each)) for each in range(len(play.plan.subjects))]


def _account(play: Play, verdicts: Verdicts, workload: int, obstacle: Account | None) -> Account:
    subject, workloads = play.plan.subjects[workload], play.plan.workloads
    obj, outdated = subject.obj, int(verdicts.replicas[workload] - verdicts.updated[workload])
    if subject.refusal:
        return Account(None, subject.refusal)
    if isinstance(obj, Deployment) and obj.spec.paused and (outdated or not obstacle):
        is_waiting = verdicts.updated[workload] < workloads.desired[workload]
        return Account(None, "it is paused, so its template is not rolled out" if is_waiting else None)
    if obstacle:
        return (
            obstacle
            if verdicts.is_stuck[workload]
            else Account(obstacle.pod, f"as before, {obstacle.message}")
        )
    if isinstance(obj, Job) and not workloads.desired[workload]:
        return Account(None, "it starts no pod" if subject.is_changed else "the cluster has this Job already")
    if not outdated:
        return Account()
    if workloads.strategy[workload] == Strategy.NEVER:
        return Account(None, f"under OnDelete, the new template is not tried for {outdated:,} of its pods")
    if subject.controller is Controller.STATEFUL_SET:
        return Account(
            None, f"below the partition, the new template is not tried for {outdated:,} of its pods"
        )
    return Account(None, f"the earlier template stays for {outdated:,} of its pods")
