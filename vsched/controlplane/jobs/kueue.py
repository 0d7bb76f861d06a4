"""Reads Kueue's Workload: as a job by itself, or for what it says of the job that it was made for."""

from collections.abc import Iterator

from msgspec.structs import replace

from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set
from vsched.objects.fields import FieldError
from vsched.objects.foreign import not_modelled
from vsched.objects.jobs import PodSet, TopologyRequest
from vsched.objects.kueue import ADMISSION_GATE, POD_SET_LABEL, TOPOLOGY_GATE, KueueWorkload
from vsched.objects.pod import PodSpec
from vsched.objects.store import Key


def read_workload(key: Key, workload: KueueWorkload) -> list[Reading]:
    """Read a Workload as the job that it stands for."""
    if not workload.spec.pod_sets:
        raise FieldError("spec.podSets", "missing")
    done = {each.name: each.count for each in workload.status.reclaimable_pods or ()}
    pod_sets = []
    for index, each in enumerate(workload.spec.pod_sets):
        # A template that was taken from a pod has what admission gave that pod.
        spec = replace(
            without_gates(each.template.spec), priority=None, preemption_policy=None, overhead=None
        )
        count = max(each.count - done.get(each.name, 0), 0)
        path = f"spec.podSets[{index}].template"
        pod_sets.append(new_pod_set(each.name, count, replace(each.template, spec=spec), path))
    reading = Reading(new_job("Workload", key, workload.metadata, pod_sets), workload.metadata, _new_pods)
    apply_workload(reading, workload)
    return [reading]


def apply_workload(reading: Reading, workload: KueueWorkload) -> None:
    """Give a job its Workload's queue, priority, age, topology requests and quota."""
    job, spec, admission = reading.job, workload.spec, workload.status.admission
    reading.workload = workload
    job.queue, job.has_local_queue = spec.queue_name or job.queue, True
    job.created = workload.metadata.creation_timestamp or job.created
    by_name = {each.name.lower(): each for each in job.pod_sets}
    for each in spec.pod_sets:
        request, pod_set = each.topology_request, by_name.get(each.name.lower())
        if pod_set:
            pod_set.min_count = each.min_count
        if request is None:
            continue
        if request.pod_set_slice_required_topology or request.podset_slice_required_topology_constraints:
            reading.undecidable = not_modelled("a topologyRequest for slices")
        if pod_set and (key := request.required or request.preferred):
            pod_set.topology = TopologyRequest((key,), bool(request.required), request.pod_set_group_name)
    if admission:
        job.cluster_queue = admission.cluster_queue
        for assignment in admission.pod_set_assignments:
            if pod_set := by_name.get(assignment.name.lower()):
                pod_set.flavors = dict(assignment.flavors or {})
                pod_set.count = min(pod_set.count, assignment.count or pod_set.count)


def is_admitted(workload: KueueWorkload) -> bool:
    """Tell whether a Workload has quota and has passed its checks. Without conditions, quota is enough."""
    status = workload.status
    holds = {each.type: str(each.status) == "True" for each in status.conditions or ()}
    return status.admission is not None and holds.get("Admitted", not holds)


def awaits_admission(spec: PodSpec) -> bool:
    """Tell whether Kueue holds a pod back until it has quota."""
    return any(gate.name == ADMISSION_GATE for gate in spec.scheduling_gates or ())


def without_gates(spec: PodSpec) -> PodSpec:
    """Return a pod's spec without Kueue's scheduling gates."""
    if not spec.scheduling_gates:
        return spec
    others = tuple(each for each in spec.scheduling_gates if each.name not in (ADMISSION_GATE, TOPOLOGY_GATE))
    return replace(spec, scheduling_gates=others or None)


def _new_pods(pod_set: PodSet) -> Iterator[NewPod]:
    labels = {POD_SET_LABEL: pod_set.name}
    return (NewPod(f"{pod_set.name}-{index}", labels) for index in range(pod_set.count))
