"""Calls the configuration's own plugins and its extenders during the binding cycle."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from vsched.engine.external.columns import PodColumns
from vsched.engine.external.errors import CycleError
from vsched.engine.external.reservations import Reservation, Reservations
from vsched.framework.extender import ExtenderError
from vsched.framework.views import Pod
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import name_of
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.tasks import in_thread
from vsched.objects.store import Key

T = TypeVar("T")

_POLL_SECONDS = 0.02
_THREADS = 64


def plugin_view(sync: EngineSync, key: Key) -> Pod:
    """Return a pod that the engine has, as plugins see it. The view outlasts a repack."""
    return Pod(PodColumns(sync.packer.catalog), sync.pod_rows[key])


@dataclass
class _BindingCycle:
    """The state of one pod's binding cycle."""

    pod: Pod
    reservation: Reservation | None  # None if no plugin of the pod's profile acts on a placed pod
    call_lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held during each call for this pod
    permit_wait_over: asyncio.Event = field(default_factory=asyncio.Event)  # allowed, rejected or ended
    ended: bool = False


class BindingExtensions:
    """Runs the extension points from Permit's wait to PostBind, off the event loop.

    The calls for one pod are made one at a time. A step that fails raises ClusterError.
    """

    def __init__(self, client: ApiClient, sync: EngineSync, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._sync = sync
        self._tasks = tasks
        config = sync.engine.config
        self.reservations = Reservations(config, _log_plugin_failure)  # of the Reserve extension point
        self._bind_extenders = [each for each in config.extenders if "bind" in each.verbs]
        self._threads = asyncio.Semaphore(_THREADS)
        self._cycles: dict[AssumedPod, _BindingCycle] = {}
        self._waiting_on_permit: dict[AssumedPod, _BindingCycle] = {}
        self._any_waiting_on_permit = asyncio.Event()
        self.in_cycle: set[Key] = set()  # each pod from `begin` until its Unreserve or PostBind has returned
        self.ending = 0  # how many pods wait for Unreserve or PostBind
        tasks.create_task(self._poll_permits())

    def reserve(self, assumed: AssumedPod) -> None:
        """Run Reserve and Permit for a pod of a plan, as a batch does for its own pods. This blocks."""
        self._sync.catch_up()
        name = assumed.pod.spec.scheduler_name
        profile = next(each for each in self._sync.engine.config.profiles if each.scheduler_name == name)
        try:
            self.reservations.reserve(profile, plugin_view(self._sync, assumed.key), assumed.node)
        except CycleError as error:
            raise ClusterError(str(error)) from None

    def begin(self, assumed: AssumedPod) -> None:
        """Start the cycle of a pod that the engine has, and for which Reserve and Permit have run."""
        pod = plugin_view(self._sync, assumed.key)
        self._cycles[assumed] = _BindingCycle(pod, self.reservations.find(pod))
        self.in_cycle.add(assumed.key)

    async def wait_on_permit(self, assumed: AssumedPod) -> None:
        """Wait until every Permit plugin has allowed a pod, or its cycle has ended. Raise on a rejection."""
        cycle = self._cycles.get(assumed)
        if cycle is None:
            return
        if self.reservations.is_waiting(cycle.pod):
            self._waiting_on_permit[assumed] = cycle
            self._any_waiting_on_permit.set()
            await cycle.permit_wait_over.wait()
        if cycle.reservation and cycle.reservation.refusal:
            raise ClusterError(cycle.reservation.refusal)

    async def pre_bind(self, assumed: AssumedPod) -> None:
        """Run the PreBind plugins."""
        cycle = self._cycles.get(assumed)
        if cycle and cycle.reservation and cycle.reservation.profile.externals("preBind"):
            await self._run_writing_step(cycle, lambda: self.reservations.pre_bind(cycle.pod))

    async def bind(self, assumed: AssumedPod) -> bool:
        """Offer a pod to the extenders and the Bind plugins, and return whether one has bound it."""
        cycle = self._cycles[assumed]
        has_plugins = cycle.reservation and cycle.reservation.profile.externals("bind")
        if not (self._bind_extenders or has_plugins):
            return False
        return bool(await self._run_writing_step(cycle, lambda: self._bind(cycle, assumed.node)))

    def end(self, assumed: AssumedPod, *, bound: bool) -> None:
        """End a pod's cycle, if it has one, with PostBind or Unreserve in the background."""
        cycle = self._cycles.pop(assumed, None)
        if cycle is None:
            return
        cycle.ended = True
        cycle.permit_wait_over.set()
        self._waiting_on_permit.pop(assumed, None)
        if cycle.reservation:
            self.ending += 1
            self._tasks.create_task(self._post_bind_or_unreserve(assumed.key, cycle, bound))
        else:
            self.in_cycle.discard(assumed.key)

    def end_unsent(self) -> None:
        """End the cycles of all pods whose bindings have not been sent."""
        for assumed in [each for each in self._cycles if not each.sent]:
            self.end(assumed, bound=False)

    async def _post_bind_or_unreserve(self, key: Key, cycle: _BindingCycle, bound: bool) -> None:
        """Make the last call of a cycle, after any call for the pod that is still running."""
        async with cycle.call_lock:
            if bound:
                async with self._threads:
                    await in_thread(self.reservations.post_bind, cycle.pod)
            else:
                # Unreserve runs between batches, so that a plugin's counts need no lock of their own.
                async with self._sync.lock:
                    await in_thread(self.reservations.unreserve, cycle.pod)
        self.ending -= 1
        self.in_cycle.discard(key)
        # A plugin may now have room for a pod that it refused.
        self._sync.cache.retry_unschedulable = True
        self._sync.cache.changed.set()

    async def _run_writing_step(self, cycle: _BindingCycle, step: Callable[[], T]) -> T | None:
        """Run a step that may write to the cluster, in a thread. Return None if the cycle has ended."""
        async with cycle.call_lock, self._threads:
            if cycle.ended:
                return None
            self._client.check_writable()
            try:
                return await in_thread(step)
            except CycleError as error:
                raise ClusterError(str(error)) from None

    def _bind(self, cycle: _BindingCycle, node: str) -> bool:
        """Call the first interested extender, or else the Bind plugins. This blocks."""
        manifest = cycle.pod.manifest if self._bind_extenders else {}
        for extender in self._bind_extenders:
            if extender.is_interested(manifest):
                try:
                    extender.bind(manifest, node)
                except ExtenderError as error:
                    raise CycleError(f"extender {extender.name}: {error}") from None
                return True
        return cycle.reservation is not None and self.reservations.bind(cycle.pod)

    async def _poll_permits(self) -> None:
        """Wake each pod whose wait is over. This polls, as a plugin can allow or reject from any thread."""
        while True:
            await self._any_waiting_on_permit.wait()
            self.reservations.expire(time.monotonic())
            for assumed, cycle in list(self._waiting_on_permit.items()):
                if not self.reservations.is_waiting(cycle.pod):
                    del self._waiting_on_permit[assumed]
                    cycle.permit_wait_over.set()
            if not self._waiting_on_permit:
                self._any_waiting_on_permit.clear()
            await asyncio.sleep(_POLL_SECONDS)


def _log_plugin_failure(pod: Pod, problem: str) -> None:
    logs.warning("a plugin failed", pod=name_of((pod.namespace, pod.name)), error=problem)
