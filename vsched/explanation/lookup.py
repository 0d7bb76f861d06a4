"""Finds the pending pods that a user means by the name of a pod or of a workload, and likewise a job."""

import contextlib
import difflib

import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.engine.workloads import pod_origins
from vsched.errors import InputError
from vsched.objects.jobs import BatchJob
from vsched.objects.owners import WORKLOADS
from vsched.objects.store import describe

# Looking for a misspelt name among more than this would take seconds.
_MOST_NAMES_COMPARED = 20_000
# kubectl's short names of kinds.
_SHORT_KINDS = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "sts": "statefulset",
    "ds": "daemonset",
    "pg": "podgroup",
    "vcjob": "job",
    "lws": "leaderworkerset",
    "wl": "workload",
}


def find_job(cluster: Cluster, given: str, namespace: str) -> BatchJob | None:
    """Return the job that is named as for `find_pending`. Without a kind, a pod or a workload wins."""
    readings = _readings(given, namespace)
    names = {name for _, name in readings}
    jobs = {
        describe(job.kind, (job.namespace, job.name)): job
        for job in cluster.packer.store.jobs
        if f"{job.namespace}/{job.name}" in names
    }
    found = _matching(list(jobs), readings)
    if found and not _matching(found, [each for each in readings if each[0]]):
        with contextlib.suppress(InputError):
            find_pending(cluster, given, namespace)
            return None
    if len(found) > 1:
        raise InputError(f"{given} could be {' or '.join(map(repr, found))}; give one of those")
    return jobs[found[0]] if found else None


def find_pending(cluster: Cluster, given: str, namespace: str) -> Ids:
    """Return the pending pod with a name, or else those of the workload with it. Raise InputError for none.

    The name is [NAMESPACE/]NAME, [NAMESPACE/]KIND/NAME as for kubectl, or "KIND NAMESPACE/NAME".
    """
    catalog = cluster.catalog
    readings = _readings(given, namespace)
    pod_names = [name for kind, name in readings if _is_kind(kind, "Pod")]
    pending = list(map(catalog.pod_name, cluster.pending.tolist()))
    for name in pod_names:
        if name in pending:
            return cluster.pending[[pending.index(name)]]
    for pod in cluster.placed.tolist():
        if catalog.pod_name(pod) in pod_names:
            node = catalog.tags.texts[catalog.pods.array["node"][pod]]
            raise InputError(f"Pod {catalog.pod_name(pod)} is not pending: it is on {node}")

    workloads = _workloads_of(cluster, cluster.pending)
    with_pending = workloads.drop_nulls().unique(maintain_order=True).to_list()
    found = _matching(with_pending, readings)
    if len(found) > 1:
        raise InputError(f"{given} could be {' or '.join(map(repr, found))}; give one of those")
    if found:
        return cluster.pending.compress(workloads.eq_missing(found[0]).to_numpy())
    if found := _matching(_other_workloads(cluster), readings):
        raise InputError(f"{found[0]} has no pending pod")
    jobs = (f"{job.namespace}/{job.name}" for job in cluster.packer.store.jobs)
    hint = _likely(readings[0][1], [*jobs, *pending, *(each.partition(" ")[2] for each in with_pending)])
    raise InputError(f"no pending Pod is named {readings[0][1]}, nor any workload with one{hint}")


def _readings(given: str, namespace: str) -> list[tuple[str | None, str]]:
    """Return each kind, or None for any, and NAMESPACE/NAME that the text could mean."""
    kind, _, path = given.strip().rpartition(" ")
    *scopes, name = path.split("/")
    if len(scopes) == 2:
        return [(scopes[1], f"{scopes[0]}/{name}")]
    if not scopes:
        return [(kind or None, f"{namespace}/{name}")]
    return [(kind or None, path)] + ([] if kind else [(path.rpartition("/")[0], f"{namespace}/{name}")])


def _is_kind(given: str | None, kind: str) -> bool:
    """Return whether a kind as kubectl takes it, such as "sts" or "deployments.apps", is this one."""
    word = (given or kind).lower().partition(".")[0]
    return _SHORT_KINDS.get(word, word) in (kind.lower(), f"{kind.lower()}s")


def _matching(workloads: list[str], readings: list[tuple[str | None, str]]) -> list[str]:
    return [
        workload
        for workload in workloads
        for kind, name in readings
        if workload.endswith(f" {name}") and _is_kind(kind, workload.partition(" ")[0])
    ]


def _workloads_of(cluster: Cluster, pods: Ids) -> pl.Series:
    return pod_origins(cluster.catalog, cluster.packer.store, pods)["workload"]


def _other_workloads(cluster: Cluster) -> list[str]:
    """Return the workloads that are in the input, and those of its placed pods."""
    stored = [describe(kind.__name__, key) for kind in WORKLOADS for key in cluster.packer.store[kind]]
    return stored + _workloads_of(cluster, cluster.placed).drop_nulls().unique(maintain_order=True).to_list()


def _likely(name: str, known: list[str]) -> str:
    """Return the end of a message that offers the same name in another namespace, or a similar one."""
    alike = [each for each in known if each.partition("/")[2] == name.rpartition("/")[2]]
    alike = alike or difflib.get_close_matches(name, known[-_MOST_NAMES_COMPARED:], 1, 0.8)
    return f"; did you mean {alike[0]}?" if alike else ""
