"""Finds the ClusterQueue that takes a job, or why none does."""

from collections import Counter
from collections.abc import Iterator

from vsched.columns.matching import LabelMatcher
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.objects.jobs import BatchJob
from vsched.objects.policies import NAMESPACE_NAME, Namespace
from vsched.objects.quantity import millis
from vsched.objects.queues import (
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
    WorkloadPriorityClass,
)
from vsched.objects.store import Store

_STOPPED = ("Hold", "HoldAndDrain")


def cohorts_above(store: Store, member: ClusterQueue | Cohort) -> list[str] | None:
    """Return the names of the cohorts from a member's own up to the root, or None if they form a cycle."""
    names: dict[str, None] = {}
    while member.parent:
        if member.parent in names:
            return None
        names[member.parent] = None
        member = store.get(Cohort, member.parent) or Cohort()
    return list(names)


def why_inactive(store: Store, queue: ClusterQueue) -> list[str]:
    """Return the reasons for which a ClusterQueue admits no job."""
    reasons = ["is stopped"] if queue.spec.stop_policy in _STOPPED else []
    if missing := [name for name in queue.flavors if store.get(ResourceFlavor, name) is None]:
        reasons.append(f"references missing ResourceFlavor(s): {','.join(missing)}")
    for flavor in queue.flavors:
        topology = flavor_spec(store, flavor).topology_name
        if topology and store.get(Topology, topology) is None:
            reasons.append(f'there is no Topology "{topology}" for TAS flavor "{flavor}"')
    if cohorts_above(store, queue) is None:
        reasons.append(f"the parents of its cohort {queue.parent} form a cycle")
    return reasons


def faults(member: ClusterQueue | Cohort) -> Iterator[str]:
    """Yield what Kueue's webhook would refuse in the quotas of a ClusterQueue or a Cohort."""
    groups = member.spec.resource_groups or ()
    names = Counter(f"resource {name}" for group in groups for name in group.covered_resources or ())
    names.update(f"flavor {flavor.name}" for group in groups for flavor in group.flavors or ())
    yield from (f"it lists the {name} twice" for name, count in names.items() if count > 1)
    for group in groups:
        for flavor in group.flavors or ():
            if tuple(quota.name for quota in flavor.resources or ()) != (group.covered_resources or ()):
                yield f"the resources of flavor {flavor.name} are not the coveredResources, in their order"
            for quota in flavor.resources or ():
                subject = f"{quota.name} in flavor {flavor.name}"
                if not member.parent and (quota.borrowing_limit, quota.lending_limit) != (None, None):
                    yield f"it is in no cohort, and limits the borrowing or lending of {subject}"
                elif isinstance(member, ClusterQueue) and millis(quota.lending_limit or 0) > millis(
                    quota.nominal_quota or 0
                ):
                    yield f"the lendingLimit of {subject} is more than its nominalQuota"


class Router:
    """Follows jobs through their LocalQueues."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._routes: dict[tuple[str, str | None, str | None], tuple[str, str | None]] = {}

    def route(self, job: BatchJob) -> tuple[str, str | None]:
        """Return the name of a waiting job's ClusterQueue, and why that does not take it, if it does not."""
        key = job.namespace, job.queue, job.priority_class
        if key not in self._routes:
            local = self._store.get(LocalQueue, job.queue, job.namespace)
            self._routes[key] = (local and local.spec.cluster_queue) or "", self._refusal(job, local)
        return self._routes[key]

    def charged_queue(self, job: BatchJob) -> str | None:
        """Return the name of the ClusterQueue whose quota an admitted job uses, if any."""
        local = self._store.get(LocalQueue, job.queue, job.namespace) or LocalQueue()
        name = job.cluster_queue or local.spec.cluster_queue
        queue = self._store.get(ClusterQueue, name)
        is_evicted = queue is None or "HoldAndDrain" in (local.spec.stop_policy, queue.spec.stop_policy)
        return None if is_evicted else name

    def _refusal(self, job: BatchJob, local: LocalQueue | None) -> str | None:
        store = self._store
        if job.priority_class and store.get(WorkloadPriorityClass, job.priority_class) is None:
            return f"WorkloadPriorityClass {job.priority_class} doesn't exist"
        if not job.queue:
            return "it names no LocalQueue"
        if local is None:
            return f"LocalQueue {job.queue} doesn't exist in namespace {job.namespace}"
        if local.spec.stop_policy in _STOPPED:
            return f"LocalQueue {job.queue} is inactive: is stopped"
        name = local.spec.cluster_queue
        if not name:
            return f"LocalQueue {job.queue} names no ClusterQueue"
        queue = store.get(ClusterQueue, name)
        if queue is None:
            return f"ClusterQueue {name} doesn't exist, and LocalQueue {job.queue} names it"
        if reasons := why_inactive(store, queue):
            return f"ClusterQueue {name} is inactive: {', '.join(reasons)}"
        return self._namespace_refusal(job.namespace, name, queue)

    def _namespace_refusal(self, namespace: str, name: str, queue: ClusterQueue) -> str | None:
        found = self._store.get(Namespace, namespace)
        labels = ((found and found.metadata.labels) or {}) | {NAMESPACE_NAME: namespace}
        if LabelMatcher([labels]).matching(queue.spec.namespace_selector):
            return None
        refusal = f"ClusterQueue {name}: workload namespace doesn't match ClusterQueue selector"
        if queue.spec.namespace_selector is None:
            return f"{refusal}, since one without a namespaceSelector takes no namespace; {{}} takes all"
        return refusal if found else f"{refusal}, and the input has no Namespace {namespace} with its labels"
