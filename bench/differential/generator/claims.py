"""The volumes of pods, and the claims behind them."""

import copy

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import manifest
from bench.differential.generator.storage import DISK_DRIVER, Storage, mark_deleted
from vsched.benchmark.client import Object

# The ways in which a pod may use a volume, with their weights.
_USES = {
    "bound": 3,  # its claim is bound already
    "delayed": 6,  # its claim waits for the first consumer
    "prebound": 0.8,  # a volume's claimRef names its claim
    "pinned": 0.6,  # its claim has a selected node
    "shared": 2,  # the pods of a workload have one claim
    "exclusive": 1,  # the same, but ReadWriteOncePod
    "ephemeral": 1.5,
    "inline": 2.5,
    "broken": 0.8,  # its claim cannot be used
}
_DELAYED_CLASSES = {"local": 3, "zonal": 3, "metered": 3, "legacy": 1.0}


def plan_volumes(dice: Dice) -> list[tuple[str, Object]]:
    """Choose a workload's volumes. Each is a use, with a claim's spec or an inline source."""
    uses = [dice.weighted(_USES) for _ in range(dice.choice((1, 1, 1, 2, 2, 3)))]
    return [(use, _inline_source(dice) if use == "inline" else _claim_spec(dice)) for use in uses]


class ClaimMaker:
    """Gives pods their volumes, and collects the claims that those need."""

    def __init__(self, dice: Dice, storage: Storage) -> None:
        self._dice = dice
        self._storage = storage
        self._claims: dict[tuple[str, str], Object] = {}

    @property
    def objects(self) -> list[Object]:
        """The claims made so far."""
        return list(self._claims.values())

    def mount(self, pod: Object, workload: str, plan: list[tuple[str, Object]]) -> None:
        """Add the volumes of its workload's plan to a pod, and make any claims that are missing."""
        for number, (use, spec) in enumerate(copy.deepcopy(plan)):
            name = f"v{number}"
            if use == "inline":
                source = spec
            elif use == "ephemeral":
                source = {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
                self._add_ephemeral(pod, name, copy.deepcopy(spec))
            else:
                owner = workload if use in ("shared", "exclusive") else pod["metadata"]["name"]
                source = {"persistentVolumeClaim": {"claimName": f"{owner}-data-{number}"}}
                if (pod["metadata"]["namespace"], f"{owner}-data-{number}") not in self._claims:
                    self._add(pod, f"{owner}-data-{number}", spec, use)
            pod["spec"].setdefault("volumes", []).append({"name": name, **source})

    def _add(self, pod: Object, name: str, spec: Object, use: str) -> Object:
        """Make a claim for a pod, in the state that its use calls for. That of a running pod is bound."""
        dice = self._dice
        namespace = pod["metadata"]["namespace"]
        node = pod["spec"].get("nodeName")
        claim = self._claims[namespace, name] = manifest("PersistentVolumeClaim", name, namespace, spec=spec)
        if use == "exclusive":
            spec["accessModes"] = ["ReadWriteOncePod"]
        if use == "pinned":
            selected = node or self._storage.random_node()
            claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": selected}
        elif node or use == "bound" or (use in ("shared", "exclusive") and dice.chance(0.5)):
            self._bind(claim, node)
        elif use == "prebound":
            self._reserve(claim, None)
        elif use == "broken":
            self._break(claim)
        elif spec["storageClassName"] == "zonal" and dice.chance(0.25):
            del spec["storageClassName"]  # for the default class, if there is one
        return claim

    def _add_ephemeral(self, pod: Object, volume: str, spec: Object) -> None:
        """Make the claim of a pod's ephemeral volume. Now and then it is missing, or is not the pod's."""
        metadata = pod["metadata"]
        metadata["uid"] = f"uid-{metadata['name']}"
        if self._dice.chance(0.06):  # its controller has not made it yet
            return
        claim = self._add(pod, f"{metadata['name']}-{volume}", spec, "delayed")
        # A foreign claim on a pod that holds room is an error in every other pod's attempt.
        holds_room = "nodeName" in pod["spec"] or "nominatedNodeName" in pod.get("status", {})
        if holds_room or self._dice.chance(0.94):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
            claim["metadata"]["ownerReferences"] = [{**owner, "controller": True}]

    def _reserve(self, claim: Object, node: str | None) -> Object:
        """Make a volume whose claimRef names a claim, and return it."""
        spec = claim["spec"]
        host = (node or self._storage.random_node()) if spec["storageClassName"] == "local" else None
        volume = self._storage.volume(spec["storageClassName"], "30Gi", host)
        volume["spec"]["claimRef"] = dict(claim["metadata"])
        return volume

    def _bind(self, claim: Object, node: str | None) -> None:
        """Bind a claim to a new volume, which may be attached to a node."""
        volume = self._reserve(claim, node)
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        claim["spec"]["volumeName"] = volume["metadata"]["name"]
        claim["status"] = {"phase": "Bound"}
        volume["status"] = {"phase": "Bound"}
        if "local" not in volume["spec"] and self._dice.chance(0.4):
            self._storage.attach(volume, node or self._storage.random_node())

    def _break(self, claim: Object) -> None:
        """Make a claim unusable, in one of the ways that kube-scheduler tells apart."""
        metadata, spec = claim["metadata"], claim["spec"]
        match self._dice.choice(
            ("missing", "immediate", "no class", "half bound", "lost", "no volume", "deleted")
        ):
            case "missing":
                del self._claims[metadata["namespace"], metadata["name"]]
            case "immediate":
                spec["storageClassName"] = "instant"
            case "no class":
                spec["storageClassName"] = self._dice.choice(("", "unknown"))
            case "half bound":
                spec["volumeName"] = self._reserve(claim, None)["metadata"]["name"]
            case "deleted":
                mark_deleted(claim)
            case fault:
                metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
                spec["volumeName"] = "pv-gone"
                claim["status"] = {"phase": "Lost" if fault == "lost" else "Bound"}


def _claim_spec(dice: Dice) -> Object:
    """Return the spec of a claim whose class waits for the first consumer."""
    spec: Object = {
        "storageClassName": dice.weighted(_DELAYED_CLASSES),
        "accessModes": ["ReadWriteMany" if dice.chance(0.1) else "ReadWriteOnce"],
        "resources": {"requests": {"storage": dice.choice(("500Mi", "1Gi", "4Gi", "5Gi", "8G"))}},
    }
    if dice.chance(0.12):
        spec["selector"] = {"matchLabels": {"speed": "fast"}}
    if dice.chance(0.06):
        spec["volumeMode"] = "Block"
    if spec["storageClassName"] == "zonal" and dice.chance(0.1):
        spec["volumeAttributesClassName"] = "gold"
    return spec


def _inline_source(dice: Dice) -> Object:
    """Return the source of an inline volume. There are few disks, so that pods conflict over them."""
    disk = dice.choice("ab")
    read_only = dice.chance(0.4)
    monitors = dice.some(("192.0.2.1:6789", "192.0.2.2:6789"), 1, 2)
    iqn = f"iqn.2001-04.com.example:{disk}"
    sources: list[Object] = [
        {"awsElasticBlockStore": {"volumeID": f"vol-{disk}", "readOnly": read_only}},
        {"gcePersistentDisk": {"pdName": f"disk-{disk}", "readOnly": read_only}},
        {"iscsi": {"targetPortal": "192.0.2.9:3260", "iqn": iqn, "lun": 0, "readOnly": read_only}},
        {"rbd": {"monitors": monitors, "image": disk, "readOnly": read_only}},
        {"rbd": {"monitors": monitors, "pool": "rbd", "image": disk, "readOnly": read_only}},
        {"csi": {"driver": DISK_DRIVER}},
        {"emptyDir": {}},
    ]
    return dice.choice(sources)
