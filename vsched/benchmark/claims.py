"""Makes the ResourceClaims of a case's pods, since no controller runs on a throwaway control plane."""

from collections.abc import Iterable, Iterator

from vsched.synthetic.devices import API_VERSION
from vsched.synthetic.parts import manifest
from vsched.synthetic.workload import Object


def with_claims(objects: Iterable[Object]) -> Iterator[Object]:
    """Yield the objects as the resourceclaim controller would leave them. A template precedes its pods."""
    specs = {}  # by the namespace and the name of a template
    for obj in objects:
        metadata = obj["metadata"]
        if obj["kind"] == "ResourceClaimTemplate":
            specs[metadata["namespace"], metadata["name"]] = obj["spec"]["spec"]
        entries = obj["spec"].get("resourceClaims", ()) if obj["kind"] == "Pod" else ()
        wanted = {
            each["name"]: specs[metadata["namespace"], each["resourceClaimTemplateName"]]
            for each in entries
            if "resourceClaimTemplateName" in each
        }
        yield from _pod_and_claims(obj, wanted) if wanted else [obj]


def _pod_and_claims(pod: Object, specs: dict[str, Object]) -> Iterator[Object]:
    """Yield a claim for each of a pod's entries that has one of these specs, and the pod that names them."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    uid = f"{namespace}/{name}"  # which the control plane replaces with the one that it assigns
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
    statuses = []
    for entry, spec in specs.items():
        metadata = {"name": f"{name}-{entry}", "namespace": namespace, "ownerReferences": [owner]}
        yield manifest(API_VERSION, "ResourceClaim", metadata, spec=spec)
        statuses.append({"name": entry, "resourceClaimName": metadata["name"]})
    status = {**pod.get("status", {}), "resourceClaimStatuses": statuses}
    yield {**pod, "metadata": {**pod["metadata"], "uid": uid}, "status": status}
