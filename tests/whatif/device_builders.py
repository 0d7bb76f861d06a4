"""Devices, claims and their pods, and the dump of a cluster once its backlog runs."""

import copy
import random

import vsched
from tests.engine.builders import load, node
from tests.whatif.builders import owned
from vsched.benchmark.claims import with_claims
from vsched.objects.resource_claims import FINALIZER
from vsched.synthetic.devices import API_VERSION
from vsched.synthetic.parts import manifest, node_selector


def selecting(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *expressions, **spec):
    """Return a class of the devices of the driver NAME.io, unless it has other selectors."""
    selectors = selecting(*expressions or [f"device.driver == '{name}.io'"])
    return manifest(API_VERSION, "DeviceClass", {"name": name}, spec={"selectors": selectors, **spec})


def device(name, attributes=None, **fields):
    typed = {
        key: {"int" if isinstance(value, int) else "string": value}
        for key, value in (attributes or {}).items()
    }
    return {"name": name, "attributes": typed, **fields}


def devices(host, listed, driver="gpu", pool=None, slices=1, name=None, **spec):
    """Return a slice of a node, or with `host` None of all. `listed` may be a number, of devices in pairs."""
    if isinstance(listed, int):
        listed = [device(f"{driver}-{at}", {"pair": at // 2}) for at in range(listed)]
    own = {"name": pool or host or "fabric", "generation": 1, "resourceSliceCount": slices}
    reach = {"nodeName": host} if host else {} if "nodeSelector" in spec else {"allNodes": True}
    spec = {"driver": f"{driver}.io", "pool": own, **({"devices": listed} if listed else {}), **reach, **spec}
    return manifest(API_VERSION, "ResourceSlice", {"name": name or f"{own['name']}-{driver}"}, spec=spec)


def host(name, gpus, *args, **options):
    """Return a node and its GPUs."""
    return [node(name, *args or ["16", "64Gi"], **options), devices(name, gpus)]


def request(count=1, of="gpu", name=None, **fields):
    amount = {"allocationMode": "All"} if count == "all" else {"count": count}
    return {"name": name or of, "exactly": {"deviceClassName": of, **amount, **fields}}


def template(name, *requests, **fields):
    spec = {"spec": {"devices": {"requests": list(requests or [request()]), **fields}}}
    return manifest(API_VERSION, "ResourceClaimTemplate", {"name": name, "namespace": "default"}, spec=spec)


def claim(name, *requests, **fields):
    spec = template(name, *requests, **fields)["spec"]["spec"]
    return manifest(API_VERSION, "ResourceClaim", {"name": name, "namespace": "default"}, spec=spec)


def made_from(name):
    """Return the part of a pod's spec that gives it a claim from a template."""
    return {"resourceClaims": [{"name": "own", "resourceClaimTemplateName": name}]}


def sharing(name):
    return {"resourceClaims": [{"name": "shared", "resourceClaimName": name}]}


def given(frame):
    """Return, by the name of each pod of a frame, its node and its devices as POOL/DEVICE."""
    return {
        name: (where, [f"{each['pool']}/{each['device']}" for each in own])
        for name, where, own in frame["name", "node", "devices"].rows()
    }


def outcome(objects, **options):
    """Schedule some objects afresh, and return `given`."""
    return given(vsched.schedule(load(objects, **options)).placements)


def running(objects, **options):
    """Return the objects as a dump has them once the pods that fit run. The other pods are left out."""
    rows = {row["name"]: row for row in vsched.schedule(load(objects, **options)).placements.to_dicts()}
    kept = [
        each
        for each in copy.deepcopy(objects)
        if each["kind"] != "Pod" or rows[each["metadata"]["name"]]["node"]
    ]
    pods = [each for each in kept if each["kind"] == "Pod"]
    for each in pods:
        each["metadata"]["namespace"] = "default"
    dump = list(with_claims([each for each in kept if each["kind"] != "Pod"] + pods))
    claims = {each["metadata"]["name"]: each for each in dump if each["kind"] == "ResourceClaim"}
    for each in (each for each in dump if each["kind"] == "Pod"):
        name = each["metadata"]["name"]
        where = each["spec"]["nodeName"] = rows[name]["node"]
        for entry in each["spec"].get("resourceClaims", ()):
            results = [dict(found) for found in rows[name]["devices"] if found["claim"] == entry["name"]]
            _reserve(claims[entry.get("resourceClaimName", f"{name}-{entry['name']}")], name, where, results)
    return dump


def _reserve(held, name, where, results):
    for each in results:
        del each["claim"]
    allocation = {"devices": {"results": results}}
    if any(each["pool"] == where for each in results):
        allocation["nodeSelector"] = node_selector("metadata.name", "In", where)
    held["metadata"]["finalizers"] = [FINALIZER]
    status = held.setdefault("status", {"allocation": allocation, "reservedFor": []})
    status["reservedFor"].append({"resource": "pods", "name": name, "uid": f"default/{name}"})


def random_cluster(seed, nodes=5, pods=14):
    """Return nodes with GPUs, NICs that all of them reach, and pods with own claims or shared ones."""
    rng = random.Random(seed)
    objects = [device_class(), device_class("nic"), devices(None, rng.randint(2, 6), "nic")]
    for at in range(nodes):
        objects += host(f"n{at}", rng.choice([2, 4, 6, 8]))
    objects += [
        template("one"),
        template("pair", request(2), constraints=[{"matchAttribute": "gpu.io/pair"}]),
        template("linked", request(), request(of="nic")),
        claim("team", request(2)),
        claim("link", request(of="nic")),
    ]
    wishes = [*map(made_from, ["one", "one", "pair", "linked"]), sharing("team"), sharing("link"), {}]
    return objects + [owned(f"app{at}-0", str(rng.randint(1, 4)), **rng.choice(wishes)) for at in range(pods)]
