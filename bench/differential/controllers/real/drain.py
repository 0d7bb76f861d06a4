"""Drains nodes as `kubectl drain --ignore-daemonsets --delete-emptydir-data --force` does."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.differential.controllers.pods import is_finished, node_of, owner_kind
from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.real.cluster import Cluster
from vsched.benchmark.client import TIMEOUT, ApiError, Object
from vsched.benchmark.process import Process

_KUBECTL_RETRY_SECONDS = 5


def pods_to_evict(pods: list[Object], nodes: Sequence[str]) -> list[Object]:
    """Return the pods on these nodes that a drain evicts, in order of name."""
    on_nodes = [pod for pod in pods if node_of(pod) in nodes]
    evicted = [pod for pod in on_nodes if owner_kind(pod) != "DaemonSet" or is_finished(pod)]
    return sorted(evicted, key=lambda pod: pod["metadata"]["name"])


def drain(cluster: Cluster, nodes: Sequence[str], pods: list[Object], *, one_by_one: bool) -> None:
    """Cordon the nodes, and evict the pods in this order, again and again until none more can be.

    With `one_by_one`, the cluster comes to rest after each eviction.
    """
    _cordon(cluster, nodes)
    progress = True
    while progress:
        progress = False
        for pod in pods:
            if pod["metadata"]["uid"] in _uids(cluster.pods) and _evict(cluster, pod):
                progress = True
                if one_by_one:
                    cluster.settle()
        if progress and not one_by_one:
            cluster.settle()


def drain_with_kubectl(cluster: Cluster, nodes: Sequence[str], pods: list[Object], kubectl: Path) -> None:
    """Run `kubectl drain` for each node at once, until all end or their retries evict none of the pods."""
    _cordon(cluster, nodes)
    flags = [*_kubectl_flags(cluster), "--delete-emptydir-data"]
    log = cluster.plane.folder / "kubectl.log"
    processes = [Process(kubectl, [*flags, node], log) for node in nodes]
    try:
        left = None
        while left != (left := _uids(pods) & _uids(cluster.pods)) and left:
            cluster.wait(_KUBECTL_RETRY_SECONDS + 1)
            cluster.settle()
            if _uids(pods) & _uids(cluster.pods):
                cluster.wait(_KUBECTL_RETRY_SECONDS + 1)
    finally:
        for process in processes:
            process.stop()
    cluster.settle()


def pods_with_local_storage(cluster: Cluster, nodes: Sequence[str], kubectl: Path) -> list[str]:
    """Return the pods for which kubectl demands --delete-emptydir-data, as namespace/name."""
    found = []
    for node in nodes:
        command = [kubectl, *_kubectl_flags(cluster), "--dry-run=client", node]
        # An empty environment has no proxy in it.
        run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env={})
        if demand := re.search(r"^cannot delete Pods with local storage .*?\): (.*)$", run.stderr, re.M):
            found += demand[1].split(", ")
        else:
            run.check_returncode()
    return sorted(found)


def _kubectl_flags(cluster: Cluster) -> list[str]:
    plane = cluster.plane
    settings = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder / 'kubectl'}"]
    return [*settings, "drain", "--ignore-daemonsets", "--force"]


def _cordon(cluster: Cluster, nodes: Sequence[str]) -> None:
    for node in nodes:
        cluster.api.patch(manifest("Node", node), {"spec": {"unschedulable": True}})
    cluster.settle()


def _evict(cluster: Cluster, pod: Object) -> bool:
    """Ask for a pod's eviction, and return whether that was granted."""
    try:
        cluster.api.evict(pod)
    except ApiError as error:
        # 429 is a budget's refusal, and 500 that of a pod with several budgets. 404 is a pod that has gone.
        if error.status not in (404, 429, 500):
            raise
        return False
    return True


def _uids(pods: list[Object]) -> set[str]:
    return {pod["metadata"]["uid"] for pod in pods}
