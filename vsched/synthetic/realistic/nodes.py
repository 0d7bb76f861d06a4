"""Cloud nodes, and the room that is left on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from vsched.synthetic.parts import HOSTNAME, ZONE, manifest, timestamp
from vsched.synthetic.realistic.metadata import stamp, uid
from vsched.synthetic.workload import Object

GPU = "nvidia.com/gpu"
POOL = "eks.amazonaws.com/nodegroup"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
MAX_VOLUMES = 25

# Instance type, cores, GiB and GPUs.
_GPU_TYPE = ("g5.12xlarge", 48, 192, 4)
_TYPES = (
    ("m6i.2xlarge", 8, 32, 0),
    ("m6i.4xlarge", 16, 64, 0),
    ("r6i.4xlarge", 16, 128, 0),
    ("c6i.8xlarge", 32, 64, 0),
)
_TAINTS = {
    "gpu": {"effect": "NoSchedule", "key": GPU, "value": "present"},
    "spot": {"effect": "PreferNoSchedule", "key": "example.com/spot", "value": "true"},
}
# Type, status, reason and message.
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


@dataclass
class Host:
    """A node, and what it has free."""

    name: str
    address: str
    zone: str
    pool: str
    millicores: int
    mebibytes: int
    gpus: int
    pods: int = 110
    volumes: int = MAX_VOLUMES  # how many more it can attach


def address(network: int, index: int) -> str:
    """Return the IP address of a node or a pod, counting from 10.`network`.0.0."""
    return f"10.{network + (index >> 16) % 96}.{(index >> 8) % 256}.{index % 256}"


def pool_of(index: int) -> str:
    """Return the name of the pool that the node of an index is in."""
    if index % 16 == 4:
        return "gpu"
    return "spot" if index % 5 == 3 else "general"


def cloud_node(rng: Random, index: int, images: Sequence[Object]) -> tuple[Host, Object]:
    """Make a node that has some of the images, and return the record of its room and its manifest."""
    pool = pool_of(index)
    instance_type, cores, gibibytes, gpus = _GPU_TYPE if pool == "gpu" else rng.choice(_TYPES)
    ip = address(0, 10 + 7 * index)
    zone = ZONES[index % len(ZONES)]
    name = f"ip-{ip.replace('.', '-')}.ec2.internal"
    # Machines of one type differ a little in what their firmware and kernel keep.
    kibibytes = gibibytes * 1_012_000 - 4 * rng.randrange(8)
    host = Host(name, ip, zone, pool, cores * 1000 - 110, (kibibytes - 1_600_000) // 1024, gpus)

    capacity = {
        "cpu": str(cores),
        "ephemeral-storage": "104779756Ki",
        "memory": f"{kibibytes}Ki",
        "pods": "110",
        "hugepages-1Gi": "0",
        "hugepages-2Mi": "0",
    }
    if gpus:
        capacity[GPU] = str(gpus)
    usable = {"cpu": f"{host.millicores}m", "ephemeral-storage": "95491281146"}
    times = {
        "lastHeartbeatTime": timestamp(864_000 + rng.randrange(300)),
        "lastTransitionTime": timestamp(index),
    }
    status = {
        "addresses": [{"address": ip, "type": "InternalIP"}, {"address": name, "type": "Hostname"}],
        "allocatable": {**capacity, **usable, "memory": f"{kibibytes - 1_600_000}Ki"},
        "capacity": capacity,
        "conditions": [
            {**times, "message": message, "reason": reason, "status": state, "type": kind}
            for kind, state, reason, message in _CONDITIONS
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": sorted(
            rng.sample(images, min(20, len(images) // 2)), key=lambda image: -image["sizeBytes"]
        ),
        "nodeInfo": _node_info(rng),
    }
    spec: Object = {"providerID": f"aws:///{zone}/i-{rng.getrandbits(68):017x}"}
    if pool in _TAINTS:
        spec["taints"] = [_TAINTS[pool]]
    metadata = {
        "annotations": {
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        },
        "labels": _labels(host, instance_type),
        "name": name,
    }
    return host, stamp(rng, manifest("v1", "Node", metadata, spec=spec, status=status), index)


def _labels(host: Host, instance_type: str) -> dict[str, str]:
    """Return the labels that EKS gives a node."""
    return {
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/instance-type": instance_type,
        "beta.kubernetes.io/os": "linux",
        "eks.amazonaws.com/capacityType": "SPOT" if host.pool == "spot" else "ON_DEMAND",
        POOL: host.pool,
        "failure-domain.beta.kubernetes.io/region": "us-east-1",
        "failure-domain.beta.kubernetes.io/zone": host.zone,
        "kubernetes.io/arch": "amd64",
        HOSTNAME: host.name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/region": "us-east-1",
        ZONE: host.zone,
    }


def _node_info(rng: Random) -> Object:
    """Return a node's status.nodeInfo."""
    machine = uid(rng)
    return {
        "architecture": "amd64",
        "bootID": uid(rng),
        "containerRuntimeVersion": "containerd://2.1.4",
        "kernelVersion": "6.12.55-74.119.amzn2023.x86_64",
        "kubeProxyVersion": "",
        "kubeletVersion": "v1.34.3",
        "machineID": machine.replace("-", ""),
        "operatingSystem": "linux",
        "osImage": "Amazon Linux 2023",
        "systemUUID": machine,
    }
