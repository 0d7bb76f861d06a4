"""Writes into a dump's workloads what loading and the changes have done to them."""

from vsched.cluster.saving.changes import Changes, Json
from vsched.cluster.saving.dump import Dump, manifest_of, part
from vsched.cluster.saving.pods import PodEdits
from vsched.controlplane import job_failure
from vsched.controlplane.job_failure import Action
from vsched.controlplane.releases import TEMPLATE_DIGESTS
from vsched.controlplane.templates import COMPLETION_INDEX, TEMPLATE_HASH, template_hash
from vsched.objects.helm import HOOK
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.kinds import CUSTOM_JOBS, KINDS
from vsched.objects.kueue import KueueWorkload
from vsched.objects.meta import Object
from vsched.objects.owners import SCALABLE, Deployment, Job, ReplicaSet
from vsched.objects.pod import Pod
from vsched.objects.queues import LocalQueue
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import Key, Store

_JOB_KINDS: list[type[Object]] = [Job, *(each for each in CUSTOM_JOBS if each is not KueueWorkload)]
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


def keep_loaded_fields(store: Store, dump: Dump) -> None:
    """Write what loading took from earlier files, from autoscalers and from Kueue's quotas."""
    for kind in SCALABLE.values():
        for key, workload in store[kind].items():
            if part(dump.read(kind, key), "spec").get("replicas") != workload.spec.replicas:
                part(dump.edit(kind, key), "spec")["replicas"] = workload.spec.replicas
    for key, job in store[Job].items():
        if store.is_helm_hook(Job, key):  # or loading would take its pods for those of an earlier run
            del dump.edit(Job, key)["metadata"]["annotations"][HOOK]
        if (Job, key) in store.replaced_workloads:
            part(dump.edit(Job, key), "status").update(manifest_of(job.status))
    for key, claim in store.replaced_claims.items():
        if store[ResourceClaim][key] is claim:
            dump.put(ResourceClaim, key, manifest_of(claim))
    for key, replica_set in store[ReplicaSet].items():
        if key not in store.manifests.of("ReplicaSet"):
            complete_replica_set(store, key, replica_set, dump)
    admitted = [job for job in store.jobs if job.was_decided and job.admission is Admission.ADMITTED]
    if admitted:
        _admit(store, admitted, dump)


def complete_replica_set(store: Store, key: Key, replica_set: ReplicaSet, dump: Dump) -> None:
    """Give a ReplicaSet that vsched made its Deployment's whole template, so that no rollout seems due."""
    owner = replica_set.metadata.controller
    owner_key = key[0], (owner and owner.name) or ""
    deployment = store[Deployment].get(owner_key)
    if deployment and template_hash(deployment.spec.template) == template_hash(replica_set.spec.template):
        source, manifest = dump.read(Deployment, owner_key), dump.edit(ReplicaSet, key)
        template = manifest["spec"]["template"] = part(source, "spec", "template")
        if revision := replica_set.spec.template.labels.get(TEMPLATE_HASH):
            part(template, "metadata", "labels")[TEMPLATE_HASH] = revision
        if digests := part(source, "metadata", "annotations").get(TEMPLATE_DIGESTS):
            part(manifest, "metadata", "annotations")[TEMPLATE_DIGESTS] = digests


def count_job_failures(store: Store, changes: Changes, pods: PodEdits, dump: Dump) -> None:
    """Count evicted pods in the statuses of their Jobs, and end the Jobs that have then failed."""
    for key, failures in changes.job_failures.items():
        job = store[Job][key]
        actions = [action for _, action in failures]
        status = part(dump.edit(Job, key), "status")
        status["failed"] = job.status.failed + len(actions) - actions.count(Action.Ignore)
        for pod_key, action in failures:
            pod = pods.before(pod_key)
            index = (pod.metadata.labels or {}).get(COMPLETION_INDEX) if pod else None
            if action is Action.FailIndex and index:
                indexes = [*filter(None, (status.get("failedIndexes") or "").split(",")), index]
                status["failedIndexes"] = ",".join(sorted(indexes, key=lambda each: (len(each), each)))
            elif action is Action.Count and job.spec.backoff_limit_per_index and dump.has(Pod, pod_key):
                annotations = part(dump.edit(Pod, pod_key), "metadata", "annotations")
                count = str(annotations.get(_INDEX_FAILURES))
                annotations[_INDEX_FAILURES] = str(int(count) + 1 if count.isdecimal() else 1)
        if reason := job_failure.why_job_fails(job, actions):
            _set_condition(status, "Failed", message=reason)


def _admit(store: Store, jobs: list[BatchJob], dump: Dump) -> None:
    """Resume the jobs that got quota, and say so in the statuses of their Workloads."""
    workloads = {
        (owner.kind, key[0], owner.name): key
        for key, each in store[KueueWorkload].items()
        for owner in each.metadata.owner_references or ()
    }
    for job in jobs:
        key = job.namespace, job.name
        for kind in _JOB_KINDS:
            if KINDS[kind.__name__].name == job.kind and key in store[kind]:
                spec = part(dump.edit(kind, key), "spec")
                for each in (spec, spec.get("runPolicy") or {}):
                    if each.get("suspend"):
                        each["suspend"] = False
                if kind is Job:
                    resumed = manifest_of(store[Job][key].spec.template.spec)
                    flavored = {
                        name: resumed[name] for name in resumed.keys() & {"nodeSelector", "tolerations"}
                    }
                    part(spec, "template", "spec").update(sorted(flavored.items()))
        workload = workloads.get((job.kind, *key), key)
        if workload in store[KueueWorkload]:
            queue = store.get(LocalQueue, job.queue, job.namespace)
            status = part(dump.edit(KueueWorkload, workload), "status")
            status["admission"] = {
                "clusterQueue": job.cluster_queue or (queue and queue.spec.cluster_queue),
                "podSetAssignments": [
                    {"name": each.name, "flavors": each.flavors, "count": each.count} for each in job.pod_sets
                ],
            }
            for condition in ("QuotaReserved", "Admitted"):
                _set_condition(status, condition)


def _set_condition(status: Json, kind: str, **fields: str) -> None:
    others = [each for each in status.get("conditions") or () if each.get("type") != kind]
    status["conditions"] = [*others, {"type": kind, "status": "True", **fields}]
