"""Fixtures for devices: the real resourceclaim controller, and a scheduler that is quick to start."""

import asyncio
import math
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from tests.live.devices.ledger import Ledger
from tests.live.devices.manifests import device_class
from tests.live.harness import DEADLINE
from vsched.live.api.client import connect
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.informer import start_informers
from vsched.live.scheduler.loop import SchedulingLoop
from vsched.live.scheduler.metrics import Metrics
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.live.tasks import background


@pytest.fixture
def ledger(cluster):
    """Add a class of devices, and check at the end what has become of the claims."""
    cluster.add(device_class())
    ledger = Ledger(cluster)
    yield ledger
    ledger.check()


@pytest.fixture
def controller(cluster):
    """Run the resourceclaim controller."""
    process = cluster.plane.spawn(
        "kube-controller-manager",
        "--controllers=resourceclaim-controller",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        "--kube-api-qps=1000",
        "--leader-elect=false",
        "--secure-port=0",
    )
    yield
    process.stop()


@pytest.fixture
def schedule(proxy, monkeypatch):
    """Return a function that starts the scheduling loop in a thread, through the proxy, and returns it."""
    monkeypatch.setattr("vsched.live.scheduler.queue._FIRST_BACKOFF", 0.1)
    stop = threading.Event()
    ended = []

    async def run(config, started):
        async with connect(proxy.kubeconfig, None, 500) as client, background() as tasks:
            client.writable_until = math.inf
            cache = SchedulerCache({"vsched"}, keep_manifests=config.extended)
            await start_informers(client, cache, tasks)
            scheduler = SchedulingLoop(client, cache, config, Metrics(), tasks, dry_run=False)
            tasks.create_task(scheduler.run())
            started.set_result(scheduler)
            await asyncio.to_thread(stop.wait)

    def start(config=None):
        started = Future()
        ended.append(pool.submit(asyncio.run, run(with_scheduler_name(config, None), started)))
        return started.result(DEADLINE)

    with ThreadPoolExecutor(1) as pool:
        yield start
        stop.set()
    for each in ended:
        each.result()
