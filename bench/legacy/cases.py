"""Small clusters, each with a Policy or a v1beta1 configuration that needs a legacy plugin."""

import json
import random

from vsched.benchmark.client import Object
from vsched.synthetic.parts import HOSTNAME, ZONE, manifest

Case = tuple[Object, list[Object]]  # a configuration and a cluster

V1BETA1 = {"apiVersion": "kubescheduler.config.k8s.io/v1beta1", "kind": "KubeSchedulerConfiguration"}


def cases() -> dict[str, Case]:
    """Return each case by its name."""

    def policy(predicates: list[Object], priorities: list[Object]) -> Object:
        return {"apiVersion": "v1", "kind": "Policy", "predicates": predicates, "priorities": priorities}

    def scoring(name: str, args: Object | None = None, **points: Object) -> Object:
        score = {"disabled": [{"name": "*"}], "enabled": [{"name": name, "weight": 2}]}
        configs = [{"name": name, "args": args}] if args else []
        return {
            **V1BETA1,
            "profiles": [{"plugins": {"score": score, **points}, "pluginConfig": configs}],
        }

    general = {"name": "GeneralPredicates"}
    avoid = {"name": "NodePreferAvoidPodsPriority", "weight": 10_000}
    together = {"name": "Region", "argument": {"serviceAffinity": {"labels": ["region"]}}}
    apart = [
        {"name": key, "weight": 1, "argument": {"serviceAntiAffinity": {"label": key}}}
        for key in ("rack", ZONE)
    ]
    labels = {
        "presentLabels": ["region"],
        "absentLabels": ["retiring"],
        "presentLabelsPreference": ["rack", ZONE],
        "absentLabelsPreference": ["spot"],
    }
    strategies = [
        {"name": "LeastRequestedPriority", "weight": 1},
        {"name": "MostRequestedPriority", "weight": 3},
    ]
    limits = [{"name": f"Max{cloud}VolumeCount"} for cloud in ("EBS", "GCEPD", "AzureDisk", "Cinder")]
    return {
        "selector-spread": (
            scoring("SelectorSpread", preScore={"enabled": [{"name": "SelectorSpread"}]}),
            _apps(1),
        ),
        "service-affinity": (policy([general, together], apart), _apps(2)),
        "prefer-avoid-pods": (policy([general], [avoid]), _apps(3)),
        "node-label": (scoring("NodeLabel", labels, filter={"enabled": [{"name": "NodeLabel"}]}), _apps(4)),
        "two-strategies": (policy([general], strategies), _apps(6)),
        "disk-limits": (policy([general, *limits], [avoid]), _disks()),
    }


def _node(name: str, labels: Object, annotations: Object | None = None, **resources: str) -> Object:
    metadata = {"name": name, "labels": {HOSTNAME: name, **labels}, "annotations": annotations or {}}
    amounts = {"cpu": "4", "memory": "8Gi", "pods": "110", **resources}
    return manifest("v1", "Node", metadata, status={"allocatable": amounts, "capacity": amounts})


def _spec(cpu: str = "100m", **fields: object) -> Object:
    return {
        "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}],
        **fields,
    }


def _apps(seed: int) -> list[Object]:
    """Return eight labelled nodes, and pods of a Service, of a ReplicaSet and of neither."""
    dice = random.Random(seed)
    objects = []
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "api",
        "uid": "api-uid",
        "controller": True,
    }
    avoid = json.dumps({"preferAvoidPods": [{"podSignature": {"podController": owner}}]})
    for index in range(8):
        labels = {
            "region": f"r{index % 2}",
            ZONE: f"z{index % 3}",
            "rack": f"k{index // 3}",
            "spot": "",
            "retiring": "",
        }
        chances = {"spot": 0.4, "retiring": 0.2}
        labels = {key: value for key, value in labels.items() if dice.random() < chances.get(key, 0.8)}
        annotations = {"scheduler.alpha.kubernetes.io/preferAvoidPods": avoid} if index % 3 == 0 else {}
        objects.append(_node(f"n{index}", labels, annotations))
    objects.append(
        manifest("v1", "Service", {"name": "web"}, spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    )
    template = {"metadata": {"labels": {"app": "api"}}, "spec": _spec()}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "api"}}, "template": template}
    objects.append(manifest("apps/v1", "ReplicaSet", {"name": "api"}, spec=spec))
    # Upstream follows any one of a Service's pods, so the first is in a region and the rest go with it.
    first = next(each for each in objects if "region" in each["metadata"]["labels"])["metadata"]["name"]
    objects.append(
        manifest("v1", "Pod", {"name": "web", "labels": {"app": "web"}}, spec=_spec(nodeName=first))
    )
    for index in range(30):
        app = dice.choice(("web", "web", "api", "api", "lone"))
        metadata = {
            "name": f"{app}-{index}",
            "labels": {"app": app},
            "ownerReferences": [owner] if app == "api" else [],
        }
        selector = {"region": "r1"} if app != "web" and dice.random() < 0.3 else {}
        spec = _spec(dice.choice(("100m", "500m", "2")), nodeSelector=selector)
        objects.append(manifest("v1", "Pod", metadata, spec=spec))
    return objects


def _disks() -> list[Object]:
    """Return nodes with different limits, and pods with just enough or too many disks of each cloud."""
    sources = {
        "aws-ebs": lambda name: {"awsElasticBlockStore": {"volumeID": name}},
        "gce-pd": lambda name: {"gcePersistentDisk": {"pdName": name}},
        "azure-disk": lambda name: {
            "azureDisk": {"diskName": name, "diskURI": f"https://disks.example/{name}"}
        },
        "cinder": lambda name: {"cinder": {"volumeID": name}},
    }
    dice = random.Random(5)
    objects = [
        _node("plain", {}),
        _node("nitro", {"node.kubernetes.io/instance-type": "m5.large"}),
        _node("small", {}, None, **{f"attachable-volumes-{cloud}": "3" for cloud in sources}),
    ]
    counts = [(cloud, count) for cloud in sources for count in (2, 3, 4, 16, 17)]
    counts += [("aws-ebs", count) for count in (25, 26, 39, 40)] + [("cinder", 256), ("cinder", 257)]
    for cloud, source in sources.items():
        size = {"storage": "1Gi"}
        modes = ["ReadWriteOnce"]
        spec = {"capacity": size, "accessModes": modes, **source("claimed")}
        objects.append(manifest("v1", "PersistentVolume", {"name": cloud}, spec=spec))
        spec = {"resources": {"requests": size}, "accessModes": modes, "volumeName": cloud}
        objects.append(manifest("v1", "PersistentVolumeClaim", {"name": cloud}, spec=spec))
    for index, (cloud, count) in enumerate(counts):
        start = dice.choice((0, 0, 1)) if count < 17 else 0
        volumes = [{"name": f"v{n}", **sources[cloud](f"d{n}")} for n in range(start + 1, start + count)]
        volumes.append({"name": "claimed", "persistentVolumeClaim": {"claimName": cloud}})
        objects.append(
            manifest("v1", "Pod", {"name": f"{cloud}-{index}"}, spec=_spec("10m", volumes=volumes))
        )
    return objects
