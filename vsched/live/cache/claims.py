"""Holds the ResourceClaims as the watch shows them, and as they will be once vsched's writes are made.

An *assumed allocation* holds its devices while an assumed pod uses it, and while a write of it may have been
made that the watch has not shown. Every such write names the version of the claim that it applies to. So once
the watch shows a later version, the write is either in that, or can never be made.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from vsched.live.api.claims import EXTENDED_RESOURCE_CLAIM, UnreadableClaim, WatchedClaim
from vsched.live.api.resources import Resource, age_order, name_of
from vsched.live.cache.index import KeyIndex
from vsched.live.cache.pools import PoolName
from vsched.objects.pod import Pod
from vsched.objects.resource_claims import (
    Allocation,
    Consumer,
    DeviceResult,
    ResourceClaim,
    ResourceClaimStatus,
)
from vsched.objects.store import Key


@dataclass(eq=False, slots=True)
class AssumedAllocation:
    """The devices that vsched has chosen for a claim."""

    key: Key
    claim: ResourceClaim  # without them; it has no UID if vsched is to create it
    allocation: Allocation
    manifest: dict[str, Any]  # the whole `status.allocation` to write
    # Only for the claim of a pod's extended resources: the request that serves each of a container's.
    request_mappings: list[dict[str, str]] | None = None
    sent_on: str | None = None  # the version that a write of it named, until the watch shows a later one


@dataclass(eq=False, slots=True)
class ClaimUse:
    """An assumed pod's use of one claim."""

    key: Key
    uid: str | None  # None if vsched is to create the claim
    consumer: Consumer
    allocation: Allocation  # with which the pod's node was chosen
    assumed: AssumedAllocation | None  # None if the watch had shown that allocation
    written: bool = False  # whether the writes for this pod have begun
    binding_failed: bool = False  # a device's binding conditions were not met


def claims_of(key: Key, pod: Pod) -> dict[str, Key]:
    """Return the claims that a pod names or that were made for it, by the pod's own name for each."""
    statuses = (pod.status and pod.status.resource_claim_statuses) or ()
    made = {each.name: each.resource_claim_name for each in statuses}
    return {
        entry.name: (key[0], name)
        for entry in pod.spec.resource_claims or ()
        if (name := entry.resource_claim_name or made.get(entry.name))
    }


def results_of(allocation: Allocation | None) -> tuple[DeviceResult, ...]:
    """Return the devices of an allocation, if there is one."""
    return (allocation and allocation.devices.results) or ()


def has_binding_conditions(allocation: Allocation) -> bool:
    """Return whether a pod must wait for a driver to get any of an allocation's devices ready."""
    return any(each.binding_conditions for each in results_of(allocation))


def is_same_allocation(one: Allocation | None, other: Allocation) -> bool:
    """Return whether two allocations are one, though the API server may have rewritten its quantities."""

    def devices(allocation: Allocation) -> list[DeviceResult]:
        return [replace(each, consumed_capacity=None) for each in results_of(allocation)]

    return one is not None and one.node_selector == other.node_selector and devices(one) == devices(other)


