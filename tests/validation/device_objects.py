"""Slices, classes, claims and templates, written in a line each."""

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def _object(kind, name, spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", **spec):
    return _object("DeviceClass", name, spec)


def device_slice(*devices, node="n1", **spec):
    """A slice whose devices have the given fields, and are named after their places."""
    named = [{"name": f"gpu-{index}", **fields} for index, fields in enumerate(devices)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return _object(
        "ResourceSlice", node, {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": named, **spec}
    )


def request(name="gpu", **fields):
    return {"name": name, "exactly": {"deviceClassName": "gpu", **fields}}


def claim(*requests, name="shared", **devices):
    return _object("ResourceClaim", name, {"devices": {"requests": list(requests or [request()]), **devices}})


def template(*requests, name="gpus", **devices):
    return _object("ResourceClaimTemplate", name, {"spec": claim(*requests, **devices)["spec"]})


FROM_TEMPLATE = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]}
SHARING = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}
