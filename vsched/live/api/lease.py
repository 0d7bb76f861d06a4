"""Elects a leader among replicas with a Lease, by client-go's protocol."""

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
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError, LeaseLostError, StatusError
from vsched.live.api.events import micro_time
from vsched.live.api.limiter import Throttle

# Both are shares of the lease's duration. kube-scheduler's defaults are 10 s and 2 s of 15 s.
_RENEW_DEADLINE = 2 / 3
_RETRY_PERIOD = 2 / 15
_SHORTEST_TIMEOUT_SECONDS = 1


class LeaderElector:
    """Takes and renews a Lease, and lets the client write while this replica holds it.

    The right to write ends well before another replica can take the Lease.
    """

    def __init__(self, client: ApiClient, namespace: str, name: str, seconds: int) -> None:
        self._client = client
        self.name = name
        self._seconds = seconds
        self._collection_path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection_path}/{name}"
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # The Lease's last spec, and when it was first seen here. Its own renewTime is not trusted, because
        # the holder's clock may differ from this one.
        self._observed_spec: dict[str, Any] = {}
        self._observed_at = 0.0

    async def read(self) -> dict[str, Any] | None:
        """Return the Lease object, or None if it does not exist."""
        try:
            reply = await self._request("GET", self._path)
        except StatusError as error:
            if error.status == 404:
                return None
            raise
        return msgspec.json.decode(reply, type=dict[str, Any])

    async def acquire(self) -> None:
        """Wait until this replica holds the Lease. Raise ClusterError if the first try shows a bad set-up."""
        for tries in itertools.count():
            try:
                if await self._try_acquire_or_renew():
                    return
            except ClusterError as error:
                # A later refusal proves nothing: a server that restarts forbids everything for a moment.
                if not tries and error.status in (403, 404, 422):
                    raise
                if error.status != 409:
                    logs.warning("cannot take the lease", error=error)
            await asyncio.sleep(self._seconds * _RETRY_PERIOD * random.uniform(1, 1.2))

    async def keep_renewing(self) -> None:
        """Renew the Lease until that fails for too long, and then raise LeaseLostError."""
        tried_at = time.monotonic()
        while (left := self._client.writable_until - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(left):
                    await asyncio.sleep(tried_at + self._seconds * _RETRY_PERIOD - time.monotonic())
                    tried_at = time.monotonic()
                    if not await self._try_acquire_or_renew():
                        break
            except ClusterError as error:
                logs.warning("cannot renew the lease", error=error)
            except TimeoutError:
                break
        self._client.writable_until = -math.inf
        raise LeaseLostError(f"lost the lease {self.name}")

    async def release(self) -> None:
        """Give up the Lease, so that another replica can take over at once. A failure is ignored."""
        self._client.writable_until = -math.inf
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(self._seconds * _RETRY_PERIOD):
                lease = await self.read()
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._request("PUT", self._path, lease)

    async def _request(self, method: str, path: str, lease: object = None) -> bytes:
        """Send a request whose timeout leaves time to try again on a new connection, as client-go's does."""
        seconds = max(self._seconds * _RENEW_DEADLINE / 2, _SHORTEST_TIMEOUT_SECONDS)
        return await self._client.request(method, path, lease, throttle=Throttle.EXEMPT, seconds=seconds)

    async def _try_acquire_or_renew(self) -> bool:
        """Write this replica into the Lease and extend its right to write. Return False if another leads."""
        started = time.monotonic()
        lease = await self.read()
        spec = lease.get("spec", {}) if lease else {}
        if spec != self._observed_spec:
            self._observed_spec = spec
            self._observed_at = time.monotonic()
        holder = spec.get("holderIdentity")
        now = micro_time(datetime.now(UTC))
        changes = {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if holder != self.identity:
            duration = spec.get("leaseDurationSeconds", self._seconds)
            if holder and time.monotonic() < self._observed_at + duration:
                return False
            changes |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            lease["spec"] = spec | changes
            await self._request("PUT", self._path, lease)
        else:
            lease = {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": self.name},
                "spec": changes,
            }
            await self._request("POST", self._collection_path, lease)
        self._client.writable_until = started + self._seconds * _RENEW_DEADLINE
        return True
