"""Reads a store's jobs and joins what belongs together, so that each job counts once.

One job may show as its own object, as the Jobs or the RayCluster that its operator has made, as Kueue's
Workload and as pods. The outermost object that vsched can read is the job, and the others add to it.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from vsched.controlplane import job_progress
from vsched.controlplane.jobs import jobset, kubeflow, kueue, leaderworkerset, ray, volcano, workloads
from vsched.controlplane.jobs.groups import apply_group_total, kueue_group, sort_into_sets
from vsched.controlplane.jobs.members import MAIN, Members, Position, find_members, roles_of
from vsched.controlplane.jobs.owners import Ancestry, Owner, owner_id, owner_of, referred_to
from vsched.controlplane.jobs.reading import Reading, has_ended, topology_of
from vsched.objects import operators, owners
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings
from vsched.objects.gangs import group_name
from vsched.objects.jobs import BatchJob, PodSet
from vsched.objects.kinds import KINDS
from vsched.objects.kueue import KueueWorkload, queue_of
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.other_jobs import OtherJob
from vsched.objects.owners import Deployment, Job, ReplicaSet, Template
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Reference, Store

# Each returns the jobs in an object, and raises FieldError if that is invalid.
READERS: dict[type[Object], Callable[[Key, Any], list[Reading]]] = {
    **dict.fromkeys(owners.WORKLOADS, workloads.read_replicas),
    Job: workloads.read_job,
    KueueWorkload: kueue.read_workload,
    operators.JobSet: jobset.read_job_set,
    operators.LeaderWorkerSet: leaderworkerset.read_leader_worker_set,
    **dict.fromkeys(operators.KubeflowJob.__subclasses__(), kubeflow.read_training_job),
    operators.RayCluster: ray.read_ray_cluster,
    operators.RayJob: ray.read_ray_job,
    operators.RayService: ray.read_ray_service,
    operators.VolcanoJob: volcano.read_volcano_job,
}
_PREBUILT_LABEL = "kueue.x-k8s.io/prebuilt-workload-name"


class Linker:
    """Finds all jobs of a store, with their pods. An invalid one is an error in the findings."""

    def __init__(self, store: Store, findings: Findings) -> None:
        self._store = store
        self._findings = findings
        self.ancestry = Ancestry()
        self.by_owner: dict[Owner, list[Reading]] = {}  # empty for an object that has ended
        self.readings: list[Reading] = []
        self.loose: list[Members] = []  # the pods that name a PodGroup, and are of no other job
        self._workloads: dict[Key, Reading] = {}  # by the name of a Workload
        self._pod_workloads: dict[Key, Reading] = {}  # the same, by the name of the pod that it is for
        self._queued_deployments: dict[Owner, ObjectMeta] = {}
        self._active: set[Owner] = set()  # the owners that have pods or other objects

        self._read_objects()
        self._read_workloads()
        self._merge_nested()
        self._link_pods()
        self._add_other_jobs()

    def outermost(self, above: list[Owner], meta: ObjectMeta) -> Reading | None:
        """Return the job that is furthest out among some owners. `meta` chooses among an object's several."""
        for owner in reversed(above):
            if found := self.by_owner.get(owner):
                if len(found) == 1:
                    return found[0]
                index = leaderworkerset.group_index(meta) or ""
                is_known = re.fullmatch("[0-9]{1,9}", index) and int(index) < len(found)
                return found[int(index)] if is_known else None
        return None

    def _read_objects(self) -> None:
        store = self._store
        for number, ((model, key), position) in enumerate(store.workload_positions.items()):
            obj = store[model].get(key)
            if obj is None or model is KueueWorkload:
                continue
            kind, meta = KINDS[model.__name__], obj.metadata
            own = owner_id(kind.name, kind.api_versions[0], *key)
            if parent := owner_of(key[0], meta):
                self.ancestry.parents[own] = parent
            if model is Deployment and queue_of(meta):
                self._queued_deployments[own] = meta
            found = self._read((model, key), obj, (position, number))
            if found or model is Job or isinstance(obj, operators.CustomJob):
                self.by_owner[own] = found
        # Those that were made for Deployments have no position.
        for key, replica_set in store[ReplicaSet].items():
            if parent := owner_of(key[0], replica_set.metadata):
                self.ancestry.parents["ReplicaSet", *key] = parent
        for other in store.other_jobs.values():
            if other.controller:
                self.ancestry.parents[_id_of(other)] = referred_to(other.namespace, other.controller)

    def _read(self, source: Reference, obj: Object, position: Position) -> list[Reading]:
        """Read an object's jobs. One that an API server has stored is no error, since others may be fine."""
        model, key = source
        if isinstance(obj, operators.CustomJob) and has_ended(obj):
            return []
        try:
            found = READERS[model](key, obj)
        except FieldError as error:
            if not obj.metadata.resource_version:
                self._findings.error(str(self._store.invalid(model, key, error)))
                return []
            job = BatchJob(KINDS[model.__name__].name, *key, [PodSet(MAIN, 0)], queue=queue_of(obj.metadata))
            found = [Reading(job, obj.metadata, unexpandable=f"vsched cannot read it: {error}")]
        for each in found:
            each.source, each.position = source, position
        return found

    def _read_workloads(self) -> None:
        """Apply each Workload to its job. Where vsched cannot read that, the Workload stands for it."""
        store = self._store
        if not store[KueueWorkload]:
            return
        prebuilt = {
            (owner[1], found[0].meta.labels[_PREBUILT_LABEL]): owner
            for owner, found in self.by_owner.items()
            if found and found[0].meta.labels and _PREBUILT_LABEL in found[0].meta.labels
        }
        others = {_id_of(each): each for each in store.other_jobs.values()}
        for number, ((model, key), position) in enumerate(store.workload_positions.items()):
            workload = store[KueueWorkload].get(key) if model is KueueWorkload else None
            if workload is None:
                continue
            meta = workload.metadata
            references = [referred_to(key[0], each) for each in meta.owner_references or ()]
            owner = next((each for each in references if each[0] != "Pod"), prebuilt.get(key))
            if has_ended(workload):
                self._active.update(references)
            elif owner and owner[0] == "Workload":  # one of several tries at admitting its parent
                continue
            elif owner in self.by_owner and not any(each.stands_in for each in self.by_owner[owner]):
                reading = self.outermost([owner], meta)
                if reading and not (reading.workload and kueue.is_admitted(reading.workload)):
                    kueue.apply_workload(reading, workload)
            else:
                for reading in self._read((model, key), workload, (position, number)):
                    self._workloads[key] = reading
                    self._pod_workloads |= {each[1:]: reading for each in references if each[0] == "Pod"}
                    if owner and owner not in self.by_owner:
                        self.by_owner[owner] = [reading]
                    else:
                        self.readings.append(reading)
                    if owner in others:
                        reading.job.kind, reading.job.name = others[owner].kind, others[owner].name

    def _merge_nested(self) -> None:
        """List the outermost jobs, and let each take the present counts of the objects within it."""
        parents = self.ancestry.parents
        self._active.update(parents.values())
        counts: dict[int, tuple[PodSet, int]] = {}  # by the identity of a pod set
        for owner, found in self.by_owner.items():
            above = list(self.ancestry.upwards(parents[owner])) if owner in parents else []
            if not above or owner in above or not any(each in self.by_owner for each in above):
                self.readings += found
                continue
            job = self._store[Job].get(owner[1:]) if owner[0] == "Job" else None
            outer = self.outermost(above, ObjectMeta())
            if outer is None or any(each.suspended for each in found):
                continue
            outer.has_children |= bool(found)
            if job:
                pod_set = set_of(outer.job, job.spec.template.metadata, job.metadata)
                wanted = job_progress.most_running(job) if found else 0
                pod_set.count = max(pod_set.count - jobset.pods_at_start(job.spec) + wanted, 0)
            elif owner[0] == "RayCluster" and found:  # which its autoscaler may have changed
                inner = {each.name: each.count for each in found[0].job.pod_sets}
                for pod_set in outer.job.pod_sets:
                    if pod_set.name in inner:
                        earlier = counts.get(id(pod_set), (pod_set, 0))[1]
                        counts[id(pod_set)] = pod_set, earlier + inner[pod_set.name]
        for pod_set, count in counts.values():
            pod_set.count = count

    def _link_pods(self) -> None:
        """Give each pod to its job, and make jobs of those that ask for a queue or a topology themselves."""
        known = {*self.by_owner, *self._queued_deployments, *map(_id_of, self._store.other_jobs.values())}
        inner = (own for own in self.ancestry.parents if not known.isdisjoint(self.ancestry.upwards(own)))
        owner_names = {name for _, _, name in (*known, *inner)} if known else set()
        pod_groups: dict[Key, list[Members]] = defaultdict(list)
        siblings: dict[Owner, list[Members]] = defaultdict(list)
        for members in find_members(self._store, owner_names):
            namespace, pod, meta = members.namespace, members.pod, members.pod.metadata
            above = self.ancestry.above(namespace, meta)
            self._active.update(above)
            group = kueue_group(meta)
            reading = self.outermost(above, meta)
            if self._workloads and (reading is None or reading.stands_in):
                name = group or (meta.annotations and meta.annotations.workload) or ""
                reading = self._workloads.get((namespace, name), reading)
            deployment = next(filter(None, map(self._queued_deployments.get, above)), None)
            if reading:
                self._add(reading, members)
            elif members.gang:
                job = self._of_pods("PodGroup", (namespace, members.gang), [members]).job
                job.queue, job.minimum = queue_of(meta), len(members.names)
            elif group:
                pod_groups[namespace, group].append(members)
            elif queue_of(meta) or kueue.awaits_admission(pod.spec) or (deployment and not members.exists):
                self._add_lone_pods(members, deployment or meta)
            elif group_name(pod):
                self.loose.append(members)
            elif topology_of(meta.annotations):
                for each in [members] if above else members.one_by_one():
                    siblings[above[0] if above else ("Pod", namespace, each.names[0])].append(each)
        for key, own in pod_groups.items():
            self._add_pod_group(key, own)
        for (kind, namespace, name), own in siblings.items():
            self._of_pods(kind.partition(".")[0], (namespace, name), own)

    def _add(self, reading: Reading, members: Members) -> None:
        """Add pods to a job that was read from an object."""
        meta, job = members.pod.metadata, reading.job
        pod_set = set_of(job, meta)
        reading.members.append((members, pod_set))
        # A Job's status has counted its own, and a Workload's those of its job.
        owner = owner_of(members.namespace, meta)
        is_counted = (owner and owner[0] == "Job" and owner in self.by_owner) or reading.stands_in
        if members.has_succeeded and not is_counted:
            pod_set.count = max(pod_set.count - len(members.names), 0)
        if job.kind == "Workload" and (group := kueue_group(meta)) and reading.workload:
            job.kind, job.name, job.counts_succeeded = "PodGroup", group, True
            job.minimum = sum(each.count for each in reading.workload.spec.pod_sets)

    def _add_lone_pods(self, members: Members, labelled: ObjectMeta) -> None:
        """Make a job of each of some pods that Kueue admits one by one. `labelled` names their queue."""
        if not members.is_active:
            return
        meta = members.pod.metadata
        template, topology = Template(meta, members.pod.spec), topology_of(meta.annotations)
        for each in members.one_by_one():
            key = each.namespace, each.names[0]
            if reading := self._pod_workloads.get(key):
                reading.job.kind, reading.job.name = "Pod", key[1]
                self._add(reading, each)
                continue
            pod_set = PodSet(MAIN, 1, template, topology=topology)
            job = BatchJob("Pod", *key, [pod_set], queue=queue_of(labelled), created=each.created[0])
            reading = Reading(job, labelled, position=each.position)
            reading.members.append((each, pod_set))
            self.readings.append(reading)

    def _add_pod_group(self, key: Key, members: list[Members]) -> None:
        """Make a job of one of Kueue's pod groups."""
        job = self._of_pods("PodGroup", key, members).job
        first = members[0]
        job.queue = queue_of(first.pod.metadata)
        try:
            apply_group_total(job, first.pod.metadata)
        except FieldError as error:
            if not first.exists:
                self._findings.error(str(self._store.invalid(Pod, (key[0], first.names[0]), error)))

    def _of_pods(self, kind: str, key: Key, members: list[Members]) -> Reading:
        """Make a job that only its pods show."""
        times = [time for each in members for time in each.created if time]
        job = BatchJob(kind, *key, [], created=min(times, default=None))
        reading = Reading(job, members[0].pod.metadata, position=members[0].position)
        reading.members = sort_into_sets(job, members, by_shape=True)
        self.readings.append(reading)
        return reading

    def _add_other_jobs(self) -> None:
        """Add the jobs of kinds that are not expanded, if nothing else in the input shows them."""
        end = self._store.pods_read, len(self._store.workload_positions)
        for other in self._store.other_jobs.values():
            own = _id_of(other)
            is_shown = own in self._active or any(
                each in self.by_owner for each in self.ancestry.upwards(own)
            )
            if not is_shown and not other.has_ended:
                job = BatchJob(other.kind, other.namespace, other.name, [], created=other.created)
                job.queue, job.has_local_queue = other.queue, False
                message = (
                    f"it has no pods yet, and vsched does not know which pods the kind {other.kind} makes"
                )
                self.readings.append(Reading(job, ObjectMeta(), unexpandable=message, position=end))


def set_of(job: BatchJob, *metas: ObjectMeta) -> PodSet:
    """Return the pod set that the labels of a pod or of its Job name, or else the job's last."""
    if len(job.pod_sets) > 1:
        by_name = {each.name.lower(): each for each in job.pod_sets}
        for role in (role for meta in metas for role in roles_of(meta)):
            if role.lower() in by_name:
                return by_name[role.lower()]
    return job.pod_sets[-1]


def _id_of(other: OtherJob) -> Owner:
    return owner_id(other.kind, other.api_version, other.namespace, other.name)
