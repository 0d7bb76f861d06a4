"""Keeps each workload's replicas within the bounds of its HorizontalPodAutoscaler."""

from collections.abc import Iterator
from typing import Literal, cast

from msgspec.structs import replace

from vsched.objects.autoscaling import AutoscalerSpec, HorizontalPodAutoscaler
from vsched.objects.kinds import KINDS
from vsched.objects.owners import SCALABLE, Scalable
from vsched.objects.store import Key, Reference, Store

Bound = Literal["min", "max"]


def reconcile_autoscalers(store: Store) -> None:
    """Bring each target's replicas within bounds, as the controller does before it reads any metric."""
    for (kind, key), spec in autoscaled(store):
        workload = cast(Scalable, store[kind][key])
        set_replicas(store, key, workload, scaled_replicas(workload.spec.replicas, spec))


def scaled_replicas(replicas: int, spec: AutoscalerSpec, bound: Bound | None = None) -> int:
    """Return a workload's replicas within its autoscaler's bounds, or at one of them."""
    if not replicas:  # scaling a workload to 0 turns its autoscaler off
        return 0
    lowest = spec.max_replicas if bound == "max" else spec.min_replicas
    return min(max(replicas, lowest), spec.min_replicas if bound == "min" else spec.max_replicas)


def autoscaled(store: Store) -> Iterator[tuple[Reference, AutoscalerSpec]]:
    """Yield each of the store's workloads that has an autoscaler, with that autoscaler's spec."""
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
        if (namespace, target.name) in store[kind]:
            yield (kind, (namespace, target.name)), spec


def set_replicas(store: Store, key: Key, workload: Scalable, replicas: int) -> None:
    """Put a workload into the store with another number of replicas."""
    if replicas != workload.spec.replicas:
        spec = replace(workload.spec, replicas=replicas)
        store[SCALABLE[type(workload).__name__]][key] = replace(workload, spec=spec)
