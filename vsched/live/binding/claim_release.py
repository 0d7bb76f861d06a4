"""Takes back what was written to ResourceClaims, for Unreserve and for PostFilter of DynamicResources."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from vsched.live import logs
from vsched.live.api.claims import WatchedClaim
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.resources import PODS, Outline, key_of, name_of
from vsched.live.binding.claim_writes import (
    FIRST,
    ClaimWrite,
    ClaimWriter,
    LockedClaim,
    WriteError,
    may_have_been_made,
    patch,
    remove_finalizer,
)
from vsched.live.binding.gangs import is_begun
from vsched.live.cache.cache import AssumedPod, SchedulerCache
from vsched.live.cache.claims import ClaimUse, is_same_allocation
from vsched.objects.base import Model
from vsched.objects.pod import MadeClaim, Pod
from vsched.objects.store import Key

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 2.0
_REFUSED = 400, 403, 404, 422  # trying again would not help


class _Release(NamedTuple):
    """What is to be taken back of one claim of a pod."""

    claim: Key
    pod: Pod
    # As a `NextWrite`, but also told whether the pod has turned out to be bound, and so needs the claim.
    next_write: Callable[[WatchedClaim | None, bool], ClaimWrite | None]
    tells_pod: bool = False  # whether a failure goes to `on_failed`


class _ClaimStatus(Model, frozen=True):
    """The field of a pod's status that names the claim of its extended resources."""

    extended_resource_claim_status: MadeClaim | None = None


class _PodOnServer(Outline, frozen=True):
    """What a release needs to know of a pod."""

    status: _ClaimStatus = _ClaimStatus()


