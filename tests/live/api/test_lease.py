"""Leader election. test_faults.py tries it with whole replicas."""

import asyncio

import pytest

from bench.proxy import Reply
from tests.live.conftest import LEASE
from vsched.live.api.client import connect
from vsched.live.api.errors import StatusError
from vsched.live.api.lease import LeaderElector


def test_a_standby_outlasts_a_moment_of_being_forbidden(cluster, proxy):
    async def take_over():
        async with connect(proxy.kubeconfig, None, 100) as client:
            first, second = (LeaderElector(client, "kube-system", "vsched", 1) for _ in range(2))
            await first.acquire()
            proxy.fault = lambda request: Reply(403)
            with pytest.raises(StatusError):
                await second.acquire()
            faults = iter([Reply(500), Reply(403)])
            proxy.fault = lambda request: next(faults, None)
            await second.acquire()
            return second.identity

    identity = asyncio.run(take_over())
    assert cluster.api.request("GET", LEASE)["spec"]["holderIdentity"] == identity
