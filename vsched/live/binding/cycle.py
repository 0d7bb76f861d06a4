"""The binding cycle: takes assumed pods through Permit, PreBind and Bind, many at a time."""

import asyncio
import itertools
import time
from collections.abc import Callable

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import name_of
from vsched.live.binding.claim_release import ClaimReleaser
from vsched.live.binding.claim_writes import ClaimWriter
from vsched.live.binding.claims import ClaimBinder
from vsched.live.binding.extensions import BindingExtensions
from vsched.live.binding.gangs import GangBarrier, is_begun
from vsched.live.binding.request import is_bound_on_server, post_binding
from vsched.live.binding.volumes import VolumeBinder
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.pod import Pod

_WORKERS = 64  # each has at most one binding in flight
_POLL_SECONDS = 0.02


class Binder:
    """Binds assumed pods, those of higher priority first.

    A pod is first *preparing*: it waits for Permit plugins, its volumes, its devices, PreBind plugins and
    its gang. Then it is *ready*, and waits for a worker and the rate limit. Last it is *in flight*.

    Each pod ends in a call of `on_bound` or `on_failed`, unless the cache forgets it first. A pod that failed
    is forgotten before the call. In a dry run, a pod that is ready is only logged.
    """

    def __init__(
        self,
        client: ApiClient,
        sync: EngineSync,
        tasks: asyncio.TaskGroup,
        on_bound: Callable[[AssumedPod], None],
        on_failed: Callable[[AssumedPod, str], None],
        *,
        dry_run: bool = False,
    ) -> None:
        self._client = client
        self._cache = sync.cache
        self._tasks = tasks
        self._on_bound = on_bound
        self._on_failed = on_failed
        self._dry_run = dry_run
        self._volumes = VolumeBinder(client, sync)
        self._claim_writer = ClaimWriter(client, self._cache.claims, tasks)
        self._claims = ClaimBinder(self._claim_writer, sync, tasks)
        self.releaser = ClaimReleaser(self._claim_writer, self._cache, tasks)
        self._gangs = GangBarrier(self._cache, self._enqueue, self._fail)
        self.extensions = BindingExtensions(client, sync, tasks) if sync.engine.config.extended else None
        self._cache.on_assumption_ended = self._assumption_ended

        # Items are (negated priority, order of arrival, pod).
        self._ready_queue = asyncio.PriorityQueue[tuple[int, int, AssumedPod]]()
        self._arrivals = itertools.count()
        self._dequeue_lock = asyncio.Lock()
        self._finishing_gangs = False
        self._stopping = False
        self._prepare_tasks = 0  # how many are running
        self.ready = 0  # how many pods are in that stage
        self.in_flight = 0
        self.idle = asyncio.Event()  # set while no pod is ready
        self.idle.set()
        for _ in range(_WORKERS):
            tasks.create_task(self._work())

    @property
    def preparing(self) -> int:
        """The number of pods that wait for a permit, their volumes or devices, PreBind or their gang."""
        return self._prepare_tasks + len(self._gangs.held)

    @property
    def finishing(self) -> int:
        """The number of bindings, calls of PostBind or Unreserve, and releases of claims under way."""
        return self.in_flight + self.releaser.running + (self.extensions.ending if self.extensions else 0)

    def submit(self, assumed: AssumedPod) -> None:
        """Start a pod's binding cycle. Submit all members of a gang without awaiting in between."""
        if assumed.gang:
            self._gangs.add(assumed.gang, assumed)
        if self.extensions:
            self.extensions.begin(assumed)
        if self._finishing_gangs:
            self._cache.forget(assumed)
        elif assumed.volume_choices or assumed.claims or self.extensions:
            self._prepare_tasks += 1
            self._tasks.create_task(self._prepare(assumed))
        else:
            self._prepared(assumed)

    async def finish_begun_gangs(self, seconds: float) -> None:
        """Forget every unsent pod but those of begun gangs, and wait at most `seconds` until those are sent.

        They do not wait for the rate limit: time is short, and a gang that is partly bound wastes its room.
        """
        cache = self._cache
        self._finishing_gangs = True
        self._claim_writer.rate_limited = False
        begun = [] if self._dry_run else [gang for gang in self._gangs.unsent_gangs if is_begun(cache, gang)]
        kept = set(begun)
        for assumed in list(cache.assumed_pods.values()):
            if not (assumed.sent or assumed.gang in kept):
                cache.forget(assumed)
        deadline = time.monotonic() + seconds
        while self._gangs.unsent_gangs and begun and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        for gang in begun:
            if is_begun(cache, gang):
                logs.warning("a gang is left partly bound", group=name_of(gang[1]))

    async def stop(self) -> None:
        """Send no more bindings, and wait for the answers to those in flight."""
        self._stopping = True
        self._volumes.stop()
        self._claims.stop()
        if self.extensions:
            self.extensions.end_unsent()
        while self.finishing:
            await asyncio.sleep(_POLL_SECONDS)
        self.idle.set()

    def _assumption_ended(self, assumed: AssumedPod) -> None:
        """Let go of a pod that the cache no longer assumes. If it was sent, its worker ends its cycle."""
        self._gangs.remove(assumed)
        if assumed.claims:
            pod = self._cache.store[Pod].get(assumed.key)
            if not (assumed.sent and pod and pod.spec.node_name == assumed.node):
                self.releaser.roll_back(assumed)
        if self.extensions and not assumed.sent:
            self.extensions.end(assumed, bound=False)

    async def _prepare(self, assumed: AssumedPod) -> None:
        """Wait on Permit and run PreBind. That can take minutes, so it has its own task and no worker."""
        try:
            if self.extensions:
                await self.extensions.wait_on_permit(assumed)
            if not (self._dry_run or self._stopping):
                await self._pre_bind(assumed)
        except ClusterError as error:
            self._fail(assumed, str(error))
        else:
            if self._cache.is_assumed(assumed) and not self._stopping:
                self._prepared(assumed)
        finally:
            self._prepare_tasks -= 1

    async def _pre_bind(self, assumed: AssumedPod) -> None:
        """Bind a pod's volumes, reserve its ResourceClaims, and then run the PreBind plugins."""
        try:
            if assumed.volume_choices:
                await self._volumes.bind(assumed)
        except ClusterError as error:
            raise ClusterError(f'running PreBind plugin "VolumeBinding": binding volumes: {error}') from None
        try:
            if assumed.claims:
                await self._claims.bind(assumed)
        except ClusterError as error:
            if self._stopping:
                return
            raise ClusterError(f'running PreBind plugin "DynamicResources": {error}') from None
        if self.extensions:
            await self.extensions.pre_bind(assumed)

    def _prepared(self, assumed: AssumedPod) -> None:
        """Pass on a pod that has nothing left to wait for but its gang."""
        if assumed.gang:
            self._gangs.mark_prepared(assumed.gang, assumed)
        else:
            self._enqueue(assumed)

    def _enqueue(self, assumed: AssumedPod) -> None:
        """Queue a pod for the workers."""
        if self._dry_run:
            logs.info("would bind", pod=name_of(assumed.key), node=assumed.node)
            return
        self.ready += 1
        self.idle.clear()
        priority = assumed.pod.spec.priority or 0
        self._ready_queue.put_nowait((-priority, next(self._arrivals), assumed))

    async def _work(self) -> None:
        """Bind ready pods, one at a time, until the binder stops."""
        while True:
            # Only one worker at a time holds a pod while it waits for the rate limit. The other pods stay
            # in the queue, where a pod of higher priority can still overtake them.
            async with self._dequeue_lock:
                _, _, assumed = await self._ready_queue.get()
                if self._cache.is_assumed(assumed):
                    if not self._finishing_gangs:
                        await self._client.limiter.acquire()
                    await self._client.freshness.wait_until_current()
            if self._stopping:
                return
            self.ready -= 1
            if not self.ready:
                self.idle.set()
            self._gangs.check_changed()  # the pod's gang may have just fallen below its minimum
            if self._cache.is_assumed(assumed):
                await self._send(assumed)

    async def _send(self, assumed: AssumedPod) -> None:
        """Bind a pod, report how that went, and end its cycle."""
        assumed.sent = True
        self._gangs.remove(assumed)
        self.in_flight += 1
        try:
            await self._bind(assumed)
        except ClusterError as error:
            bound = False
            self._fail(assumed, str(error))
        else:
            bound = True
            self._on_bound(assumed)
        if self.extensions:
            self.extensions.end(assumed, bound=bound)
        self.in_flight -= 1

    async def _bind(self, assumed: AssumedPod) -> None:
        """Have an extender or a plugin bind a pod, or else post its Binding. Raise ClusterError if not."""
        try:
            if self.extensions and await self.extensions.bind(assumed):
                return
        except ClusterError:
            # The plugin or extender may have failed only after it had bound the pod.
            if await is_bound_on_server(self._client, assumed):
                return
            raise
        try:
            await post_binding(self._client, assumed)
        except ClusterError as error:
            raise ClusterError(f'running Bind plugin "DefaultBinder": {error}') from None

    def _fail(self, assumed: AssumedPod, message: str) -> None:
        """Forget a pod and report its failure, unless the cache has let go of it already."""
        if self._cache.is_assumed(assumed):
            self._cache.forget(assumed)
            self._on_failed(assumed, message)
