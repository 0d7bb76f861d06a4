"""Holds back a gang's bindings until enough members are prepared, and fails them if too few are left."""

import asyncio
from collections.abc import Callable, Collection

from vsched.live.api.resources import name_of
from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.objects.gangs import PodGroup
from vsched.objects.pod import Pod
from vsched.objects.store import Key


def why_below_minimum(cache: SchedulerCache, gang: Key, not_counting: int = 0) -> str | None:
    """Return why a gang's bound and assumed members are too few, or None if they reach its minMember.

    Members that are leaving do not count, and neither do `not_counting` of the others.
    """
    group = cache.store[PodGroup].get(gang)
    if group is None:
        return f"PodGroup {name_of(gang)} not found"
    pods = cache.store[Pod]
    placed = 0
    for key in cache.pods_by_gang[gang]:
        pod = pods.get(key)
        if pod is None or pod.metadata.deletion_timestamp or key in cache.victims:
            continue
        if pod.spec.node_name or key in cache.assumed_pods:
            placed += 1
    if placed - not_counting >= (group.spec.min_member or 0):
        return None
    return f"PodGroup {name_of(gang)} needs {group.spec.min_member} members, and has room for {placed}"


def is_begun(cache: SchedulerCache, gang: Key) -> bool:
    """Return whether some of a gang's members are bound or sent, but fewer than its minMember."""
    group = cache.store[PodGroup].get(gang)
    pods = cache.store[Pod]
    committed = 0
    for key in cache.pods_by_gang[gang]:
        pod = pods.get(key)
        assumed = cache.assumed_pods.get(key)
        if pod and not pod.metadata.deletion_timestamp and (pod.spec.node_name or (assumed and assumed.sent)):
            committed += 1
    return group is not None and 0 < committed < (group.spec.min_member or 0)


class GangBarrier:
    """Makes sure that the room which the engine found for a gang is still there when the gang is bound.

    A prepared member goes to `on_ready` once minMember members are bound or prepared. If the gang falls below
    its minimum, each member whose binding was not sent goes to `on_failed`.
    """

    def __init__(
        self,
        cache: SchedulerCache,
        on_ready: Callable[[AssumedPod], None],
        on_failed: Callable[[AssumedPod, str], None],
    ) -> None:
        self._cache = cache
        self._on_ready = on_ready
        self._on_failed = on_failed
        self._unsent: dict[Key, dict[AssumedPod, None]] = {}  # by gang, an ordered set of members
        self._unprepared: set[AssumedPod] = set()
        self.held: set[AssumedPod] = set()  # the members that are prepared while their gangs are not
        self._changed: dict[Key, None] = {}  # an ordered set of the gangs to check
        cache.on_gang_changed = self._check_soon

    @property
    def unsent_gangs(self) -> Collection[Key]:
        """The gangs that have assumed members whose bindings were not sent."""
        return self._unsent.keys()

    def add(self, gang: Key, member: AssumedPod) -> None:
        """Take in a member whose binding cycle has just begun."""
        self._unsent.setdefault(gang, {})[member] = None
        self._unprepared.add(member)
        self._check_soon(gang)

    def mark_prepared(self, gang: Key, member: AssumedPod) -> None:
        """Note that a member now waits only for its gang."""
        if member in self._unprepared:
            self._unprepared.remove(member)
            self.held.add(member)
            self._check_soon(gang)

    def remove(self, member: AssumedPod) -> None:
        """Let go of a pod that has been sent or is no longer assumed. A pod of no gang is ignored."""
        if not member.gang:
            return
        unsent = self._unsent.get(member.gang, {})
        if member in unsent:
            del unsent[member]
            self._unprepared.discard(member)
            self.held.discard(member)
            if not unsent:
                del self._unsent[member.gang]

    def check_changed(self) -> None:
        """Check each gang that has changed, including those that change because of these checks."""
        while self._changed:
            changed, self._changed = self._changed, {}
            for gang in changed:
                self._check(gang)

    def _check_soon(self, gang: Key) -> None:
        """Have a gang checked once the running task yields, so that one count serves many changes."""
        if gang in self._unsent:
            if not self._changed:
                asyncio.get_running_loop().call_soon(self.check_changed)
            self._changed[gang] = None

    def _check(self, gang: Key) -> None:
        """Release a gang's held members, or fail its unsent ones, or leave it to wait for the unprepared."""
        unsent = list(self._unsent.get(gang, ()))
        unprepared = len(self._unprepared.intersection(unsent))
        if not why_below_minimum(self._cache, gang, not_counting=unprepared):
            for member in unsent:
                if member in self.held:
                    self.held.remove(member)
                    self._on_ready(member)
        elif problem := why_below_minimum(self._cache, gang):
            for member in unsent:
                member.failed_with_gang = True
                self._on_failed(member, problem)
