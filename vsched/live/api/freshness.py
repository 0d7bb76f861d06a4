"""Knows whether the watches still show the cluster as it is."""

import asyncio
import math
import time

from vsched.live import logs
from vsched.live.api.errors import StaleViewError
from vsched.live.api.resources import Resource


class Freshness:
    """The view of the cluster is *current* while every watch is trusted, and *stale* otherwise.

    Trust runs out by the clock, so a process that was frozen writes nothing before it has caught up.
    """

    def __init__(self) -> None:
        self._trusted_until: dict[Resource, float] = {}  # on the monotonic clock
        self._current_until = math.inf  # the earliest of these
        self._lost: dict[Resource, str] = {}  # why each watch is not trusted, the first to fail first
        self._stale_since = 0.0
        self._trust_renewed = asyncio.Event()

    @property
    def is_current(self) -> bool:
        """Whether decisions may be made and written."""
        return not self._lost and time.monotonic() < self._current_until

    @property
    def why_stale(self) -> str | None:
        """A sentence that names the watch at fault, or None if the view is current."""
        if self.is_current:
            return None
        return f"the view of the cluster is stale: {next(iter(self._lost.values()), 'a watch is overdue')}"

    def check(self) -> None:
        """Raise StaleViewError unless the view is current."""
        if problem := self.why_stale:
            raise StaleViewError(problem)

    async def wait_until_current(self) -> None:
        """Return once the view is current."""
        while not self.is_current:
            self._trust_renewed.clear()
            await self._trust_renewed.wait()

    def trust(self, resource: Resource, until: float) -> None:
        """Rely on a kind's objects until this time."""
        self._trusted_until[resource] = until
        self._current_until = min(self._trusted_until.values())
        if self._lost.pop(resource, None) and not self._lost:
            seconds = round(time.monotonic() - self._stale_since, 1)
            logs.info("the view of the cluster is current again", staleSeconds=seconds)
        self._trust_renewed.set()

    def distrust(self, resource: Resource, cause: object) -> None:
        """Stop relying on a kind's objects."""
        if not self._lost:
            self._stale_since = time.monotonic()
            logs.warning(
                "the view of the cluster is stale, so nothing is bound or evicted",
                resource=resource.plural,
                error=cause,
            )
        self._lost[resource] = f"the watch of {resource.plural} broke: {cause}"
