"""Plays many scenarios side by side on one real control plane."""

import contextlib

from bench.differential.controllers.real.cluster import Cluster
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.oracle import UnrecordableError
from bench.differential.rollouts.recording import Recording
from bench.differential.rollouts.releases import POOL, Scenario, pool_of, shared_objects
from vsched.benchmark.client import Object

_RESULTS = "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Pod"
_PATIENCE = 5  # many scenarios take this many times as long to come to rest as one may


def record(plane: FullControlPlane, scenarios: list[Scenario]) -> list[Recording]:
    """Build the scenarios' clusters, dump them, apply their releases, and read what became of them."""
    cluster = Cluster(plane)
    try:
        for obj in (*shared_objects(), *(obj for each in scenarios for obj in each.surroundings)):
            cluster.api.create(obj)
        plane.start_controllers()
        cluster.forget()
        for step in zip(*(each.history for each in scenarios), strict=True):
            _apply(cluster, [obj for objects in step for obj in objects])
        dump = cluster.dump()
        _apply(cluster, [obj for each in scenarios for obj in each.release])
        after = [obj for kind in _RESULTS for obj in cluster.api.list(kind)]
    finally:
        plane.restore({})
    return [
        Recording(each.seed, each.features, _part(dump, each.seed), each.release, _part(after, each.seed))
        for each in scenarios
    ]


def _apply(cluster: Cluster, objects: list[Object]) -> None:
    """Apply manifests, and wait until nothing moves."""
    for obj in objects:
        cluster.api.apply(obj)
    for _ in range(_PATIENCE - 1):
        with contextlib.suppress(UnrecordableError):
            cluster.settle()
            break
    cluster.settle()


def _part(objects: list[Object], seed: int) -> list[Object]:
    """Return the objects of one scenario, and those that all share."""
    return [obj for obj in objects if _pool(obj) in (pool_of(seed), None)]


def _pool(obj: Object) -> str | None:
    metadata = obj["metadata"]
    match obj["kind"]:
        case "Namespace":
            return metadata["name"]
        case "Node":
            return metadata["labels"][POOL]
        case "PersistentVolume":
            return obj["spec"]["claimRef"]["namespace"]
    return metadata.get("namespace")
