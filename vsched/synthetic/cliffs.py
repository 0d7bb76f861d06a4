"""Workloads that each defeat one of a batch scheduler's shortcuts."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from random import Random

from vsched.synthetic import volumes
from vsched.synthetic.parts import (
    GPU,
    HOSTNAME,
    POD_GROUP,
    ZONE,
    apart,
    configuration,
    labelled,
    namespace,
    node,
    node_affinity,
    node_name,
    pod,
    pod_group,
    pod_spec,
    priority_class,
    profile,
    running,
    spread,
    together,
)
from vsched.synthetic.standard import AppTemplate, app, app_names, backlog, fleet, mixed
from vsched.synthetic.workload import Object, Workload

_RESOURCE_NAMES = 5000
_NAMESPACES = 1000
_TEAMS = 100
_PREEMPTOR_SHAPES = 100
_STORAGE = "ephemeral-storage"


def _unplaceable(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield apps of six kinds in turn, five of which run out of nodes or never had one."""
    yield from fleet(rng, nodes)
    apps: list[AppTemplate] = []
    for name in app_names(max(pods, 1000)):
        millicores = rng.randrange(100, 2000)
        mebibytes = rng.randrange(128, 4096)
        kinds = [
            app(name, millicores, mebibytes),
            app(name, 60_000 + millicores, mebibytes),  # fits until the large nodes have one each
            app(name, millicores, 800_000 + mebibytes),
            app(name, millicores, mebibytes, nodeSelector={"pool": "batch"}),  # without the toleration
            app(name, millicores, mebibytes, devices={GPU: "1"}),
            app(name, millicores, mebibytes, affinity=apart(name, ZONE)),
        ]
        apps.append(kinds[len(apps) % len(kinds)])
    yield from backlog(rng, apps, pods)


