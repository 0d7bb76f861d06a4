"""Works out when each pod of a cluster arrives and for how long it runs. No Python runs for a table's row."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.engine.replay.times import Trace
from vsched.errors import InputError
from vsched.objects.findings import InputErrors
from vsched.objects.times import MOST_SECONDS, NEVER, PER_SECOND, TOO_LATE, micros_of
from vsched.whatif.replay.dumps import latest_timestamp
from vsched.whatif.replay.manifests import Source, Times, read_times
from vsched.whatif.replay.membership import Membership
from vsched_kernels.columns.tables import LARGEST

_MOST_IN_ALL = NEVER // 2  # of the run times, so that the clock stays short of NEVER
_read_of_pod = attrgetter("metadata.annotations", "spec.active_deadline_seconds")


@dataclass(frozen=True)
class TimedPods:
    """A cluster's pods with their times. The arrays run beside `membership.pods`."""

    membership: Membership
    begin: int
    is_dump: bool  # the input shows a cluster at one moment, which is then the default for `begin`
    arrival: Ints
    duration: Ints
    started: Ints
    source: Ints  # of the duration, as a Source
    queue: pl.Series  # its cell in a table's column of that name

    def trace(self, pod_count: int) -> Trace:
        """Return the times by row of a catalog with so many pods."""
        by_row = np.full((3, pod_count), NEVER)
        by_row[0] = self.begin
        for row, values in zip(by_row, (self.arrival, self.duration, self.started), strict=True):
            row[self.membership.pods] = values
        return Trace(self.begin, *by_row)


def read_pods(cluster: Cluster, default_duration: int | None, begin: int | None) -> TimedPods:
    """Find the times of a cluster's pods. Raises InputError for one that is invalid or missing."""
    _check_rows(cluster, default_duration)
    membership = Membership.of(cluster)
    pods, is_placed = membership.pods, membership.is_placed
    rows = cluster.catalog.pods.array
    cells = cluster.catalog.trace_columns.of(pods)
    duration = cells["duration"].fill_null(NEVER).to_numpy(writable=True)
    source = np.full(len(pods), Source.COLUMN, np.int8)
    arrival = _micros(cluster, pods, rows["created"][pods], "creationTimestamp")
    arrival += cells["micros"].fill_null(0).to_numpy()

    others = np.flatnonzero(cells["duration"].is_null().to_numpy())
    read = _from_manifests(cluster, pods[others], default_duration)
    duration[others], source[others] = read["duration"], read["source"]
    arrival[others] = _first_known(read["arrival"], arrival[others], read["owner_created"])
    if (arrival == NEVER).any():
        arrival = _first_known(arrival, _created_of_jobs(cluster)[membership.batch_job])
    is_terminating = rows["terminating"][pods]
    duration[is_terminating], source[is_terminating] = 0, Source.TERMINATING

    started = _micros(cluster, pods, rows["started"][pods], "startTime")
    is_stored = _are_stored(cluster, pods)
    latest = latest_timestamp(cluster, np.concatenate([arrival[is_stored], started[is_placed]]))
    if begin is None:
        begin = latest if latest is not None else int(arrival.min(initial=NEVER))
        begin = 0 if begin == NEVER else begin
    # A stored pod without a startTime has only just been bound.
    started = np.where(is_placed, _first_known(started, np.where(is_stored, NEVER, arrival), begin), NEVER)
    arrival = _first_known(arrival, np.minimum(started, begin))
    time_left = read["latest_end"] - _first_known(started[others], begin)
    is_bounded = read["latest_end"] != NEVER
    duration[others[is_bounded]] = time_left[is_bounded].clip(0, duration[others[is_bounded]])
    _check_sum(duration[~is_placed])
    return TimedPods(
        membership, begin, latest is not None, arrival, duration, started, source, cells["queue"]
    )


def _check_rows(cluster: Cluster, default_duration: int | None) -> None:
    """Raise the errors for the bad times in tables, which loading let pass."""
    store = cluster.packer.store
    problems = list(store.bad_times)
    if store.empty_durations and default_duration is None:
        problems += store.empty_durations
        problems[-1] += "; write never for a job that does not end, or give --default-duration"
    if problems:
        raise InputErrors(problems)


def _check_sum(durations: Ints) -> None:
    if durations[durations != NEVER].sum(dtype=np.float64) > _MOST_IN_ALL:
        raise InputError(f"the run times of all pods sum to more than {_MOST_IN_ALL // PER_SECOND:,} seconds")


