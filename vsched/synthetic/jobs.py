"""Workloads of batch jobs: gangs that each need one rack, and a backlog under Kueue's quotas."""

from collections.abc import Iterator
from random import Random

from vsched.synthetic import parts
from vsched.synthetic.parts import GPU, POD_GROUP, RACK, manifest, pod_spec
from vsched.synthetic.workload import Object, Workload

_KUEUE = "kueue.x-k8s.io"
_MEMBERS = 8
_NODES_PER_RACK = 20
_QUEUES = 100
_QUEUES_PER_COHORT = 10
_PODS_PER_QUEUE = 1200  # a smaller backlog has fewer queues
_FLAVORS = "on-demand", "spot"
_JOB_SIZES = [1] * 10 + [2] * 5 + [4] * 3 + [8] * 2  # every twenty jobs have these, in a random order
# In each of these, a value is its key's weight in a random choice.
_GPUS_PER_POD = {0: 10, 1: 6, 2: 2, 4: 1, 8: 1}
_PRIORITIES = {"low": 3, "normal": 6, "high": 1}


def _pick(rng: Random, weights: dict[int, int]) -> int:
    return rng.choices(list(weights), list(weights.values()))[0]


def _nodes(nodes: int) -> Iterator[Object]:
    """Yield nodes with 8 GPUs, in racks. Every fourth rack has spot nodes."""
    for index in range(nodes):
        rack = index // _NODES_PER_RACK
        labels = {RACK: f"rack-{rack}", parts.ZONE: f"zone-{rack % 3}", "capacity": _FLAVORS[rack % 4 == 3]}
        yield parts.node(index, 96_000, 768 * 1024, labels=labels, resources={GPU: "8"})


def _member_spec(rng: Random, **fields: object) -> Object:
    """Return the spec of a gang's pods. Half of the gangs need a GPU for each, and a few need two."""
    gpus = _pick(rng, {0: 10, 1: 9, 2: 1})
    cores = rng.choice((2, 4, 6, 8))
    return pod_spec("train", 1000 * cores, 4096 * cores, devices={GPU: str(gpus)} if gpus else None, **fields)


def _job(name: str, pods: int, template: Object, metadata: Object, **fields: object) -> Object:
    spec = {"parallelism": pods, "completions": pods, "template": template, **fields}
    return manifest("batch/v1", "Job", {"name": name, "namespace": "default", **metadata}, spec=spec)


def _rack_affinity(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from _nodes(nodes)
    for first in range(0, pods, _MEMBERS):
        name, members = f"gang-{first // _MEMBERS}", min(_MEMBERS, pods - first)
        spec = _member_spec(rng, affinity=parts.together(name, RACK))
        yield parts.pod_group(name, members)
        for rank in range(members):
            yield parts.labelled(parts.pod(f"{name}-{rank}", name, spec), {POD_GROUP: name})


def _rack_topology(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from _nodes(nodes)
    metadata = {"annotations": {f"{_KUEUE}/podset-required-topology": RACK}}
    for first in range(0, pods, _MEMBERS):
        template = {"metadata": metadata, "spec": _member_spec(rng, restartPolicy="Never")}
        yield _job(f"gang-{first // _MEMBERS}", min(_MEMBERS, pods - first), template, {})


def _kueue(kind: str, name: str, **fields: object) -> Object:
    metadata = {"name": name, **({"namespace": "default"} if kind == "LocalQueue" else {})}
    return manifest(f"{_KUEUE}/v1beta2", kind, metadata, **fields)


def _queues(count: int, nodes: int) -> Iterator[Object]:
    """Yield queues in cohorts that share out the nodes, and may each borrow half as much again."""
    for value, name in enumerate(_PRIORITIES):
        yield _kueue("WorkloadPriorityClass", name, value=100 * value)
    flavors = []
    for flavor, share in zip(_FLAVORS, (0.75, 0.25), strict=True):
        yield _kueue("ResourceFlavor", flavor, spec={"nodeLabels": {"capacity": flavor}})
        resources = []
        for resource, per_node, unit in (("cpu", 96, ""), ("memory", 768, "Gi"), (GPU, 8, "")):
            nominal = int(per_node * nodes * share / count)
            limits = {"nominalQuota": f"{nominal}{unit}", "borrowingLimit": f"{nominal // 2}{unit}"}
            resources.append({"name": resource, **limits})
        flavors.append({"name": flavor, "resources": resources})
    for index in range(count):
        spec = {
            "cohortName": f"cohort-{index // _QUEUES_PER_COHORT}",
            "namespaceSelector": {},
            "queueingStrategy": "StrictFIFO" if index % 10 == 9 else "BestEffortFIFO",
            "resourceGroups": [{"coveredResources": ["cpu", "memory", GPU], "flavors": flavors}],
        }
        yield _kueue("ClusterQueue", f"team-{index}", spec=spec)
        yield _kueue("LocalQueue", f"team-{index}", spec={"clusterQueue": f"team-{index}"})


def _job_sizes(rng: Random, pods: int) -> Iterator[int]:
    """Yield the number of pods of each job, up to so many in all."""
    while pods:
        for size in rng.sample(_JOB_SIZES, len(_JOB_SIZES)):
            if pods:
                yield min(size, pods)
                pods -= min(size, pods)


def _queued(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield queues and suspended Jobs. Some queues get far more of those than others."""
    queues = min(_QUEUES, max(2, pods // _PODS_PER_QUEUE))
    yield from _nodes(nodes)
    yield from _queues(queues, nodes)
    for index, size in enumerate(_job_sizes(rng, pods)):
        gpus = _pick(rng, _GPUS_PER_POD)
        cores = rng.choice((1, 2, 4, 8)) * max(1, gpus)
        devices = {GPU: str(gpus)} if gpus else None
        spec = pod_spec("job", 1000 * cores, 4096 * cores, devices=devices, restartPolicy="Never")
        labels = {
            f"{_KUEUE}/queue-name": f"team-{int(queues * rng.random() ** 1.5)}",
            f"{_KUEUE}/priority-class": rng.choices(list(_PRIORITIES), list(_PRIORITIES.values()))[0],
        }
        metadata = {"labels": labels, "creationTimestamp": parts.timestamp(index)}
        yield _job(f"job-{index}", size, {"spec": spec}, metadata, suspend=True)


WORKLOADS = {
    "gangs-affinity": Workload(
        "PodGroups of 8 whose pods need one rack, by required affinity",
        _rack_affinity,
        pods=80_000,
        has_gangs=True,
    ),
    "gangs-topology": Workload(
        "Jobs of 8 that need one rack, by Kueue's required topology",
        _rack_topology,
        pods=80_000,
        has_gangs=True,
    ),
    "queued": Workload(
        "Suspended Jobs of 1 to 8 pods under up to 100 of Kueue's queues, for --queued",
        _queued,
        pods=120_000,
        has_gangs=True,
        queued=True,
    ),
}
