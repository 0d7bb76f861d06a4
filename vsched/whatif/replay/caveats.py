"""Says what a replay assumes about times, and what it does not model, where that bears on the answer."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from vsched.cluster.amounts import pack_requests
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

_SERIAL_DATES = 40_000, 55_000  # a spreadsheet's numbers for the days from 2009 to 2050


def note_assumptions(cluster: Cluster, timed: TimedPods) -> None:
    """Warn of the jobs without a run time or with only a deadline, and of arrivals that are not as given."""
    store = cluster.packer.store
    if not (len(timed.arrival) or store.jobs or store.skipped_jobs):
        warn("the input has no jobs; a table with headers of its own is read only with --columns")
    if _look_like_serial_dates(timed.arrival):
        warn("the arrivals are read as seconds; if they are a spreadsheet's dates, give --columns created:d")
    dated = EARLIEST_DATE * PER_SECOND
    assumptions = {
        "a job without a run time never ends; give one with the column duration, the annotation "
        "vsched/duration or --default-duration": timed.source == Source.NONE,
        "a job with only a deadline, such as activeDeadlineSeconds, is taken to run until then; that is "
        "an upper bound, so others may start earlier": timed.source == Source.DEADLINE,
        "the clock begins at a date, so a job that arrives just after 0 is found waiting since 1970; "
        "give its arrival as a date too": (timed.arrival < dated) & (timed.begin >= dated),
        "a pod that names its node holds its room from the beginning, although it starts later; "
        "leave out the node to have it arrive then": timed.membership.is_placed
        & (timed.started > timed.begin),
        "a gang is decided only once all its pods have arrived, although it has its minimum "
        "earlier": _are_late_spares(cluster, timed),
    }
    for assumption, chosen in assumptions.items():
        if jobs := _jobs(cluster, timed, chosen):
            warn(f"{assumption}: {jobs}")


def unmodelled(cluster: Cluster, config: Config, timed: TimedPods, timeline: Timeline) -> Iterator[str]:
    """Yield what the totals of a replay leave out, and where a real cluster would have done otherwise."""
    for resource in config.managed_resources:
        if resource not in timeline.shares:
            yield f"a plugin manages {resource}, but its use and the jobs' sizes count whole requests"
    if jobs := _jobs(cluster, timed, cluster.catalog.pods.array["claims"][timed.membership.pods] != NONE):
        yield f"the devices of claims are allocated, but use and the jobs' sizes do not count them: {jobs}"
    if early := _stateful_sets_out_of_order(cluster, timeline):
        yield f"some pods start that under OrderedReady would not have been made yet: {listing(early)}"
    if resized := _resized_victims(cluster, timeline):
        yield (
            "a pod that is preempted during a resize queues again with the amounts that it held, and not "
            f"with those of its spec: {listing(resized)}"
        )


def _look_like_serial_dates(arrivals: Ints) -> bool:
    """Tell whether all arrivals could be a spreadsheet's dates, and some of them with a time of day."""
    first, last = (each * PER_SECOND for each in _SERIAL_DATES)
    return bool(((arrivals >= first) & (arrivals < last)).all() and (arrivals % PER_SECOND).any())


def _are_late_spares(cluster: Cluster, timed: TimedPods) -> Ints:
    """Return, beside `membership.pods`, whether a pod arrives after its gang has had its minimum."""
    gangs = cluster.catalog.pods.array["gang"][timed.membership.pods]
    minimums = cluster.catalog.gangs.array["min_members"].clip(1)
    sizes = np.bincount(gangs[gangs != NONE], minlength=len(minimums))
    at = np.flatnonzero(np.isin(gangs, np.flatnonzero(sizes > minimums)))
    members = pl.DataFrame(
        {"gang": gangs[at], "minimum": minimums[gangs[at]], "arrival": timed.arrival[at].clip(timed.begin)}
    )
    is_late = np.zeros(len(gangs), bool)
    is_late[at] = members.select(pl.col("arrival").rank("min").over("gang") > pl.col("minimum")).to_series()
    return is_late


def _stateful_sets_out_of_order(cluster: Cluster, timeline: Timeline) -> list[str]:
    """Name the StatefulSets of which a pod starts before one that OrderedReady would have it wait for."""
    return [
        describe("StatefulSet", key)
        for key, pods in cluster.made_in_order.items()
        if (np.diff(timeline.start[pods]) < 0).any()
    ]


def _resized_victims(cluster: Cluster, timeline: Timeline) -> list[str]:
    """Name the preempted pods that held other amounts of CPU or memory than their specs ask for."""
    catalog, found = cluster.catalog, []
    for pod in cluster.placed[timeline.preemptions[cluster.placed] > 0].tolist():
        own = catalog.pod_objects[pod]
        if own.status and own.status.container_statuses:
            is_typed = catalog.eviction_infos.values[catalog.pod_eviction_infos[pod]].needs_admission
            demands = cluster.packer.admission.demands(own.spec, catalog.pod_namespaces[pod], is_typed)
            rows = [pack_requests(catalog, [demands], set()), catalog.pods.array["requests"][pod]]
            asked, held = catalog.requests.array[rows][["cpu", "memory"]].tolist()
            if asked != held:
                found.append(catalog.pod_name(pod))
    return found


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
