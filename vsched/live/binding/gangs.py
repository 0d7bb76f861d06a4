"""Holds back a gang's bindings until enough members are prepared, and fails them if too few are left."""

import asyncio
from collections.abc import Callable, Collection

from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Reference, describe


def why_below_minimum(
    cache: SchedulerCache, gang: Reference, not_counting: Collection[Key] = ()
) -> str | None:
    """Return why a gang's bound and assumed members are too few, or None if they reach its minimums.

    Members that are leaving do not count, and neither do those in `not_counting`.
    """
    job = cache.gangs.job(gang)
    name = describe(job.kind, (job.namespace, job.name))
    if job.minimum is None:
        return f"{name} not found"
    pods = cache.store[Pod]
    placed = []
    for key in cache.pods_by_gang[gang]:
        pod = pods.get(key)
        if pod is None or pod.metadata.deletion_timestamp or key in cache.victims or key in not_counting:
            continue
        if pod.spec.node_name or key in cache.assumed_pods:
            placed.append(key[1])
    if len(placed) < job.minimum - job.succeeded:
        return f"{name} needs {job.minimum - job.succeeded} members, and has room for {len(placed)}"
    for pod_set in job.pod_sets:
        if pod_set.minimum and (count := len(set(pod_set.pods).intersection(placed))) < pod_set.minimum:
            return f"{name} needs {pod_set.minimum} of its {pod_set.name} members, and has room for {count}"
    return None


def is_begun(cache: SchedulerCache, gang: Reference) -> bool:
    """Return whether some of a gang's members are bound or sent, but too few for its minimums."""
    pods = cache.store[Pod]
    uncommitted = set()
    for key in cache.pods_by_gang[gang]:
        pod = pods.get(key)
        assumed = cache.assumed_pods.get(key)
        if (
            not pod
            or pod.metadata.deletion_timestamp
            or not (pod.spec.node_name or (assumed and assumed.sent))
        ):
            uncommitted.add(key)
    has_some = len(uncommitted) < len(cache.pods_by_gang[gang])
    return (
        has_some
        and cache.gangs.job(gang).minimum is not None
        and bool(why_below_minimum(cache, gang, uncommitted))
    )


class GangBarrier:
    """Makes sure that the room which the engine found for a gang is still there when the gang is bound.

    A prepared member goes to `on_ready` once enough members are bound or prepared. If the gang falls below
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
        self._unsent: dict[Reference, dict[AssumedPod, None]] = {}  # by gang, an ordered set of members
        self._unprepared: set[AssumedPod] = set()
        self.held: set[AssumedPod] = set()  # the members that are prepared while their gangs are not
        self._changed: dict[Reference, None] = {}  # an ordered set of the gangs to check
        cache.on_gang_changed = self._check_soon

    @property
    def unsent_gangs(self) -> Collection[Reference]:
        """The gangs that have assumed members whose bindings were not sent."""
        return self._unsent.keys()

    def add(self, gang: Reference, member: AssumedPod) -> None:
        """Take in a member whose binding cycle has just begun."""
        self._unsent.setdefault(gang, {})[member] = None
        self._unprepared.add(member)
        self._check_soon(gang)

    def mark_prepared(self, gang: Reference, member: AssumedPod) -> None:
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

    def _check_soon(self, gang: Reference) -> None:
        """Have a gang checked once the running task yields, so that one count serves many changes."""
        if gang in self._unsent:
            if not self._changed:
                asyncio.get_running_loop().call_soon(self.check_changed)
            self._changed[gang] = None

    def _check(self, gang: Reference) -> None:
        """Release a gang's held members, or fail its unsent ones, or leave it to wait for the unprepared."""
        unsent = list(self._unsent.get(gang, ()))
        unprepared = {member.key for member in self._unprepared.intersection(unsent)}
        if not why_below_minimum(self._cache, gang, not_counting=unprepared):
            for member in unsent:
                if member in self.held:
                    self.held.remove(member)
                    self._on_ready(member)
        elif problem := why_below_minimum(self._cache, gang):
            for member in unsent:
                member.failed_with_gang = True
                self._on_failed(member, problem)
