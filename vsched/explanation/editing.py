"""Says where a pod's spec can be edited, and which parts of it an edit cannot change."""

import msgspec

from vsched.cluster.cluster import Cluster
from vsched.controlplane.optional_plugins import OptionalPlugins
from vsched.objects.fields import amounts
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.policies import LimitRange, RuntimeClass
from vsched.objects.quantity import native
from vsched.objects.store import Store
from vsched.plugins.helper.cycle_view import Imposed

# A container's image is built for these, so it would not run on a node with other values.
_PLATFORM_LABELS = (
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
)


def how_to_edit(pod: str, workload: str | None, exists: bool) -> str:
    """Return how to change a pod's spec. Most of it is immutable once an API server has the pod."""
    if workload is None:
        return f"Delete Pod {pod} and create it again with the change" if exists else f"Edit Pod {pod}"
    kind = workload.partition(" ")[0]
    template = f"Edit the pod template of {workload}"
    if kind == "Job":
        return f"{template}; if the Job exists, delete it and create it again"
    if exists and kind not in ("Deployment", "DaemonSet"):
        # A ReplicaSet never updates its pods, and a StatefulSet may wait for this one to be ready first.
        return f"{template}, and then delete Pod {pod}"
    return template


def imposed_on(cluster: Cluster, pod: int) -> Imposed:
    """Return what admission or a controller would put back in a pod's spec, or demand of it."""
    catalog, store = cluster.catalog, cluster.packer.store
    namespace = catalog.pod_namespaces[pod]
    text = catalog.manifests.text("Pod", (namespace, catalog.pod_names[pod]))
    spec = msgspec.json.decode(text, type=Pod).spec if text else PodSpec()

    labels = set(_PLATFORM_LABELS)
    overhead = spec.overhead
    if runtime := store.get(RuntimeClass, spec.runtime_class_name):
        labels.update((runtime.scheduling and runtime.scheduling.node_selector) or ())
        overhead = overhead or (runtime.overhead.pod_fixed if runtime.overhead else None)
    if selector := OptionalPlugins(store).node_selectors.get(namespace):
        labels.update(item.partition("=")[0].strip() for item in selector.split(","))
    least, has_ratio = _limit_range_bounds(store, namespace, len(spec.containers or ()) or 1)
    return Imposed(
        overhead={name: native(name, amount) for name, amount in amounts(overhead, "spec.overhead").items()},
        least_requests=least,
        limit_ratios=has_ratio,
        labels=frozenset(labels),
        node=catalog.eviction_infos.values[catalog.pod_eviction_infos[pod]].kind == "DaemonSet",
        host_network=bool(spec.host_network),
    )


def _limit_range_bounds(
    store: Store, namespace: str, containers: int
) -> tuple[dict[str, int], frozenset[str]]:
    """Return the least that a pod may request of each resource, and those with a maxLimitRequestRatio."""
    least: dict[str, int] = {}
    with_ratio: set[str] = set()
    for key, limit_range in store[LimitRange].items():
        for item in (limit_range.spec.limits or ()) if key[0] == namespace else ():
            with_ratio.update(item.max_limit_request_ratio or ())
            times = containers if item.type == "Container" else 1
            for name, amount in amounts(item.min, "min").items():
                least[name] = max(least.get(name, 0), times * native(name, amount))
    return least, frozenset(with_ratio)
