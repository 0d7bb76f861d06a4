"""The PreBind step of DynamicResources: allocates and reserves a pod's ResourceClaims before it is bound."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import msgspec

from vsched.live.api.claims import WatchedClaim
from vsched.live.api.client import WRITE_SECONDS
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.resources import PODS, RESOURCE_CLAIMS, age_order, name_of, outline
from vsched.live.binding.claim_writes import FIRST, ClaimWrite, ClaimWriter, Turn, patch, remove_finalizer
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.claims import (
    AssumedAllocation,
    ClaimUse,
    has_binding_conditions,
    is_same_allocation,
    results_of,
)
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.resource_claims import FINALIZER
from vsched.objects.store import Key

_FIRST_POLL, _LONGEST_POLL = 0.02, 1.0
_WATCH_LAG_SECONDS = 120  # the longest wait for the watch to show a claim that vsched has created


class ClaimBinder:
    """Writes the allocations and reservations of assumed pods."""

    def __init__(self, writer: ClaimWriter, sync: EngineSync, tasks: asyncio.TaskGroup) -> None:
        self._writer = writer
        self._cache = sync.cache
        self._claims = sync.cache.claims
        self._tasks = tasks
        self._timeouts = {
            each.scheduler_name: each.device_binding_seconds for each in sync.engine.config.profiles
        }
        self._arrivals = itertools.count()
        self._settling: asyncio.Task[None] | None = None
        self._stopping = False

    def stop(self) -> None:
        """Allocate and reserve no more claims."""
        self._stopping = True

    async def bind(self, assumed: AssumedPod) -> None:
        """Return once a pod's claims are reserved and their devices are ready, or raise ClusterError."""
        rank = -(assumed.pod.spec.priority or 0), next(self._arrivals)
        turn = Turn(rank, lambda: self._cache.is_assumed(assumed) and not self._stopping)
        if any(use.assumed for use in assumed.claims):
            self._settling = self._settling or self._tasks.create_task(self._settle_earlier_writes())
            await self._settling
        for use in assumed.claims:
            if use.assumed and use.assumed.request_mappings:
                await self._bind_extended(assumed, use, use.assumed, turn)
            else:
                await self._reserve(use, turn)
        deadline = time.monotonic() + self._timeouts[assumed.pod.spec.scheduler_name or ""]
        for use in assumed.claims:
            await self._wait_for_devices(use, turn, deadline)

    async def _settle_earlier_writes(self) -> None:
        """Make sure that no allocation of a process that has died can arrive after those of this one.

        Such a write names a version of its claim that has the finalizer and no allocation. Taking away the
        finalizer makes it fail, unless it has been made, and then the watch shows it. If the finalizer cannot
        be taken away, this waits for as long as a write can take.
        """
        observed = self._claims.observed
        in_doubt = {
            key: claim.version
            for key, claim in observed.items()
            if not claim.allocation and FINALIZER in (claim.metadata.finalizers or ())
        }
        for key, version in in_doubt.items():
            self._tasks.create_task(self._outdate(key, version))

        def is_settled() -> bool:
            return not any(key in observed and observed[key].version == in_doubt[key] for key in in_doubt)

        await _poll(is_settled, time.monotonic() + WRITE_SECONDS)

    async def _outdate(self, key: Key, version: str) -> None:
        """Try to remove the finalizer from one version of a claim."""

        def next_write(claim: WatchedClaim | None) -> ClaimWrite | None:
            return remove_finalizer(claim) if claim and claim.version == version else None

        async with self._writer.locked(key) as locked:
            with contextlib.suppress(ClusterError):
                await self._writer.update(locked, FIRST, next_write)

    async def _reserve(self, use: ClaimUse, turn: Turn) -> None:
        """Give a claim its allocation, unless another pod's cycle has, and add the pod to its consumers."""
        async with self._writer.locked(use.key) as locked:
            use.written |= turn.is_wanted()
            await self._writer.update(locked, turn, partial(self._next_write, use))

    def _next_write(self, use: ClaimUse, claim: WatchedClaim | None) -> ClaimWrite | None:
        """Return the next write towards a claim's being reserved for a pod, or None if it is."""
        name = name_of(use.key)
        if claim is None or claim.metadata.deletion_timestamp or use.uid not in (None, claim.metadata.uid):
            raise ClusterError(f"claim {name} got deleted in the meantime")
        consumers = claim.status.reserved_for or ()
        if claim.allocation:
            if not is_same_allocation(claim.allocation, use.allocation):
                raise ClusterError(f"claim {name} got allocated elsewhere in the meantime")
            if any(each.uid == use.consumer.uid for each in consumers):
                return None
            return patch("add reservation to", claim, {"/status/reservedFor": [*consumers, use.consumer]})
        if use.assumed is None or self._claims.assumed.get(use.key) is not use.assumed:
            raise ClusterError(f"claim {name} got deallocated in the meantime")
        finalizers = claim.metadata.finalizers or ()
        if FINALIZER not in finalizers:
            return patch("add finalizer to", claim, {"/metadata/finalizers": [*finalizers, FINALIZER]})
        return self._allocating_write(use, use.assumed, claim)

    def _allocating_write(self, use: ClaimUse, assumed: AssumedAllocation, claim: WatchedClaim) -> ClaimWrite:
        """Return the write of an allocation, which has the cache hold its devices until the outcome shows."""
        earlier = assumed.sent_on

        def before_send() -> None:
            if self._claims.assumed.get(use.key) is not assumed:
                raise StatusError(409, "the claim has changed")
            assumed.sent_on = max(claim.version, earlier or "", key=age_order)

        def on_refused() -> None:
            assumed.sent_on = earlier
            self._claims.refresh(use.key)

        manifest = assumed.manifest
        if has_binding_conditions(assumed.allocation):
            manifest = manifest | {"allocationTimestamp": datetime.now(UTC).replace(microsecond=0)}
        status = {"allocation": manifest, "reservedFor": [use.consumer]}
        write = patch("add allocation and reservation to", claim, {"/status": status})
        return write._replace(before_send=before_send, on_refused=on_refused)

    async def _bind_extended(
        self, assumed: AssumedPod, use: ClaimUse, allocation: AssumedAllocation, turn: Turn
    ) -> None:
        """Create the claim of a pod's extended resources, reserve it, and name it in the pod's status."""
        manifest = msgspec.to_builtins(allocation.claim)
        manifest |= {"apiVersion": RESOURCE_CLAIMS.api_version, "kind": "ResourceClaim"}
        create = ClaimWrite("create", "POST", manifest)
        async with self._writer.locked(use.key) as locked:
            use.written |= turn.is_wanted()
            await self._writer.update(locked, turn, lambda claim: None if claim else create)
        # The cache learns what became of an allocation only of a claim that the watch has shown.
        deadline = time.monotonic() + _WATCH_LAG_SECONDS
        if not await _poll(lambda: use.key in self._claims.observed or not turn.is_wanted(), deadline):
            raise ClusterError(f"the watch has not shown claim {name_of(use.key)}")
        await self._reserve(use, turn)
        path = PODS.path(assumed.key)
        pod = outline(await self._writer.request(turn, "GET", path)).metadata
        status = {"resourceClaimName": use.key[1], "requestMappings": allocation.request_mappings}
        body = {
            # The version keeps a slow patch from replacing that of a later attempt.
            "metadata": {"uid": use.consumer.uid, "resourceVersion": pod.resource_version},
            "status": {"extendedResourceClaimStatus": status},
        }
        await self._writer.request(turn, "PATCH", f"{path}/status", body)

    async def _wait_for_devices(self, use: ClaimUse, turn: Turn, deadline: float) -> None:
        """Wait until the drivers report that a claim's devices meet their binding conditions."""
        if not has_binding_conditions(use.allocation):
            return

        def is_over() -> bool:
            claim = self._claims.observed.get(use.key)
            return not turn.is_wanted() or bool(claim and _meets_binding_conditions(claim, use))

        try:
            if not await _poll(is_over, deadline):
                raise ClusterError(f"device binding timeout: claim={use.key[1]}")
        except ClusterError:
            use.binding_failed = True
            raise


def _meets_binding_conditions(claim: WatchedClaim, use: ClaimUse) -> bool:
    """Return whether all of a claim's devices are ready. Raise ClusterError if one has failed."""
    if not is_same_allocation(claim.allocation, use.allocation):
        return False
    reports = {(each.driver, each.pool, each.device): each.conditions for each in claim.status.devices or ()}
    ready = True
    for result in results_of(use.allocation):
        conditions = reports.get((result.driver, result.pool, result.device)) or ()
        true = {each.type: each for each in conditions if each.status == "True"}
        for failure in filter(None, map(true.get, result.binding_failure_conditions or ())):
            raise ClusterError(
                f"device binding failed: claim={claim.metadata.name}, "
                f'reason={failure.reason}, message="{failure.message}"'
            )
        ready &= true.keys() >= set(result.binding_conditions or ())
    return ready


async def _poll(condition: Callable[[], bool], deadline: float) -> bool:
    """Wait for a condition, and return whether it came true by a time on the monotonic clock."""
    delay = _FIRST_POLL
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_POLL)
    return True
