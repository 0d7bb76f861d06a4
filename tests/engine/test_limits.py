"""What plugins declare that they need is enough for the widest pods, and a kernel that needs more says so."""

import dataclasses

import pytest

import vsched
from tests.engine.builders import load, node, plugin_args, pod, profiles, rows_with
from vsched.engine import caches, intake
from vsched.synthetic.parts import HOSTNAME

# Just past a power of two, which is what needs are rounded up to.
MANY = 33
KEYS = [f"example.com/k{number}" for number in range(MANY)]
WEB = {"matchLabels": {"app": "web"}}


def nodes():
    for index in range(24):
        yield node(
            f"n{index:02}",
            labels={key: str(index % (2 + number)) for number, key in enumerate(KEYS)},
            resources=dict.fromkeys(KEYS, "3"),
            images=[{"names": [f"image{number}:1"], "sizeBytes": 10**9} for number in range(index, MANY)],
            taints=[{"key": key, "effect": "PreferNoSchedule"} for key in KEYS[index:]],
        )


def spread(action):
    constraints = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, "labelSelector": WEB}
        | {"nodeTaintsPolicy": "Honor"}
        for key in (HOSTNAME, *KEYS)
    ]
    return {"topologySpreadConstraints": constraints}


def terms(side):
    required = [{"topologyKey": key, "labelSelector": WEB} for key in KEYS]
    preferred = [{"weight": 1 + number, "podAffinityTerm": term} for number, term in enumerate(required)]
    both = {
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    }
    return {"affinity": {side: both}}


def preferred_nodes():
    preferred = [
        {"weight": 1, "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": ["1"]}]}}
        for key in KEYS
    ]
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}


def storage(owner):
    """Yield a class, and for each key a claim of the owner's and a volume for it."""
    yield {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local"},
        "provisioner": "csi.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    shared = {"storageClassName": "local", "accessModes": ["ReadWriteOncePod"]}
    for number, key in enumerate(KEYS):
        metadata = {"name": f"{owner}-{number}"}
        reach = {
            "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": ["0"]}]}]
        }
        claim = shared | {"resources": {"requests": {"storage": f"{1 + number}Gi"}}}
        volume = shared | {"capacity": {"storage": "99Gi"}, "nodeAffinity": {"required": reach}}
        yield {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}
        yield {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": volume}


WIDE = {
    "hard spread": spread("DoNotSchedule"),
    "soft spread": spread("ScheduleAnyway"),
    "affinity": terms("podAffinity"),
    "anti-affinity": terms("podAntiAffinity"),
    "preferred nodes": preferred_nodes(),
    "scalar resources": {"container": {"resources": {"limits": dict.fromkeys(KEYS, "2") | {"cpu": "1"}}}},
    "ports": {"container": {"ports": [{"containerPort": 1, "hostPort": 1 + each} for each in range(MANY)]}},
    "images": {"initContainers": [{"name": f"c{each}", "image": f"image{each}:1"} for each in range(MANY)]},
    "disks": {
        "volumes": [{"name": f"v{each}", "gcePersistentDisk": {"pdName": f"d{each}"}} for each in range(MANY)]
    },
    "claims": {
        "volumes": [
            {"name": f"v{each}", "persistentVolumeClaim": {"claimName": f"data-{each}"}}
            for each in range(MANY)
        ]
    },
}


def cluster_of(fields):
    """Return nodes that are nearly full, and more wide pods than fit without preempting."""
    low = [pod(f"low-{index}", "3", on=f"n{index:02}") for index in range(24)]
    wide = [pod(f"web-{index}", priority=5, **fields) for index in range(60)]
    return load([*nodes(), *storage("data"), *low, *wide])


@pytest.mark.parametrize("nominate", [False, True])
@pytest.mark.parametrize("name", WIDE)
def test_a_pod_with_many_of_one_thing_is_decided_as_by_the_plain_scan(name, nominate):
    cluster = cluster_of(WIDE[name])
    rows = rows_with(cluster, None, nominate=nominate)
    assert rows == rows_with(cluster, None, nominate=nominate, plain=True)
    assert any(row["node"] for row in rows)
    assert len(vsched.explain(cluster, "default/web-59").nodes) == 24


@pytest.mark.parametrize(
    ("need", "wide", "lacking"),
    [
        ("scratch_sets", "hard spread", "scratch node sets"),
        ("domain_counts", "hard spread", "counts by domain"),
        ("class_inputs", "preferred nodes", "inputs of classes"),
        ("cached_sets", "preferred nodes", "cache slots"),
    ],
)
def test_a_plugin_that_uses_more_than_it_declares_raises(monkeypatch, need, wide, lacking):
    def understating(plugin):
        return dataclasses.replace(plugin, resize=lambda *args: plugin.resize(*args)._replace(**{need: 0}))

    monkeypatch.setattr(intake, "PLUGINS", list(map(understating, intake.PLUGINS)))
    # A cache is otherwise sized by the keys that it could meet, which leaves room to spare.
    monkeypatch.setattr(caches, "_CACHE_BYTES", 1)
    monkeypatch.setattr(caches, "_SPARE_SLOTS", 16)
    without_default_spread = profiles(plugin_args("PodTopologySpread", defaultingType="List"))
    with pytest.raises(RuntimeError, match=f"more {lacking} than the plugins declared"):
        vsched.schedule(cluster_of(WIDE[wide]), without_default_spread)
