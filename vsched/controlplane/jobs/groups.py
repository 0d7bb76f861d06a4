"""Reads the gangs that pods themselves name: PodGroups, Kueue's pod groups, and topology requests.

This needs no workload, so a live scheduler reads its gangs here too.
"""

import contextlib
from collections.abc import Iterable

import msgspec

from vsched.controlplane.admission import demand_fields
from vsched.controlplane.jobs.members import MAIN, Members, roles_of
from vsched.controlplane.jobs.reading import annotated_count, topology_of
from vsched.objects.fields import FieldError, amounts
from vsched.objects.foreign import not_modelled
from vsched.objects.gangs import GroupScheduling, NativePodGroup, PodGroup, group_name
from vsched.objects.job_signs import GROUP_INDEX_LABEL, JOB_LABELS
from vsched.objects.jobs import WHOLE_JOB, BatchJob, PodSet, TopologyRequest
from vsched.objects.kueue import GROUP_LABEL, KueueWorkload
from vsched.objects.meta import ObjectMeta
from vsched.objects.owners import Template
from vsched.objects.pod import Pod
from vsched.objects.store import Reference, Store


def pod_group_of(namespace: str, pod: Pod | Template) -> Reference | None:
    """Return the PodGroup that a pod names."""
    named = group_name(pod)
    return (named[0], (namespace, named[1])) if named else None


def gang_of(namespace: str, pod: Pod) -> Reference | None:
    """Return the gang that a pod shows by itself.

    That is its PodGroup, or else the Workload of its Kueue pod group. For a pod with just a topology request
    it is `Pod`, with the name KIND/NAME of the job that it is a part of.
    """
    meta = pod.metadata
    if group := pod_group_of(namespace, pod):
        return group
    if name := kueue_group(meta):
        return KueueWorkload, (namespace, name)
    if not topology_of(meta.annotations):
        return None
    labels = meta.labels or {}
    for label, kind in JOB_LABELS.items():
        if label in labels:
            index = labels.get(GROUP_INDEX_LABEL)
            return Pod, (namespace, f"{kind}/{labels[label]}{f'-{index}' if index else ''}")
    owner = meta.controller
    return Pod, (namespace, f"{owner.kind}/{owner.name}" if owner else f"Pod/{meta.name}")


def read_gang(store: Store, gang: Reference, members: list[Members]) -> BatchJob:
    """Return the job of what `gang_of` has given for some pods. Raises ObjectError."""
    model, (namespace, name) = gang
    if issubclass(model, PodGroup):
        job = read_pod_group(store, gang)
    else:
        kind, _, name = name.rpartition("/")
        job = BatchJob(kind or "PodGroup", namespace, name, [PodSet(MAIN, 0)])
    if model is KueueWorkload and members:
        with contextlib.suppress(FieldError):  # which the job's message gives
            apply_group_total(job, members[-1].pod.metadata)
    count_members(job, sort_into_sets(job, members, by_shape=False))
    if any(map(asks_kueue_for_topology, job.pod_sets)):
        make_whole(job, job.size)
    return job


def make_whole(job: BatchJob, size: int) -> None:
    """Make a gang of all `size` pods that a job has left to run."""
    if job.minimum is not None:
        job.minimum = max(job.minimum, size + job.succeeded)


def find_pod_group(store: Store, reference: Reference) -> PodGroup | None:
    """Return a PodGroup of either kind, if the store has it."""
    group = store[reference[0]].get(reference[1])
    return group if isinstance(group, PodGroup) else None


def read_pod_group(store: Store, reference: Reference) -> BatchJob:
    """Return the job of a PodGroup, without its pods, whether or not it exists. Raises ObjectError."""
    job = BatchJob("PodGroup", *reference[1], [PodSet(MAIN, 0)], minimum=None, has_local_queue=False)
    job.is_native = reference[0] is NativePodGroup
    if group := find_pod_group(store, reference):
        job.created = group.metadata.creation_timestamp
        try:
            apply_pod_group(job, group)
        except FieldError as error:
            raise store.invalid(*reference, error) from None
    return job


def apply_pod_group(job: BatchJob, group: PodGroup) -> None:
    """Give a job the minimums and the topology of its PodGroup. Raises FieldError."""
    spec = group.spec
    amounts(spec.min_resources, "spec.minResources")
    job.minimum, job.min_resources = spec.min_member or 0, spec.min_resources
    if spec.queue and not job.queue:
        job.queue, job.has_local_queue = spec.queue, False
    if "volcano" in (group.api_version or ""):
        # A snapshot has no pod that has ended, so there only the status counts them.
        job.counts_succeeded, job.succeeded = True, group.status.succeeded
    if spec.min_task_member:
        apply_task_minimums(job, spec.min_task_member)
    if isinstance(group, NativePodGroup):
        apply_scheduling(job, spec, "spec", None)
    if spec.network_topology or spec.sub_group_policy:
        field = "networkTopology" if spec.network_topology else "subGroupPolicy"
        job.unmodelled = f"its PodGroup has {field}, which vsched does not model"


