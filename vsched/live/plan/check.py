"""Checks a plan against the cluster as it is now, and writes nothing."""

import asyncio
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import astuple

from vsched.cluster.devices.allocation import DeviceChoice
from vsched.cluster.volumes.binding import claim_key
from vsched.live.api.claims import WatchedClaim
from vsched.live.api.resources import key_of, name_of
from vsched.live.binding.gangs import why_below_minimum
from vsched.live.cache.allocation import AllocationError
from vsched.live.cache.assumed_volumes import VolumeChoice
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.cache.filters import run_filters
from vsched.live.plan.devices import claims_held_by, planned_allocations, without_consumers
from vsched.live.plan.read import PlannedPod
from vsched.live.plan.volumes import unplanned_claims, why_choice_is_stale
from vsched.objects.fields import FieldError
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, ObjectError, Reference


class BindStatus(StrEnum):
    """What became of a pod of a plan, as `vsched bind` prints it."""

    BOUND = "bound"
    ALREADY_BOUND = "already bound"
    WOULD_BIND = "would bind"
    SKIPPED = "skipped"  # the placement no longer holds
    FAILED = "failed"  # it held, and binding it did not work


class BindResult(NamedTuple):
    """A pod's status, with the reason if there is one to give."""

    status: BindStatus
    reason: str = ""


class PlannedPreemption(NamedTuple):
    """A pod of a plan that fits only once these victims are gone."""

    preemptor: Pod
    victims: list[Pod]


