"""The PreBind step of VolumeBinding: binds a pod's claims before the pod."""

import asyncio
import time
from functools import partial

from vsched.cluster.volumes.binding import claimant, is_bound
from vsched.errors import ConfigError
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import name_of
from vsched.live.cache.assumed_volumes import VolumeChoice
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.cache.filters import run_filters
from vsched.live.tasks import in_thread
from vsched.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Store
from vsched.plugins import volumebinding

_FIRST_POLL, _LONGEST_POLL = 0.1, 1.0


class VolumeBinder:
    """Writes the volume choices of assumed pods, and waits for the volume controller to complete them."""

    def __init__(self, client: ApiClient, sync: EngineSync) -> None:
        self._client = client
        self._sync = sync
        self._cache = sync.cache
        self._timeouts = {
            each.scheduler_name: each.bind_timeout_seconds for each in sync.engine.config.profiles
        }
        self._stopping = False

    def stop(self) -> None:
        """Write no more claims or volumes."""
        self._stopping = True

    async def bind(self, assumed: AssumedPod) -> None:
        """Return once a pod's claims are bound to volumes that its node reaches, or raise ClusterError.

        This returns early if the pod is no longer assumed, or if `stop` keeps a write from being sent.
        """
        cache = self._cache
        for write in assumed.volume_writes:
            await self._client.limiter.acquire()
            await self._client.freshness.wait_until_current()
            if self._stopping or not cache.is_assumed(assumed):
                return
            await self._client.request("PATCH", write.resource.path(write.key), write.patch, has_token=True)
        deadline = time.monotonic() + self._timeouts[assumed.pod.spec.scheduler_name or ""]
        delay = _FIRST_POLL
        while cache.is_assumed(assumed):
            for choice in assumed.volume_choices:
                if problem := _why_binding_failed(cache.store, choice, assumed.node):
                    raise ClusterError(problem)
            if all(_is_complete(cache.store, choice) for choice in assumed.volume_choices):
                await self._check_node_reaches_volumes(assumed)
                return
            if time.monotonic() > deadline:
                raise ClusterError("timed out waiting for the claims to be bound")
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_POLL)

    async def _check_node_reaches_volumes(self, assumed: AssumedPod) -> None:
        """Run the VolumeBinding filter again, since a provisioner can make a volume in the wrong place."""
        sync = self._sync
        async with sync.lock:
            if not self._cache.is_assumed(assumed):
                return
            with self._cache.treated_as_waiting(assumed):
                sync.catch_up()
                rows = sync.rows_to_schedule([assumed.key])
            run_filter = partial(run_filters, sync, assumed.key, rows, assumed.node, only=volumebinding.NAME)
            with self._cache.frozen():
                try:
                    reasons = await in_thread(run_filter) if sync.engine.config.extended else run_filter()
                except ConfigError as error:  # a plugin's `node_values` failed
                    reasons = [str(error)]
        if reasons:
            raise ClusterError(", ".join(reasons))


def _is_complete(store: Store, choice: VolumeChoice) -> bool:
    """Return whether a claim is bound, and the watches have brought its volume too."""
    claim = store[PersistentVolumeClaim].get(choice.claim)
    return bool(claim and is_bound(claim) and store.get(PersistentVolume, claim.spec.volume_name))


def _why_binding_failed(store: Store, choice: VolumeChoice, node: str) -> str | None:
    """Return why a claim will not be bound as it was chosen to be, or None if it is or still may be."""
    claim = store[PersistentVolumeClaim].get(choice.claim)
    name = name_of(choice.claim)
    if claim is None:
        return f"claim {name} is gone"
    if is_bound(claim):
        return None
    if choice.volume is None:
        # A provisioner that fails removes the annotation, to ask for another node.
        return None if claim.metadata.annotation(SELECTED_NODE) == node else f"provisioning failed for {name}"
    volume = store.get(PersistentVolume, choice.volume)
    return None if volume and claimant(volume) == choice.claim else f"{name} lost volume {choice.volume}"
