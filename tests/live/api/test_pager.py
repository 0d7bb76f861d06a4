"""Lists in pages."""

import asyncio

from bench.proxy import Reply
from tests.live.harness import pod
from vsched.live.api.client import connect
from vsched.live.api.snapshot import take_snapshot


def test_an_expired_continue_token_gives_one_full_list(cluster, proxy, monkeypatch):
    monkeypatch.setattr("vsched.live.api.pager._PAGE_SIZE", 2)
    cluster.add(*map(pod, "abcde"))

    def expire(request):
        if "/pods?" in request.path and "continue=" in request.path:
            cluster.api.delete(pod("a"))  # it was on the first page
            return Reply(410)

    async def take():
        async with connect(proxy.kubeconfig, None, 100) as client:
            return await take_snapshot(client)

    proxy.fault = expire
    manifests = asyncio.run(take()).manifests
    assert [each["metadata"]["name"] for each in manifests if each["kind"] == "Pod"] == list("bcde")
    assert ["limit=" in each.path for each in proxy.requests if "/pods?" in each.path] == [True, True, False]
