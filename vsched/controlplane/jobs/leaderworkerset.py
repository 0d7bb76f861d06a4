"""Reads a LeaderWorkerSet. Kueue admits each of its groups by itself, so under a queue each is a job."""

import hashlib
from collections.abc import Iterator
from functools import partial

from vsched.controlplane.jobs.members import MAIN
from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set, with_exclusive_domain
from vsched.controlplane.workloads import check_pod_limit
from vsched.objects.fields import FieldError
from vsched.objects.foreign import not_modelled
from vsched.objects.job_signs import GROUP_INDEX_LABEL
from vsched.objects.jobs import PodSet
from vsched.objects.kueue import queue_of
from vsched.objects.meta import ObjectMeta
from vsched.objects.operators import LeaderWorkerSet
from vsched.objects.store import Key

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_GROUP_KEY = f"{_PREFIX}group-key"
_PATH = "spec.leaderWorkerTemplate"


def read_leader_worker_set(key: Key, workload: LeaderWorkerSet) -> list[Reading]:
    """Read all groups as one job or, if they have a queue or a topology request, a job for each in order."""
    spec = workload.spec
    if not spec.leader_worker_template.size:
        raise FieldError(f"{_PATH}.size", "must be at least 1")
    together = _read_groups(key, workload, key[1], range(spec.replicas))
    has_topology = any(each.topology for each in together.job.pod_sets)
    if spec.replicas < 2 or not (queue_of(workload.metadata) or has_topology):
        return [together]
    check_pod_limit(together.job.size, together.job.size)
    return [_read_groups(key, workload, f"{key[1]}-{at}", range(at, at + 1)) for at in range(spec.replicas)]


def group_index(meta: ObjectMeta) -> str | None:
    """Return the number of the group that a pod or a Workload is for. A new leader has only its ordinal."""
    labels = meta.labels or {}
    of_workload = meta.annotations and meta.annotations.workload_index
    return of_workload or labels.get(GROUP_INDEX_LABEL) or labels.get("apps.kubernetes.io/pod-index")


def _read_groups(key: Key, workload: LeaderWorkerSet, name: str, groups: range) -> Reading:
    meta, group = workload.metadata, workload.spec.leader_worker_template
    parts = [(MAIN, group.size, group.worker_template, "workerTemplate")]
    if group.leader_template:
        parts = [
            ("leader", 1, group.leader_template, "leaderTemplate"),
            ("worker", group.size - 1, group.worker_template, "workerTemplate"),
        ]
    pod_sets = []
    for role, count, template, field in parts:
        if exclusive := meta.annotations and meta.annotations.exclusive_groups:
            template = with_exclusive_domain(template, exclusive, _GROUP_KEY, anywhere=False)
        pod_sets.append(new_pod_set(role, count * len(groups), template, f"{_PATH}.{field}"))
    job = new_job("LeaderWorkerSet", (key[0], name), meta, pod_sets)
    reading = Reading(job, meta, partial(_new_pods, key, groups, group.size))
    if group.volume_claim_templates:
        reading.unexpandable = not_modelled("volumeClaimTemplates")
    return reading


def _new_pods(key: Key, groups: range, size: int, pod_set: PodSet) -> Iterator[NewPod]:
    workers = range(pod_set.name == "worker", 1 if pod_set.name == "leader" else size)
    for group in groups:
        leader = f"{key[0]}/{key[1]}-{group}"
        labels = {
            f"{_PREFIX}name": key[1],
            GROUP_INDEX_LABEL: str(group),
            _GROUP_KEY: hashlib.sha1(leader.encode(), usedforsecurity=False).hexdigest(),
        }
        for worker in workers:
            suffix = f"{group}-{worker}" if worker else str(group)
            yield NewPod(suffix, labels | {f"{_PREFIX}worker-index": str(worker)})
