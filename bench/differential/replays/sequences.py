"""Makes a random cluster into a sequence of arrivals and finishes."""

import copy
import random

from bench.differential.generator import FEATURES, random_cluster, random_device_cluster
from bench.differential.manifests import key_of
from bench.differential.replays.recording import Recording
from vsched.benchmark.client import Object

# These describe the moment of a dump, or do not last from one instant to the next in the oracle.
_LEFT_OUT = {"nominations", "terminating", "budgets", "sampling"}
_LEFT_OUT_KINDS = ("PodDisruptionBudget", "StatefulSet")  # the latter would add pods without times
# Few instants keep a recording short, and make pods arrive and finish together.
_ARRIVALS = (0, 0, 10, 20, 30)
_DURATIONS = (10, 20, 30, 50)


def random_sequence(seed: int) -> Recording:
    """Return a sequence that is yet to be recorded. Every third has devices. The cluster starts empty."""
    rng = random.Random(seed)
    nodes = rng.randint(3, 6)
    if seed % 3 == 2:
        objects, config = random_device_cluster(seed, nodes=nodes, pods=25)
        objects = [each for each in objects if each["kind"] not in _LEFT_OUT_KINDS and not _has_node(each)]
    else:
        features = {name for name in sorted(FEATURES.keys() - _LEFT_OUT) if rng.random() < FEATURES[name]}
        objects, config = random_cluster(seed, nodes=nodes, pods=16, features=features | {"priorities"})
    pods = [each for each in objects if each["kind"] == "Pod"]
    for pod in pods:
        pod["spec"].pop("nodeName", None)
        pod["status"] = {name: value for name, value in pod.get("status", {}).items() if "Claim" in name}
        for field in ("creationTimestamp", "deletionTimestamp"):
            pod["metadata"].pop(field, None)
    # The generator makes a backlog that about fits, so pods are copied to make them wait and preempt.
    copies = [_copy(pod, suffix) for pod in pods if _can_be_copied(pod) for suffix in "bc"]
    objects += copies
    pods += copies
    times = {key_of(pod): (rng.choice(_ARRIVALS), rng.choice(_DURATIONS)) for pod in pods}
    return Recording(seed, objects, config, times)


def _can_be_copied(pod: Object) -> bool:
    """Return whether no other object is named after a pod, or made for it alone."""
    return not pod["spec"].get("resourceClaims") and not pod["spec"].get("volumes")


def _copy(pod: Object, suffix: str) -> Object:
    other = copy.deepcopy(pod)
    other["metadata"]["name"] += suffix
    other["metadata"].pop("uid", None)
    return other


def _has_node(obj: Object) -> bool:
    return obj["kind"] == "Pod" and "nodeName" in obj["spec"]
