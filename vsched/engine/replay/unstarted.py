"""Says why the pods that a replay leaves without a run have none."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, expand
from vsched.engine.batch import Batch, Status
from vsched.engine.engine import Engine
from vsched.engine.pod_messages import pod_messages
from vsched.objects.times import NEVER
from vsched_kernels.columns.tables import NONE
from vsched_kernels.replay.state import CANNOT_START, GREEDY, STARTS, Clock

SCHEMA = pl.Schema({"pod": pl.Int32, "status": pl.String, "message": pl.String})

ON_EMPTY = "it could not start even on the empty cluster: "
_AT_THE_END = "it still waits when all jobs that end have ended: "
_ON_ITS_FLAVORS = "on the flavors that it got, it could not start even on the empty cluster: "
_GANG_ENDED = "its gang ended before it got a node"
_EVICTS_IN_VAIN = "it evicted pods again and again, without getting a node for good"


def explain_impossible(engine: Engine, c: Clock, has_begun: Ints) -> pl.DataFrame:
    """Return the rows of `Timeline.unstarted` for the jobs that cannot start. The cluster must be empty."""
    outlooks = c.classes["outlook"][c.entry_classes[c.choices["whole"]]]
    is_impossible = np.minimum.reduceat(outlooks, c.jobs["first_choice"]) == CANNOT_START
    return _from_batch(engine, _pods_of(c, np.flatnonzero(is_impossible & ~has_begun)), ON_EMPTY)


def explain_rest(engine: Engine, c: Clock, explained: Ids) -> pl.DataFrame:
    """Return those rows for all other pods without a run, once the clock has stopped."""
    is_left = c.runs["start"] == NEVER
    is_left[explained] = False
    pods = c.pods[is_left[c.pods]]
    jobs = c.job_of[pods]
    has_ended = np.zeros(len(c.jobs), bool)
    has_ended[c.job_of[c.pods[c.runs["end"][c.pods] != NEVER]]] = True
    late, pods, jobs = pods[has_ended[jobs]], pods[~has_ended[jobs]], jobs[~has_ended[jobs]]
    frames = [_with_message(late, _GANG_ENDED)]

    is_stranded = have_useless_flavors(c)[jobs]
    frames.append(_from_batch(engine, pods[is_stranded], _ON_ITS_FLAVORS))
    pods, jobs = pods[~is_stranded], jobs[~is_stranded]

    waiting = np.flatnonzero(c.jobs["entry"] != NONE)
    holding_up = waiting[c.classes["outlook"][c.jobs["job_class"][waiting]] == STARTS]
    if c.order != GREEDY and len(holding_up) >= c.depth:
        is_behind = (jobs > holding_up[c.depth - 1]) & (c.jobs["entry"][jobs] != NONE)
        message = f"it waits behind {_name(engine, c, holding_up[0])}, which never starts"
        frames.append(_with_message(pods[is_behind], message))
        pods = pods[~is_behind]
    return pl.concat([*frames, _from_batch(engine, pods, _AT_THE_END)])


def have_useless_flavors(c: Clock) -> Ints:
    """Return a flag for each job: whether it cannot start on the flavors that it got, and could on others."""
    outlooks = c.classes["outlook"][c.entry_classes[c.choices["whole"]]]
    is_possible = np.minimum.reduceat(outlooks, c.jobs["first_choice"]) != CANNOT_START
    got = outlooks[c.jobs["first_choice"] + c.jobs["choice"]]
    return np.asarray(is_possible & (got == CANNOT_START) & ~c.jobs["awaits_quota"])


def _pods_of(c: Clock, jobs: Ints) -> Ids:
    return c.pods[expand(c.jobs["pods"][jobs])[1]]


def _name(engine: Engine, c: Clock, job: int) -> str:
    """Return the namespace and the name of a gang, or of a pod that is in none."""
    gang = c.jobs["gang"][job]
    if gang != NONE:
        return "/".join(engine.catalog.gang_names[gang][1:])
    return engine.catalog.pod_name(_pods_of(c, np.array([job]))[0])


def _with_message(pods: Ids, message: str) -> pl.DataFrame:
    frame = pl.DataFrame({"pod": pods})
    return frame.with_columns(status=pl.lit(Status.Unschedulable.name), message=pl.lit(message)).cast(SCHEMA)


def _from_batch(engine: Engine, pods: Ids, prefix: str) -> pl.DataFrame:
    """Return what a batch says of some pods. The messages of those that fit nowhere get a prefix."""
    if not len(pods):
        return SCHEMA.to_frame()
    decisions = Batch(engine, pods, nominations=False).run()
    texts, indices = pod_messages(engine.catalog, decisions)
    names = pl.Series([status.name for status in Status])
    frame = pl.DataFrame(
        {
            "pod": decisions.pods,
            "status": names.gather(np.where(indices == NONE, Status.Unschedulable, decisions.status)),
            "message": pl.Series([*texts, _EVICTS_IN_VAIN]).gather(indices),
        }
    )
    fits_nowhere = pl.lit(pl.Series(decisions.status == Status.Unschedulable))
    return frame.with_columns(
        message=pl.when(fits_nowhere).then(prefix + pl.col("message")).otherwise("message")
    )
