"""Remembers the gang members whose binding cycles failed, so that their gangs' next trials go better."""

from collections import Counter
from collections.abc import Iterable

from vsched.live.binding.gangs import is_begun
from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.objects.store import Key

# So many backoffs take about a minute. After that the failure is unlikely to pass, and others need the room.
_MOST_HOLDS = 8


class GangRetries:
    """Counts each member's own failures, and holds the room of a begun gang while its members back off.

    Without the counts, a member that always fails would be chosen over a spare in every trial. Without the
    hold, one refused binding would let another pod take the room, and leave the gang partly bound.
    """

    def __init__(self, cache: SchedulerCache) -> None:
        self._cache = cache
        self.failures = Counter[Key]()  # without those that were only due to the gang's falling short
        self._holds = Counter[Key]()  # how often each member's room was held
        self._holding: set[Key] = set()  # the members that are nominated for that

    def note_failure(self, member: AssumedPod) -> None:
        """Take note of a pod whose binding cycle has failed. A pod of no gang is ignored."""
        cache = self._cache
        key = member.key
        if not (member.gang and cache.waiting_pod(key)):
            return
        if not member.failed_with_gang:
            self.failures[key] += 1
        if self._holds[key] < _MOST_HOLDS and is_begun(cache, member.gang):
            self._holds[key] += 1
            self._holding.add(key)
            cache.nominations[key] = member.node
            cache.mark_pods_stale([key])

    def release_room(self, keys: Iterable[Key]) -> bool:
        """Stop holding room for these pods, so that a spare can have it. Return whether any was held."""
        released = self._holding.intersection(keys) if self._holding else set()
        for key in released:
            self._holding.remove(key)
            self._cache.nominations.pop(key, None)
            self._cache.mark_pods_stale([key])
        return bool(released)

    def forget(self, key: Key) -> None:
        """Drop what is known of a pod that is bound or gone."""
        self.failures.pop(key, None)
        self._holds.pop(key, None)
        self._holding.discard(key)