def _selectors(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that share no requests or selectors, so that nothing worked out for one serves another."""
    yield from fleet(rng, nodes)
    for index in range(pods):
        name = f"job-{index}"
        affinity = node_affinity(HOSTNAME, "NotIn", node_name(rng.randrange(nodes)), f"retired-{index}")
        spec = pod_spec("job", rng.randrange(50, 2000), rng.randrange(64, 8192), affinity=affinity)
        if index % 2:
            affinity.update(apart(name, HOSTNAME))
        else:
            spec["topologySpreadConstraints"] = [spread(name, ZONE, hard=True)]
        yield pod(f"p-{index}", name, spec)


def extended_resources(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes that each have their own extended resource, and pods that each ask for one of those."""
    names = [f"example.com/device-{index}" for index in range(min(nodes, _RESOURCE_NAMES))]
    supply = str(max(1, math.ceil(pods / len(names))))
    for index in range(nodes):
        yield node(index, resources={names[index % len(names)]: supply})
    for index in range(pods):
        yield pod(f"p-{index}", "device", pod_spec("device", devices={names[index % len(names)]: "1"}))


def _scored_resources(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes with GPUs and ephemeral storage, and pods that each request their own amounts."""
    for index in range(nodes):
        cores = rng.choice((16, 32, 64, 96))
        others = {_STORAGE: f"{rng.choice((100, 200, 500))}Gi", GPU: str(rng.choice((0, 4, 8)))}
        yield node(index, cores * 1000 - 110, cores * 4096 - 1500, resources=others)
    for index in range(pods):
        others = {_STORAGE: f"{rng.randrange(100, 8192)}Mi"}
        if rng.random() < 0.3:
            others[GPU] = "1"
        spec = pod_spec("job", rng.randrange(50, 2000), rng.randrange(64, 8192), devices=others)
        yield pod(f"p-{index}", "job", spec)


def _daemon_sets(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield a pod for each node from one DaemonSet after another."""
    yield from fleet(rng, nodes)
    for index in range(pods):
        name = f"agent-{index // nodes}"
        affinity = node_affinity("metadata.name", "In", node_name(index % nodes))
        spec = pod_spec(name, 50, 64, affinity=affinity, tolerations=[{"operator": "Exists"}])
        yield pod(f"p-{index}", name, spec)


def _csi_volumes(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that each have a claim that is bound to a volume in one zone."""
    yield volumes.storage_class("zonal")
    yield from fleet(rng, nodes)
    yield from (volumes.csi_node(node_name(index), 39) for index in range(nodes))
    for index in range(pods):
        zone = volumes.reachable_from(ZONE, f"zone-{rng.randrange(min(nodes, 3))}")
        volume = volumes.volume(f"pv-{index}", "zonal", 10, **volumes.csi_source(index), **zone)
        yield from volumes.bind(volumes.claim(f"data-{index}", "zonal", 10), volume)
        yield _database(index)


def _local_volumes(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield local volumes on every node, and pods that each have an unbound claim for one."""
    yield volumes.storage_class("local", "kubernetes.io/no-provisioner")
    yield from fleet(rng, nodes)
    # Half as many again as there are claims, because the pods cannot use those on the tainted batch pool.
    for index in range(pods + pods // 2):
        host = volumes.reachable_from(HOSTNAME, node_name(index % nodes))
        disk = {"path": f"/mnt/disks/{index // nodes}"}
        yield volumes.volume(f"pv-{index}", "local", rng.choice((100, 200, 400)), local=disk, **host)
    for index in range(pods):
        yield volumes.claim(f"data-{index}", "local", rng.choice((20, 50, 100, 200)))
        yield _database(index)


def _database(index: int) -> Object:
    """Return a pod that mounts the claim of the same number."""
    return pod(f"p-{index}", "db", pod_spec("db", 250, 512, volumes=[volumes.mount(f"data-{index}")]))


def _namespaces(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods whose anti-affinity covers the namespaces of their team."""
    yield from (namespace(f"ns-{index}", {"team": f"team-{index % _TEAMS}"}) for index in range(_NAMESPACES))
    yield from fleet(rng, nodes)
    for index in range(pods):
        home = rng.randrange(_NAMESPACES)
        team = {"matchLabels": {"team": f"team-{home % _TEAMS}"}}
        name, weight = rng.choice((("db", None), ("web", 100)))
        spec = pod_spec(name, 250, 512, affinity=apart(name, HOSTNAME, weight, namespaceSelector=team))
        yield pod(f"p-{index}", name, spec, f"ns-{home}")


def _chain(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield pods that each have affinity to the next, so that a round of the queue places only one."""
    yield from fleet(rng, nodes)
    for index in range(pods):
        spec = pod_spec("link", 100, 128)
        if index + 1 < pods:
            spec["affinity"] = together(f"link-{index + 1}", ZONE)
        yield pod(f"p-{index}", f"link-{index}", spec)


def _preemptors(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes that ten pods each nearly fill, and a backlog of higher priority."""
    yield priority_class("high", 10)
    yield from (node(index, 16_000, 65_536) for index in range(nodes))
    for index in range(10 * nodes):
        spec = pod_spec("low", rng.randrange(1500, 1601, 25), rng.choice((1024, 2048, 4096)))
        yield running(pod(f"low-{index}", "low", spec), index // 10, rng.randrange(86_400))
    apps = [
        app(f"high-{index}", 1200 + 25 * index, rng.choice((1024, 4096, 8192)), priorityClassName="high")
        for index in range(_PREEMPTOR_SHAPES)
    ]
    yield from backlog(rng, apps, pods)


def _gangs(size: int, rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield the mixed workload, with each run of `size` pods in one PodGroup."""
    for first in range(0, pods, size):
        yield pod_group(f"gang-{first // size}", min(size, pods - first))
    numbers = itertools.count()
    for each in mixed(rng, nodes, pods):
        if each["kind"] == "Pod":
            each = labelled(each, {POD_GROUP: f"gang-{next(numbers) // size}"})
        yield each


def _config(**args_by_plugin: Object) -> Object:
    """Return a configuration that gives plugins these args."""
    return configuration(profiles=[profile("default-scheduler", **args_by_plugin)])


_SCORED = [{"name": name, "weight": 1} for name in ("cpu", "memory", _STORAGE, GPU)]
_CONFIGS = {
    "most-allocated": _config(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}}),
    "scored-resources": _config(
        NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated", "resources": _SCORED}},
        NodeResourcesBalancedAllocation={"resources": _SCORED},
    ),
}

WORKLOADS = {
    name: Workload(
        description,
        build,
        pods=20_000,
        config=_CONFIGS.get(name),
        has_gangs=name.startswith("gangs"),
    )
    for name, description, build in (
        ("unplaceable", "Most pods fit nowhere, for five kinds of reason", _unplaceable),
        ("selectors", "Each pod has its own requests, node selector and pod selector", _selectors),
        ("extended-resources", "A resource name for each node, up to 5,000", extended_resources),
        ("daemonset", "DaemonSets' pods, each pinned to its node", _daemon_sets),
        ("csi-volumes", "Each pod has a bound zonal CSI volume; nodes attach at most 39", _csi_volumes),
        ("local-volumes", "Each pod has a claim that waits for a static local volume", _local_volumes),
        ("namespaces", "Anti-affinity through namespaceSelector, over 1,000 namespaces", _namespaces),
        ("chain", "Each pod needs the next in the queue to be placed first", _chain),
        ("most-allocated", "The mixed workload, packed by MostAllocated", mixed),
        ("scored-resources", "Each pod has its own requests; GPUs and storage are scored", _scored_resources),
        ("gangs-8", "The mixed workload, in gangs of 8", partial(_gangs, 8)),
        ("gangs-1000", "The mixed workload, in gangs of 1,000", partial(_gangs, 1000)),
        ("preemptors", "Full nodes, and preemptors of 100 shapes", _preemptors),
    )
}
