"""Deletes the victims of preemption."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from prometheus_client import Histogram

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.events import EventRecorder
from vsched.live.api.resources import PODS, key_of, name_of
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.engine_sync import PREEMPTED
from vsched.objects.pod import Pod
from vsched.objects.store import Key

_CONCURRENT_PREEMPTIONS = 16


class Evictor:
    """Carries out preemptions in the background. If one fails, `on_failed` gets the preemptor and why.

    A victim is in the cache's `victims` from the decision until it is gone or spared.
    """

    def __init__(
        self,
        client: ApiClient,
        cache: SchedulerCache,
        events: EventRecorder,
        victims_metric: Histogram,
        tasks: asyncio.TaskGroup,
        on_failed: Callable[[Key, str], None],
        *,
        dry_run: bool,
    ) -> None:
        self._client = client
        self._cache = cache
        self._events = events
        self._victims_metric = victims_metric
        self._tasks = tasks
        self._on_failed = on_failed
        self._dry_run = dry_run
        self._concurrency = asyncio.Semaphore(_CONCURRENT_PREEMPTIONS)
        self._stopping = False

    def stop(self) -> None:
        """Delete no more victims."""
        self._stopping = True

    def preempt(self, preemptor: Key, victims: list[Key]) -> bool:
        """Start to remove a preemptor's victims. Return False if all of them were leaving already."""
        cache = self._cache
        pods = cache.store[Pod]
        # A victim whose binding has not been sent need not be deleted.
        requeued = [key for key in victims if cache.requeue_if_unsent(key)]
        to_delete = [key for key in victims if self._stays_on_node(key)]
        if to_delete:
            first = to_delete[0]
            node = pods[first].spec.node_name or cache.assumed_pods[first].node
            cache.victims.update(to_delete)
            for gang in cache.gangs_of(to_delete):
                cache.on_gang_changed(gang)
            self._victims_metric.observe(len(to_delete))
            verb = "would preempt" if self._dry_run else "preempting"
            logs.info(verb, pod=name_of(preemptor), node=node, victims=list(map(name_of, to_delete)))
            if not self._dry_run:
                self._tasks.create_task(self._evict(pods[preemptor], [pods[key] for key in to_delete], node))
        return bool(requeued or to_delete)

    def _stays_on_node(self, key: Key) -> bool:
        """Return whether a pod is bound or assumed, and is neither terminating nor a victim already."""
        pod = self._cache.store[Pod][key]
        on_node = pod.spec.node_name or key in self._cache.assumed_pods
        leaving = pod.metadata.deletion_timestamp or key in self._cache.victims
        return bool(on_node and not leaving)

    async def _evict(self, preemptor: Pod, victims: list[Pod], node: str) -> None:
        """Delete the victims in order. Spare the rest once the preemptor is no longer nominated there."""
        cache = self._cache
        key = key_of(preemptor.metadata)
        async with self._concurrency:
            try:
                while victims and cache.nominations.get(key) == node and not self._stopping:
                    if await evict(self._client, victims[0], preemptor.spec.scheduler_name or ""):
                        self._events.preempted(victims[0], preemptor, node)
                    del victims[0]
            except ClusterError as error:
                logs.warning("cannot preempt", pod=name_of(key), node=node, error=error)
                cache.nominations.pop(key, None)
                self._on_failed(key, f"preemption: {error}")
        if spared := [key_of(victim.metadata) for victim in victims]:
            cache.victims.difference_update(spared)
            cache.mark_pods_stale([key, *spared])
            cache.retry_unschedulable = True


async def evict(client: ApiClient, victim: Pod, scheduler_name: str) -> bool:
    """Give a victim the DisruptionTarget condition and delete it, as kube-scheduler does.

    Return False if it was gone already. Raise ClusterError if a request fails otherwise.
    """
    path = PODS.path(key_of(victim.metadata))
    condition = {
        "type": PREEMPTED.type,
        "status": PREEMPTED.status,
        "reason": PREEMPTED.reason,
        "message": f"{scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": datetime.now(UTC).replace(microsecond=0),
        "observedGeneration": getattr(victim.metadata, "generation", None),
    }
    # Both requests name the UID, so that they cannot touch another pod of the same name.
    uid = victim.metadata.uid
    patch = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}}
    try:
        await client.request("PATCH", f"{path}/status", patch)
        await client.request("DELETE", path, options)
    except StatusError as error:
        replaced = error.status in (409, 422) and "uid" in str(error).lower()
        if error.status == 404 or replaced:
            return False
        raise
    return True
