"""Holds back a gang's bindings until enough of them are ready, and lets all go if too few are left."""

import asyncio
from collections.abc import Callable

from vsched.live.api.resources import name_of
from vsched.live.cache.cache import Cache, Reservation
from vsched.objects.gangs import PodGroup
from vsched.objects.pod import Pod
from vsched.objects.store import Key


def shortfall(cache: Cache, gang: Key, unready: int = 0) -> str | None:
    """Why the members that are bound or reserved, less so many, do not make a gang."""
    group, pods = cache.store[PodGroup].get(gang), cache.store[Pod]
    if group is None:
        return f"PodGroup {name_of(gang)} not found"
    placed = sum(
        bool(pod.spec.node_name or key in cache.reservations)
        for key in cache.members[gang]
        if (pod := pods.get(key)) and not (pod.metadata.deletion_timestamp or key in cache.condemned)
    )
    if placed - unready >= (group.spec.min_member or 0):
        return None
    return f"PodGroup {name_of(gang)} needs {group.spec.min_member} members, and has room for {placed}"


class Gangs:
    """The engine found room for each gang. This sees to it that the room is still there when it is bound."""

    def __init__(
        self,
        cache: Cache,
        on_ready: Callable[[Reservation], None],
        on_short: Callable[[Reservation, str], None],
    ) -> None:
        self._cache, self._on_ready, self._on_short = cache, on_ready, on_short
        self._unsent: dict[Key, dict[Reservation, None]] = {}
        self._unready: set[Reservation] = set()
        self.held: set[Reservation] = set()  # ready, but their gangs are not
        self._changed: dict[Key, None] = {}
        cache.on_gang = self._note

    def add(self, gang: Key, reservation: Reservation) -> None:
        self._unsent.setdefault(gang, {})[reservation] = None
        self._unready.add(reservation)
        self._note(gang)

    def ready(self, gang: Key, reservation: Reservation) -> None:
        if reservation in self._unready:
            self._unready.remove(reservation)
            self.held.add(reservation)
            self._note(gang)

    def drop(self, reservation: Reservation) -> None:
        """It has been sent, or has ended."""
        if reservation.gang and reservation in (unsent := self._unsent.get(reservation.gang, {})):
            del unsent[reservation]
            self._unready.discard(reservation)
            self.held.discard(reservation)
            if not unsent:
                del self._unsent[reservation.gang]

    def review(self) -> None:
        while self._changed:
            changed, self._changed = self._changed, {}
            for gang in changed:
                self._review(gang, list(self._unsent.get(gang, ())))

    def _note(self, gang: Key) -> None:
        # A review counts all members, so one serves the changes that come together.
        if gang in self._unsent:
            if not self._changed:
                asyncio.get_running_loop().call_soon(self.review)
            self._changed[gang] = None

    def _review(self, gang: Key, unsent: list[Reservation]) -> None:
        if not shortfall(self._cache, gang, len(self._unready.intersection(unsent))):
            for reservation in filter(self.held.__contains__, unsent):
                self.held.remove(reservation)
                self._on_ready(reservation)
        elif problem := shortfall(self._cache, gang):
            for reservation in unsent:
                self._on_short(reservation, problem)
