"""Storage that exists before any pod asks for it: classes, drivers, limits, capacity and free volumes."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import BETA_ZONE, HOSTNAME, REGION, ZONE, manifest, requirement
from vsched.benchmark.client import Object

DISK_DRIVER = "disk.csi.example"
METERED_DRIVER = "metered.csi.example"  # reports its storage capacity
# The CSI driver that each in-tree provisioner has migrated to.
_IN_TREE = {"kubernetes.io/aws-ebs": "ebs.csi.aws.com", "kubernetes.io/gce-pd": "pd.csi.storage.gke.io"}
# By storage class.
_PROVISIONERS = {
    "local": "kubernetes.io/no-provisioner",
    "zonal": DISK_DRIVER,
    "metered": METERED_DRIVER,
    "legacy": "kubernetes.io/aws-ebs",
    "instant": DISK_DRIVER,
}


class Storage:
    """The storage objects of one cluster, which collect in `objects`."""

    def __init__(self, dice: Dice, nodes: list[Object]) -> None:
        self._dice = dice
        self._node_names: list[str] = [node["metadata"]["name"] for node in nodes]
        self._zones = sorted({node["metadata"]["labels"].get(ZONE, "north-1-a") for node in nodes})
        self._num_volumes = 0
        self.objects = [self._class(name) for name in _PROVISIONERS]
        self.objects.append(manifest("CSIDriver", METERED_DRIVER, spec={"storageCapacity": True}))
        if dice.chance(0.5):
            self.objects.append(manifest("CSIDriver", DISK_DRIVER, spec={}))
        self._add_capacities()
        for name in self._node_names:
            self._add_to_node(name)
        for _ in range(len(nodes) // 2 + 2):
            # No two of one size: which of two equal volumes kube-scheduler takes is chance.
            self._vary(self.volume("zonal", f"{dice.choice((2, 6, 12)) * 1024 + self._num_volumes}Mi"))

    def volume(self, storage_class: str, size: str, node: str | None = None) -> Object:
        """Add a volume, reachable from one node or else from a random part of the cluster."""
        dice = self._dice
        self._num_volumes += 1
        name = f"pv-{self._num_volumes}"
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
        }
        volume = manifest("PersistentVolume", name, spec=spec | self._source(storage_class, name))
        zones = dice.some(self._zones, 1, 2)
        if node:
            volume["spec"]["nodeAffinity"] = _affinity(HOSTNAME, [node])
        elif dice.chance(0.45):
            volume["spec"]["nodeAffinity"] = _affinity(ZONE, zones)
        elif dice.chance(0.6):
            labels = (
                {ZONE: "__".join(zones)},
                {BETA_ZONE: zones[0]},
                {ZONE: zones[0], REGION: zones[0][:-2]},
            )
            volume["metadata"]["labels"] = dice.choice(labels)
        self.objects.append(volume)
        return volume

    def random_node(self) -> str:
        """Return the name of any node."""
        return self._dice.choice(self._node_names)

    def attach(self, volume: Object, node: str) -> None:
        """Add the VolumeAttachment of a volume to a node."""
        name = volume["metadata"]["name"]
        attacher = volume["spec"].get("csi", {}).get("driver", _IN_TREE["kubernetes.io/aws-ebs"])
        spec = {"attacher": attacher, "nodeName": node, "source": {"persistentVolumeName": name}}
        self.objects.append(
            manifest("VolumeAttachment", f"{name}-on-{node}", spec=spec, status={"attached": True})
        )

    def _source(self, storage_class: str, name: str) -> Object:
        """Return the source of a volume of a class: local, CSI or in-tree."""
        if storage_class == "local":
            return {"local": {"path": f"/mnt/{name}"}}
        if storage_class != "legacy":
            return {"csi": {"driver": _PROVISIONERS[storage_class], "volumeHandle": name}}
        if self._dice.chance(0.6):
            return {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}}
        return {"gcePersistentDisk": {"pdName": name}}

    def _class(self, name: str) -> Object:
        """Return the StorageClass of a name. It may be the default, or be confined to some zones."""
        mode = "Immediate" if name == "instant" else "WaitForFirstConsumer"
        storage_class = manifest(
            "StorageClass", name, provisioner=_PROVISIONERS[name], volumeBindingMode=mode
        )
        if name == "zonal" and self._dice.chance(0.7):
            storage_class["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
        if name in ("zonal", "legacy") and self._dice.chance(0.55):
            allowed = {"key": ZONE, "values": self._dice.some(self._zones, 1, 2)}
            storage_class["allowedTopologies"] = [{"matchLabelExpressions": [allowed]}]
        return storage_class

    def _add_capacities(self) -> None:
        """Add CSIStorageCapacities for the metered class, by zone and by node."""
        dice = self._dice
        topologies: list[Object | None] = [{"matchLabels": {ZONE: zone}} for zone in self._zones]
        topologies += [{"matchLabels": {HOSTNAME: name}} for name in dice.some(self._node_names, 0, 3)]
        topologies += [None, {}]  # no node, and every node
        for number, topology in enumerate(topologies):
            if dice.chance(0.25 if topology else 0.6):
                continue
            capacity = manifest(
                "CSIStorageCapacity", f"capacity-{number}", "default", storageClassName="metered"
            )
            if topology is not None:
                capacity["nodeTopology"] = topology
            for field, share in (("capacity", 0.9), ("maximumVolumeSize", 0.3)):
                if dice.chance(share):
                    capacity[field] = dice.choice(("0", "2Gi", "5Gi", "10Gi", "100Gi"))
            self.objects.append(capacity)

    def _add_to_node(self, name: str) -> None:
        """Add a node's local volumes, perhaps a leftover attachment, and mostly a CSINode."""
        dice = self._dice
        for size in dice.some(("1Gi", "5Gi", "10Gi", "20Gi"), 0, 3):
            self._vary(self.volume("local", size, name))
        if dice.chance(0.2):  # left behind by a pod that has gone
            volume = self.volume("instant", "1Gi")
            volume["status"] = {"phase": "Released"}
            self.attach(volume, name)
        if dice.chance(0.1):
            return
        drivers: list[Object] = []
        for driver in (DISK_DRIVER, METERED_DRIVER, *_IN_TREE.values()):
            if dice.chance(0.85):
                drivers.append({"name": driver, "nodeID": name})
                if dice.chance(0.8):
                    drivers[-1]["allocatable"] = {"count": dice.choice((0, 1, 1, 2, 2, 3, 5))}
        csi_node = manifest("CSINode", name, spec={"drivers": drivers})
        if dice.chance(0.6):
            csi_node["metadata"]["annotations"] = {
                "storage.alpha.kubernetes.io/migrated-plugins": ",".join(_IN_TREE)
            }
        self.objects.append(csi_node)

    def _vary(self, volume: Object) -> None:
        """Give a free volume traits that only some claims accept."""
        dice = self._dice
        spec = volume["spec"]
        if dice.chance(0.4):
            volume["metadata"].setdefault("labels", {})["speed"] = dice.choice(("fast", "slow"))
        if dice.chance(0.3):
            spec["accessModes"] = ["ReadWriteOnce", "ReadWriteMany"]
        if dice.chance(0.1):
            spec["volumeMode"] = "Block"
        if "csi" in spec and dice.chance(0.1):
            spec["volumeAttributesClassName"] = "gold"
        if phase := dice.weighted({"": 5, "Available": 5, "Released": 0.5, "Pending": 0.3}):
            volume["status"] = {"phase": phase}
        if dice.chance(0.03):
            mark_deleted(volume)


def add_allocatable_limits(dice: Dice, nodes: list[Object]) -> None:
    """Give some nodes limits on volumes in their own status, as kubelets did before there were CSINodes."""
    keys = [f"csi-{driver}" for driver in (DISK_DRIVER, METERED_DRIVER, *_IN_TREE.values())]
    for node in nodes:
        resources = node["status"].get("allocatable", node["status"]["capacity"])
        for key in dice.some([*keys, "aws-ebs"], 0, 3):
            resources[f"attachable-volumes-{key}"] = dice.choice(("0", "1", "2", "4"))


def is_scored_by_chance(obj: Object) -> bool:
    """Return whether an object is a capacity that may overlap another, or that has no size to score by."""
    by_zone = ZONE in obj.get("nodeTopology", {}).get("matchLabels", {})
    return obj["kind"] == "CSIStorageCapacity" and not (by_zone and "capacity" in obj)


def mark_deleted(obj: Object) -> None:
    """Make an object terminating, with a finalizer that keeps it."""
    obj["metadata"] |= {"deletionTimestamp": "2025-06-01T00:00:00Z", "finalizers": ["example.com/keep"]}


def _affinity(key: str, values: list[str]) -> Object:
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(key, "In", *values)]}]}}
