"""Checks a plan against the cluster as it is now. It writes nothing."""

import asyncio
from enum import StrEnum
from typing import NamedTuple

from vsched.cluster.volumes import claim_key
from vsched.live.api.resources import key_of, name_of
from vsched.live.binding.gangs import shortfall
from vsched.live.cache.assumed_volumes import Choice, staleness
from vsched.live.cache.cache import Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.live.decisions import objections, unplanned_claims
from vsched.live.plan.read import Placement
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key


class Fate(StrEnum):
    BOUND = "bound"
    ALREADY_BOUND = "already bound"
    WOULD_BIND = "would bind"
    SKIPPED = "skipped"
    FAILED = "failed"


class Verdict(NamedTuple):
    fate: Fate
    reason: str = ""


class Preemption(NamedTuple):
    preemptor: Pod
    victims: list[Pod]


class Review:
    def __init__(self, mirror: Mirror, plan: list[Placement]) -> None:
        self._mirror, self._cache, self._plan = mirror, mirror.cache, plan
        self.evicted = False  # whether the victims have been told to leave
        self.verdicts: dict[Key, Verdict] = {}

    async def run(self, evicts: bool) -> tuple[list[Reservation], list[Preemption]]:
        """Check each placement on top of the earlier ones, and reserve its room if it holds."""
        cache, plan = self._cache, self._plan
        while True:
            reservations, preemptions = await self._check(plan, evicts)
            gangs = {each.gang for each in reservations}
            short = {gang: problem for gang in gangs if gang and (problem := shortfall(cache, gang))}
            if not short:
                return reservations, preemptions
            # Others may have counted on these pods or on their victims, so the rest are checked again.
            dropped = {each.key: short[each.gang] for each in reservations if each.gang in short}
            self.verdicts |= {key: Verdict(Fate.SKIPPED, problem) for key, problem in dropped.items()}
            members = {key for gang in short for key in cache.members[gang]}
            plan = [each for each in plan if each.key not in members and each.key not in dropped]
            for reservation in reservations:
                cache.release(reservation)

    async def _check(self, plan: list[Placement], evicts: bool) -> tuple[list[Reservation], list[Preemption]]:
        cache, reservations, preemptions = self._cache, [], list[Preemption]()
        for each in plan:
            if not preemptions:
                await asyncio.sleep(0)  # for the watches, which must not run while victims are hidden
            if verdict := self._settled(each):
                self.verdicts[each.key] = verdict
                continue
            victims, checked = self._victims(each), self._reserve(each)
            if isinstance(checked, str) and victims:
                self._hide(victims)
                freed = self._reserve(each)
                if isinstance(freed, Reservation) and evicts:
                    preemptions.append(Preemption(freed.pod, victims))
                    checked = freed
                else:
                    self._show(victims)
                    if isinstance(freed, Reservation):
                        cache.release(freed)
                        remedy = "they have not left" if self.evicted else "pass --evict"
                        checked = f"it needs the room of {_names(victims)}: {remedy}"
            else:
                victims = []
            if isinstance(checked, str):
                self.verdicts[each.key] = Verdict(Fate.SKIPPED, checked)
            else:
                reservations.append(checked)
                cost = f"evicting {_names(victims)}" if victims else ""
                self.verdicts[each.key] = Verdict(Fate.WOULD_BIND, cost)
        for preemption in preemptions:
            self._show(preemption.victims)
        return reservations, preemptions

    def _settled(self, placement: Placement) -> Verdict | None:
        """The verdict on a pod that is not waiting."""
        pod = self._cache.store[Pod].get(placement.key)
        if pod is None:
            return Verdict(Fate.SKIPPED, "the pod is gone, or has finished")
        if placement.uid not in (None, pod.metadata.uid):
            return Verdict(Fate.SKIPPED, "another pod has its name now")
        if pod.spec.node_name == placement.node:
            return Verdict(Fate.ALREADY_BOUND)
        if pod.spec.node_name:
            return Verdict(Fate.SKIPPED, f"it is on node {pod.spec.node_name}")
        if pod.metadata.deletion_timestamp:
            return Verdict(Fate.SKIPPED, "it is being deleted")
        if not self._cache.waiting(placement.key):
            return Verdict(Fate.SKIPPED, f"no profile has the schedulerName {pod.spec.scheduler_name}")
        return None

    def _victims(self, placement: Placement) -> list[Pod]:
        """Those of the plan that are still the same pods, on the same node, and of lower priority."""
        pods, found = self._cache.store[Pod], []
        for name, uid in zip(placement.victims, placement.victim_uids, strict=True):
            namespace, _, name = name.partition("/")
            victim = pods.get((namespace, name))
            if victim and uid in (None, victim.metadata.uid) and victim.spec.node_name == placement.node:
                found.append(victim)
        priority = pods[placement.key].spec.priority or 0
        return [victim for victim in found if (victim.spec.priority or 0) < priority]

    def _hide(self, victims: list[Pod]) -> None:
        for victim in victims:
            del self._cache.store[Pod][key_of(victim.metadata)]
        self._cache.touch_pods(key_of(victim.metadata) for victim in victims)

    def _show(self, victims: list[Pod]) -> None:
        for victim in victims:
            self._cache.store[Pod][key_of(victim.metadata)] = victim
        self._cache.touch_pods(key_of(victim.metadata) for victim in victims)

    def _reserve(self, placement: Placement) -> Reservation | str:
        """Its reservation, or why it cannot have one."""
        cache, key, node = self._cache, placement.key, placement.node or ""
        used = {claim_key(key, volume) for volume in cache.store[Pod][key].spec.volumes or ()}
        choices = [Choice((placement.namespace, each.claim), each.volume) for each in placement.volumes]
        for choice in choices:
            if choice.claim not in used:
                return f"it does not use claim {choice.claim[1]}"
            if problem := staleness(cache.store, choice, node):
                return problem
        claims = cache.store[PersistentVolumeClaim]
        reservation = cache.reserve(
            key, node, [each for each in choices if not claims[each.claim].spec.volume_name]
        )
        with cache.lifted(reservation):
            reasons = objections(self._mirror, key, node) or [
                f"the plan has no volume for claim {name}"
                for _, name in unplanned_claims(self._mirror, key, reservation.claims)
            ]
        if not reasons:
            return reservation
        cache.release(reservation)
        return ", ".join(reasons)


def _names(pods: list[Pod]) -> str:
    return ", ".join(name_of(key_of(pod.metadata)) for pod in pods)
