"""Warns of what a replay assumes about times, and of what its totals leave out."""

import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.config.profile import Config
from vsched.engine.replay.times import Timeline
from vsched.objects.findings import and_more, listing, warn
from vsched.objects.store import describe
from vsched.objects.times import EARLIEST_DATE, PER_SECOND
from vsched.whatif.replay.manifests import Source
from vsched.whatif.replay.reading import TimedPods
from vsched_kernels.columns.tables import NONE


def note_assumptions(cluster: Cluster, timed: TimedPods) -> None:
    """Warn of the jobs without a run time or with only a deadline, and of arrivals on another clock."""
    if not len(timed.arrival) and not cluster.packer.store.jobs:
        warn("the input has no jobs; a table with headers of its own is read only with --columns")
    if jobs := _jobs(cluster, timed, timed.source == Source.NONE):
        warn(
            f"a job without a run time never ends; give one with the column duration, the annotation "
            f"vsched/duration or --default-duration: {jobs}"
        )
    if jobs := _jobs(cluster, timed, timed.source == Source.DEADLINE):
        warn(
            "a job with only a deadline, such as activeDeadlineSeconds, is taken to run until then; that is "
            f"an upper bound, so others may start earlier: {jobs}"
        )
    dated = EARLIEST_DATE * PER_SECOND
    if timed.begin >= dated and (jobs := _jobs(cluster, timed, timed.arrival < dated)):
        warn(
            "the clock begins at a date, so a job that arrives just after 0 is found waiting since 1970; "
            f"give its arrival as a date too: {jobs}"
        )


def note_managed_resources(config: Config) -> None:
    """Warn that the totals go by requests, even where a plugin shares a resource out."""
    for resource in config.managed_resources:
        warn(f"a plugin manages {resource}, but its use and the jobs' sizes count whole requests, not shares")


def note_stateful_sets(cluster: Cluster, timeline: Timeline) -> None:
    """Warn of the StatefulSets of which a pod starts before one that OrderedReady would have it wait for."""
    early = [
        describe("StatefulSet", key)
        for key, pods in cluster.made_in_order.items()
        if (np.diff(timeline.start[pods]) < 0).any()
    ]
    if early:
        warn(f"some pods start that under OrderedReady would not have been made yet: {listing(early)}")


def _jobs(cluster: Cluster, timed: TimedPods, chosen: Ints) -> str | None:
    """Name the first job with one of the chosen pods, and count the others."""
    membership = timed.membership
    owners = membership.batch_job[chosen]
    if not len(owners):
        return None
    count = np.count_nonzero(owners == NONE) + len(np.unique(owners[owners != NONE]))
    if owners[0] == NONE:
        return cluster.catalog.pod_name(membership.pods[chosen][0]) + and_more(int(count))
    job = cluster.packer.store.jobs[owners[0]]
    return f"{job.namespace}/{job.name}{and_more(int(count))}"
