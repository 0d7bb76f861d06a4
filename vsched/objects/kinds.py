"""The kinds of object that vsched reads.

The file readers, the watches, `vsched snapshot` and the advised dump command all follow this table, and tests
hold deploy/rbac.yaml and the manual to it.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from vsched.objects import (
    autoscaling,
    devices,
    gangs,
    kueue,
    operators,
    owners,
    policies,
    queues,
    resource_claims,
    storage,
)
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod


class Use(Enum):
    """How a kind is read from a live cluster. Every kind is read from files."""

    WATCHED = auto()  # `vsched run` watches it, and a snapshot has it
    CUSTOM = auto()  # a custom resource or a recent kind, which is watched if the cluster serves it
    SNAPSHOT = auto()  # only a snapshot has it, for what-if questions
    CUSTOM_SNAPSHOT = auto()  # only a snapshot has it, if the cluster serves it
    NOT_READ = auto()  # the cluster has what its controller has made of it


@dataclass(frozen=True)
class Kind:
    """One kind, with the names that the API gives it."""

    type: type[Object]  # the model that decodes it, which is named after the kind, or is an alias
    api_versions: tuple[str, ...]  # "group/version" for each group that serves it; a built-in kind has one
    plural: str
    use: Use
    namespaced: bool = True
    short: str | None = None  # kubectl's abbreviation, where the dump command uses it
    former_group: str | None = None  # a group that served it once, and that old manifests still name
    # If the kind's form differs between versions: the others that its model decodes. No further one is read.
    beta_versions: tuple[str, ...] = ()
    alias_of: str | None = None  # the kind's name, where another model has that or it would mislead

    @property
    def name(self) -> str:
        """What manifests call the kind."""
        return self.alias_of or self.type.__name__

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The API groups that a manifest may name. Others have kinds of the same name, as Knative has."""
        current = tuple(api_version.rpartition("/")[0] for api_version in self.api_versions)
        return (*current, self.former_group) if self.former_group else current

    def is_read_in(self, api_version: str | None) -> bool:
        """Return whether an object of this kind's name is read, given its apiVersion."""
        if api_version is None:
            return True
        if self.beta_versions:
            return api_version in (*self.api_versions, *self.beta_versions)
        return api_version.rpartition("/")[0] in self.groups


_CORE = ("v1",)
_APPS = ("apps/v1",)
_DEVICES = ("resource.k8s.io/v1",)
_DEVICE_BETAS = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
_STORAGE = ("storage.k8s.io/v1",)
# If both groups have a PodGroup of one name, the later counts, as the later of two files does.
_GANGS = ("scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1")
# Of two versions in one group, a snapshot lists the first that the cluster serves.
_KUEUE = ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1")
_NATIVE_GANGS = tuple(f"scheduling.k8s.io/{version}" for version in ("v1beta1", "v1alpha3", "v1alpha2"))
_KUBEFLOW = ("kubeflow.org/v1",)
_RAY = ("ray.io/v1",)

