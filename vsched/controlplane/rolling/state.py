"""The arrays that the rolling controllers read, and the changes that they ask for."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vsched.columns.arrays import Ints

Flags = NDArray[np.bool_]


class Strategy(IntEnum):
    """How a workload replaces the pods of an earlier template."""

    ROLLING = 0
    RECREATE = 1
    NEVER = 2  # it is paused, is OnDelete, or is of a kind that has no rollout


class Workloads(NamedTuple):
    """Each array has an item for each workload."""

    strategy: Ints
    desired: Ints
    max_surge: Ints
    max_unavailable: Ints
    partition: Ints  # a StatefulSet's
    is_ordered: Flags  # a StatefulSet is OrderedReady
    new: Ints  # the revision that has its template
    current: Ints  # the revision of a StatefulSet's pods below the partition


class Places(NamedTuple):
    """The ordinals of StatefulSets and the nodes of DaemonSets, sorted by workload and then by number."""

    owner: Ints  # the workload
    number: Ints  # an ordinal, counted from the first; or a node's slot
    is_wanted: Flags  # the controller makes a pod for it
    is_kept: Flags  # a pod that is there may stay


class Pods(NamedTuple):
    """The pods that exist."""

    row: Ints  # in the catalog
    owner: Ints  # the workload
    revision: Ints  # a ReplicaSet, or one template of another kind of workload
    place: Ints  # in `Places`, or NONE
    node: Ints  # a slot, or NONE
    is_ready: Flags
    is_terminating: Flags
    deletion_cost: Ints
    age: Ints  # on a scale of powers of two, from 0 for a new pod to less than 64
    tie: Ints  # of pods that are equal in all else, a ReplicaSet deletes the one with the lowest first
    charge: Ints  # a number for what it uses of the quotas, which is 0 for nothing

    def take(self, which: NDArray[Any]) -> "Pods":
        """Return a copy with some of the pods."""
        return Pods._make(each[which] for each in self)

    def joined(self, others: "Pods") -> "Pods":
        """Return these pods and then the others."""
        return Pods._make(np.concatenate(pair) for pair in zip(self, others, strict=True))

    @property
    def is_available(self) -> Flags:
        """Whether each pod is ready, and is not being deleted."""
        return self.is_ready & ~self.is_terminating


class Changes(NamedTuple):
    """What controllers ask of the API server in one sync."""

    deleted: Ints  # positions in `Pods`
    revision: Ints  # for each pod to create
    place: Ints  # likewise


def sum_by(groups: Ints, values: NDArray[Any], size: int) -> Ints:
    """Return the sum of the values in each of `size` groups."""
    return np.bincount(groups, values, size).astype(np.int64)


def sum_before(groups: Ints, values: NDArray[Any]) -> Ints:
    """Return, for each item, the sum of the values before it in its group. `groups` must be sorted."""
    before = np.cumsum(values, dtype=np.int64) - values
    is_first = np.diff(groups, prepend=-1) != 0
    return np.asarray(before - np.maximum.accumulate(np.where(is_first, before, 0)))


def share_out(budgets: Ints, groups: Ints, wishes: NDArray[Any]) -> Ints:
    """Give each item what it wishes for, in order, while its group's budget lasts. `groups` is sorted."""
    return np.asarray(np.clip(budgets[groups] - sum_before(groups, wishes), 0, wishes.astype(np.int64)))


def has_pod(places: Places, pods: Pods, which: Flags) -> Flags:
    """Return whether each place has one of some pods."""
    found = np.zeros(len(places.owner), bool)
    found[pods.place[which]] = True
    return found
