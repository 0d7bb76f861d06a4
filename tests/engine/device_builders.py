"""Devices and claims written in a line or two, and random clusters of them."""

import random

from tests.engine.builders import node, pod
from vsched.objects.resource_claims import FINALIZER

DRIVER = "gpu.example.com"
OWN = f"device.attributes['{DRIVER}']"
_TYPES = {bool: "bool", int: "int", str: "string"}


def _object(kind, name, spec, **metadata):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *expressions, metadata=None, **spec):
    return _object("DeviceClass", name, {"selectors": _selectors(expressions), **spec}, **(metadata or {}))


def device(name, fields=None, **attributes):
    typed = {key: {_TYPES[type(value)]: value} for key, value in attributes.items()}
    return {"name": name, "attributes": typed, **(fields or {})}


def gpus(count, **attributes):
    return [device(f"gpu-{index}", **attributes) for index in range(count)]


def local_slice(node_name, devices, **options):
    return resource_slice(node_name, devices, nodeName=node_name, **options)


def resource_slice(pool, devices, name=None, slices=1, generation=1, **spec):
    described = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    return _object(
        "ResourceSlice", name or pool, {"driver": DRIVER, "pool": described, "devices": devices, **spec}
    )


def exactly(count=1, *expressions, **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": "gpu", "selectors": _selectors(expressions), **amount, **fields}


def _devices(requests, constraints):
    """A request that is a list has firstAvailable. The requests are named r0, r1 and so on."""
    listed = [
        {"name": f"r{at}", "exactly": each}
        if isinstance(each, dict)
        else {"name": f"r{at}", "firstAvailable": [{"name": f"a{i}", **one} for i, one in enumerate(each)]}
        for at, each in enumerate(requests)
    ]
    return {"devices": {"requests": listed, "constraints": list(constraints)}}


def template(name, *requests, constraints=()):
    return _object("ResourceClaimTemplate", name, {"spec": _devices(requests, constraints)})


def claim(name, *requests, constraints=(), holds=None, users=(), finalizer=True):
    """`holds` is a node's name and the names of devices in its pool."""
    made = _object("ResourceClaim", name, _devices(requests or [exactly()], constraints))
    if holds:
        pool, *names = holds
        results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": each} for each in names]
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}
        made["metadata"]["finalizers"] = [FINALIZER] * finalizer
        made["status"] = {
            "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [on_node]}},
            "reservedFor": [{"resource": "pods", "name": user, "uid": f"uid-{user}"} for user in users],
        }
    return made


def user(name, *templates, claims=(), **options):
    """A pod with claims, which it calls c0, c1 and so on."""
    sources = [{"resourceClaimTemplateName": each} for each in templates]
    sources += [{"resourceClaimName": each} for each in claims]
    entries = [{"name": f"c{at}", **source} for at, source in enumerate(sources)]
    return pod(name, resourceClaims=entries, **options)


def given(row):
    """The devices in a row of the result, each as pool/device."""
    return [f"{each['pool']}/{each['device']}" for each in row["devices"]]


def random_cluster(seed, nodes=12, pods=60):
    """A cluster with every feature of devices, for comparing two ways to schedule it."""
    rng = random.Random(seed)
    is_rich = seed % 3 != 0
    names = [f"n{index:03}" for index in range(nodes)]
    objects = [device_class(extendedResourceName="example.com/gpu")]
    held = []
    for index, name in enumerate(names):
        plugin = {"example.com/gpu": "2"} if rng.random() < 0.2 else None
        objects.append(node(name, rng.choice("48"), labels={"rack": f"r{index % 3}"}, resources=plugin))
        objects += _random_pool(rng, name, is_rich, nodeName=name)
        if rng.random() < 0.4:
            users = [f"old-{index}"] * (rng.random() < 0.7)
            objects.append(claim(f"held-{index}", holds=(name, "gpu-0"), users=users))
            objects += [user(each, claims=[f"held-{index}"], cpu="3", on=name) for each in users]
            held.append(f"held-{index}")
    rack = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}]
    }
    objects += _random_pool(rng, "rack", is_rich, 3, nodeSelector=rack)
    if rng.random() < 0.5:
        shared = gpus(rng.randint(1, max(40, nodes * 3 // 4)), model="net", numa=0, tier=0)
        parts = [shared[start : start + 100] for start in range(0, len(shared), 100)]
        objects += [
            resource_slice("all", part, f"all-{at}", len(parts), allNodes=True)
            for at, part in enumerate(parts)
        ]
    templates = [f"t{index}" for index in range(6)]
    for name in [*templates, "shared-0", "shared-1"]:
        requests = [_random_request(rng, is_rich) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        kind = rng.choice(["matchAttribute", "matchAttribute", "distinctAttribute"])
        constraints = [{kind: f"{DRIVER}/numa"}] * (rng.random() < 0.4)
        objects.append((template if name in templates else claim)(name, *requests, constraints=constraints))
    gang = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "gang"}}
    objects.append(gang | {"spec": {"minMember": 4}})
    for index in range(pods):
        options = {"priority": rng.choice([0, 0, 5, 10]), "cpu": rng.choice(["500m", "1", "3"])}
        if rng.random() < 0.1:
            options["metadata"] = {"labels": {"scheduling.x-k8s.io/pod-group": "gang"}}
        if rng.random() < 0.15:
            options["container"] = {
                "resources": {"limits": {"example.com/gpu": rng.choice("12"), "cpu": "1"}}
            }
        if rng.random() < 0.2:
            options["nodeSelector"] = {"rack": f"r{rng.randrange(3)}"}
        claims = [rng.choice(["shared-0", "shared-1", *held])] * (rng.random() < 0.2)
        chosen = rng.choices(templates, k=rng.choice([0, 1, 1, 1, 2]))
        objects.append(user(f"p-{index}", *chosen, claims=claims, **options))
    return objects


def _random_pool(rng, name, is_rich, scale=1, **reach):
    style = rng.choice(["plain"] * 3 + ["partitions", "shared", "tainted"]) if is_rich else "plain"
    devices = []
    for index in range(scale * rng.randint(1, 8)):
        fields = {
            "partitions": {
                "consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": index % 3 + 1}}}]
            },
            "shared": {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "4"}}},
            "tainted": {"taints": [{"key": "hot", "effect": "NoSchedule"}] * (index % 2)},
        }.get(style)
        tier = {"tier": index % 2} if rng.random() < 0.97 else {}
        devices.append(device(f"gpu-{index}", fields, model=rng.choice("ab"), numa=index % 3, **tier))
    if style != "partitions":
        return [resource_slice(name, devices, slices=1 + (is_rich and rng.random() < 0.03), **reach)]
    counters = [{"name": "card", "counters": {"memory": {"value": 6}}}]
    return [
        resource_slice(name, devices, slices=2, **reach),
        resource_slice(name, [], f"{name}-counters", slices=2, sharedCounters=counters, **reach),
    ]


def _random_request(rng, is_rich):
    def one():
        models = [f"{OWN}.model == '{model}'" for model in ("a", "b", "net")]
        selectors = rng.sample(models + [f"{OWN}.tier == 1"] * is_rich, rng.randrange(2))
        fields = rng.choice(
            [
                {},
                {},
                {},
                {"tolerations": [{"operator": "Exists"}]},
                {"capacity": {"requests": {"memory": "1"}}},
            ]
        )
        return exactly(
            rng.choice([1, 1, 1, 2, 2, 3] + ["All"] * is_rich), *selectors, **(fields if is_rich else {})
        )

    return [one() for _ in range(rng.randint(2, 3))] if rng.random() < 0.25 else one()
