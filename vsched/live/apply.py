"""Applies a plan to the cluster as it is now."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from vsched.cluster.volumes import claim_key, claimant
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.live import logs
from vsched.live.binder import Binder
from vsched.live.cache import Cache, Reservation
from vsched.live.client import Client
from vsched.live.decisions import objections, unplanned_claims
from vsched.live.errors import ClusterError
from vsched.live.events import Events
from vsched.live.eviction import evict
from vsched.live.gangs import shortfall
from vsched.live.informer import follow
from vsched.live.mirror import Mirror
from vsched.live.plan import Placement
from vsched.live.resources import key_of, name_of
from vsched.live.tasks import background
from vsched.live.volumes import Choice
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key
from vsched.plugins.volumebinding import SELECTED_NODE, is_available

_POLL_SECONDS = 0.05


class Fate(StrEnum):
    BOUND = "bound"
    ALREADY_BOUND = "already bound"
    WOULD_BIND = "would bind"
    SKIPPED = "skipped"
    FAILED = "failed"


class Verdict(NamedTuple):
    fate: Fate
    reason: str = ""


class _Preemption(NamedTuple):
    preemptor: Pod
    victims: list[Pod]


async def apply_plan(
    client: Client,
    plan: list[Placement],
    config: Config | None,
    *,
    evicts: bool,
    dry_run: bool,
    seconds: float,
) -> dict[Key, Verdict]:
    """Without a configuration, each pod is checked by the default profile, whatever its schedulerName."""
    names: set[str] = set()
    cache = Cache(names, whole=bool(config and config.extended))
    async with background() as tasks:
        await follow(client, cache, tasks)
        if config is None:
            pods = filter(None, (cache.store[Pod].get(each.key) for each in plan))
            wanted = {"default-scheduler", *(pod.spec.scheduler_name or "" for pod in pods)}
            (profile,) = default_config().profiles
            config = Config(tuple(replace(profile, scheduler_name=name) for name in sorted(wanted)))
        names.update(profile.scheduler_name for profile in config.profiles)
        run = _Run(client, Mirror(cache, config), plan, tasks)
        if dry_run:
            await run.review(evicts)
            return run.verdicts
        client.writable_until = math.inf
        reservations, preemptions = await run.review(evicts)
        if preemptions:
            # The room exists only on paper so far, so all is checked again once the victims have left.
            for reservation in reservations:
                cache.release(reservation)
            await run.evict(preemptions, seconds)
            reservations, _ = await run.review(False)
        await run.bind(reservations, seconds)
    return run.verdicts


class _Run:
    def __init__(
        self, client: Client, mirror: Mirror, plan: list[Placement], tasks: asyncio.TaskGroup
    ) -> None:
        self._client, self._mirror, self._cache, self._plan = client, mirror, mirror.cache, plan
        self._binder = Binder(client, mirror, tasks, self._bound, self._failed)
        self._events = Events(client, tasks, self._binder.idle)
        self._evicted = False
        self.verdicts: dict[Key, Verdict] = {}

    async def review(self, evicts: bool) -> tuple[list[Reservation], list[_Preemption]]:
        """Check each placement on top of the earlier ones, and reserve its room if it holds."""
        cache, plan = self._cache, self._plan
        while True:
            reservations, preemptions = await self._review(plan, evicts)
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

    async def _review(
        self, plan: list[Placement], evicts: bool
    ) -> tuple[list[Reservation], list[_Preemption]]:
        cache, reservations, preemptions = self._cache, [], list[_Preemption]()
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
                    preemptions.append(_Preemption(freed.pod, victims))
                    checked = freed
                else:
                    self._show(victims)
                    if isinstance(freed, Reservation):
                        cache.release(freed)
                        remedy = "they have not left" if self._evicted else "pass --evict"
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

    async def evict(self, preemptions: list[_Preemption], seconds: float) -> None:
        self._evicted, leaving = True, []
        for preemptor, victims in preemptions:
            for victim in victims:
                name, node = name_of(key_of(victim.metadata)), victim.spec.node_name or ""
                try:
                    staying = victim.metadata.deletion_timestamp is None
                    if staying and await evict(self._client, victim, preemptor.spec.scheduler_name or ""):
                        logs.info("evicted", pod=name, node=node)
                        self._events.preempted(victim, preemptor, node)
                except ClusterError as error:
                    logs.warning("cannot evict", pod=name, error=error)
                    break
                leaving.append(victim)
        deadline, pods = time.monotonic() + seconds, self._cache.store[Pod]
        while leaving and time.monotonic() < deadline:
            now = pods.get(key_of(leaving[-1].metadata))
            if now and now.metadata.uid == leaving[-1].metadata.uid:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                leaving.pop()

    async def bind(self, reservations: list[Reservation], seconds: float) -> None:
        binder, progressed, left = self._binder, time.monotonic(), 0
        for reservation in reservations:
            self.verdicts[reservation.key] = Verdict(Fate.SKIPPED, "it or its node changed during the run")
            if self._cache.holds(reservation):
                self._submit(reservation)
        while busy := binder.preparing + binder.unsent + binder.finishing:
            if busy != left:
                progressed, left = time.monotonic(), busy
            elif time.monotonic() > progressed + seconds:
                break
            await asyncio.sleep(_POLL_SECONDS)
        for reservation in filter(self._cache.holds, reservations):
            if self.verdicts[reservation.key].fate is Fate.SKIPPED:
                awaited = self._awaited(reservation)
                self.verdicts[reservation.key] = Verdict(Fate.FAILED, f"timed out waiting for {awaited}")
        if binder.extensions:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(binder.stop(), seconds)
        await self._events.flush(seconds if binder.idle.is_set() else 0)

    def _submit(self, reservation: Reservation) -> None:
        try:
            if self._binder.extensions:
                self._binder.extensions.reserve(reservation)
        except ClusterError as error:
            self._cache.release(reservation)
            self._failed(reservation, str(error))
        else:
            self._binder.submit(reservation)

    def _awaited(self, reservation: Reservation) -> str:
        if reservation.sent:
            return "the API server"
        if reservation.claims:
            return "its volumes"
        return "its gang" if reservation.gang else "a plugin" if self._binder.extensions else "the API server"

    def _bound(self, reservation: Reservation) -> None:
        self.verdicts[reservation.key] = Verdict(Fate.BOUND)
        self._events.scheduled(reservation.pod, reservation.node)

    def _failed(self, reservation: Reservation, message: str) -> None:
        self.verdicts[reservation.key] = Verdict(Fate.FAILED, message)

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
            if problem := self._stale(choice, node):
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

    def _stale(self, choice: Choice, node: str) -> str | None:
        store = self._cache.store
        claim, volume = (
            store[PersistentVolumeClaim].get(choice.claim),
            store.get(PersistentVolume, choice.volume),
        )
        if claim is None:
            return f"claim {choice.claim[1]} is gone"
        if claim.spec.volume_name:
            return None
        if claim.metadata.annotation(SELECTED_NODE) not in (None, None if choice.volume else node):
            return f"claim {choice.claim[1]} is being provisioned otherwise"
        if choice.volume is None or (volume and is_available(volume)):
            return None
        reference = volume.spec.claim_ref if volume and claimant(volume) == choice.claim else None
        if reference and reference.uid in (None, claim.metadata.uid):
            return None
        return f"volume {choice.volume} is no longer available"


def _names(pods: list[Pod]) -> str:
    return ", ".join(name_of(key_of(pod.metadata)) for pod in pods)