def _micros(cluster: Cluster, pods: Ints, seconds: Ints, field: str) -> Ints:
    """Return a column of the pods' table as microseconds, with NEVER where it has no time."""
    is_known = seconds != LARGEST
    beyond = np.flatnonzero(is_known & ((seconds < 0) | (seconds > MOST_SECONDS)))
    if len(beyond):
        problem = "is before 1970" if seconds[beyond[0]] < 0 else TOO_LATE
        raise InputError(f"Pod {cluster.catalog.pod_name(pods[beyond[0]])}: its {field} {problem}")
    return np.where(is_known, seconds * PER_SECOND, NEVER)


def _first_known(times: Ints, *others: Ints | int) -> Ints:
    """Return, item by item, the first time that is not NEVER."""
    for each in others:
        times = np.where(times == NEVER, each, times)
    return times


def _created_of_jobs(cluster: Cluster) -> Ints:
    """Return when each batch job was created. An extra item is the one that NONE indexes."""
    times = [job.created for job in cluster.packer.store.jobs]
    created = np.array([NEVER if each is None else micros_of(each) for each in (*times, None)], np.int64)
    return np.where((created >= 0) & (created <= MOST_SECONDS * PER_SECOND), created, NEVER)


def _are_stored(cluster: Cluster, pods: Ints) -> Ints:
    """Return whether an API server has stored each of these pods."""
    catalog = cluster.catalog
    by_info = np.array([not info.needs_admission for info in catalog.eviction_infos.values], bool)
    return by_info[np.array(catalog.pod_eviction_infos)[pods]] if by_info.any() else np.zeros(len(pods), bool)


def _from_manifests(cluster: Cluster, pods: Ints, default: int | None) -> dict[str, Ints]:
    """Return the fields of `Times` for some pods. Of those that are alike, only the first is read."""
    catalog, rows = cluster.catalog, pods.tolist()
    likenesses = zip(
        map(catalog.pod_namespaces.__getitem__, rows),
        map(catalog.pod_eviction_infos.__getitem__, rows),
        catalog.pods.array["labels"][pods].tolist(),
        map(_read_of_pod, map(catalog.pod_objects.__getitem__, rows)),
        strict=True,
    )
    firsts: dict[object, int] = {}
    first_of_pod = np.fromiter(map(firsts.setdefault, likenesses, rows), np.int64, len(rows))
    distinct, index = np.unique(first_of_pod, return_inverse=True)
    found = []
    for pod in distinct.tolist():
        kind = catalog.eviction_infos.values[catalog.pod_eviction_infos[pod]].kind
        key = catalog.pod_namespaces[pod], catalog.pod_names[pod]
        found.append(read_times(cluster.packer.store, key, catalog.pod_objects[pod], kind, default))
    table = np.array(found, np.int64).reshape(len(found), len(Times._fields))[index]
    fields = dict(zip(Times._fields, table.T, strict=True))
    _multiply_by_waves(cluster, pods, fields)
    return fields


def _multiply_by_waves(cluster: Cluster, pods: Ints, times: dict[str, Ints]) -> None:
    """Share out the completions that each Job has left among its pods, which run theirs one after another."""
    catalog, duration, completions = cluster.catalog, times["duration"], times["completions"]
    at = np.flatnonzero((completions > 1) & (duration != NEVER) & ~catalog.pods.array["terminating"][pods])
    rows = pods[at].tolist()
    infos = catalog.eviction_infos.values
    members = pl.DataFrame(
        {
            "namespace": list(map(catalog.pod_namespaces.__getitem__, rows)),
            "job": [infos[catalog.pod_eviction_infos[row]].controller for row in rows],
        },
        dict.fromkeys(("namespace", "job"), pl.String),
    )
    keys = "namespace", "job", pl.Series(times["entry"][at])
    rank, count = (each.over(*keys).cast(pl.Int64) for each in (pl.int_range(pl.len()), pl.len()))
    ranks, counts = members.select(rank.alias("rank"), count).to_numpy().T if rows else (at, at)
    waves = np.maximum(-((ranks - completions[at]) // np.maximum(counts, 1)), 1)
    too_long = np.flatnonzero(duration[at] > MOST_SECONDS * PER_SECOND // waves)
    if len(too_long):
        namespace, job = members.row(int(too_long[0]))
        raise InputError(f"Job {namespace}/{job}: the run time of all its completions {TOO_LATE}")
    duration[at] *= waves