def apply_task_minimums(job: BatchJob, minimums: dict[str, int]) -> None:
    """Give each task its minimum, as Volcano does if the job's own is no less than their sum."""
    holds = len(minimums) > 1 and (job.minimum or 0) >= sum(minimums.values())
    by_name = {each.name: each for each in job.pod_sets}
    for name, minimum in minimums.items():
        if name in by_name:
            by_name[name].minimum = minimum * holds
        elif holds:
            job.pod_sets.insert(-1, PodSet(name, 0, minimum=minimum))  # the last is for pods of no known role


def apply_scheduling(job: BatchJob, scheduling: GroupScheduling, path: str, size: int | None) -> None:
    """Give a job one of Kubernetes' own policies. `size` is the default for a gang's minCount, if any."""
    job.is_native = True
    if gang := scheduling.scheduling_policy and scheduling.scheduling_policy.gang:
        job.minimum = size if gang.min_count is None else gang.min_count
        if job.minimum is None:
            raise FieldError(f"{path}.schedulingPolicy.gang.minCount", "missing")
    keys = scheduling.scheduling_constraints.topology if scheduling.scheduling_constraints else ()
    if keys:
        for each in job.pod_sets:
            each.topology = TopologyRequest((keys[0].key,), True, WHOLE_JOB)
    if len(keys) > 1:
        job.unmodelled = not_modelled("several topology keys in its schedulingConstraints")
    if scheduling.resource_claims:
        job.unmodelled = not_modelled("resourceClaims for its whole group")
    if scheduling.parent_composite_pod_group_name:
        job.unmodelled = not_modelled("a parentCompositePodGroupName")


def kueue_group(meta: ObjectMeta) -> str | None:
    """Return the name of the pod group in which Kueue admits a pod."""
    return (meta.labels or {}).get(GROUP_LABEL) or (meta.annotations and meta.annotations.kueue_group) or None


def apply_group_total(job: BatchJob, meta: ObjectMeta) -> None:
    """Make a gang of a Kueue pod group, given a member. If that raises FieldError, the job is unsupported."""
    key = "kueue.x-k8s.io/pod-group-total-count"
    job.counts_succeeded = True
    try:
        total = annotated_count(meta.annotations.group_total if meta.annotations else None, key)
        if total is None:
            raise FieldError(f"metadata.annotations.{key}", "missing, and a pod group needs it")
    except FieldError as error:
        job.unmodelled = f"vsched cannot read its pod group: {error}"
        raise
    job.minimum = total


def sort_into_sets(job: BatchJob, members: Iterable[Members], by_shape: bool) -> list[tuple[Members, PodSet]]:
    """Find or add a pod set for each of the pods of a job that has no templates.

    Pods share a set if they have one role and topology request and, with `by_shape`, also need the same.
    Such a set takes its first pod for a template.
    """
    sets: dict[object, PodSet] = {}
    pairs = []
    for each in members:
        meta, spec = each.pod.metadata, each.pod.spec
        pod_set = None if by_shape else find_set(job, each.pod)
        if pod_set is None:
            role, topology = next(iter(roles_of(meta)), MAIN), topology_of(meta.annotations)
            shape = by_shape and msgspec.json.encode(
                (demand_fields(spec), spec.node_selector, spec.tolerations)
            )
            pod_set = sets.get((role, topology, shape))
            if pod_set is None:
                is_taken = any(other.name == role for other in job.pod_sets)
                name = f"{role}-{len(job.pod_sets)}" if is_taken else role
                pod_set = sets[role, topology, shape] = PodSet(
                    name, 0, Template(meta, spec), topology=topology
                )
                job.pod_sets.append(pod_set)
        pairs.append((each, pod_set))
    return pairs


def find_set(job: BatchJob, pod: Pod) -> PodSet | None:
    """Return the set of a pod's role or, failing that, any without a minimum; either with its topology."""
    meta = pod.metadata
    topology = topology_of(meta.annotations)
    fitting = [each for each in job.pod_sets if each.topology == topology or _is_for_whole_job(each.topology)]
    if len(fitting) > 1:
        for role in roles_of(meta):
            for each in fitting:
                if each.name == role:
                    return each
    return next((each for each in reversed(fitting) if not each.minimum), None)


def _is_for_whole_job(topology: TopologyRequest | None) -> bool:
    return topology is not None and topology.group == WHOLE_JOB


def asks_kueue_for_topology(pod_set: PodSet) -> bool:
    """Tell whether a set has one of Kueue's topology requests, which are met for all pods or for none."""
    return pod_set.topology is not None and pod_set.topology.group != WHOLE_JOB


def count_members(job: BatchJob, members: Iterable[tuple[Members, PodSet]]) -> None:
    """List a job's pods in their sets, and count those that have succeeded towards its minimums."""
    succeeded = 0
    for each, pod_set in members:
        if each.is_active:
            pod_set.pods += each.names
        elif job.counts_succeeded and each.has_succeeded:
            succeeded += len(each.names)
            pod_set.minimum = max(pod_set.minimum - len(each.names), 0)
    job.succeeded = max(job.succeeded, succeeded)
    for pod_set in job.pod_sets:
        pod_set.count = max(pod_set.count, len(pod_set.pods))
