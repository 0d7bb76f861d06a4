"""Loses nodes, whose kubelets fall silent, and then deletes them."""

import time
from collections.abc import Callable, Sequence

from bench.differential.controllers.pods import condition, node_of, owner_kind
from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.real.cluster import Cluster
from bench.differential.oracle import UnrecordableError

NODE_GRACE = "15s"  # for which a node may be silent

_TAINT_SECONDS = 10  # between one node's NoExecute taint and the next one's
_TOLERATION_SECONDS = 3  # from that taint until the pods are surely evicted
_JOB_BACKOFF_SECONDS = 22  # after two failures
_TIMEOUT_SECONDS = 120  # the pod garbage collector takes up to 60, which no flag shortens


def wait_for_loss(cluster: Cluster, nodes: Sequence[str]) -> int:
    """Wait until the controllers have done all they will about silent nodes. Return how many they emptied."""

    def tainted() -> int:
        lost = (each for each in cluster.api.list("Node") if each["metadata"]["name"] in nodes)
        taints = (taint for node in lost for taint in node["spec"].get("taints", []))
        return sum(taint["effect"] == "NoExecute" for taint in taints)

    _wait_until(cluster, lambda: _unreachable(cluster) >= set(nodes))
    deadline = time.monotonic() + _TAINT_SECONDS * len(nodes)
    _wait_until(cluster, lambda: tainted() == len(nodes) or time.monotonic() > deadline)
    cluster.wait(_TOLERATION_SECONDS)
    if any(owner_kind(pod) == "Job" and node_of(pod) in nodes for pod in cluster.pods):
        cluster.wait(_JOB_BACKOFF_SECONDS)
    cluster.settle()
    _check_others_alive(cluster, nodes)
    return tainted()


def delete_nodes(cluster: Cluster, nodes: Sequence[str]) -> None:
    """Delete the nodes, and return once their pods have been collected and the controllers are at rest."""
    for node in nodes:
        cluster.api.delete(manifest("Node", node))
    _wait_until(cluster, lambda: not any(node_of(pod) in nodes for pod in cluster.pods))
    cluster.settle()
    _check_others_alive(cluster, nodes)


def _unreachable(cluster: Cluster) -> set[str]:
    ready = {each["metadata"]["name"]: condition(each, "Ready") for each in cluster.api.list("Node")}
    return {name for name in ready if ready[name]["status"] == "Unknown"}


def _check_others_alive(cluster: Cluster, nodes: Sequence[str]) -> None:
    if _unreachable(cluster) - set(nodes):
        raise UnrecordableError("the machine was too busy to keep the other nodes alive")


def _wait_until(cluster: Cluster, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise UnrecordableError(f"the controllers did not act in {_TIMEOUT_SECONDS} s")
        cluster.wait(0.5)