class ClaimCache:
    """Lays vsched's allocations and reservations over the watched claims.

    `publish` gets each claim as the engine is to see it, or None once it is gone. `requeue` gets each assumed
    pod whose claims are no longer as they were when its node was chosen.
    """

    def __init__(
        self, publish: Callable[[Key, ResourceClaim | None], None], requeue: Callable[[Key], object]
    ) -> None:
        self._publish = publish
        self._requeue = requeue
        self.observed: dict[Key, WatchedClaim] = {}
        self.assumed: dict[Key, AssumedAllocation] = {}
        self.unwatched: dict[Resource, str] = {}  # why each kind of devices cannot be watched, if any
        self._uses: dict[Key, dict[Key, ClaimUse]] = {}  # by claim, and then by pod
        self._assumed_by_pool = KeyIndex[PoolName]()
        self._extended_by_owner = KeyIndex[str]()  # the claims for extended resources, by their pods' UIDs

    @property
    def why_no_allocation(self) -> str | None:
        """Why no claim may be allocated now, or None if they may."""
        if not self.unwatched:
            return None
        return f"vsched cannot allocate devices: {next(iter(self.unwatched.values()))}"

    def why_pod_waits(self, key: Key, pod: Pod) -> str | None:
        """Return why the state of its claims keeps a pod from being decided, or None if it does not."""
        if pod.spec.resource_claims:
            if problem := self.why_no_allocation:
                return problem
            for claim_key in claims_of(key, pod).values():
                if isinstance(claim := self.observed.get(claim_key), UnreadableClaim):
                    return f"vsched cannot read ResourceClaim {name_of(claim_key)}: {claim.problem}"
        if left_over := self.left_over(pod):
            return f"waiting for ResourceClaim {name_of(left_over[0])} of an earlier attempt to be deleted"
        return None

    def left_over(self, pod: Pod) -> list[Key]:
        """Return the claims that earlier attempts made for a waiting pod's extended resources."""
        return sorted(self._extended_by_owner[pod.metadata.uid or ""])

    def is_used(self, key: Key) -> bool:
        """Return whether an assumed pod uses a claim."""
        return key in self._uses

    def observe(self, key: Key, claim: WatchedClaim | None) -> None:
        """Take in a claim's new version from the watch, or None for its deletion."""
        old = self.observed.pop(key, None)
        if old:
            self._extended_by_owner.update(_extended_owner(old), key, present=False)
        if claim:
            self.observed[key] = claim
            self._extended_by_owner.update(_extended_owner(claim), key, present=True)
        assumed = self.assumed.get(key)
        if assumed and old and (claim is None or claim.metadata.uid != old.metadata.uid):
            self._drop(assumed)
        self.refresh(key)
        known = assumed.allocation if assumed else (old.allocation if old else None)
        if claim and claim.allocation and not is_same_allocation(known, claim.allocation):
            self._yield_devices(claim.allocation)

    def assume(self, key: Key, pod: Pod, allocations: list[AssumedAllocation]) -> list[ClaimUse]:
        """Count a pod as a consumer of its claims, of which these allocations are for those that had none."""
        for new in allocations:
            self.assumed[new.key] = new
            self._index(new, present=True)
        consumer = Consumer(resource="pods", name=key[1], uid=pod.metadata.uid)
        uses = []
        for claim_key in dict.fromkeys([*claims_of(key, pod).values(), *(each.key for each in allocations)]):
            assumed = self.assumed.get(claim_key)
            claim = assumed.claim if assumed else self.observed[claim_key]
            allocation = assumed.allocation if assumed else claim.allocation
            assert allocation is not None
            uses.append(ClaimUse(claim_key, claim.metadata.uid, consumer, allocation, assumed))
            self._uses.setdefault(claim_key, {})[key] = uses[-1]
            self._publish(claim_key, self._as_assumed(claim_key))
        return uses

    def end_uses(self, key: Key, uses: list[ClaimUse]) -> None:
        """Undo `assume` for a pod that is forgotten, or is seen to be bound."""
        for use in uses:
            del self._uses[use.key][key]
            if not self._uses[use.key]:
                del self._uses[use.key]
            self._end_if_settled(use.key)
            self._publish(use.key, self._as_assumed(use.key))

    def refresh(self, key: Key) -> None:
        """Publish a claim anew, and requeue the assumed pods that can no longer use it."""
        self._end_if_settled(key)
        claim = self._as_assumed(key)
        self._publish(key, claim)
        for pod, use in list(self._uses.get(key, {}).items()):
            if not (claim and _is_usable(claim, use)):
                self._requeue(pod)

    def requeue_unsent(self, pool: PoolName | None = None) -> None:
        """Have the allocations that were not sent decided again: all, or those with devices of a pool."""
        self._requeue_users(self._assumed_by_pool[pool] if pool else self.assumed)

    def _yield_devices(self, allocation: Allocation) -> None:
        """Give up the unsent allocations that share a device with one that another process has made."""
        taken = {(each.driver, each.pool, each.device) for each in results_of(allocation)}
        self._requeue_users(
            key
            for pool in {(driver, pool) for driver, pool, _ in taken}
            for key in self._assumed_by_pool[pool]
            for each in results_of(self.assumed[key].allocation)
            if (each.driver, each.pool, each.device) in taken
        )

    def _requeue_users(self, claims: Iterable[Key]) -> None:
        """Requeue the pods that use those of these claims' assumed allocations that were not sent."""
        unsent = [key for key in claims if not self.assumed[key].sent_on]
        for pod in sorted({pod for key in unsent for pod in self._uses.get(key, ())}):
            self._requeue(pod)

    def _end_if_settled(self, key: Key) -> None:
        """Drop a claim's assumed allocation if the watch has overtaken it, or if nothing needs it."""
        assumed = self.assumed.get(key)
        if assumed is None:
            return
        claim = self.observed.get(key)
        if claim and assumed.sent_on and age_order(claim.version) > age_order(assumed.sent_on):
            assumed.sent_on = None
        if not assumed.sent_on and ((claim and claim.allocation) or not self.is_used(key)):
            self._drop(assumed)

    def _drop(self, assumed: AssumedAllocation) -> None:
        del self.assumed[assumed.key]
        self._index(assumed, present=False)

    def _index(self, assumed: AssumedAllocation, *, present: bool) -> None:
        for each in results_of(assumed.allocation):
            self._assumed_by_pool.update((each.driver, each.pool), assumed.key, present=present)

    def _as_assumed(self, key: Key) -> ResourceClaim | None:
        """Return a claim with its assumed allocation and consumers, or None if it does not exist."""
        assumed = self.assumed.get(key)
        claim: ResourceClaim | None = self.observed.get(key) or (assumed.claim if assumed else None)
        if claim is None:
            return None
        allocation = assumed.allocation if assumed else claim.allocation
        if allocation is None:
            return ResourceClaim(metadata=claim.metadata, spec=claim.spec)
        consumers = {each.uid: each for each in (claim.status and claim.status.reserved_for) or ()}
        consumers |= {use.consumer.uid: use.consumer for use in self._uses.get(key, {}).values()}
        # They are sorted, so that the order in which the writes arrive changes nothing.
        status = ResourceClaimStatus(
            allocation, tuple(map(consumers.__getitem__, sorted(consumers, key=str)))
        )
        return ResourceClaim(metadata=claim.metadata, spec=claim.spec, status=status)


def _is_usable(claim: ResourceClaim, use: ClaimUse) -> bool:
    """Return whether a claim is still the one, with the devices, that a pod's node was chosen for."""
    return (
        use.uid in (None, claim.metadata.uid)
        and claim.metadata.deletion_timestamp is None
        and (claim.allocation is use.allocation or is_same_allocation(claim.allocation, use.allocation))
    )


def _extended_owner(claim: ResourceClaim) -> str | None:
    """Return the UID of the pod for whose extended resources a scheduler made a claim, or None."""
    owner = claim.metadata.controller
    return owner.uid if owner and claim.metadata.annotation(EXTENDED_RESOURCE_CLAIM) == "true" else None
