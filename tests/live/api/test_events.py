"""The events of a pod that stays pending."""

import asyncio
import math

from tests.live.harness import node, pod, until
from vsched.live.api.client import connect
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.informer import start_informers
from vsched.live.scheduler.loop import SchedulingLoop
from vsched.live.scheduler.metrics import Metrics
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.live.tasks import background


def test_failed_scheduling_is_kept_up_and_written_again_once_it_has_expired(cluster, kubeconfig, monkeypatch):
    monkeypatch.setattr("vsched.live.scheduler.queue._RETRY_ALL_SECONDS", 0.05)
    monkeypatch.setattr("vsched.live.binding.pod_status._REPEAT_EVENT_SECONDS", 0.1)
    cluster.add(node("a"), pod("vast", 999))

    def watch_events():
        until(lambda: cluster.event("vast", "FailedScheduling").get("series", {}).get("count", 1) > 2)
        first = cluster.event("vast", "FailedScheduling")
        cluster.api.request("DELETE", f"/api/v1/namespaces/default/events/{first['metadata']['name']}")
        return first, cluster.event("vast", "FailedScheduling")

    async def run():
        cache = SchedulerCache({"vsched"})
        async with connect(kubeconfig, None, 100) as client, background() as tasks:
            client.writable_until = math.inf
            await start_informers(client, cache, tasks)
            config = with_scheduler_name(None, None)
            tasks.create_task(SchedulingLoop(client, cache, config, Metrics(), tasks, dry_run=False).run())
            return await asyncio.to_thread(watch_events)

    first, second = asyncio.run(run())
    assert first["metadata"]["uid"] != second["metadata"]["uid"]
    assert "Insufficient cpu" in second["note"]
