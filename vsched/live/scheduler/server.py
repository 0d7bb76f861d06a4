"""Takes `vsched run` through its life: connect, become the leader, schedule, and stop cleanly."""

import asyncio
import gc
import math
import signal
from dataclasses import dataclass
from pathlib import Path

from vsched.config.profile import Config
from vsched.features import Features
from vsched.live import logs
from vsched.live.api.client import ApiClient, connect
from vsched.live.api.lease import LeaderElector
from vsched.live.api.pager import check_access
from vsched.live.api.version import features_for
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.informer import start_informers
from vsched.live.scheduler.collectors import RequestCollector, SchedulerCollector
from vsched.live.scheduler.endpoints import serve
from vsched.live.scheduler.loop import SchedulingLoop
from vsched.live.scheduler.metrics import Metrics
from vsched.live.tasks import background
from vsched_kernels import entries

# This leaves a margin within the 30 s that a pod has to stop by default.
_STOP_SECONDS = 20


@dataclass(frozen=True)
class ServerOptions:
    """The flags of `vsched run`."""

    kubeconfig: Path | None
    context: str | None
    config: Config  # with --scheduler-name and --node-selector applied
    qps: float
    dry_run: bool
    leader_elect: bool
    lease_namespace: str
    lease_name: str
    lease_seconds: int
    address: tuple[str, int] | None  # the host and port of --listen
    features: Features | None = None  # those of --kubernetes-version


async def run(options: ServerOptions) -> None:
    """Schedule until SIGTERM or SIGINT. Raise LeaseLostError, or ClusterError if it cannot start."""
    async with connect(options.kubeconfig, options.context, options.qps) as client:
        await _SchedulerServer(client, options).run()


class _SchedulerServer:
    """One replica: its endpoints, its part in leader election, and its scheduler once it leads."""

    def __init__(self, client: ApiClient, options: ServerOptions) -> None:
        self._client = client
        self._options = options
        self._metrics = Metrics()
        self._metrics.registry.register(RequestCollector(client))
        self._scheduler_names = [profile.scheduler_name for profile in options.config.profiles]
        self._ready = asyncio.Event()
        self._stop_requested = asyncio.Event()
        self._scheduler: SchedulingLoop | None = None  # once this replica leads and has read the cluster
        self._elector: LeaderElector | None = None
        if options.leader_elect and not options.dry_run:
            self._elector = LeaderElector(
                client, options.lease_namespace, options.lease_name, options.lease_seconds
            )

    async def run(self) -> None:
        """Check the permissions, and then serve and schedule until a signal asks to stop."""
        client = self._client
        await check_access(client)
        if self._elector:
            await self._elector.read()  # fails early if the Lease is forbidden
        async with serve(self._options.address, self._metrics.registry, self._why_not_ready) as address:
            logs.info(
                "connected",
                server=client.credentials.server,
                context=client.credentials.context or "in-cluster",
                profiles=self._scheduler_names,
                dryRun=self._options.dry_run,
                listening=address,
            )
            await _load_kernels()
            _set_on_signal(self._stop_requested)
            async with background() as tasks:
                tasks.create_task(self._schedule(tasks))
                await self._stop_requested.wait()
                stopped_cleanly = await self._stop()
        # If a binding may yet arrive, the Lease is left to expire, so that the next leader's list shows it.
        if self._elector and stopped_cleanly:
            await self._elector.release()

    def _why_not_ready(self) -> str | None:
        """Return why /readyz fails, or None if it does not."""
        return self._client.freshness.why_stale if self._ready.is_set() else "not ready"

    async def _schedule(self, tasks: asyncio.TaskGroup) -> None:
        """Gain the right to write, read the cluster, and run the scheduling loop."""
        client = self._client
        options = self._options
        if self._elector:
            await self._become_leader(self._elector, tasks)
        elif not options.dry_run:
            client.writable_until = math.inf
        # The cluster is listed only now, so that the list shows every binding of the previous leader.
        cache = SchedulerCache(frozenset(self._scheduler_names), keep_manifests=options.config.extended)
        await start_informers(client, cache, tasks)
        cache.features = await features_for(client, options.features, cache.store)
        scheduler = SchedulingLoop(
            client, cache, options.config, self._metrics, tasks, dry_run=options.dry_run
        )
        await scheduler.update_engine()
        if self._stop_requested.is_set():
            return
        self._scheduler = scheduler
        self._metrics.registry.register(SchedulerCollector(scheduler))
        self._ready.set()
        logs.info(
            "scheduling",
            nodes=len(scheduler.sync.node_names),
            waiting=len(scheduler.queue.active),
            kubernetesVersion=cache.features.version,
        )
        await scheduler.run()

    async def _become_leader(self, elector: LeaderElector, tasks: asyncio.TaskGroup) -> None:
        """Wait for the Lease, and then keep renewing it in the background."""
        leading = self._metrics.leading.labels(elector.name)  # shows 0 meanwhile
        logs.info("waiting for the lease", lease=f"{self._options.lease_namespace}/{elector.name}")
        self._ready.set()  # a standby must count as ready, or a rolling update would never end
        await elector.acquire()
        self._ready.clear()
        tasks.create_task(elector.keep_renewing())
        leading.set(1)
        logs.info("leading", identity=elector.identity)

    async def _stop(self) -> bool:
        """Stop the scheduler, and return whether all its bindings in flight got their answers in time."""
        logs.info("stopping")
        self._ready.clear()
        if scheduler := self._scheduler:
            try:
                await asyncio.wait_for(scheduler.stop(), _STOP_SECONDS)
            except TimeoutError:
                logs.warning("stopped with bindings in flight", count=scheduler.binder.in_flight)
                return False
        return True


def _set_on_signal(event: asyncio.Event) -> None:
    """Have SIGTERM and SIGINT set an event."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        try:
            loop.add_signal_handler(number, event.set)
        except NotImplementedError:  # on Windows, where a signal wakes the loop all the same
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(event.set))


async def _load_kernels() -> None:
    """Load or compile the kernels, off the event loop so that /healthz answers meanwhile."""
    if not all(entry.cached for entry in entries.ALL):
        logs.info("compiling the kernels; `vsched warmup` does this ahead of time")
    for entry in entries.ALL:
        await asyncio.to_thread(entry.load)
    # The garbage collector would otherwise walk over the modules again and again, in the middle of a batch.
    gc.freeze()
