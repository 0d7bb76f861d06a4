"""Sends the writes to ResourceClaims: those of one claim one at a time, and those of higher priority first.

Every patch names the version that it was worked out from, so none undoes or repeats a change by another.
"""

import asyncio
import contextlib
import itertools
import math
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from vsched.live.api.claims import WatchedClaim
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError, NoReplyError, StatusError
from vsched.live.api.resources import RESOURCE_CLAIMS, age_order
from vsched.live.cache.claims import ClaimCache
from vsched.objects.resource_claims import FINALIZER
from vsched.objects.store import Key

_MOST_IN_FLIGHT = 64
_MOST_CONFLICTS = 10


class ClaimWrite(NamedTuple):
    """One request that changes a claim."""

    action: str  # what it does, worded so that the claim's name can follow
    method: str
    body: object
    subresource: str = ""
    before_send: Callable[[], None] | None = None  # called just before each try; it can raise to prevent that
    on_refused: Callable[[], None] | None = None  # called if the write has certainly not been made


class Turn(NamedTuple):
    """The place of a pod's requests in the queue."""

    rank: tuple[float, int]  # the lowest goes first
    is_wanted: Callable[[], bool] = lambda: True  # if not, they are not sent


FIRST = Turn((-math.inf, 0))  # for the requests that other pods may be waiting for

# Takes a claim, or None if it does not exist. Returns the next write, or None if none is needed.
NextWrite = Callable[[WatchedClaim | None], ClaimWrite | None]


def patch(action: str, claim: WatchedClaim, values: dict[str, object]) -> ClaimWrite:
    """Return a write that sets fields of this version of a claim, by their JSON pointers.

    It is a JSON patch, since a merge patch would drop the nulls in a driver's settings.
    """
    operations = [
        {"op": "add", "path": path, "value": value}
        for path, value in {"/metadata/resourceVersion": claim.version, **values}.items()
    ]
    is_status = any(path.startswith("/status") for path in values)
    return ClaimWrite(action, "PATCH", operations, "/status" if is_status else "")


def remove_finalizer(claim: WatchedClaim) -> ClaimWrite | None:
    """Return the write that takes the scheduler's finalizer from a claim, or None if it has none."""
    finalizers = claim.metadata.finalizers or ()
    others = [each for each in finalizers if each != FINALIZER]
    return (
        patch("remove finalizer from", claim, {"/metadata/finalizers": others})
        if FINALIZER in finalizers
        else None
    )


def may_have_been_made(error: ClusterError) -> bool:
    """Return whether a write that failed so may have taken effect, or may yet."""
    return isinstance(error, NoReplyError) or (error.status or 0) >= 500


class WriteError(ClusterError):
    """A write to a claim failed."""

    def __init__(self, write: ClaimWrite, key: Key, cause: ClusterError) -> None:
        super().__init__(f"{write.action} claim {key[0]}/{key[1]}: {cause}")
        self.cause = cause


@dataclass
class LockedClaim:
    """A claim that one task at a time may write."""

    key: Key
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_reply: WatchedClaim | None = None  # which spares the next task a conflict if the watch is behind


class ClaimWriter:
    """Brings claims into the states that its callers want, within the rate limit."""

    def __init__(self, client: ApiClient, claims: ClaimCache, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._claims = claims
        self._locked = weakref.WeakValueDictionary[Key, LockedClaim]()
        self._queue = asyncio.PriorityQueue[tuple[tuple[float, int], int, Turn, asyncio.Future[None]]]()
        self._arrivals = itertools.count()
        self._in_flight = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self.rate_limited = True
        tasks.create_task(self._give_turns())

    @contextlib.asynccontextmanager
    async def locked(self, key: Key) -> AsyncIterator[LockedClaim]:
        """Wait until the tasks that asked for a claim earlier are done with it."""
        claim = self._locked.setdefault(key, LockedClaim(key))
        async with claim.lock:
            yield claim

    async def update(self, locked: LockedClaim, turn: Turn, next_write: NextWrite) -> None:
        """Send writes until `next_write` finds nothing to change in what the server itself has answered.

        After a conflict the claim is read again. So it is after a write whose outcome is unknown, which fails
        only if the claim is unchanged. Raises ClusterError.
        """
        claim = self._newest(locked.key, locked.last_reply)
        if next_write(claim) is None:
            claim = await self._read(locked, turn)
        conflicts = 0
        while write := next_write(claim):
            try:
                claim = await self._write(locked, turn, write)
            except ClusterError as error:
                conflicts += 1
                unknown = may_have_been_made(error)
                if write.on_refused and not unknown:
                    write.on_refused()
                if conflicts < _MOST_CONFLICTS and (unknown or error.status in (404, 409)):
                    before, claim = claim, await self._read(locked, turn)
                    if (claim and claim.version) != (before and before.version):
                        continue
                raise WriteError(write, locked.key, error) from None

    async def request(
        self,
        turn: Turn,
        method: str,
        path: str,
        body: object = None,
        before_send: Callable[[], None] | None = None,
    ) -> bytes:
        """Send any request in its turn, and return the body of its reply. Raises ClusterError."""

        def check() -> None:
            if not turn.is_wanted():
                raise ClusterError("the pod is no longer to be bound")
            if before_send:
                before_send()

        granted = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((turn.rank, next(self._arrivals), turn, granted))
        await granted
        try:
            return await self._client.request(method, path, body, has_token=True, check=check)
        finally:
            self._in_flight.release()

    async def _give_turns(self) -> None:
        """Let requests go. Only one at a time waits for the rate limit, so that bindings get their share."""
        while True:
            await self._in_flight.acquire()
            _, _, turn, granted = await self._queue.get()
            if turn.is_wanted():
                if self.rate_limited:
                    await self._client.limiter.acquire()
                await self._client.freshness.wait_until_current()
            granted.set_result(None)

    def _newest(self, key: Key, reply: WatchedClaim | None) -> WatchedClaim | None:
        """Return the later of a reply and the watch's version of a claim."""
        versions = filter(None, (reply, self._claims.observed.get(key)))
        return max(versions, key=lambda each: age_order(each.version), default=None)

    async def _read(self, locked: LockedClaim, turn: Turn) -> WatchedClaim | None:
        """Return a claim as the server has it now, or None if it does not exist."""
        try:
            locked.last_reply = _decode(await self.request(turn, "GET", RESOURCE_CLAIMS.path(locked.key)))
        except StatusError as error:
            if error.status != 404:
                raise
            locked.last_reply = None
        return locked.last_reply

    async def _write(self, locked: LockedClaim, turn: Turn, write: ClaimWrite) -> WatchedClaim | None:
        """Send a write, and return the claim as that leaves it."""
        key = (locked.key[0], "") if write.method == "POST" else locked.key
        path = RESOURCE_CLAIMS.path(key) + write.subresource
        reply = await self.request(turn, write.method, path, write.body, write.before_send)
        locked.last_reply = None if write.method == "DELETE" else _decode(reply)
        return locked.last_reply


def _decode(reply: bytes) -> WatchedClaim:
    try:
        return msgspec.json.decode(reply, type=WatchedClaim)
    except msgspec.DecodeError as error:
        raise NoReplyError(f"cannot read the server's answer: {error}") from None
