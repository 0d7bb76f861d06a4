"""The scheduling loop: sync, decide all that is due as one batch, and hand the decisions on."""

import asyncio
import contextlib
import math
import time

from vsched.config.profile import Config
from vsched.engine.batch import Status
from vsched.errors import ConfigError
from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.events import Events
from vsched.live.api.resources import name_of
from vsched.live.binding.cycle import Binder
from vsched.live.binding.eviction import Evictions
from vsched.live.binding.plugins import Extensions
from vsched.live.binding.pod_status import SCHEDULER_ERROR, UNSCHEDULABLE, Conditions
from vsched.live.cache.cache import Cache, Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.live.decisions import Outcome, Refusal, decide, note, run_batch
from vsched.live.metrics import Metrics
from vsched.live.queue import Queue
from vsched.live.tasks import in_thread
from vsched.objects.pod import Pod
from vsched.objects.store import Key

# While no pod is due, changes gather for this long, so that they share the cost of a sync.
_GATHER_SECONDS = 0.05
_FLUSH_SECONDS = 3


class Scheduler:
    """The cache must hold the whole cluster. In a dry run, decisions are logged and stay reservations."""

    def __init__(
        self,
        client: Client,
        cache: Cache,
        config: Config,
        metrics: Metrics,
        tasks: asyncio.TaskGroup,
        *,
        dry_run: bool,
    ) -> None:
        self._metrics, self._dry_run = metrics, dry_run
        self.cache, self.mirror, self.queue = cache, Mirror(cache, config), Queue()
        self.binder = Binder(client, self.mirror, tasks, self._bound, self._failed, dry_run=dry_run)
        self.events = Events(client, tasks, self.binder.idle)
        self._conditions = Conditions(client, cache, self.events, tasks)
        self._evictions = Evictions(
            client, cache, self.events, metrics.victims, tasks, self._back_off, dry_run=dry_run
        )
        self._logged: dict[Key, str] = {}  # in a dry run, each pod's last message
        self._activated = asyncio.Event()
        self._stopping = False
        cache.on_pod = self._pod_changed
        for key in filter(cache.waiting, cache.store[Pod]):
            self.queue.activate(key)

    async def sync(self) -> None:
        while not self.mirror.sync():
            await asyncio.sleep(0)
        self.cache.changed.clear()

    async def run(self) -> None:
        while True:
            async with self.mirror.lock:
                await self.sync()
                if self._stopping:
                    return
                self._wake()
                if keys := self._with_gangs(self._without_resting_gangs(self.queue.pop())):
                    with self._metrics.batch_seconds.time():
                        if self.binder.extensions:
                            await self._schedule_extended(keys, self.binder.extensions)
                        else:
                            self._hand_on(keys, decide(self.mirror, keys))
            self.queue.finish()
            await self._rest()

    async def stop(self) -> None:
        """Decide and send no more. Return when every binding in flight is settled."""
        self._stopping = self._evictions.stopped = True
        await self.binder.stop()
        # A batch that plugins are still deciding leaves more to unreserve.
        async with self.mirror.lock:
            pass
        await self.binder.stop()
        await self.events.flush(_FLUSH_SECONDS)

    def _wake(self) -> None:
        if self.cache.hopeful:
            self.cache.hopeful = False
            self.queue.wake()

    async def _rest(self) -> None:
        self._wake()
        self._activated.clear()
        due = min(self.queue.due_at, self.mirror.repack_at or math.inf)
        await _wait(self.cache.changed, due - time.monotonic())
        await _wait(self._activated, min(due - time.monotonic(), _GATHER_SECONDS))

    def _pod_changed(self, key: Key) -> None:
        if self.cache.waiting(key):
            self.queue.activate(key)
            self._activated.set()
        else:
            record, pod = self.queue.remove(key), self.cache.store[Pod].get(key)
            if record and pod and pod.spec.node_name:
                self._metrics.placed(record.attempts, time.monotonic() - record.since)
            self._conditions.forget(key)
            self._logged.pop(key, None)

    def _without_resting_gangs(self, keys: list[Key]) -> list[Key]:
        """A gang that fails frees room, which wakes its surplus members. That must not end its backoff."""
        cache, queue = self.cache, self.queue
        if not (queue.retried and queue.backoff):
            return keys
        due = cache.and_gangs([key for key in keys if key not in queue.retried])
        resting = (cache.and_gangs(queue.backoff) - due).intersection(keys)
        for key in resting:
            queue.back_off(key)
        return [key for key in keys if key not in resting]

    def _with_gangs(self, keys: list[Key]) -> list[Key]:
        """A gang can be judged only with all its waiting members, whether or not they are due."""
        others = sorted(filter(self.cache.waiting, self.cache.and_gangs(keys).difference(keys)))
        for key in others:
            self.queue.take(key)
        return keys + others

    async def _schedule_extended(self, keys: list[Key], extensions: Extensions) -> None:
        """Plugins and extenders can take any time, so the batch runs in a thread."""
        if late := self.cache.and_gangs(extensions.busy.intersection(keys)):
            # Their last cycles have not ended. The end of one wakes them.
            for key in late.intersection(keys):
                self.queue.park(key)
            keys = [key for key in keys if key not in late]
        rows = self.mirror.pending_rows(keys)
        with self.cache.frozen():
            try:
                made = await in_thread(run_batch, self.mirror, rows, extensions.reservations)
            except ConfigError as error:
                self._set_aside(keys, await in_thread(extensions.unsortable, keys) or keys, str(error))
            else:
                self._hand_on(keys, note(self.mirror, made))

    def _set_aside(self, keys: list[Key], culprits: list[Key], message: str) -> None:
        """A plugin failed before any pod had its turn. The pods that are not to blame go again at once."""
        logs.warning("a plugin failed", error=message)
        blamed = self.cache.and_gangs(culprits)
        for key in keys:
            if key in blamed:
                self._back_off(key, message)
            else:
                self.queue.activate(key)

    def _hand_on(self, keys: list[Key], outcome: Outcome) -> None:
        if self.mirror.problems:
            for key in filter(self.mirror.problems.__contains__, keys):
                self.queue.park(key, gated=True)
                self._report(
                    key, SCHEDULER_ERROR, f"vsched cannot read this pod: {self.mirror.problems[key]}"
                )
        for reservation in outcome.reservations:
            self.queue.take_out(reservation.key)  # an eviction that failed during the batch backed it off
            self.binder.submit(reservation)
        evicting = {key for key, victims in outcome.victims.items() if self._evictions.preempt(key, victims)}
        for refusal in outcome.refusals:
            if refusal.key in evicting:
                # Another turn gives the reasons for its message, which preempting does not count.
                self.queue.activate(refusal.key)
            elif refusal.failed:
                self._back_off(refusal.key, refusal.message)
            else:
                self._refused(refusal)
        for key in outcome.denominated:
            self.queue.activate(key)

    def _refused(self, refusal: Refusal) -> None:
        self.queue.park(refusal.key, gated=refusal.status is Status.Gated)
        if refusal.status is not Status.Gated:
            self._report(refusal.key, UNSCHEDULABLE, refusal.message)

    def _report(self, key: Key, reason: str, message: str) -> None:
        profile = self.cache.store[Pod][key].spec.scheduler_name
        self._metrics.attempt(profile, "unschedulable" if reason == UNSCHEDULABLE else "error")
        if not self._dry_run:
            self._conditions.report(key, reason, message)
        elif self._logged.get(key) != message:
            self._logged[key] = message
            logs.info("would not bind", pod=name_of(key), reason=message)

    def _bound(self, reservation: Reservation) -> None:
        logs.debug("bound", pod=name_of(reservation.key), node=reservation.node)
        self.events.scheduled(reservation.pod, reservation.node)
        self._metrics.attempt(reservation.pod.spec.scheduler_name, "scheduled")

    def _failed(self, reservation: Reservation, message: str) -> None:
        logs.warning("cannot bind", pod=name_of(reservation.key), node=reservation.node, error=message)
        self._back_off(reservation.key, message)

    def _back_off(self, key: Key, message: str) -> None:
        if self.cache.waiting(key):
            self.queue.back_off(key)
            self._report(key, SCHEDULER_ERROR, message)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    """It lets other tasks run even if there is nothing to wait for."""
    if seconds <= 0 or event.is_set():
        await asyncio.sleep(0)
        return
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            await event.wait()
