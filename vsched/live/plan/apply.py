"""Applies a plan to the cluster as it is now."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.features import Features
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.events import EventRecorder
from vsched.live.api.resources import key_of, name_of
from vsched.live.api.version import features_for
from vsched.live.binding.cycle import Binder
from vsched.live.binding.eviction import evict
from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.live.cache.claims import has_binding_conditions
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.cache.informer import start_informers
from vsched.live.plan.check import BindResult, BindStatus, PlanChecker, PlannedPreemption
from vsched.live.plan.devices import claims_held_by
from vsched.live.plan.read import PlannedPod
from vsched.live.tasks import background
from vsched.objects.pod import Pod
from vsched.objects.store import Key

_POLL_SECONDS = 0.05


async def apply_plan(
    client: ApiClient,
    plan: list[PlannedPod],
    config: Config | None,
    *,
    may_evict: bool,
    dry_run: bool,
    timeout: float,
    features: Features | None = None,
) -> dict[Key, BindResult]:
    """Bind the pods of a plan that still fit, and return what became of each pod.

    If no configuration is given, each pod is checked by the default profile, whatever its schedulerName.
    `timeout` is the seconds to wait for victims to leave, and for the bindings to make progress.
    """
    scheduler_names: set[str] = set()  # filled in below, since they can depend on the cluster's pods
    cache = SchedulerCache(scheduler_names, keep_manifests=bool(config and config.extended))
    async with background() as tasks:
        await start_informers(client, cache, tasks)
        cache.features = await features_for(client, features, cache.store)
        if config is None:
            config = _default_config_for(plan, cache)
        scheduler_names.update(profile.scheduler_name for profile in config.profiles)
        sync = EngineSync(cache, config)
        checker = PlanChecker(sync, plan)
        await _wait_for_current_view(client, timeout)
        client.freshness.check()
        assumed_pods, preemptions = await checker.check(may_evict=may_evict)
        if dry_run:
            return checker.results
        client.writable_until = math.inf
        writer = _PlanWriter(client, sync, checker.results, tasks, timeout)
        if preemptions:
            # The victims' room is not free yet, so the whole plan is checked again once they have left.
            for assumed in assumed_pods:
                cache.forget(assumed)
            await writer.evict(preemptions)
            await _wait_for_current_view(client, timeout)
            checker.after_evictions = True
            assumed_pods, _ = await checker.check(may_evict=False)
        await writer.bind(assumed_pods)
    return checker.results


async def _wait_for_current_view(client: ApiClient, seconds: float) -> None:
    """Wait until the watches have caught up, for at most `seconds`."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(client.freshness.wait_until_current(), seconds)


def _default_config_for(plan: list[PlannedPod], cache: SchedulerCache) -> Config:
    """Return a configuration with the default profile under each schedulerName of a plan's pods."""
    names = {"default-scheduler"}
    for planned in plan:
        if pod := cache.store[Pod].get(planned.key):
            names.add(pod.spec.scheduler_name or "")
    (profile,) = default_config().profiles
    return Config(tuple(replace(profile, scheduler_name=name) for name in sorted(names)))


