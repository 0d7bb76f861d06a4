"""The part of plugins and extenders in the binding cycle."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from vsched.engine.external import reservations
from vsched.engine.external.columns import PodColumns
from vsched.engine.external.errors import CycleError, call
from vsched.framework.extender import ExtenderError
from vsched.framework.views import Pod
from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import name_of
from vsched.live.cache.cache import Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.live.tasks import in_thread
from vsched.objects.store import Key

T = TypeVar("T")

_POLL_SECONDS = 0.02
_THREADS = 64


@dataclass
class _Cycle:
    pod: Pod  # it keeps the catalog of its batch, whatever is repacked
    held: reservations.Reservation | None  # None if no plugin of its profile acts on a placed pod
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)
    permitted: asyncio.Event = field(default_factory=asyncio.Event)
    ended: bool = False


class Extensions:
    """Calls are made off the event loop, and one at a time for each pod. Steps raise ClusterError."""

    def __init__(self, client: Client, mirror: Mirror, tasks: asyncio.TaskGroup) -> None:
        self._client, self._mirror, self._tasks = client, mirror, tasks
        self.reservations = reservations.Reservations(mirror.engine.config, self._warn)
        self._binders = [each for each in mirror.engine.config.extenders if "bind" in each.verbs]
        self._cycles: dict[Reservation, _Cycle] = {}
        self._waiting: dict[Reservation, _Cycle] = {}
        self._some_wait, self._threads = asyncio.Event(), asyncio.Semaphore(_THREADS)
        self.busy: set[Key] = set()  # until Unreserve or PostBind has returned
        self.ending = 0
        tasks.create_task(self._watch_permits())

    def unsortable(self, keys: list[Key]) -> list[Key]:
        """The pods for which the QueueSort plugin raises. It blocks."""
        found = []
        for plugin in self._mirror.engine.config.profiles[0].externals("queueSort"):
            for key in filter(self._mirror.rows.__contains__, keys):
                try:
                    call(plugin, "QueueSort", plugin.queue_sort, self._view(key))
                except CycleError:
                    found.append(key)
        return found

    def begin(self, reservation: Reservation) -> None:
        """For a pod that the mirror has a row for, after Reserve and Permit."""
        pod = self._view(reservation.key)
        self._cycles[reservation] = _Cycle(pod, self.reservations.find(pod))
        self.busy.add(reservation.key)

    def reserve(self, reservation: Reservation) -> None:
        """Reserve and Permit, for a pod that no batch has placed. It blocks."""
        self._mirror.catch_up()
        name = reservation.pod.spec.scheduler_name
        profile = next(each for each in self._mirror.engine.config.profiles if each.scheduler_name == name)
        try:
            self.reservations.reserve(profile, self._view(reservation.key), reservation.node)
        except CycleError as error:
            raise ClusterError(str(error)) from None

    async def wait_on_permit(self, reservation: Reservation) -> None:
        cycle = self._cycles.get(reservation)
        if cycle and self.reservations.is_waiting(cycle.pod):
            self._waiting[reservation] = cycle
            self._some_wait.set()
            await cycle.permitted.wait()
        if cycle and cycle.held and cycle.held.refusal:
            raise ClusterError(cycle.held.refusal)

    async def pre_bind(self, reservation: Reservation) -> None:
        cycle = self._cycles.get(reservation)
        if cycle and cycle.held and cycle.held.profile.externals("preBind"):
            await self._write(cycle, lambda: self.reservations.pre_bind(cycle.pod))

    async def bind(self, reservation: Reservation) -> bool:
        """Whether an extender or a plugin has bound the pod."""
        cycle = self._cycles[reservation]
        if not (self._binders or (cycle.held and cycle.held.profile.externals("bind"))):
            return False
        return bool(await self._write(cycle, lambda: self._bind(cycle, reservation.node)))

    def end(self, reservation: Reservation, *, bound: bool) -> None:
        if (cycle := self._cycles.pop(reservation, None)) is None:
            return
        cycle.ended = True
        cycle.permitted.set()
        self._waiting.pop(reservation, None)
        if cycle.held:
            self.ending += 1
            self._tasks.create_task(self._end(reservation.key, cycle, bound))
        else:
            self.busy.discard(reservation.key)

    def abandon(self) -> None:
        """End the cycles of the pods that have not been sent."""
        for reservation in [each for each in self._cycles if not each.sent]:
            self.end(reservation, bound=False)

    async def _end(self, key: Key, cycle: _Cycle, bound: bool) -> None:
        async with cycle.calling:
            if bound:
                async with self._threads:
                    await in_thread(self.reservations.post_bind, cycle.pod)
            else:
                # Between batches, so that a plugin's counts need no lock of their own.
                async with self._mirror.lock:
                    await in_thread(self.reservations.unreserve, cycle.pod)
        self.ending -= 1
        self.busy.discard(key)
        # A plugin may now have room that it had not.
        self._mirror.cache.hopeful = True
        self._mirror.cache.changed.set()

    async def _write(self, cycle: _Cycle, step: Callable[[], T]) -> T | None:
        async with cycle.calling, self._threads:
            if cycle.ended:
                return None
            self._client.check_writable()
            try:
                return await in_thread(step)
            except CycleError as error:
                raise ClusterError(str(error)) from None

    def _bind(self, cycle: _Cycle, node: str) -> bool:
        manifest = cycle.pod.manifest if self._binders else {}
        for extender in self._binders:
            if extender.is_interested(manifest):
                try:
                    extender.bind(manifest, node)
                except ExtenderError as error:
                    raise CycleError(f"extender {extender.name}: {error}") from None
                return True
        return cycle.held is not None and self.reservations.bind(cycle.pod)

    async def _watch_permits(self) -> None:
        """A plugin can allow or reject a pod from any thread."""
        while await self._some_wait.wait():
            self.reservations.expire(time.monotonic())
            for reservation, cycle in list(self._waiting.items()):
                if not self.reservations.is_waiting(cycle.pod):
                    del self._waiting[reservation]
                    cycle.permitted.set()
            if not self._waiting:
                self._some_wait.clear()
            await asyncio.sleep(_POLL_SECONDS)

    def _view(self, key: Key) -> Pod:
        return Pod(PodColumns(self._mirror.packer.catalog), self._mirror.rows[key])

    def _warn(self, pod: Pod, problem: str) -> None:
        logs.warning("a plugin failed", pod=name_of((pod.namespace, pod.name)), error=problem)
