"""Brings the statuses of a dump's budgets and quotas up to date. Loading counts for those that have none."""

from collections import Counter

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.changes import Changes
from vsched.cluster.saving.dump import Dump, Text, part
from vsched.cluster.saving.pods import PodEdits
from vsched.columns.matching import LabelMatcher
from vsched.controlplane.admission import claim_exists
from vsched.controlplane.claim_admission import charge_for
from vsched.controlplane.disruption import ReconciledStatus, budget_counts
from vsched.controlplane.quota import Charge
from vsched.io.reader import Reader
from vsched.objects.base import Model
from vsched.objects.fields import amounts
from vsched.objects.findings import Findings
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod
from vsched.objects.policies import PodDisruptionBudget, ResourceQuota
from vsched.objects.quantity import format_quantity
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Store

_COUNTS = "disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"


def update_budgets(store: Store, changes: Changes, pods: PodEdits, dump: Dump) -> None:
    """Count the pods that have left and those that became ready in each budget that has a status."""
    namespaces = {namespace for namespace, _ in store[PodDisruptionBudget]}
    left: dict[str, list[Key]] = {namespace: [] for namespace in namespaces}
    ready: dict[str, list[Key]] = {namespace: [] for namespace in namespaces}
    for key in pods.left:
        if key[0] in namespaces and pods.node_before(key):
            left[key[0]].append(key)
    for key in changes.hosts:
        if key[0] in namespaces and key not in changes.unready:
            ready[key[0]].append(key)
    matchers = {
        namespace: (
            LabelMatcher([pod.metadata.labels for pod in map(pods.before, left[namespace]) if pod]),
            LabelMatcher([part(dump.edit(Pod, key), "metadata").get("labels") for key in ready[namespace]]),
        )
        for namespace in namespaces
    }
    # There the replicas may have changed, so that only loading can tell how many pods are expected.
    rescaled = {key[0] for kind, key in changes.objects if kind in WORKLOADS}
    for key, budget in store[PodDisruptionBudget].items():
        if (PodDisruptionBudget, key) in changes.objects:
            continue
        lost, gained = (each.matching(budget.spec.selector) for each in matchers[key[0]])
        assert isinstance(budget.status, ReconciledStatus)
        if not (lost or gained or budget.status.has_new_pods or key[0] in rescaled):
            continue
        status = dump.edit(PodDisruptionBudget, key).get("status") or {}
        names = [left[key[0]][at][1] for at in lost]
        for name in names:
            (status.get("disruptedPods") or {}).pop(name, None)
        if key[0] in rescaled or budget.status.lacks_scale:
            for name in _COUNTS:
                status.pop(name, None)
        elif status.get("disruptionsAllowed") is not None:
            counts = budget_counts(budget, len(gained), names)
            values = counts.allowed, max(counts.healthy, 0), counts.desired, budget.status.expected_pods
            status.update(zip(_COUNTS, values, strict=True))


def update_quotas(cluster: Cluster, dump: Dump) -> None:
    """Move each quota's `status.used` by what the objects that were touched used before, and use now."""
    store = cluster.packer.store
    counted = {key: each.status.used for key, each in store[ResourceQuota].items() if each.status}
    namespaces = {namespace for (namespace, _), used in counted.items() if used}
    reader = Reader(Store(), "default", Findings())
    made = store.manifests.of("Pod")

    def charge(kind: type[Object], key: Key, text: Text | None) -> Charge:
        return _charge(cluster, key, reader.decode(bytes(text), kind, "", "")) if text else ()

    moved = Counter[tuple[Key, str]]()
    for (kind, key), earlier in dump.earlier.items():
        if key[0] not in namespaces or kind not in (Pod, PersistentVolumeClaim, ResourceClaim):
            continue
        before = None if kind is Pod and isinstance(made.get(key), Model) else earlier
        for sign, text in ((-1, before), (1, dump.text(kind, key) if dump.has(kind, key) else None)):
            for quota, usage in charge(kind, key, text):
                moved.update({(quota, name): sign * amount for name, amount in usage.items()})
    for (quota, name), amount in moved.items():
        used = amounts(counted.get(quota), "status.used")
        if amount and name in used and dump.has(ResourceQuota, quota):
            total = format_quantity(name, max(used[name] + amount, 0))
            part(dump.edit(ResourceQuota, quota), "status", "used")[name] = total


def _charge(cluster: Cluster, key: Key, obj: Object | None) -> Charge:
    """Return what an object uses of the quotas, or nothing if loading would yet have to admit it."""
    admission = cluster.packer.admission
    if isinstance(obj, Pod) and (obj.metadata.resource_version or obj.spec.node_name):
        return admission.charge(key[0], obj)
    if isinstance(obj, PersistentVolumeClaim) and claim_exists(obj):
        return admission.review_claim(key, obj).charge
    if isinstance(obj, ResourceClaim) and (obj.metadata.resource_version or obj.allocation):
        return charge_for(admission.quotas, key[0], obj.devices)
    return ()
