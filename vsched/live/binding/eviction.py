"""Removes the victims of preemption."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from prometheus_client import Histogram

from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.events import Events
from vsched.live.api.resources import PODS, key_of, name_of
from vsched.live.cache.cache import Cache
from vsched.live.cache.engine_sync import PREEMPTED
from vsched.objects.pod import Pod
from vsched.objects.store import Key

_IN_FLIGHT = 16


class Evictions:
    """A victim is condemned in the cache from the decision until it is gone or spared."""

    def __init__(
        self,
        client: Client,
        cache: Cache,
        events: Events,
        victims: Histogram,
        tasks: asyncio.TaskGroup,
        on_failed: Callable[[Key, str], None],
        *,
        dry_run: bool,
    ) -> None:
        self._client, self._cache, self._events, self._victims = client, cache, events, victims
        self._tasks, self._on_failed, self._dry_run = tasks, on_failed, dry_run
        self._evicting = asyncio.Semaphore(_IN_FLIGHT)
        self.stopped = False

    def preempt(self, key: Key, victims: list[Key]) -> bool:
        """Whether any of the victims was not on its way out already."""
        cache, pods = self._cache, self._cache.store[Pod]
        # A pod that only holds a reservation need not be deleted.
        withdrawn = set(filter(cache.withdraw, victims))
        staying = [
            each
            for each in victims
            if (pods[each].spec.node_name or each in cache.reservations)
            and not (each in cache.condemned or pods[each].metadata.deletion_timestamp)
        ]
        if staying:
            node = pods[staying[0]].spec.node_name or cache.reservations[staying[0]].node
            cache.condemned.update(staying)
            for gang in cache.gangs_of(staying):
                cache.on_gang(gang)
            self._victims.observe(len(staying))
            verb = "would preempt" if self._dry_run else "preempting"
            logs.info(verb, pod=name_of(key), node=node, victims=list(map(name_of, staying)))
            if not self._dry_run:
                self._tasks.create_task(self._evict(pods[key], [pods[each] for each in staying], node))
        return bool(withdrawn or staying)

    async def _evict(self, preemptor: Pod, victims: list[Pod], node: str) -> None:
        cache, key = self._cache, key_of(preemptor.metadata)
        async with self._evicting:
            try:
                # Once the preemptor is gone or has found room, the rest are spared.
                while victims and cache.nominations.get(key) == node and not self.stopped:
                    if await evict(self._client, victims[0], preemptor.spec.scheduler_name or ""):
                        self._events.preempted(victims[0], preemptor, node)
                    del victims[0]
            except ClusterError as error:
                logs.warning("cannot preempt", pod=name_of(key), node=node, error=error)
                cache.nominations.pop(key, None)
                self._on_failed(key, f"preemption: {error}")
        if spared := [key_of(victim.metadata) for victim in victims]:
            cache.condemned.difference_update(spared)
            cache.touch_pods([key, *spared])
            cache.hopeful = True


async def evict(client: Client, victim: Pod, scheduler: str) -> bool:
    """Mark it and delete it, as upstream does. False if it was gone already. Raises ClusterError."""
    path, uid = PODS.path(key_of(victim.metadata)), victim.metadata.uid
    condition = {
        "type": PREEMPTED.type,
        "status": PREEMPTED.status,
        "reason": PREEMPTED.reason,
        "message": f"{scheduler}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": datetime.now(UTC).replace(microsecond=0),
        "observedGeneration": getattr(victim.metadata, "generation", None),
    }
    # The UID keeps both requests from another pod of the same name.
    mark = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}}
    try:
        await client.request("PATCH", f"{path}/status", mark)
        await client.request("DELETE", path, options)
    except StatusError as error:
        if error.status == 404 or (error.status in (409, 422) and "uid" in str(error).lower()):
            return False
        raise
    return True
