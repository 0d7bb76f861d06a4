"""The large cases of Kubernetes' own benchmark, test/integration/scheduler_perf, as offline batches.

A case's initial pods are running already, dealt round the nodes, and scale with the number of nodes. Its
measured pods are the pending ones. Pods that it creates in the background are a fixed share of the backlog.
Churn, gangs and dynamic resources have no counterpart here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from vsched.synthetic import volumes
from vsched.synthetic.cliffs import extended_resources
from vsched.synthetic.parts import (
    HOSTNAME,
    ZONE,
    apart,
    manifest,
    namespace,
    node,
    node_affinity,
    node_name,
    pod,
    pod_spec,
    priority_class,
    running,
    spread,
    timestamp,
    together,
)
from vsched.synthetic.standard import crowded
from vsched.synthetic.workload import Object, Workload

Template = tuple[str, Object]  # a pod's app label and its spec

_BOTH_NAMESPACES = ["sched-0", "sched-1"]
_TEAM = {"matchLabels": {"team": "devops"}}


def _template(app: str, **fields: object) -> Template:
    """Return the template of upstream's default pod, with further fields in its spec."""
    return app, {**pod_spec("pause"), **fields}


@dataclass(frozen=True)
class _Case:
    """Builds a case that consists of equal nodes, running pods and pending pods."""

    measured: Template  # of the pending pods
    initial: Sequence[Template] = ()  # of the running pods, which are shared equally among these
    initial_per_node: float = 1
    zones: int = 1
    namespaces: int = 1  # how many the initial pods are dealt among; the measured ones have their own

    def __call__(self, rng: Random, nodes: int, pods: int) -> Iterator[Object]:
        yield from (namespace(f"sched-{index}", _TEAM["matchLabels"]) for index in range(self.namespaces + 1))
        yield from (node(index, zones=self.zones) for index in range(nodes))
        count = round(nodes * self.initial_per_node) if self.initial else 0
        for index in range(count):
            # A template's pods come in a row, so that those with anti-affinity land on different nodes.
            template = self.initial[index * len(self.initial) // count]
            home = f"sched-{1 + index % self.namespaces}"
            yield running(pod(f"init-{index}", *template, home), index % nodes, index)
        yield from _measured(self.measured, pods, "sched-0")


def _measured(template: Template, pods: int, home: str = "default") -> Iterator[Object]:
    """Yield the pending pods of a case, in the namespace `home`."""
    return (pod(f"p-{index}", *template, home) for index in range(pods))


def _with_background(app: str, millicores: int, pods: int) -> Iterator[Object]:
    """Yield default pods, of which every hundredth is replaced by a larger one of high priority."""
    spec = pod_spec(app, millicores, priorityClassName="high")
    for index in range(pods):
        yield pod(f"p-{index}", app, spec) if index % 100 == 99 else pod(f"p-{index}", *_BASE)


def _preemption(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from crowded(nodes)
    yield from _with_background("preemptor", 3000, pods)


def _unschedulable(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield a backlog in which every hundredth pod is too large for any node."""
    yield priority_class("high", 10)
    yield from map(node, range(nodes))
    yield from (running(pod(f"init-{index}", *_BASE), index % nodes, index) for index in range(4 * nodes))
    yield from _with_background("oversize", 9000, pods)


def _deleted_pods(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield a backlog behind pods that were deleted while pending, and that a finalizer keeps."""
    yield from map(node, range(nodes))
    for index in range(nodes):
        leaving = pod(f"init-{index}", *_NO_REQUESTS)
        leaving["metadata"].update(deletionTimestamp=timestamp(0), finalizers=["example.com/hold"])
        yield leaving
    yield from _measured(_NO_REQUESTS, pods)


def _daemon_set(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that are all pinned to the first node by its name."""
    yield node(0, resources={"pods": str(max(pods, 110))})
    yield from map(node, range(1, nodes))
    spec = pod_spec("agent", 0, 0, affinity=node_affinity("metadata.name", "In", node_name(0)))
    yield from _measured(("agent", spec), pods)


def _default_spreading(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that a Service selects, so that the default spread constraints apply."""
    spec = {"selector": {"app": _NO_REQUESTS[0]}, "ports": [{"port": 80}]}
    yield from _Case(_NO_REQUESTS, [_BASE], zones=3)(rng, nodes, 0)
    yield manifest("v1", "Service", {"name": "front", "namespace": "sched-0"}, spec=spec)
    yield from _measured(_NO_REQUESTS, pods, "sched-0")


def _node_inclusion(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that spread over the nodes that they tolerate, which are four in five."""
    taint = {"key": "reserved", "effect": "NoSchedule"}
    yield from (node(index, taints=[taint] if index % 5 == 4 else []) for index in range(nodes))
    constraint = spread("blue", HOSTNAME, hard=True, nodeAffinityPolicy="Honor", nodeTaintsPolicy="Honor")
    yield from _measured(_template("blue", topologySpreadConstraints=[constraint]), pods)


def _ebs_source(number: int) -> Object:
    return {"awsElasticBlockStore": {"volumeID": f"vol-{number:017x}"}}


@dataclass(frozen=True)
class _VolumeCase:
    """Builds a case in which each pod has its own bound volume."""

    source: Callable[[int], Object]  # makes the source of a volume from its number
    initial_per_node: float = 1
    limited: bool = True  # whether CSINodes limit the volumes of each node

    def __call__(self, rng: Random, nodes: int, pods: int) -> Iterator[Object]:
        yield from map(node, range(nodes))
        if self.limited:
            yield from map(self._csi_node, range(nodes))
        initial = round(nodes * self.initial_per_node)
        for index in range(initial + pods):
            volume = volumes.volume(f"pv-{index}", "", 1, **self.source(index))
            yield from volumes.bind(volumes.claim(f"data-{index}", "", 1), volume)
            user = pod(f"p-{index}", *_template("base", volumes=[volumes.mount(f"data-{index}")]))
            yield running(user, index % nodes, index) if index < initial else user

    def _csi_node(self, index: int) -> Object:
        """Return a node's CSINode, which says that in-tree volumes are migrated if the case has those."""
        csi_node = volumes.csi_node(node_name(index), 39)
        if self.source is _ebs_source:
            migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
            csi_node["metadata"]["annotations"] = migrated
        return csi_node


def _spreading(*, hard: bool) -> _Case:
    """Return the case whose pods spread over three zones."""
    constraint = spread("blue", ZONE, hard=hard, maxSkew=5)
    return _Case(_template("blue", topologySpreadConstraints=[constraint]), [_BASE], zones=3)


def _across_namespaces(rule: Callable[..., Object], key: str, weight: int | None, per_node: float) -> _Case:
    """Return a case whose affinity or anti-affinity selects 100 namespaces by a label."""
    template = _template("blue", affinity=rule("blue", key, weight, namespaceSelector=_TEAM))
    return _Case(template, [template], per_node, namespaces=100)


_BASE = _template("base")
_NO_REQUESTS = "front", pod_spec("pause", 0, 0)
_APART = _template("green", affinity=apart("green", HOSTNAME, namespaces=_BOTH_NAMESPACES))
_TOGETHER = _template("blue", affinity=together("blue", ZONE, namespaces=_BOTH_NAMESPACES))
_RATHER_APART = _template("yellow", affinity=apart("yellow", HOSTNAME, 1, namespaces=_BOTH_NAMESPACES))
_RATHER_TOGETHER = _template("red", affinity=together("red", HOSTNAME, 1, namespaces=_BOTH_NAMESPACES))
_IN_ZONES = _template("base", affinity=node_affinity(ZONE, "In", "zone-0", "zone-1"))
_SECRET = _template("base", volumes=[{"name": "secret", "secret": {"secretName": "secret"}}])
_HOST_PORT = _template(
    "port", containers=[{**_BASE[1]["containers"][0], "ports": [{"containerPort": 80, "hostPort": 80}]}]
)
_EVERY_KIND = [_BASE, _TOGETHER, _APART, _RATHER_TOGETHER, _RATHER_APART]

# A description is the name of the case upstream.
WORKLOADS = {
    "perf-basic": Workload("SchedulingBasic", _Case(_BASE, [_BASE]), pods=50_000),
    "perf-deleted-pods": Workload("SchedulingDeletedPodsWithFinalizers", _deleted_pods, pods=5000),
    "perf-extended-resource": Workload("SchedulingWithExtendedResource", extended_resources, pods=5000),
    "perf-daemonset": Workload("SchedulingDaemonset", _daemon_set, nodes=15_001, pods=30_000),
    "perf-preemption": Workload("PreemptionAsync", _preemption, pods=5000),
    "perf-unschedulable": Workload("Unschedulable", _unschedulable, pods=10_000),
    "perf-spread": Workload("TopologySpreading", _spreading(hard=True), pods=5000),
    "perf-preferred-spread": Workload("PreferredTopologySpreading", _spreading(hard=False), pods=5000),
    "perf-default-spread": Workload("DefaultTopologySpreading", _default_spreading, pods=50_000),
    "perf-node-inclusion": Workload("SchedulingWithNodeInclusionPolicy", _node_inclusion, pods=4000),
    "perf-anti-affinity": Workload("SchedulingPodAntiAffinity", _Case(_APART, [_APART], 0.2), pods=2000),
    "perf-matching-anti-affinity": Workload(
        "SchedulingPodMatchingAntiAffinity", _Case(_template("green"), [_APART], 0.2), pods=5000
    ),
    "perf-affinity": Workload("SchedulingPodAffinity", _Case(_TOGETHER, [_TOGETHER]), pods=5000),
    "perf-preferred-affinity": Workload(
        "SchedulingPreferredPodAffinity", _Case(_RATHER_TOGETHER, [_RATHER_TOGETHER]), pods=5000
    ),
    "perf-preferred-anti-affinity": Workload(
        "SchedulingPreferredPodAntiAffinity", _Case(_RATHER_APART, [_RATHER_APART]), pods=5000
    ),
    "perf-node-affinity": Workload("SchedulingNodeAffinity", _Case(_IN_ZONES, [_IN_ZONES]), pods=10_000),
    "perf-mixed": Workload("MixedSchedulingBasePod", _Case(_BASE, _EVERY_KIND, 2), pods=5000),
    "perf-ns-anti-affinity": Workload(
        "SchedulingRequiredPodAntiAffinityWithNSSelector",
        _across_namespaces(apart, HOSTNAME, None, 2 / 3),
        nodes=6000,
        pods=2000,
    ),
    "perf-ns-preferred-anti-affinity": Workload(
        "SchedulingPreferredAntiAffinityWithNSSelector",
        _across_namespaces(apart, HOSTNAME, 1, 0.8),
        pods=2000,
    ),
    "perf-ns-affinity": Workload(
        "SchedulingRequiredPodAffinityWithNSSelector", _across_namespaces(together, ZONE, None, 1), pods=2000
    ),
    "perf-ns-preferred-affinity": Workload(
        "SchedulingPreferredAffinityWithNSSelector", _across_namespaces(together, HOSTNAME, 1, 1), pods=5000
    ),
    "perf-secrets": Workload("SchedulingSecrets", _Case(_SECRET, [_SECRET], 0.2), pods=10_000),
    "perf-in-tree-volumes": Workload(
        "SchedulingInTreePVs", _VolumeCase(_ebs_source, 0.2, limited=False), pods=2000
    ),
    "perf-migrated-volumes": Workload("SchedulingMigratedInTreePVs", _VolumeCase(_ebs_source), pods=5000),
    "perf-csi-volumes": Workload("SchedulingCSIPVs", _VolumeCase(volumes.csi_source), pods=5000),
    "perf-host-port": Workload("HostPortConflict", _Case(_HOST_PORT), nodes=20_000, pods=20_000),
    "perf-saturation": Workload(
        "ResourceSaturation", _Case(("big", pod_spec("pause", 3000))), nodes=20_000, pods=20_000
    ),
}
