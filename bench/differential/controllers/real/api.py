"""The kinds that a scenario uses, and the requests that read and change them."""

from bench.differential.manifests import namespace_of
from vsched.benchmark.client import ApiError, LoopbackClient, Object

# The kinds of a dump, with each one's apiVersion and plural.
DUMPED = {
    "Namespace": ("v1", "namespaces"),
    "Node": ("v1", "nodes"),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses"),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses"),
    "LimitRange": ("v1", "limitranges"),
    "ResourceQuota": ("v1", "resourcequotas"),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets"),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "horizontalpodautoscalers"),
    "Deployment": ("apps/v1", "deployments"),
    "ReplicaSet": ("apps/v1", "replicasets"),
    "StatefulSet": ("apps/v1", "statefulsets"),
    "DaemonSet": ("apps/v1", "daemonsets"),
    "Job": ("batch/v1", "jobs"),
    "Pod": ("v1", "pods"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
    "PersistentVolume": ("v1", "persistentvolumes"),
}
_KINDS = DUMPED | {
    "Lease": ("coordination.k8s.io/v1", "leases"),
    "MutatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"),
}


def manifest(kind: str, name: str, namespace: str | None = None, **fields: object) -> Object:
    """Return an object of a kind, with these top-level fields."""
    metadata = {"name": name} if namespace is None else {"name": name, "namespace": namespace}
    return {"apiVersion": _KINDS[kind][0], "kind": kind, "metadata": metadata, **fields}


class Api:
    """The API server, addressed by manifests. An object of a namespaced kind must name its namespace."""

    def __init__(self, client: LoopbackClient) -> None:
        self._client = client

    def list(self, kind: str) -> list[Object]:
        """Return all objects of a kind, as `kubectl get -o json` gives them."""
        items = self._client.request("GET", _collection(kind, None))["items"]
        for item in items:
            item["metadata"].pop("managedFields", None)
        return [{"apiVersion": _KINDS[kind][0], "kind": kind, **item} for item in items]

    def get(self, obj: Object) -> Object:
        """Return an object as it is stored now."""
        return self._client.request("GET", _path(obj))

    def create(self, obj: Object) -> Object:
        """Create an object, and return it as stored."""
        return self._client.request("POST", _collection(obj["kind"], obj["metadata"].get("namespace")), obj)

    def apply(self, obj: Object) -> None:
        """Create an object, or merge it into the one that has its name."""
        try:
            self.create(obj)
        except ApiError as error:
            if error.status != 409:
                raise
            self.patch(obj, obj)

    def patch(self, obj: Object, changes: Object, subresource: str = "") -> Object:
        """Merge changes into an object, or into a subresource such as "/status"."""
        return self._client.request("PATCH", _path(obj) + subresource, changes)

    def delete(self, obj: Object, options: Object | None = None) -> None:
        """Delete an object, with these DeleteOptions."""
        self._client.request("DELETE", _path(obj), options)

    def evict(self, pod: Object) -> None:
        """Ask the eviction API to delete a pod."""
        metadata = {"name": pod["metadata"]["name"], "namespace": namespace_of(pod)}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
        self._client.request("POST", f"{_path(pod)}/eviction", eviction)


def _collection(kind: str, namespace: str | None) -> str:
    version, plural = _KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def _path(obj: Object) -> str:
    return f"{_collection(obj['kind'], obj['metadata'].get('namespace'))}/{obj['metadata']['name']}"
