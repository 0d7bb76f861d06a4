"""Leader election on a Lease, by client-go's protocol."""

import asyncio
import contextlib
import itertools
import math
import random
import socket
import time
import uuid
from datetime import UTC, datetime
from typing import Any

import msgspec

from vsched.live import logs
from vsched.live.api.client import Client, Pace
from vsched.live.api.errors import ClusterError, LeaseLostError, StatusError
from vsched.live.api.events import micro_time

# As shares of the duration: upstream's 10 s and 2 s of 15 s.
_RENEW_DEADLINE, _RETRY_PERIOD = 2 / 3, 2 / 15


class Lease:
    """While it is held, the client may write. That ends well before another replica can take it."""

    def __init__(self, client: Client, namespace: str, name: str, seconds: int) -> None:
        self._client, self.name, self._seconds = client, name, seconds
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection}/{name}"
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._seen: dict[str, Any] = {}
        self._seen_at = 0.0  # on this machine's clock, since the holder's may differ

    async def read(self) -> dict[str, Any] | None:
        try:
            reply = await self._client.request("GET", self._path, pace=Pace.FREE)
        except StatusError as error:
            if error.status == 404:
                return None
            raise
        return msgspec.json.decode(reply, type=dict[str, Any])

    async def acquire(self) -> None:
        for tries in itertools.count():
            try:
                if await self._take():
                    return
            except ClusterError as error:
                # Later on it need not be the set-up: a server that restarts forbids everything for a moment.
                if not tries and error.status in (403, 404, 422):
                    raise
                if error.status != 409:
                    logs.warning("cannot take the lease", error=error)
            await asyncio.sleep(self._seconds * _RETRY_PERIOD * random.uniform(1, 1.2))

    async def hold(self) -> None:
        """Renew it until that fails, and then raise LeaseLostError."""
        while (left := self._client.writable_until - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(left):
                    await asyncio.sleep(self._seconds * _RETRY_PERIOD)
                    if not await self._take():
                        break
            except ClusterError as error:
                logs.warning("cannot renew the lease", error=error)
            except TimeoutError:
                break
        self._client.writable_until = -math.inf
        raise LeaseLostError(f"lost the lease {self.name}")

    async def release(self) -> None:
        """Let another replica take over at once."""
        self._client.writable_until = -math.inf
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(self._seconds * _RETRY_PERIOD):
                lease = await self.read()
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._client.request("PUT", self._path, lease, pace=Pace.FREE)

    async def _take(self) -> bool:
        """False if another replica holds it."""
        started, lease = time.monotonic(), await self.read()
        spec = lease.get("spec", {}) if lease else {}
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        holder, now = spec.get("holderIdentity"), micro_time(datetime.now(UTC))
        mine = {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if holder != self.identity:
            if holder and time.monotonic() < self._seen_at + spec.get("leaseDurationSeconds", self._seconds):
                return False
            mine |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            await self._client.request("PUT", self._path, lease | {"spec": spec | mine}, pace=Pace.FREE)
        else:
            new = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}}
            await self._client.request("POST", self._collection, new | {"spec": mine}, pace=Pace.FREE)
        self._client.writable_until = started + self._seconds * _RENEW_DEADLINE
        return True
