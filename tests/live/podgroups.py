"""Serves the CRDs of PodGroups, and makes gangs."""

from tests.live.harness import pod, until
from vsched.benchmark.client import ApiError
from vsched.live.api.resources import POD_GROUPS
from vsched.synthetic import parts

PLUGINS, VOLCANO = POD_GROUPS
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Groups:
    """Installs the CRDs of PodGroups in a control plane, and removes them when closed."""

    def __init__(self, api):
        self.api = api
        self.served = []

    def serve(self, resource, kind="PodGroup"):
        """Install a CRD, and wait until it is served."""
        group, version = resource.api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        metadata = {
            "name": f"{resource.plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        }
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": resource.plural, "kind": kind},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        if resource is PLUGINS:  # as in the real CRDs
            spec["versions"][0]["subresources"] = {"status": {}}
        self.api.request("POST", CRDS, {"metadata": metadata, "spec": spec})
        self.served.append(f"{CRDS}/{resource.plural}.{group}")
        until(lambda: self.exists(resource.path()))

    def exists(self, path):
        """Return the object at a path, or None."""
        try:
            return self.api.request("GET", path)
        except ApiError:
            return None

    def put(self, resource, name, minimum, owners=(), **spec):
        """Create or replace a PodGroup."""
        metadata = {"name": name, "ownerReferences": list(owners)}
        path = resource.path(("default", name))
        body = parts.manifest(resource.api_version, "PodGroup", metadata, spec={"minMember": minimum, **spec})
        if old := self.exists(path):
            self.api.request("PATCH", path, {"spec": dict.fromkeys(old["spec"]) | body["spec"]})
        else:
            self.api.request("POST", resource.path(("default", "")), body)

    def status(self, resource, name):
        """Return a PodGroup's status, which is empty if it has none."""
        return self.exists(resource.path(("default", name))).get("status", {})

    def close(self):
        for path in self.served:
            self.api.request("DELETE", path)
        until(lambda: not any(map(self.exists, self.served)))


def member(name, cores=1, resource=PLUGINS, **spec):
    """Make a pod of the gang whose name comes before the dash in its own."""
    made = pod(name, cores, **spec)
    gang = name.partition("-")[0]
    if resource is VOLCANO:
        made["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": gang}
    else:
        made["metadata"]["labels"] = made["metadata"]["labels"] | {"scheduling.x-k8s.io/pod-group": gang}
    return made
