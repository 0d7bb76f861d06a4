"""Finds the ordinals that a StatefulSet lacks, and applies podManagementPolicy OrderedReady to them."""

from collections.abc import Iterator

from vsched.controlplane.ownership import PodSet
from vsched.objects.owners import StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.store import Key


class MissingOrdinals:
    """The ordinals for which a StatefulSet would make a pod.

    Under OrderedReady they end at the first of its pods that is not ready. The pods that are made are taken
    to become ready, one after another.
    """

    def __init__(self, key: Key, stateful_set: StatefulSet, pod_sets: list[PodSet]) -> None:
        spec = stateful_set.spec
        wanted = range(spec.ordinals.start, spec.ordinals.start + spec.replicas)
        # A pod that is being deleted still holds its ordinal. A finished one is deleted and made again.
        self._held = {
            ordinal: each.pod
            for each in pod_sets
            if not each.pod.finished
            for name in each.names
            if (ordinal := ordinal_of(key, name)) in wanted
        }
        end = wanted.stop
        if spec.pod_management_policy == "OrderedReady":
            unready = (each for each, pod in self._held.items() if _holds_up(pod, stateful_set))
            end = min(unready, default=end)
        self._range = range(wanted.start, end)
        self.count = len(self._range) - sum(each < end for each in self._held)
        self.held_back = spec.replicas - len(self._held) - self.count  # how many more it lacks
        self.awaited = f"{key[1]}-{end}"  # the pod that those wait for, if there are any

    def __iter__(self) -> Iterator[int]:
        return (each for each in self._range if each not in self._held)


def ordinal_of(key: Key, pod_name: str) -> int:
    """Return the ordinal in the name of a StatefulSet's pod, or -1 if it has none."""
    owner, _, suffix = pod_name.rpartition("-")
    return int(suffix) if owner == key[1] and suffix.isdecimal() and len(suffix) <= 10 else -1


def _holds_up(pod: Pod, stateful_set: StatefulSet) -> bool:
    """Return whether the controller waits for a pod. A hand-written one without conditions is let pass."""
    has_conditions = pod.status and pod.status.conditions
    waits_in_a_dump = stateful_set.metadata.resource_version and not pod.spec.node_name and not has_conditions
    return bool(pod.metadata.deletion_timestamp or not pod.is_ready or waits_in_a_dump)