class _PlanWriter:
    """Evicts and binds, and puts what came of each binding into `results`."""

    def __init__(
        self,
        client: ApiClient,
        sync: EngineSync,
        results: dict[Key, BindResult],
        tasks: asyncio.TaskGroup,
        timeout: float,
    ) -> None:
        self._client = client
        self._cache = sync.cache
        self._results = results
        self._timeout = timeout
        self._binder = Binder(client, sync, tasks, self._bound, self._failed)
        self._events = EventRecorder(client, tasks, self._binder.idle)

    async def evict(self, preemptions: list[PlannedPreemption]) -> None:
        """Delete the victims, and wait until they have left and the controller has released their claims.

        A failure spares that preemptor's other victims.
        """
        leaving = []
        for preemptor, victims in preemptions:
            for victim in victims:
                try:
                    await self._evict_one(victim, preemptor)
                except ClusterError as error:
                    logs.warning("cannot evict", pod=name_of(key_of(victim.metadata)), error=error)
                    break
                leaving.append(victim)
        deadline = time.monotonic() + self._timeout
        while leaving and time.monotonic() < deadline:
            if self._still_exists(leaving[-1]) or claims_held_by(self._cache, leaving[-1:]):
                await asyncio.sleep(_POLL_SECONDS)
            else:
                leaving.pop()

    async def bind(self, assumed_pods: list[AssumedPod]) -> None:
        """Bind these pods, and wait until each has a result or none has made progress for the timeout."""
        for assumed in assumed_pods:
            # This result stands if the cache forgets the pod, since the binder then reports nothing.
            self._results[assumed.key] = BindResult(
                BindStatus.SKIPPED, "it or its node changed during the run"
            )
            if self._cache.is_assumed(assumed):
                self._submit(assumed)
        await self._wait_for_binder()
        for assumed in filter(self._cache.is_assumed, assumed_pods):
            if self._results[assumed.key].status is BindStatus.SKIPPED:
                self._failed(assumed, f"timed out waiting for {self._what_it_waits_for(assumed)}")
                if assumed.claims:
                    self._cache.requeue_if_unsent(assumed.key)  # which rolls them back
        if self._binder.extensions or self._binder.releaser.running:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._binder.stop(), self._timeout)
        await self._events.flush(self._timeout if self._binder.idle.is_set() else 0)

    async def _evict_one(self, victim: Pod, preemptor: Pod) -> None:
        """Delete a victim, unless it is terminating already."""
        if victim.metadata.deletion_timestamp is not None:
            return
        if await evict(self._client, victim, preemptor.spec.scheduler_name or ""):
            node = victim.spec.node_name or ""
            logs.info("evicted", pod=name_of(key_of(victim.metadata)), node=node)
            self._events.preempted(victim, preemptor, node)

    def _still_exists(self, pod: Pod) -> bool:
        current = self._cache.store[Pod].get(key_of(pod.metadata))
        return current is not None and current.metadata.uid == pod.metadata.uid

    def _submit(self, assumed: AssumedPod) -> None:
        """Run Reserve and Permit for a pod, and hand it to the binder if they pass."""
        try:
            if self._binder.extensions:
                self._binder.extensions.reserve(assumed)
        except ClusterError as error:
            self._cache.forget(assumed)
            self._failed(assumed, str(error))
        else:
            self._binder.submit(assumed)

    async def _wait_for_binder(self) -> None:
        """Wait until the binder has no pod left, or their number has not changed for the timeout."""
        binder = self._binder
        last_count = 0
        progressed_at = time.monotonic()
        while count := binder.preparing + binder.ready + binder.finishing:
            if count != last_count:
                last_count = count
                progressed_at = time.monotonic()
            elif time.monotonic() > progressed_at + self._timeout:
                break
            await asyncio.sleep(_POLL_SECONDS)

    def _what_it_waits_for(self, assumed: AssumedPod) -> str:
        """Name the likeliest thing that holds up an unfinished binding."""
        if problem := self._client.freshness.why_stale:
            return f"a watch, as {problem}"
        if assumed.sent:
            return "the API server"
        if assumed.volume_choices:
            return "its volumes"
        if any(has_binding_conditions(use.allocation) for use in assumed.claims):
            return "its devices"
        if assumed.gang:
            return "its gang"
        return "a plugin" if self._binder.extensions else "the API server"

    def _bound(self, assumed: AssumedPod) -> None:
        self._results[assumed.key] = BindResult(BindStatus.BOUND)
        self._events.scheduled(assumed.pod, assumed.node)

    def _failed(self, assumed: AssumedPod, message: str) -> None:
        self._results[assumed.key] = BindResult(BindStatus.FAILED, message)
