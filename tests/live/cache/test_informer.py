"""Lists and watches against a real API server."""

import asyncio
from collections import Counter

from bench.proxy import Reply
from tests.live.harness import DEADLINE, node, pod, until
from vsched.live.api.client import connect
from vsched.live.api.resources import DEVICE_KINDS, DEVICE_TAINT_RULES, SUCCEEDED_PODS, WATCHED
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.informer import start_informers
from vsched.live.tasks import background
from vsched.objects.node import Node


def test_watches_go_on_from_their_bookmarks_without_a_list(cluster, proxy, monkeypatch):
    # The server sends a bookmark shortly before it ends a watch.
    monkeypatch.setattr("vsched.live.cache.informer._WATCH_SECONDS", (4, 4))
    bookmarks = []
    cache = SchedulerCache({"vsched"})
    proxy.rewrite = lambda line: (b'"BOOKMARK"' in line and bookmarks.append(line)) or line

    def requests(watching):
        chosen = (each for each in proxy.requests if ("watch=true" in each.path) == watching)
        return Counter(each.path.partition("?")[0] for each in chosen if "podgroups" not in each.path)

    async def watch():
        async with connect(proxy.kubeconfig, None, 100) as client, background() as tasks:
            await start_informers(client, cache, tasks)
            cluster.add(node("a"))  # only a kind that has changed since its list is sure to get a bookmark
            await asyncio.to_thread(until, lambda: bookmarks and min(requests(True).values()) > 1)
            cluster.add(node("b"))
            await asyncio.to_thread(until, lambda: ("", "b") in cache.store[Node])

    asyncio.run(watch())
    lists = requests(False)
    assert lists.pop(DEVICE_TAINT_RULES.path())  # which this server lacks, and so is asked for again
    assert lists == Counter(each.path() for each in (*WATCHED, *DEVICE_KINDS, SUCCEEDED_PODS))
    assert not any(("", "") in cache.store[each.kind] for each in WATCHED)


def test_podgroups_that_cannot_be_listed_hold_up_nothing_else(cluster, proxy):
    cluster.add(node("a"))
    proxy.fault = lambda request: Reply(500) if "podgroups" in request.path else None
    cache = SchedulerCache({"vsched"})

    async def watch():
        async with connect(proxy.kubeconfig, None, 100) as client, background() as tasks:
            await asyncio.wait_for(start_informers(client, cache, tasks), DEADLINE)

    asyncio.run(watch())
    assert ("", "a") in cache.store[Node]


def test_whole_objects_are_kept_only_on_request_and_only_while_they_exist(cluster, kubeconfig):
    whole = SchedulerCache({"vsched"}, keep_manifests=True)
    plain = SchedulerCache({"vsched"})
    cluster.add(pod("old"))
    annotated = pod("new")
    annotated["metadata"]["annotations"] = {"note": "kept"}

    async def watch():
        async with connect(kubeconfig, None, 100) as client, background() as tasks:
            for cache in (whole, plain):
                await start_informers(client, cache, tasks)
            cluster.add(annotated)
            cluster.api.delete(pod("old"))
            await asyncio.to_thread(until, lambda: ("default", "old") not in whole.store.manifests.of("Pod"))

    asyncio.run(watch())
    kept = whole.store.manifests.all("Pod")
    assert {key: each["metadata"]["annotations"] for key, each in kept.items()} == {
        ("default", "new"): {"note": "kept"}
    }
    assert not plain.store.manifests.of("Pod")