class PlanChecker:
    """Runs the filters for each pod of a plan, and assumes the pods that still fit."""

    def __init__(self, sync: EngineSync, plan: list[PlannedPod]) -> None:
        self._sync = sync
        self._cache = sync.cache
        self._plan = plan
        self.after_evictions = False  # set by the caller once the victims have been told to leave
        self.results: dict[Key, BindResult] = {}
        # Each preemptor's victims, with their claims as the watch has them.
        self._hidden: list[tuple[list[Pod], dict[Key, WatchedClaim]]] = []

    async def check(self, *, may_evict: bool) -> tuple[list[AssumedPod], list[PlannedPreemption]]:
        """Fill in `results`, and return the pods that are now assumed and the preemptions that they need.

        A gang that would stay below its minimum is skipped whole.
        """
        cache = self._cache
        plan = self._plan
        while True:
            assumed_pods, preemptions = await self._check_in_order(plan, may_evict)
            short_gangs = self._gangs_below_minimum(assumed_pods)
            while self._hidden:
                self._unhide()
            if not short_gangs:
                return assumed_pods, preemptions
            skipped = {key for gang in short_gangs for key in cache.pods_by_gang[gang]}
            for assumed in assumed_pods:
                if assumed.gang in short_gangs:
                    self.results[assumed.key] = BindResult(BindStatus.SKIPPED, short_gangs[assumed.gang])
                    skipped.add(assumed.key)
            # Other pods may have counted on these pods or on their victims, so the rest are checked again.
            plan = [planned for planned in plan if planned.key not in skipped]
            for assumed in assumed_pods:
                cache.forget(assumed)

    def _gangs_below_minimum(self, assumed_pods: list[AssumedPod]) -> dict[Reference, str]:
        """Return those of these pods' gangs that have too few members, each with its message."""
        short_gangs = {}
        for gang in {assumed.gang for assumed in assumed_pods}:
            if gang and (problem := why_below_minimum(self._cache, gang)):
                short_gangs[gang] = problem
        return short_gangs

    async def _check_in_order(
        self, plan: list[PlannedPod], may_evict: bool
    ) -> tuple[list[AssumedPod], list[PlannedPreemption]]:
        """Check each pod with the earlier ones assumed, and with their victims hidden. Those stay hidden."""
        assumed_pods: list[AssumedPod] = []
        preemptions: list[PlannedPreemption] = []
        for planned in plan:
            if not preemptions:
                await asyncio.sleep(0)  # lets the watches run, which they must not while victims are hidden
            if result := self._result_if_not_waiting(planned):
                self.results[planned.key] = result
                continue
            assumed, victims = self._try_with_victims(planned, may_evict)
            if isinstance(assumed, str):
                self.results[planned.key] = BindResult(BindStatus.SKIPPED, assumed)
                continue
            assumed_pods.append(assumed)
            if victims:
                preemptions.append(PlannedPreemption(assumed.pod, victims))
            cost = f"evicting {_names(victims)}" if victims else ""
            self.results[planned.key] = BindResult(BindStatus.WOULD_BIND, cost)
        return assumed_pods, preemptions

    def _result_if_not_waiting(self, planned: PlannedPod) -> BindResult | None:
        """Return the result for a pod that is gone, bound or not for these profiles, or None if it waits."""
        pod = self._cache.store[Pod].get(planned.key)
        if pod is None:
            return BindResult(BindStatus.SKIPPED, "the pod is gone, or has finished")
        if planned.uid not in (None, pod.metadata.uid):
            return BindResult(BindStatus.SKIPPED, "another pod has its name now")
        if pod.spec.node_name == planned.node:
            return BindResult(BindStatus.ALREADY_BOUND)
        if pod.spec.node_name:
            return BindResult(BindStatus.SKIPPED, f"it is on node {pod.spec.node_name}")
        if pod.metadata.deletion_timestamp:
            return BindResult(BindStatus.SKIPPED, "it is being deleted")
        if not self._cache.waiting_pod(planned.key):
            problem = f"no profile has the schedulerName {pod.spec.scheduler_name}"
            return BindResult(BindStatus.SKIPPED, problem)
        return None

    def _try_with_victims(self, planned: PlannedPod, may_evict: bool) -> tuple[AssumedPod | str, list[Pod]]:
        """Try to assume a pod beside its victims, and failing that in their place.

        Return the assumed pod or why it does not fit, and the victims that it needs, which stay hidden.
        """
        victims = self._remaining_victims(planned)
        beside_victims = self._try_assume(planned)
        if isinstance(beside_victims, AssumedPod) or not victims:
            return beside_victims, []
        self._hide(victims)
        without_victims = self._try_assume(planned)
        if isinstance(without_victims, AssumedPod) and may_evict:
            return without_victims, victims
        if isinstance(without_victims, str):
            self._unhide()
            return beside_victims, []
        self._cache.forget(without_victims)
        self._unhide()
        remedy = "they have not left" if self.after_evictions else "pass --evict"
        return f"it needs the room of {_names(victims)}: {remedy}", []

    def _remaining_victims(self, planned: PlannedPod) -> list[Pod]:
        """Return the planned victims that are still the same pods, on that node, and of lower priority."""
        pods = self._cache.store[Pod]
        found = []
        for full_name, uid in zip(planned.victims, planned.victim_uids, strict=True):
            namespace, _, name = full_name.partition("/")
            victim = pods.get((namespace, name))
            if victim and uid in (None, victim.metadata.uid) and victim.spec.node_name == planned.node:
                found.append(victim)
        priority = pods[planned.key].spec.priority or 0
        return [victim for victim in found if (victim.spec.priority or 0) < priority]

    def _hide(self, victims: list[Pod]) -> None:
        """Have the cache, and so the engine, count victims as gone and their claims as released."""
        claims = claims_held_by(self._cache, victims)
        self._hidden.append((victims, claims))
        for key, claim in claims.items():
            self._cache.claims.observe(key, without_consumers(claim, victims))
        for victim in victims:
            del self._cache.store[Pod][key_of(victim.metadata)]
        self._cache.mark_pods_stale(key_of(victim.metadata) for victim in victims)

    def _unhide(self) -> None:
        """Undo the last `_hide`."""
        victims, claims = self._hidden.pop()
        for key, claim in claims.items():
            self._cache.claims.observe(key, claim)
        for victim in victims:
            self._cache.store[Pod][key_of(victim.metadata)] = victim
        self._cache.mark_pods_stale(key_of(victim.metadata) for victim in victims)

    def _try_assume(self, planned: PlannedPod) -> AssumedPod | str:
        """Assume a pod on its planned node with its volumes and devices, or return why it does not fit."""
        cache = self._cache
        key = planned.key
        node = planned.node or ""
        used_claims = {claim_key(key, volume) for volume in cache.store[Pod][key].spec.volumes or ()}
        choices = [VolumeChoice((planned.namespace, each.claim), each.volume) for each in planned.volumes]
        for choice in choices:
            if choice.claim not in used_claims:
                return f"it does not use claim {choice.claim[1]}"
            if problem := why_choice_is_stale(cache.store, choice, node):
                return problem
        if ("", node) not in cache.store[Node]:
            return f"node {node} is gone"
        devices = [DeviceChoice(*astuple(each)) for each in planned.devices]
        try:
            allocations = planned_allocations(self._sync, key, node, devices)
        except (AllocationError, FieldError, ObjectError) as error:
            return str(error)
        claims = cache.store[PersistentVolumeClaim]
        unbound = [choice for choice in choices if not claims[choice.claim].spec.volume_name]
        # The pod is assumed first, so that the filters see the plan's volumes and choose no others.
        assumed = cache.assume(key, node, unbound)
        with cache.treated_as_waiting(assumed):
            reasons = self._why_not_fit(assumed)
        if not reasons:
            cache.assume_devices(assumed, allocations)
            return assumed
        cache.forget(assumed)
        return ", ".join(reasons)

    def _why_not_fit(self, assumed: AssumedPod) -> list[str]:
        """Return the filters' reasons against a pod's node, or else the claims that the plan leaves out."""
        sync = self._sync
        sync.catch_up()
        if reasons := run_filters(sync, assumed.key, sync.rows_to_schedule([assumed.key]), assumed.node):
            return reasons
        unplanned = unplanned_claims(sync, assumed.key, assumed.volume_choices)
        return [f"the plan has no volume for claim {name}" for _, name in unplanned]


def _names(pods: list[Pod]) -> str:
    return ", ".join(name_of(key_of(pod.metadata)) for pod in pods)
