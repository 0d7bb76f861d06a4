"""The signs by which a pod or a workload shows that it may be a part of a job."""

from vsched.objects.gangs import POD_GROUP_LABEL
from vsched.objects.kueue import GROUP_LABEL, QUEUE_LABEL
from vsched.objects.meta import Annotations, ObjectMeta
from vsched.objects.owners import Template
from vsched.objects.pod import Pod

# The labels by which a pod names its job, each with the job's kind. They serve where the input lacks the
# objects in between.
JOB_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
    "ray.io/cluster": "RayCluster",
}
GROUP_INDEX_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
SIGN_LABELS = frozenset({POD_GROUP_LABEL, GROUP_LABEL, QUEUE_LABEL, *JOB_LABELS})


def shows_job(pod: Pod | Template) -> bool:
    """Tell whether a pod has any sign of a job, other than its owner."""
    return bool(pod.spec.scheduling_gates or pod.spec.scheduling_group) or marks_job(pod.metadata)


def marks_job(meta: ObjectMeta) -> bool:
    """Tell whether an object's labels or annotations are such a sign."""
    if meta.labels and not SIGN_LABELS.isdisjoint(meta.labels):
        return True
    return meta.annotations is not None and are_signs(meta.annotations)


def are_signs(annotations: Annotations) -> bool:
    """Tell whether some annotations name a group, a minimum or a topology."""
    return bool(
        annotations.group_name
        or annotations.min_member
        or annotations.kueue_group
        or annotations.workload
        or annotations.required_topology
        or annotations.preferred_topology
    )
