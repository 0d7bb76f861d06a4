"""Keeps each workload's replicas within the bounds of its HorizontalPodAutoscaler."""

from msgspec.structs import replace

from vsched.objects.autoscaling import HorizontalPodAutoscaler
from vsched.objects.kinds import KINDS
from vsched.objects.owners import SCALABLE, Scalable
from vsched.objects.store import Key, Store


def reconcile_autoscalers(store: Store) -> None:
    """Bring each target's replicas within bounds, as the controller does before it reads any metric."""
    for (namespace, _), autoscaler in store[HorizontalPodAutoscaler].items():
        spec = autoscaler.spec
        if spec is None or autoscaler.metadata.deletion_timestamp:
            continue
        target = spec.scale_target_ref
        kind = SCALABLE.get(target.kind)
        if kind is None:
            continue
        if target.api_version and target.api_version.rpartition("/")[0] not in KINDS[target.kind].groups:
            continue  # a custom resource with the name of a built-in kind
        workload = store.get(kind, target.name, namespace)
        # Scaling a workload to 0 turns its autoscaler off.
        if workload and workload.spec.replicas:
            replicas = min(max(workload.spec.replicas, spec.min_replicas), spec.max_replicas)
            set_replicas(store, (namespace, target.name), workload, replicas)


def set_replicas(store: Store, key: Key, workload: Scalable, replicas: int) -> None:
    """Put a workload into the store with another number of replicas."""
    if replicas != workload.spec.replicas:
        spec = replace(workload.spec, replicas=replicas)
        store[SCALABLE[type(workload).__name__]][key] = replace(workload, spec=spec)
