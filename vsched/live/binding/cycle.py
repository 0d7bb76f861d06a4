"""The binding cycle: turns reservations into bindings, many at a time."""

import asyncio
import itertools
import time
from collections.abc import Callable
from functools import partial

from vsched.errors import ConfigError
from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import name_of
from vsched.live.binding.gangs import Gangs
from vsched.live.binding.plugins import Extensions
from vsched.live.binding.request import has_landed, post_binding
from vsched.live.cache import assumed_volumes
from vsched.live.cache.cache import Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.live.decisions import objections_to
from vsched.live.tasks import in_thread
from vsched.plugins import volumebinding

_IN_FLIGHT = 64
_VOLUME_SECONDS = 600
_FIRST_POLL, _LAST_POLL = 0.1, 1.0


class Binder:
    """Each reservation ends in a call of `on_bound` or `on_failed`, unless the cache has withdrawn it.

    One that has failed is released by then. In a dry run, one is logged where it would be written.
    """

    def __init__(
        self,
        client: Client,
        mirror: Mirror,
        tasks: asyncio.TaskGroup,
        on_bound: Callable[[Reservation], None],
        on_failed: Callable[[Reservation, str], None],
        *,
        dry_run: bool = False,
    ) -> None:
        self._client, self._mirror, self._cache, self._tasks = client, mirror, mirror.cache, tasks
        self._on_bound, self._on_failed = on_bound, on_failed
        self._dry_run, self._gangs = dry_run, Gangs(self._cache, self._enqueue, self._fail)
        self.extensions = Extensions(client, mirror, tasks) if mirror.engine.config.extended else None
        self._cache.on_unreserved = self._unreserved
        self._ready = asyncio.PriorityQueue[tuple[int, int, Reservation]]()
        self._order, self._turn, self._stopping = itertools.count(), asyncio.Lock(), False
        self._preparing = self.unsent = self.in_flight = 0
        self.idle = asyncio.Event()  # no binding waits to be sent
        self.idle.set()
        for _ in range(_IN_FLIGHT):
            tasks.create_task(self._work())

    @property
    def preparing(self) -> int:
        """Those that wait for a permit, volumes, PreBind or their gang."""
        return self._preparing + len(self._gangs.held)

    @property
    def finishing(self) -> int:
        """Those that wait for the server's answer, for PostBind or for Unreserve."""
        return self.in_flight + (self.extensions.ending if self.extensions else 0)

    def submit(self, reservation: Reservation) -> None:
        """A gang's members must all be submitted before the caller awaits."""
        if reservation.gang:
            self._gangs.add(reservation.gang, reservation)
        if self.extensions:
            self.extensions.begin(reservation)
        if reservation.claims or self.extensions:
            self._preparing += 1
            self._tasks.create_task(self._prepare(reservation))
        else:
            self._prepared(reservation)

    async def stop(self) -> None:
        """Send no more, and wait for the answers to those in flight."""
        self._stopping = True
        if self.extensions:
            self.extensions.abandon()
        while self.finishing:
            await asyncio.sleep(0.02)
        self.idle.set()

    def _unreserved(self, reservation: Reservation) -> None:
        self._gangs.drop(reservation)
        if self.extensions and not reservation.sent:
            self.extensions.end(reservation, bound=False)

    def _prepared(self, reservation: Reservation) -> None:
        if reservation.gang:
            self._gangs.ready(reservation.gang, reservation)
        else:
            self._enqueue(reservation)

    def _enqueue(self, reservation: Reservation) -> None:
        if self._dry_run:
            logs.info("would bind", pod=name_of(reservation.key), node=reservation.node)
            return
        self.unsent += 1
        self.idle.clear()
        self._ready.put_nowait((-(reservation.pod.spec.priority or 0), next(self._order), reservation))

    async def _prepare(self, reservation: Reservation) -> None:
        """All that must be done before a pod is bound. It can take minutes, so it occupies no worker."""
        try:
            if self.extensions:
                await self.extensions.wait_on_permit(reservation)
            if not (self._dry_run or self._stopping):
                await self._pre_bind(reservation)
        except ClusterError as error:
            self._fail(reservation, str(error))
        else:
            if self._cache.holds(reservation) and not self._stopping:
                self._prepared(reservation)
        finally:
            self._preparing -= 1

    async def _pre_bind(self, reservation: Reservation) -> None:
        try:
            if reservation.claims:
                await self._bind_volumes(reservation)
        except ClusterError as error:
            raise ClusterError(f'running PreBind plugin "VolumeBinding": binding volumes: {error}') from None
        if self.extensions:
            await self.extensions.pre_bind(reservation)

    async def _bind_volumes(self, reservation: Reservation) -> None:
        cache, node = self._cache, reservation.node
        for write in reservation.writes:
            await self._client.limiter.acquire()
            if self._stopping or not cache.holds(reservation):
                return
            await self._client.request("PATCH", write.resource.path(write.key), write.patch, paid=True)
        deadline, delay = time.monotonic() + _VOLUME_SECONDS, _FIRST_POLL
        while cache.holds(reservation):
            for choice in reservation.claims:
                if problem := assumed_volumes.setback(cache.store, choice, node):
                    raise ClusterError(problem)
            if all(assumed_volumes.is_settled(cache.store, choice) for choice in reservation.claims):
                await self._check_volumes(reservation)
                return
            if time.monotonic() > deadline:
                raise ClusterError("timed out waiting for the claims to be bound")
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LAST_POLL)

    async def _check_volumes(self, reservation: Reservation) -> None:
        """A provisioner can make a volume that the node does not reach."""
        mirror, key = self._mirror, reservation.key
        async with mirror.lock:
            if not self._cache.holds(reservation):
                return
            with self._cache.lifted(reservation):
                mirror.catch_up()
                rows = mirror.pending_rows([key])
            ask = partial(objections_to, mirror, key, rows, reservation.node, volumebinding.NAME)
            with self._cache.frozen():
                try:
                    reasons = await in_thread(ask) if self.extensions else ask()
                except ConfigError as error:  # of a plugin's `node_values`
                    reasons = [str(error)]
        if reasons:
            raise ClusterError(", ".join(reasons))

    async def _work(self) -> None:
        while True:
            # One at a time waits for the limit, so the others can still be overtaken or withdrawn.
            async with self._turn:
                *_, reservation = await self._ready.get()
                if self._cache.holds(reservation):
                    await self._client.limiter.acquire()
            if self._stopping:
                return
            self.unsent -= 1
            if not self.unsent:
                self.idle.set()
            self._gangs.review()
            if self._cache.holds(reservation):
                reservation.sent, bound = True, False
                self._gangs.drop(reservation)
                self.in_flight += 1
                try:
                    await self._bind(reservation)
                except ClusterError as error:
                    self._fail(reservation, str(error))
                else:
                    bound = True
                    self._on_bound(reservation)
                if self.extensions:
                    self.extensions.end(reservation, bound=bound)
                self.in_flight -= 1

    async def _bind(self, reservation: Reservation) -> None:
        try:
            if self.extensions and await self.extensions.bind(reservation):
                return
        except ClusterError:
            # It may have failed only after it had bound the pod.
            if await has_landed(self._client, reservation):
                return
            raise
        try:
            await post_binding(self._client, reservation)
        except ClusterError as error:
            raise ClusterError(f'running Bind plugin "DefaultBinder": {error}') from None

    def _fail(self, reservation: Reservation, message: str) -> None:
        if self._cache.holds(reservation):
            self._cache.release(reservation)
            self._on_failed(reservation, message)
