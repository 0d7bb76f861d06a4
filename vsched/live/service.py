"""The life of `vsched run`: connect, lead, schedule, and stop cleanly."""

import asyncio
import gc
import math
import signal
from dataclasses import dataclass
from pathlib import Path

from vsched.config.profile import Config
from vsched.live import logs
from vsched.live.api.client import Client, connect
from vsched.live.api.lease import Lease
from vsched.live.cache.cache import Cache
from vsched.live.cache.informer import check_access, follow
from vsched.live.endpoints import serve
from vsched.live.metrics import Metrics
from vsched.live.scheduler import Scheduler
from vsched.live.tasks import background
from vsched_kernels import entries

# A pod has 30 s to stop, unless it asks for more.
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Options:
    kubeconfig: Path | None
    context: str | None
    config: Config
    qps: float
    dry_run: bool
    leader_elect: bool
    lease_namespace: str
    lease_name: str
    lease_seconds: int
    address: tuple[str, int] | None


async def run(options: Options) -> None:
    """Schedule until SIGTERM or SIGINT. Raises LeaseLostError, or ClusterError if it cannot start."""
    async with connect(options.kubeconfig, options.context, options.qps) as client:
        await _Service(client, options).run()


class _Service:
    def __init__(self, client: Client, options: Options) -> None:
        self._client, self._options, self._metrics = client, options, Metrics(client)
        self._names = [profile.scheduler_name for profile in options.config.profiles]
        self._ready, self._stop = asyncio.Event(), asyncio.Event()
        self._scheduler: Scheduler | None = None
        self._lease = None
        if options.leader_elect and not options.dry_run:
            self._lease = Lease(client, options.lease_namespace, options.lease_name, options.lease_seconds)

    async def run(self) -> None:
        client, options = self._client, self._options
        await check_access(client)
        if self._lease:
            await self._lease.read()
        async with serve(options.address, self._metrics, self._ready) as address:
            logs.info(
                "connected",
                server=client.credentials.server,
                context=client.credentials.context or "in-cluster",
                profiles=self._names,
                dryRun=options.dry_run,
                listening=address,
            )
            await _load_kernels()
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
            async with background() as tasks:
                tasks.create_task(self._lead(tasks))
                await self._stop.wait()
                settled = await self._settle()
        # A binding that may yet land must do so before the next leader reads the cluster.
        if self._lease and settled:
            await self._lease.release()

    async def _lead(self, tasks: asyncio.TaskGroup) -> None:
        client, options, lease = self._client, self._options, self._lease
        if lease:
            leading = self._metrics.leading.labels(lease.name)
            logs.info("waiting for the lease", lease=f"{options.lease_namespace}/{lease.name}")
            self._ready.set()  # a standby must count as ready, or a rolling update would never end
            await lease.acquire()
            self._ready.clear()
            tasks.create_task(lease.hold())
            leading.set(1)
            logs.info("leading", identity=lease.identity)
        elif not options.dry_run:
            client.writable_until = math.inf
        # Listing only now, it sees every binding of the leader before it.
        cache = Cache(frozenset(self._names), whole=options.config.extended)
        await follow(client, cache, tasks)
        scheduler = Scheduler(client, cache, options.config, self._metrics, tasks, dry_run=options.dry_run)
        await scheduler.sync()
        if not self._stop.is_set():
            self._scheduler = self._metrics.scheduler = scheduler
            self._ready.set()
            logs.info("scheduling", nodes=len(scheduler.mirror.nodes), waiting=len(scheduler.queue.active))
            await scheduler.run()

    async def _settle(self) -> bool:
        logs.info("stopping")
        self._ready.clear()
        if scheduler := self._scheduler:
            try:
                await asyncio.wait_for(scheduler.stop(), _STOP_SECONDS)
            except TimeoutError:
                logs.warning("stopped with bindings in flight", count=scheduler.binder.in_flight)
                return False
        return True


async def _load_kernels() -> None:
    if not all(entry.cached for entry in entries.ALL):
        logs.info("compiling the kernels; `vsched warmup` does this ahead of time")
    for entry in entries.ALL:
        await asyncio.to_thread(entry.load)  # so that /healthz answers meanwhile
    # The collector would otherwise walk over the modules again and again, in the middle of a decision.
    gc.freeze()
