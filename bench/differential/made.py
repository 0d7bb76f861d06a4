"""What controllers make before a batch starts: the pods of StatefulSets, and claims from templates."""

import copy

from bench.differential.manifests import controlled_by, is_pending, key_of, namespace_of
from vsched.benchmark.client import Object


def with_made_objects(objects: list[Object]) -> list[Object]:
    """Return a copy of some objects, with the pods and the claims that they lack at the end."""
    objects = copy.deepcopy(objects)
    objects += _missing_replicas(objects)
    templates = {key_of(obj): obj for obj in objects if obj["kind"] == "ResourceClaimTemplate"}
    return objects + [claim for pod in filter(is_pending, objects) for claim in _make_claims(pod, templates)]


def _missing_replicas(objects: list[Object]) -> list[Object]:
    present = {key_of(obj) for obj in objects if obj["kind"] == "Pod"}
    replicas = [
        _replica(obj, ordinal)
        for obj in objects
        if obj["kind"] == "StatefulSet"
        for ordinal in range(obj["spec"]["replicas"])
    ]
    return [pod for pod in replicas if key_of(pod) not in present]


def _replica(stateful_set: Object, ordinal: int) -> Object:
    template = copy.deepcopy(stateful_set["spec"]["template"])
    metadata = template["metadata"] | {
        "namespace": namespace_of(stateful_set),
        "name": f"{stateful_set['metadata']['name']}-{ordinal}",
        "ownerReferences": controlled_by(stateful_set),
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _make_claims(pod: Object, templates: dict[str, Object]) -> list[Object]:
    """Return the claims that a pod lacks and has templates for, and name them in its status."""
    present = {status["name"] for status in pod.get("status", {}).get("resourceClaimStatuses", [])}
    claims = []
    for entry in pod["spec"].get("resourceClaims", []):
        template = templates.get(f"{namespace_of(pod)}/{entry.get('resourceClaimTemplateName')}")
        if template and entry["name"] not in present:
            name = f"{pod['metadata']['name']}-{entry['name']}"  # as vsched's messages have it
            made = {"name": entry["name"], "resourceClaimName": name}
            pod.setdefault("status", {}).setdefault("resourceClaimStatuses", []).append(made)
            pod["metadata"].setdefault("uid", f"uid-{key_of(pod)}")
            metadata = {"namespace": namespace_of(pod), "name": name, "ownerReferences": controlled_by(pod)}
            claims.append(
                {**template, "kind": "ResourceClaim", "metadata": metadata, "spec": template["spec"]["spec"]}
            )
    return claims