_TABLE = (
    Kind(Node, _CORE, "nodes", Use.WATCHED, namespaced=False),
    Kind(Pod, _CORE, "pods", Use.WATCHED),
    Kind(policies.Namespace, _CORE, "namespaces", Use.WATCHED, namespaced=False),
    Kind(owners.Service, _CORE, "services", Use.WATCHED),
    Kind(owners.ReplicationController, _CORE, "replicationcontrollers", Use.WATCHED, short="rc"),
    Kind(owners.ReplicaSet, _APPS, "replicasets", Use.WATCHED, short="rs", former_group="extensions"),
    Kind(owners.StatefulSet, _APPS, "statefulsets", Use.WATCHED, short="sts", former_group="extensions"),
    Kind(owners.Deployment, _APPS, "deployments", Use.SNAPSHOT, short="deploy", former_group="extensions"),
    Kind(owners.DaemonSet, _APPS, "daemonsets", Use.SNAPSHOT, short="ds", former_group="extensions"),
    Kind(owners.Job, ("batch/v1",), "jobs", Use.SNAPSHOT, former_group="extensions"),
    Kind(
        autoscaling.HorizontalPodAutoscaler,
        ("autoscaling/v2",),
        "horizontalpodautoscalers",
        Use.SNAPSHOT,
        short="hpa",
    ),
    Kind(policies.PodDisruptionBudget, ("policy/v1",), "poddisruptionbudgets", Use.WATCHED, short="pdb"),
    Kind(policies.LimitRange, _CORE, "limitranges", Use.SNAPSHOT),
    Kind(policies.ResourceQuota, _CORE, "resourcequotas", Use.SNAPSHOT, short="quota"),
    Kind(
        policies.PriorityClass, ("scheduling.k8s.io/v1",), "priorityclasses", Use.SNAPSHOT, namespaced=False
    ),
    Kind(policies.RuntimeClass, ("node.k8s.io/v1",), "runtimeclasses", Use.SNAPSHOT, namespaced=False),
    Kind(storage.PersistentVolumeClaim, _CORE, "persistentvolumeclaims", Use.WATCHED, short="pvc"),
    Kind(storage.PersistentVolume, _CORE, "persistentvolumes", Use.WATCHED, namespaced=False, short="pv"),
    Kind(storage.StorageClass, _STORAGE, "storageclasses", Use.WATCHED, namespaced=False, short="sc"),
    Kind(storage.CSINode, _STORAGE, "csinodes", Use.WATCHED, namespaced=False),
    Kind(storage.CSIDriver, _STORAGE, "csidrivers", Use.WATCHED, namespaced=False),
    Kind(storage.CSIStorageCapacity, _STORAGE, "csistoragecapacities", Use.WATCHED),
    Kind(storage.VolumeAttachment, _STORAGE, "volumeattachments", Use.WATCHED, namespaced=False),
    Kind(gangs.PodGroup, _GANGS, "podgroups", Use.CUSTOM),
    Kind(gangs.NativePodGroup, _NATIVE_GANGS, "podgroups", Use.CUSTOM, alias_of="PodGroup"),
    Kind(
        devices.DeviceClass,
        _DEVICES,
        "deviceclasses",
        Use.CUSTOM,
        namespaced=False,
        beta_versions=_DEVICE_BETAS,
    ),
    Kind(
        devices.ResourceSlice,
        _DEVICES,
        "resourceslices",
        Use.CUSTOM,
        namespaced=False,
        beta_versions=_DEVICE_BETAS,
    ),
    Kind(resource_claims.ResourceClaim, _DEVICES, "resourceclaims", Use.CUSTOM, beta_versions=_DEVICE_BETAS),
    Kind(
        resource_claims.ResourceClaimTemplate,
        _DEVICES,
        "resourceclaimtemplates",
        Use.CUSTOM_SNAPSHOT,
        beta_versions=_DEVICE_BETAS,
    ),
    Kind(
        devices.DeviceTaintRule,
        _DEVICES,
        "devicetaintrules",
        Use.CUSTOM,
        namespaced=False,
        beta_versions=_DEVICE_BETAS[:1],
    ),
    Kind(resource_claims.ComputeDomain, ("resource.nvidia.com/v1beta1",), "computedomains", Use.NOT_READ),
    Kind(queues.LocalQueue, _KUEUE, "localqueues", Use.CUSTOM_SNAPSHOT),
    Kind(queues.ClusterQueue, _KUEUE, "clusterqueues", Use.CUSTOM_SNAPSHOT, namespaced=False),
    Kind(queues.Cohort, _KUEUE, "cohorts", Use.CUSTOM_SNAPSHOT, namespaced=False),
    Kind(queues.ResourceFlavor, _KUEUE, "resourceflavors", Use.CUSTOM_SNAPSHOT, namespaced=False),
    Kind(queues.Topology, _KUEUE, "topologies", Use.CUSTOM_SNAPSHOT, namespaced=False),
    Kind(
        queues.WorkloadPriorityClass, _KUEUE, "workloadpriorityclasses", Use.CUSTOM_SNAPSHOT, namespaced=False
    ),
    Kind(kueue.KueueWorkload, _KUEUE, "workloads", Use.CUSTOM_SNAPSHOT, alias_of="Workload"),
    Kind(operators.JobSet, ("jobset.x-k8s.io/v1alpha2",), "jobsets", Use.CUSTOM_SNAPSHOT),
    Kind(
        operators.LeaderWorkerSet, ("leaderworkerset.x-k8s.io/v1",), "leaderworkersets", Use.CUSTOM_SNAPSHOT
    ),
    Kind(operators.PyTorchJob, _KUBEFLOW, "pytorchjobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.TFJob, _KUBEFLOW, "tfjobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.MPIJob, ("kubeflow.org/v2beta1", *_KUBEFLOW), "mpijobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.XGBoostJob, _KUBEFLOW, "xgboostjobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.PaddleJob, _KUBEFLOW, "paddlejobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.JAXJob, _KUBEFLOW, "jaxjobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.RayCluster, _RAY, "rayclusters", Use.CUSTOM_SNAPSHOT),
    Kind(operators.RayJob, _RAY, "rayjobs", Use.CUSTOM_SNAPSHOT),
    Kind(operators.RayService, _RAY, "rayservices", Use.CUSTOM_SNAPSHOT),
    Kind(operators.VolcanoJob, ("batch.volcano.sh/v1alpha1",), "jobs", Use.CUSTOM_SNAPSHOT, alias_of="Job"),
)

KINDS = {kind.type.__name__: kind for kind in _TABLE}
_ALIASES = {kind.alias_of: kind for kind in _TABLE if kind.alias_of}
CUSTOM_JOBS = tuple(kind.type for kind in _TABLE if issubclass(kind.type, operators.CustomJob))
# Every API server serves these.
BUILT_IN_KINDS = {name: kind for name, kind in KINDS.items() if kind.use in (Use.WATCHED, Use.SNAPSHOT)}
# Those that every release with Dynamic Resource Allocation has.
DEVICE_KINDS: list[type[Any]] = [kind.type for kind in _TABLE if kind.beta_versions == _DEVICE_BETAS]


def find_kind(name: str, api_version: str | None) -> Kind | None:
    """Return the kind of an object with this header, or None if such objects are not read."""
    kind = KINDS.get(name)
    if kind and kind.is_read_in(api_version):
        return kind
    kind = _ALIASES.get(name)
    return kind if kind and kind.is_read_in(api_version) else None


def url_path(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    """Return the API server's path for an object or, without a name, for a collection."""
    path = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    if namespace:
        path += f"/namespaces/{namespace}"
    return f"{path}/{plural}/{name}" if name else f"{path}/{plural}"
