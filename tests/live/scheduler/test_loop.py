"""How the scheduling loop requeues pods, in a dry run without a control plane."""

import asyncio

import vsched
from tests.live.harness import node, pod, until
from tests.live.offline import dry_run_scheduler, put, synced_cache
from tests.live.podgroups import PLUGINS, member
from vsched.framework import Plugin
from vsched.live.tasks import background
from vsched.synthetic import parts


def test_a_member_that_backs_off_is_decided_with_its_gang(monkeypatch):
    for name in ("_FIRST_BACKOFF", "_LONGEST_BACKOFF"):
        monkeypatch.setattr(f"vsched.live.scheduler.queue.{name}", 3600)
    group = parts.manifest(PLUGINS.api_version, "PodGroup", {"name": "g"}, spec={"minMember": 2})
    cache, _ = synced_cache(node("a"), group, member("g-0"))

    async def run():
        async with background() as tasks:
            scheduler = dry_run_scheduler(cache, tasks)
            scheduler.queue.back_off(("default", "g-0"))
            put(cache, member("g-1"))
            tasks.create_task(scheduler.run())
            await asyncio.to_thread(until, lambda: cache.assumed_pods or scheduler.queue.unschedulable)
            assert not scheduler.queue.backoff

    asyncio.run(run())
    assert cache.assumed_pods.keys() == {("default", "g-0"), ("default", "g-1")}


def test_a_surplus_member_does_not_cut_short_the_backoff_of_its_gang(monkeypatch):
    for name in ("_FIRST_BACKOFF", "_LONGEST_BACKOFF"):
        monkeypatch.setattr(f"vsched.live.scheduler.queue.{name}", 3600)
    group = parts.manifest(PLUGINS.api_version, "PodGroup", {"name": "g"}, spec={"minMember": 1})
    cache, _ = synced_cache(node("a", 1), group, member("g-0"), member("g-1"))

    async def run():
        async with background() as tasks:
            scheduler = dry_run_scheduler(cache, tasks)
            scheduler.queue.back_off(("default", "g-0"))
            scheduler.queue.add_unschedulable(("default", "g-1"))
            tasks.create_task(scheduler.run())  # packing the cluster retries g-1
            await asyncio.to_thread(until, lambda: cache.assumed_pods or len(scheduler.queue.backoff) == 2)

    asyncio.run(run())
    assert not cache.assumed_pods


def queue_after_dry_run(plugin, started=lambda scheduler: None):
    """Run a scheduler on one node and one pod until the pod is assumed, and return its queue."""

    async def run():
        async with background() as tasks:
            config = vsched.load_config({}).with_plugins(plugin)
            scheduler = dry_run_scheduler(cache, tasks, config)
            started(scheduler)
            tasks.create_task(scheduler.run())
            await asyncio.to_thread(until, lambda: cache.assumed_pods)
            return scheduler.queue

    cache, _ = synced_cache(node("a"), pod("only"))
    return asyncio.run(run())


def test_a_pod_that_is_backed_off_during_its_batch_is_not_tried_twice():
    class Interrupted(Plugin):
        def attach(self, scheduler):
            self.loop = asyncio.get_running_loop()
            self.queue = scheduler.queue

        def permit(self, pod, node):
            self.loop.call_soon_threadsafe(self.queue.back_off, (pod.namespace, pod.name))

    plugin = Interrupted()
    assert not queue_after_dry_run(plugin, plugin.attach).backoff


def test_a_pod_that_a_plugin_fails_is_tried_again_after_a_backoff():
    faults = [ValueError("not yet")]

    class Recovers(Plugin):
        def pre_filter(self, pod, nodes):
            if faults:
                raise faults.pop()

    info = queue_after_dry_run(Recovers()).pod_info["default", "only"]
    assert (info.attempts, info.errors) == (2, 1)
