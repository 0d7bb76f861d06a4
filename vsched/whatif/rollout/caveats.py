"""What the answer to a rollout takes on trust, and the workloads that it cannot play."""

from collections import defaultdict
from collections.abc import Container

from vsched.controlplane.quota import is_on_resource_claims
from vsched.controlplane.rolling.revisions import Update
from vsched.objects.findings import listing
from vsched.objects.gangs import group_name
from vsched.objects.owners import Job, StatefulSet, Template
from vsched.objects.pod import Pod
from vsched.objects.policies import ResourceQuota
from vsched.objects.store import Store
from vsched.whatif.rollout.plan import Subject

_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
AUTOSCALER_FIRST = (
    "An autoscaler is assumed to change the replicas before the rollout starts, and not during it"
)
_WEBHOOKS = "Running pods have containers beyond their template; webhooks are assumed to add none to new pods"
_OTHER_NAMESPACE = (
    "These are taken to be new, though another namespace has a workload of that name (see --namespace)"
)
_JOBS = "A Job's first pods are assumed to run beside the rollout, also a Helm hook's, and not to end"
_ONE_AT_A_TIME = "A StatefulSet's maxUnavailable is not modelled, and its pods are replaced one at a time"
_KUEUE = "Kueue's admission of new pods is not modelled, and its quotas are assumed to have room"
_GANGS = (
    "New pods join their PodGroup as it is; one that an operator would make for a revision is not modelled"
)
_CLAIM_QUOTAS = "Quotas on ResourceClaims are not modelled, and are assumed to have room"


def why_not_played(update: Update) -> str | None:
    """Return why nothing can be said of a workload's rollout, or None."""
    workload = update.workload
    if isinstance(workload, Job) and not update.earlier and _QUEUE_LABEL in (workload.metadata.labels or {}):
        return "rollout does not model a Job in one of Kueue's queues; `vsched schedule` decides it"
    return None


def of_running(pod: Pod, template: Template) -> list[str]:
    """Return what a workload's running pod shows that its new pods may have too."""
    own, stated = (
        len(each.containers or ()) + len(each.init_containers or ()) for each in (pod.spec, template.spec)
    )
    return [_WEBHOOKS] if own > stated else []


def of_unmodelled(release: Store) -> list[str]:
    """Return a sentence on the objects of a release that bear on pods and are not read, if there are any."""
    counts = [f"{count:,} {kind}" for (_, kind), count in release.unmodelled.items()]
    return (
        [f"These are not read, so the answer says nothing of their pods: {listing(counts, 5)}."]
        if counts
        else []
    )


def of_new(update: Update, names: Container[str]) -> list[str]:
    """Return a doubt about a workload that the cluster lacks, given the names of those of its kind."""
    names_no_namespace = not (update.manifest.get("metadata") or {}).get("namespace")
    return [_OTHER_NAMESPACE] if names_no_namespace and update.key[1] in names else []


def assumptions(store: Store, subjects: list[Subject]) -> list[str]:
    """Return a sentence for each thing that is taken on trust about the workloads that have moved."""
    limiting_claims = {
        namespace
        for (namespace, _), quota in store[ResourceQuota].items()
        if any(map(is_on_resource_claims, quota.spec.hard or ()))
    }
    names = defaultdict(list)
    for subject in subjects:
        obj = subject.obj
        pod = (
            obj
            if isinstance(obj, Pod)
            else Pod(metadata=obj.spec.template.metadata, spec=obj.spec.template.spec)
        )
        rolling = obj.spec.update_strategy.rolling_update if isinstance(obj, StatefulSet) else None
        applies = {
            _JOBS: isinstance(obj, Job),
            _ONE_AT_A_TIME: rolling and rolling.max_unavailable not in (None, 1),
            _KUEUE: any(_QUEUE_LABEL in (each.metadata.labels or {}) for each in (obj, pod)),
            _GANGS: group_name(pod) or (pod.metadata.annotations and pod.metadata.annotations.min_member),
            _CLAIM_QUOTAS: pod.spec.resource_claims and subject.key[0] in limiting_claims,
        }
        for text in (*subject.notes, *(text for text, holds in applies.items() if holds)):
            names[text].append(subject.name)
    return [f"{text}: {listing(own, 3)}." for text, own in names.items()]
