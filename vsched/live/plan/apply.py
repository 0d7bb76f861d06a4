"""Applies a plan to the cluster as it is now."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import ClusterError
from vsched.live.api.events import Events
from vsched.live.api.resources import key_of, name_of
from vsched.live.binding.cycle import Binder
from vsched.live.binding.eviction import evict
from vsched.live.cache.cache import Cache, Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.live.cache.informer import follow
from vsched.live.plan.check import Fate, Preemption, Review, Verdict
from vsched.live.plan.read import Placement
from vsched.live.tasks import background
from vsched.objects.pod import Pod
from vsched.objects.store import Key

_POLL_SECONDS = 0.05


async def apply_plan(
    client: Client,
    plan: list[Placement],
    config: Config | None,
    *,
    evicts: bool,
    dry_run: bool,
    seconds: float,
) -> dict[Key, Verdict]:
    """Without a configuration, each pod is checked by the default profile, whatever its schedulerName."""
    names: set[str] = set()
    cache = Cache(names, whole=bool(config and config.extended))
    async with background() as tasks:
        await follow(client, cache, tasks)
        if config is None:
            pods = filter(None, (cache.store[Pod].get(each.key) for each in plan))
            wanted = {"default-scheduler", *(pod.spec.scheduler_name or "" for pod in pods)}
            (profile,) = default_config().profiles
            config = Config(tuple(replace(profile, scheduler_name=name) for name in sorted(wanted)))
        names.update(profile.scheduler_name for profile in config.profiles)
        mirror = Mirror(cache, config)
        review = Review(mirror, plan)
        reservations, preemptions = await review.run(evicts)
        if dry_run:
            return review.verdicts
        client.writable_until = math.inf
        writer = _Writer(client, mirror, review.verdicts, tasks)
        if preemptions:
            # The room exists only on paper so far, so all is checked again once the victims have left.
            for reservation in reservations:
                cache.release(reservation)
            await writer.evict(preemptions, seconds)
            review.evicted = True
            reservations, _ = await review.run(False)
        await writer.bind(reservations, seconds)
    return review.verdicts


class _Writer:
    """Evicts and binds, and puts what came of each binding in place of the review's verdict."""

    def __init__(
        self, client: Client, mirror: Mirror, verdicts: dict[Key, Verdict], tasks: asyncio.TaskGroup
    ) -> None:
        self._client, self._cache, self._verdicts = client, mirror.cache, verdicts
        self._binder = Binder(client, mirror, tasks, self._bound, self._failed)
        self._events = Events(client, tasks, self._binder.idle)

    async def evict(self, preemptions: list[Preemption], seconds: float) -> None:
        leaving = []
        for preemptor, victims in preemptions:
            for victim in victims:
                name, node = name_of(key_of(victim.metadata)), victim.spec.node_name or ""
                try:
                    staying = victim.metadata.deletion_timestamp is None
                    if staying and await evict(self._client, victim, preemptor.spec.scheduler_name or ""):
                        logs.info("evicted", pod=name, node=node)
                        self._events.preempted(victim, preemptor, node)
                except ClusterError as error:
                    logs.warning("cannot evict", pod=name, error=error)
                    break
                leaving.append(victim)
        deadline, pods = time.monotonic() + seconds, self._cache.store[Pod]
        while leaving and time.monotonic() < deadline:
            now = pods.get(key_of(leaving[-1].metadata))
            if now and now.metadata.uid == leaving[-1].metadata.uid:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                leaving.pop()

    async def bind(self, reservations: list[Reservation], seconds: float) -> None:
        binder, progressed, left = self._binder, time.monotonic(), 0
        for reservation in reservations:
            self._verdicts[reservation.key] = Verdict(Fate.SKIPPED, "it or its node changed during the run")
            if self._cache.holds(reservation):
                self._submit(reservation)
        while busy := binder.preparing + binder.unsent + binder.finishing:
            if busy != left:
                progressed, left = time.monotonic(), busy
            elif time.monotonic() > progressed + seconds:
                break
            await asyncio.sleep(_POLL_SECONDS)
        for reservation in filter(self._cache.holds, reservations):
            if self._verdicts[reservation.key].fate is Fate.SKIPPED:
                awaited = self._awaited(reservation)
                self._verdicts[reservation.key] = Verdict(Fate.FAILED, f"timed out waiting for {awaited}")
        if binder.extensions:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(binder.stop(), seconds)
        await self._events.flush(seconds if binder.idle.is_set() else 0)

    def _submit(self, reservation: Reservation) -> None:
        try:
            if self._binder.extensions:
                self._binder.extensions.reserve(reservation)
        except ClusterError as error:
            self._cache.release(reservation)
            self._failed(reservation, str(error))
        else:
            self._binder.submit(reservation)

    def _awaited(self, reservation: Reservation) -> str:
        if reservation.sent:
            return "the API server"
        if reservation.claims:
            return "its volumes"
        if reservation.gang:
            return "its gang"
        return "a plugin" if self._binder.extensions else "the API server"

    def _bound(self, reservation: Reservation) -> None:
        self._verdicts[reservation.key] = Verdict(Fate.BOUND)
        self._events.scheduled(reservation.pod, reservation.node)

    def _failed(self, reservation: Reservation, message: str) -> None:
        self._verdicts[reservation.key] = Verdict(Fate.FAILED, message)
