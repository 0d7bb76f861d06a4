"""Tells when a dump was taken."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

import msgspec

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.objects.base import Model
from vsched.objects.meta import Time
from vsched.objects.node import Node
from vsched.objects.times import MOST_SECONDS, NEVER, PER_SECOND, micros_of


class _Condition(Model, frozen=True):
    last_heartbeat_time: Time | None = None


class _Status(Model, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class _Node(Model, frozen=True):
    """What is read here of a node, and nowhere else."""

    status: _Status = _Status()


def latest_timestamp(cluster: Cluster, of_pods: Ints) -> int | None:
    """Return the latest time at which the input shows that something happened, or None if it is no dump.

    `of_pods` has when stored pods were created and running pods started. Stored nodes alone make no dump,
    since they may be the nodes for a trace of another time.
    """
    store = cluster.packer.store
    workloads = (store[kind].get(key) for kind, key in store.workload_positions)
    times = [
        each.metadata.creation_timestamp for each in workloads if each and each.metadata.resource_version
    ]
    known = of_pods[of_pods != NEVER]
    if not len(known) and not any(times):
        return None
    others = (micros_of(each) for each in (*times, *_heartbeats(cluster)) if each)
    return max([int(known.max(initial=0)), *(each for each in others if each <= MOST_SECONDS * PER_SECOND)])


def _heartbeats(cluster: Cluster) -> Iterator[datetime | None]:
    """Yield when each node's kubelet last reported, which it does every few minutes."""
    store = cluster.packer.store
    decode = msgspec.json.Decoder(_Node).decode
    for key in store[Node]:
        if text := store.manifests.text("Node", key):
            with contextlib.suppress(msgspec.ValidationError):  # loading does not check this field
                yield from (each.last_heartbeat_time for each in decode(text).status.conditions[:1])
