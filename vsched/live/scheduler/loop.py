"""The scheduling loop: update the engine, decide all pods that are due as one batch, and act on that."""

import asyncio
import contextlib
import math
import time

from vsched.config.profile import Config
from vsched.engine.batch import Status
from vsched.engine.external.errors import CycleError, call
from vsched.errors import ConfigError
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.events import EventRecorder
from vsched.live.api.resources import name_of
from vsched.live.binding.cycle import Binder
from vsched.live.binding.eviction import Evictor
from vsched.live.binding.extensions import BindingExtensions, plugin_view
from vsched.live.binding.group_status import GroupStatusWriter
from vsched.live.binding.pod_status import SCHEDULER_ERROR, UNSCHEDULABLE, PodStatusWriter
from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.scheduler.decisions import BatchResult, record_decisions, run_batch, schedule_batch
from vsched.live.scheduler.gang_retries import GangRetries
from vsched.live.scheduler.metrics import Metrics
from vsched.live.scheduler.queue import SchedulingQueue
from vsched.live.tasks import in_thread
from vsched.objects.pod import Pod
from vsched.objects.store import Key

# While no pod is due, changes gather for this long, so that they share the cost of updating the engine.
_GATHER_SECONDS = 0.05
_FINISH_GANGS_SECONDS = 15
_FLUSH_EVENTS_SECONDS = 3