class ClaimReleaser:
    """Releases claims in the background. A later binding cycle that uses one of them waits for that."""

    def __init__(self, writer: ClaimWriter, cache: SchedulerCache, tasks: asyncio.TaskGroup) -> None:
        self._writer = writer
        self._cache = cache
        self._claims = cache.claims
        self._tasks = tasks
        self._running: Counter[Key] = Counter()  # how many releases there are of each claim
        # Called with a pod and the reason, if PostFilter's release of one of its claims fails.
        self.on_failed: Callable[[Key, str], None] = lambda key, message: None

    @property
    def running(self) -> int:
        """The number of claims that are being released."""
        return len(self._running)

    def roll_back(self, assumed: AssumedPod) -> None:
        """Take a pod that was forgotten out of its claims' consumers.

        What was allocated for it is cleared too, so that a gang which cannot start holds no devices. That
        stays for the pod's next attempt, as upstream, if the binding was sent or the pod's gang is begun.
        """
        is_committed = assumed.sent or (assumed.gang and is_begun(self._cache, assumed.gang))
        keep = is_committed and self._cache.waiting_pod(assumed.key)
        for use in assumed.claims:
            if use.assumed and use.assumed.request_mappings and use.written:
                self._start(_Release(use.key, assumed.pod, _deleting_write))
            elif use.written:
                deallocate = use.binding_failed or (use.assumed is not None and not keep)
                self._start(_Release(use.key, assumed.pod, partial(self._undoing_write, use, deallocate)))

    def deallocate(self, key: Key, pod: Pod) -> None:
        """Clear the allocation that keeps a pod from its nodes, unless the claim changes first."""
        observed = self._claims.observed.get(key)

        def next_write(claim: WatchedClaim | None, is_bound: bool) -> ClaimWrite | None:
            if not (claim and claim.allocation and observed and claim.version == observed.version):
                return None
            has_others = any(each.uid != pod.metadata.uid for each in claim.status.reserved_for or ())
            return None if is_bound or has_others or self._claims.is_used(key) else _deallocating_write(claim)

        if key not in self._running:
            self._start(_Release(key, pod, next_write, tells_pod=True))

    def delete_left_over(self, pod: Pod) -> None:
        """Delete the claims that earlier attempts made for a waiting pod's extended resources."""
        for key in self._claims.left_over(pod):
            if key not in self._running:
                self._start(_Release(key, pod, _deleting_write))

    def _undoing_write(
        self, use: ClaimUse, deallocate: bool, claim: WatchedClaim | None, is_bound: bool
    ) -> ClaimWrite | None:
        """Return the next write of a rollback, or None if it is complete."""
        if claim is None or claim.metadata.uid != use.uid:
            return None
        if claim.allocation is None:
            # This also makes a write of the allocation fail, should one still be on its way.
            return remove_finalizer(claim)
        if is_bound:
            return None
        consumers = claim.status.reserved_for or ()
        others = [each for each in consumers if each.uid != use.consumer.uid]
        is_needed = others or self._claims.is_used(use.key)
        if deallocate and not is_needed and is_same_allocation(claim.allocation, use.allocation):
            return _deallocating_write(claim)
        if len(others) < len(consumers):
            return patch("remove reservation from", claim, {"/status/reservedFor": others})
        return None

    def _start(self, release: _Release) -> None:
        self._running[release.claim] += 1
        self._tasks.create_task(self._run(release))

    async def _run(self, release: _Release) -> None:
        """Carry out a release. Give up only if a write is refused while no write's outcome is unknown."""
        key = release.claim
        delay = _FIRST_DELAY
        in_doubt = False
        async with self._writer.locked(key) as locked:
            while error := await self._try(release, locked):
                logs.warning("cannot release a claim", claim=name_of(key), error=error)
                if release.tells_pod:
                    self.on_failed(key_of(release.pod.metadata), str(error))
                cause = error.cause if isinstance(error, WriteError) else error
                in_doubt |= may_have_been_made(cause)
                assumed = self._claims.assumed.get(key)
                if cause.status in _REFUSED and not (in_doubt or (assumed and assumed.sent_on)):
                    break
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LONGEST_DELAY)
        self._running[key] -= 1
        if not self._running[key]:
            del self._running[key]

    async def _try(self, release: _Release, locked: LockedClaim) -> ClusterError | None:
        """Make a release's writes, and return the error if one fails."""
        try:
            pod = await self._read_pod(release.pod)
            is_bound = bool(pod and pod.spec.node_name)
            made = pod.status.extended_resource_claim_status if pod else None
            if pod and made and made.resource_claim_name == release.claim[1] and not is_bound:
                # The kubelet would wait for that claim, if the pod went to a node on which it needs none.
                body = {
                    "metadata": {"resourceVersion": pod.metadata.resource_version},
                    "status": {"extendedResourceClaimStatus": None},
                }
                await self._writer.request(FIRST, "PATCH", f"{PODS.path(key_of(pod.metadata))}/status", body)
            await self._writer.update(locked, FIRST, lambda claim: release.next_write(claim, is_bound))
        except ClusterError as error:
            return error
        return None

    async def _read_pod(self, pod: Pod) -> _PodOnServer | None:
        """Return a pod as the server has it, which the watch may not show yet; or None if it is gone."""
        try:
            reply = await self._writer.request(FIRST, "GET", PODS.path(key_of(pod.metadata)))
        except StatusError as error:
            if error.status != 404:
                raise
            return None
        found = msgspec.json.decode(reply, type=_PodOnServer)
        return found if found.metadata.uid == pod.metadata.uid else None


def _deallocating_write(claim: WatchedClaim) -> ClaimWrite:
    return patch("deallocate", claim, {"/status": {}})


def _deleting_write(claim: WatchedClaim | None, is_bound: bool) -> ClaimWrite | None:
    """Return the next write towards deleting a claim that was made for a pod, or None if that is done."""
    if claim is None or (claim.allocation and is_bound):
        return None
    if claim.allocation:
        return _deallocating_write(claim)
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": claim.metadata.uid}}
    delete = None if claim.metadata.deletion_timestamp else ClaimWrite("delete", "DELETE", options)
    return remove_finalizer(claim) or delete
