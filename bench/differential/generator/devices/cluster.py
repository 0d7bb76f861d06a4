"""A cluster with devices: an ordinary random one, whose nodes get slices and whose pods get claims."""

from bench.differential.generator.cluster import random_cluster
from bench.differential.generator.devices.claims import DeviceClaimMaker, plan_claims
from bench.differential.generator.devices.classes import EXTENDED_RESOURCES, random_classes
from bench.differential.generator.devices.features import device_dice
from bench.differential.generator.devices.pools import Pools
from bench.differential.generator.dice import FEATURES, Dice
from bench.differential.generator.names import GPU, manifest
from bench.differential.generator.nodes import millicores
from bench.differential.manifests import is_pending
from vsched.benchmark.client import Object

_ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}  # the label that allows it in a namespace
# The shares of the ordinary features. Most are rarer here, so that many nodes reach the last filter.
_ORDINARY = {name: share / 2 for name, share in FEATURES.items()} | {"priorities": 0.85, "nominations": 0.4}


def random_device_cluster(
    seed: int, *, nodes: int | None = None, pods: int | None = None, from_1_36: bool = False
) -> tuple[list[Object], Object]:
    """Return objects and a configuration as `random_cluster` does, with devices and claims among them.

    Kubernetes 1.34 leaves nothing in the cluster to chance, unless it is `from_1_36`. Then it may also have
    what that release turns on, but no volumes, which its log does not tell the recorder about.
    """
    dice = device_dice(seed, from_1_36)
    features = {name for name, share in _ORDINARY.items() if dice.chance(share)}
    objects, config = random_cluster(
        seed,
        nodes=nodes or dice.randint(8, 20),
        pods=pods or dice.randint(30, 60),
        features=features - {"volumes"} if from_1_36 else features,
    )
    if dice.has("extended_resources"):
        _leave_unscored(config)
    machines = [obj for obj in objects if obj["kind"] == "Node"]
    _adjust_capacities(dice, machines)
    for namespace in (obj for obj in objects if obj["kind"] == "Namespace"):
        namespace["metadata"].setdefault("labels", {}).update(_ADMIN_ACCESS)
    node_names = [node["metadata"]["name"] for node in machines]
    pools = Pools(dice, node_names)
    claims = DeviceClaimMaker(dice, pools, node_names)
    from_plugins = set(EXTENDED_RESOURCES.values()).intersection(
        name for node in machines for name in node["status"]["capacity"]
    )
    for workload, members in _workloads(objects).items():
        pending = list(filter(is_pending, members))
        if dice.has("extended_resources", 0.45):
            _request_extended_resources(dice, pending)
        # 1.36 fails to bind a pod with claims where a device plugin serves what a class could have.
        if dice.has("extended_resources") and any(from_plugins & _limited(pod) for pod in pending):
            continue
        if dice.chance(0.92 if pending else 0.65):
            plan = plan_claims(dice)
            for pod in members:
                claims.give(pod, workload, plan)
    for number in range(dice.randrange(3)):
        claims.add_idle_claim(f"idle-{number}")
    if dice.has("stateful_sets"):
        objects += [_stateful_set(dice, f"set{number}", claims) for number in dice.few()]
    return [*random_classes(dice), *pools.slices, *claims.objects, *objects], config


def _leave_unscored(config: Object) -> None:
    """Take the resources that a class may answer for out of the scores, which vsched does not model."""
    for profile in config.get("profiles", []):
        for plugin in profile.get("pluginConfig", []):
            scoring = plugin["args"].get("scoringStrategy", plugin["args"])
            if "resources" in scoring:
                scoring["resources"] = [
                    each for each in scoring["resources"] if each["name"] not in EXTENDED_RESOURCES.values()
                ]


def _adjust_capacities(dice: Dice, nodes: list[Object]) -> None:
    """Perhaps take CPU from the nodes, and give some a device plugin.

    Pods that lack devices use no CPU, so there would seldom be a reason to preempt otherwise.
    """
    share = dice.choice((0.5, 0.65, 0.8, 1))
    has_plugins = dice.has("extended_resources", 0.4)
    for node in nodes:
        changes = {"cpu": f"{int(millicores(node) * share)}m"}
        if has_plugins and dice.chance(0.4):
            changes[GPU] = dice.choice("024")
        for field in node["status"].keys() & {"capacity", "allocatable"}:
            node["status"][field] |= changes


def _limited(pod: Object) -> set[str]:
    """Return the resources for which a pod's containers have limits, as they must for an extended one."""
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    return {name for each in containers for name in each.get("resources", {}).get("limits", {})}


def _workloads(objects: list[Object]) -> dict[str, list[Object]]:
    """Group the pods by workload, but for finished ones, whose claims the controller would have released."""
    groups: dict[str, list[Object]] = {}
    for obj in objects:
        if obj["kind"] == "Pod" and obj.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            groups.setdefault(obj["metadata"]["name"].rpartition("-")[0], []).append(obj)
    return groups


def _request_extended_resources(dice: Dice, pods: list[Object]) -> None:
    """Make some containers of these pods ask for resources that a class may answer for."""
    names = [*EXTENDED_RESOURCES.values(), "deviceclass.resource.kubernetes.io/mig"]
    amounts = [
        {name: dice.choice("1112") for name in dice.some(names, 1, len(dice.few()))} for _ in dice.few()
    ]
    for pod in pods:
        containers = [*pod["spec"].get("initContainers", [])[:1], *pod["spec"]["containers"]]
        for container, extra in zip(containers, amounts, strict=False):
            for side in ("requests", "limits"):
                resources = container.setdefault("resources", {})
                resources[side] = resources.get(side, {}) | extra


def _stateful_set(dice: Dice, name: str, claims: DeviceClaimMaker) -> Object:
    """Return a StatefulSet that has no pods yet, and whose pods get their claims from templates."""
    labels = {"set": name}
    container = {"name": "main", "image": "registry.example/app:1", "resources": {"requests": {"cpu": "50m"}}}
    entries = [claims.template_entry("default", name, entry) for entry in plan_claims(dice)]
    spec = {
        "replicas": dice.randint(2, 6),
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [container], "resourceClaims": entries},
        },
    }
    stateful_set = manifest("StatefulSet", name, "default", spec=spec)
    stateful_set["metadata"]["uid"] = f"uid-{name}"
    return stateful_set