class SchedulingLoop:
    """Schedules the waiting pods of a cache, which must already hold the whole cluster.

    In a dry run the decisions are logged, and the placed pods stay assumed.
    """

    def __init__(
        self,
        client: ApiClient,
        cache: SchedulerCache,
        config: Config,
        metrics: Metrics,
        tasks: asyncio.TaskGroup,
        *,
        dry_run: bool,
    ) -> None:
        self._freshness = client.freshness
        self._metrics = metrics
        self._dry_run = dry_run
        self.cache = cache
        self.sync = EngineSync(cache, config)
        self.queue = SchedulingQueue()
        self.binder = Binder(client, self.sync, tasks, self._bound, self._binding_failed, dry_run=dry_run)
        self.events = EventRecorder(client, tasks, self.binder.idle)
        self._statuses = PodStatusWriter(client, cache, self.events, tasks)
        self._group_statuses = None if dry_run else GroupStatusWriter(client, cache, tasks)
        self._gang_retries = GangRetries(cache)
        self._evictor = Evictor(
            client, cache, self.events, metrics.victims, tasks, self._back_off, dry_run=dry_run
        )
        self._last_logged: dict[Key, str] = {}  # in a dry run, each pod's last message
        self._pod_activated = asyncio.Event()
        self._stopping = False
        cache.on_waiting_changed = self._waiting_changed
        cache.on_claim_changed = self._claim_changed
        self.binder.releaser.on_failed = self._back_off
        for key in filter(cache.waiting_pod, cache.store[Pod]):
            self.queue.activate(key)

    async def update_engine(self) -> None:
        """Bring the engine up to date with the cache, and let other tasks run between the steps."""
        while not self.sync.step():
            await asyncio.sleep(0)
        self.cache.changed.clear()

    async def run(self) -> None:
        """Schedule batch after batch, until stopped or cancelled."""
        while True:
            await self._freshness.wait_until_current()
            async with self.sync.lock:
                await self.update_engine()
                if self._stopping:
                    return
                if keys := self._next_batch():
                    if self._gang_retries.release_room(keys):
                        self.sync.catch_up()
                    with self._metrics.batch_seconds.time():
                        if self.binder.extensions:
                            await self._schedule_in_thread(keys, self.binder.extensions)
                        else:
                            self._act_on(keys, schedule_batch(self.sync, keys, self._gang_retries.failures))
            self.queue.batch_done()
            await self._wait_for_work()

    async def stop(self) -> None:
        """Decide no more, finish the begun gangs, and return when every binding in flight has its answer."""
        self._stopping = True
        self._evictor.stop()
        await self.binder.finish_begun_gangs(_FINISH_GANGS_SECONDS)
        await self.binder.stop()
        # Plugins may still be deciding a batch. Wait for it, and then unreserve its pods too.
        async with self.sync.lock:
            pass
        await self.binder.stop()
        await self.events.flush(_FLUSH_EVENTS_SECONDS)

    def _pass_on_retry_request(self) -> None:
        if self.cache.retry_unschedulable:
            self.cache.retry_unschedulable = False
            self.queue.request_retry()

    async def _wait_for_work(self) -> None:
        """Wait until a pod or a repack is due, or until the cache has changed."""
        self._pass_on_retry_request()
        self._pod_activated.clear()
        due_at = min(self.queue.due_at, self.sync.repack_at or math.inf)
        await _wait(self.cache.changed, due_at - time.monotonic())
        await _wait(self._pod_activated, min(due_at - time.monotonic(), _GATHER_SECONDS))

    def _waiting_changed(self, key: Key) -> None:
        """Make a pod due if it is waiting, and drop all that is kept about it otherwise."""
        if self.cache.waiting_pod(key):
            self.queue.activate(key)
            self._pod_activated.set()
            return
        info = self.queue.delete(key)
        pod = self.cache.store[Pod].get(key)
        if info and pod and pod.spec.node_name:
            self._metrics.observe_bound(info.attempts, time.monotonic() - info.added_at)
        self._statuses.forget(key)
        self._gang_retries.forget(key)
        self._last_logged.pop(key, None)

    def _claim_changed(self, key: Key) -> None:
        """Make a pod due if it was gated, which it may have been for want of that ResourceClaim."""
        if key in self.queue.gated:
            self._waiting_changed(key)

    def _next_batch(self) -> list[Key]:
        """Take from the queue the pods that are due, and the other waiting members of their gangs."""
        self._pass_on_retry_request()
        keys = self._without_gangs_in_backoff(self.queue.pop_batch())
        # A gang can be judged only with all its waiting members, whether or not they are due.
        members = self.cache.with_gang_members(keys).difference(keys)
        joining = sorted(filter(self.cache.waiting_pod, members))
        for key in joining:
            self.queue.join_batch(key)
        return [key for key in keys + joining if not self._hold_for_claims(key)]

    def _hold_for_claims(self, key: Key) -> bool:
        """Requeue a pod that cannot be decided while its claims are as they are. Return whether it was."""
        pod = self.cache.store[Pod][key]
        problem = self.cache.claims.why_pod_waits(key, pod)
        if problem is None or pod.spec.scheduling_gates:
            return False
        self.queue.add_unschedulable(key)
        self._report(key, UNSCHEDULABLE, problem)
        if not self._dry_run:
            self.binder.releaser.delete_left_over(pod)
        return True

    def _without_gangs_in_backoff(self, keys: list[Key]) -> list[Key]:
        """Back off the retried pods whose gangs are backing off, and return the other pods.

        A gang that fails frees room, so its surplus members are retried. They would bring the whole gang into
        the batch and so end its backoff. A gang with a member that is due for another reason goes ahead.
        """
        cache = self.cache
        queue = self.queue
        if not (queue.retrying and queue.backoff):
            return keys
        due_anyway = cache.with_gang_members([key for key in keys if key not in queue.retrying])
        held_back = (cache.with_gang_members(queue.backoff) - due_anyway).intersection(keys)
        for key in held_back:
            queue.back_off(key)
        return [key for key in keys if key not in held_back]

    async def _schedule_in_thread(self, keys: list[Key], extensions: BindingExtensions) -> None:
        """Decide a batch off the event loop, because plugins and extenders can take any time."""
        if postponed := self.cache.with_gang_members(extensions.in_cycle.intersection(keys)):
            # A pod must not be reserved again before its last cycle has ended. That end asks for a retry.
            for key in postponed.intersection(keys):
                self.queue.add_unschedulable(key)
            keys = [key for key in keys if key not in postponed]
        rows = self.sync.rows_to_schedule(keys)
        failures = dict(self._gang_retries.failures)  # a copy, since bindings go on failing meanwhile
        with self.cache.frozen():
            try:
                decisions = await in_thread(run_batch, self.sync, rows, extensions.reservations, failures)
            except ConfigError as error:
                culprits = await in_thread(self._unsortable_pods, keys)
                self._batch_failed(keys, culprits or keys, str(error))
            else:
                self._act_on(keys, record_decisions(self.sync, decisions))

    def _unsortable_pods(self, keys: list[Key]) -> list[Key]:
        """Return the pods for which the QueueSort plugin raises. This blocks."""
        packed = [key for key in keys if key in self.sync.pod_rows]
        unsortable = []
        for plugin in self.sync.engine.config.profiles[0].externals("queueSort"):
            for key in packed:
                try:
                    call(plugin, "QueueSort", plugin.queue_sort, plugin_view(self.sync, key))
                except CycleError:
                    unsortable.append(key)
        return unsortable

    def _batch_failed(self, keys: list[Key], culprits: list[Key], message: str) -> None:
        """Requeue a batch in which a plugin failed before any pod was tried.

        The culprits and their gangs back off, and the other pods are due again at once.
        """
        logs.warning("a plugin failed", error=message)
        blamed = self.cache.with_gang_members(culprits)
        for key in keys:
            if key in blamed:
                self._back_off(key, message)
            else:
                self.queue.activate(key)

    def _act_on(self, keys: list[Key], result: BatchResult) -> None:
        """Start a batch's bindings and evictions, and requeue each of its pods that has no node."""
        if unreadable := self.sync.unreadable_pods:
            for key in keys:
                if key in unreadable:
                    self.queue.add_gated(key)
                    self._report(key, SCHEDULER_ERROR, f"vsched cannot read this pod: {unreadable[key]}")
        for assumed in result.assumed_pods:
            self.queue.dequeue(assumed.key)  # an eviction that failed during the batch may have backed it off
            self.binder.submit(assumed)
        preempting = set()
        for key, victims in result.victims.items():
            if self._evictor.preempt(key, victims):
                preempting.add(key)
        for failure in result.failures:
            if failure.key in preempting:
                # An attempt that preempts does not count the nodes' reasons. Another gives the pod's message.
                self.queue.activate(failure.key)
            elif failure.is_error:
                self._back_off(failure.key, failure.message)
            elif failure.status is Status.Gated:
                self.queue.add_gated(failure.key)
            else:
                self.queue.add_unschedulable(failure.key)
                self._report(failure.key, UNSCHEDULABLE, failure.message)
        for key, claim in result.deallocations:
            verb = "would deallocate" if self._dry_run else "deallocating"
            logs.info(verb, claim=name_of(claim), pod=name_of(key))
            if not self._dry_run:
                self.binder.releaser.deallocate(claim, self.cache.store[Pod][key])
        for key in result.cleared_nominations:
            self.queue.activate(key)

    def _report(self, key: Key, reason: str, message: str) -> None:
        """Count a failed attempt and tell the pod why. A dry run logs each new message instead."""
        pod = self.cache.store[Pod][key]
        profile = pod.spec.scheduler_name
        if self._group_statuses and reason == UNSCHEDULABLE:
            self._group_statuses.report_unschedulable(pod, message)
        self._metrics.count_attempt(profile, "unschedulable" if reason == UNSCHEDULABLE else "error")
        if not self._dry_run:
            self._statuses.report(key, reason, message)
        elif self._last_logged.get(key) != message:
            self._last_logged[key] = message
            logs.info("would not bind", pod=name_of(key), reason=message)

    def _bound(self, assumed: AssumedPod) -> None:
        logs.debug("bound", pod=name_of(assumed.key), node=assumed.node)
        self.events.scheduled(assumed.pod, assumed.node)
        self._metrics.count_attempt(assumed.pod.spec.scheduler_name, "scheduled")

    def _binding_failed(self, assumed: AssumedPod, message: str) -> None:
        logs.warning("cannot bind", pod=name_of(assumed.key), node=assumed.node, error=message)
        self._gang_retries.note_failure(assumed)
        self._back_off(assumed.key, message)

    def _back_off(self, key: Key, message: str) -> None:
        """Report an error to a pod that is still waiting, and try it again after a backoff."""
        if self.cache.waiting_pod(key):
            self.queue.back_off(key)
            self._report(key, SCHEDULER_ERROR, message)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    """Wait for an event for at most `seconds`. Other tasks get to run even if there is no need to wait."""
    if seconds <= 0 or event.is_set():
        await asyncio.sleep(0)
        return
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            await event.wait()
