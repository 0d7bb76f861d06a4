"""Fills the cache: lists each kind, and then watches its changes.

A quiet watch and a dead one look alike: HTTP/1.1 has no ping, and bookmarks are rare or absent. So each watch
asks the server to end it after a few seconds, and that end shows that the connection was alive.
"""

import asyncio
import math
import random
import time
from collections.abc import Mapping

import msgspec

from vsched.cluster.volumes.binding import check_sizes
from vsched.live import logs
from vsched.live.api.claims import unreadable_claim
from vsched.live.api.client import ApiClient, ApiStatus
from vsched.live.api.errors import ClusterError, ReconnectedError, StatusError
from vsched.live.api.pager import latest_version, list_objects
from vsched.live.api.resources import (
    DEVICE_KINDS,
    DEVICE_TAINT_RULES,
    NATIVE_POD_GROUPS,
    POD_GROUPS,
    RESOURCE_CLAIMS,
    SUCCEEDED_PODS,
    WATCHED,
    Resource,
    WatchedPod,
    age_order,
    decode,
    key_of,
    name_of,
    outline,
    succeeded_member,
)
from vsched.live.cache.cache import SchedulerCache
from vsched.objects.fields import FieldError, field_error
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import Key
from vsched.validation.devices import faults

# Each watch asks for a random duration in this range, so that they do not all end together.
_WATCH_SECONDS = 10, 15
# If the server has not ended a watch this long after its time, the connection is dead.
_WATCH_GRACE_SECONDS = 15
_SHORTEST_WATCH_SECONDS = 1  # that the server can be asked for
_FIRST_DELAY, _LONGEST_DELAY = 0.2, 5.0
# The server no longer has this version, or does not have it yet since it was restored from a backup.
_VERSION_UNKNOWN = 410, 504

# Objects by key, each with its JSON if the cache keeps manifests.
_Objects = dict[Key, tuple[Object, bytes | None]]


class _WatchEvent(msgspec.Struct, gc=False):
    """One line of a watch."""

    type: str  # ADDED, MODIFIED, DELETED, BOOKMARK or ERROR
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_WatchEvent).decode


class Informer:
    """Keeps the cache's objects of one kind current, and tells the client's `freshness` if it cannot."""

    def __init__(self, client: ApiClient, resource: Resource, cache: SchedulerCache) -> None:
        self._client = client
        self._resource = resource
        self._cache = cache
        self._resource_version = ""  # from which the next watch goes on; empty if a list is needed first
        self._behind = False  # whether changes may have been missed since the watch broke
        self._trusted_until = math.inf  # on the monotonic clock; no limit while no object is known
        self.synced = asyncio.Event()  # set once the first list is in

    async def run(self) -> None:
        """List and watch until cancelled, backing off while watches end early."""
        delay = _FIRST_DELAY
        while True:
            started = time.monotonic()
            try:
                if not self._resource_version:
                    await self._list()
                if self._behind:
                    await self._catch_up()
                await self._watch(random.randint(*_WATCH_SECONDS))
                if time.monotonic() > self._trusted_until:
                    raise ClusterError("it keeps ending at once, or was not read in time")
            except (ClusterError, msgspec.DecodeError) as error:
                self._handle_error(error)
            if time.monotonic() - started > _LONGEST_DELAY:
                delay = _FIRST_DELAY
            else:
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, _LONGEST_DELAY)

    def _handle_error(self, error: Exception) -> None:
        """Report a failed list or watch, and ask for a new list if the watch cannot go on."""
        if isinstance(error, StatusError) and error.status in _VERSION_UNKNOWN:
            self._resource_version = ""
        if not isinstance(error, ReconnectedError):  # the request that timed out has said so
            logs.warning("the watch broke", resource=self._resource.plural, error=error)
        if self._trusted_until < math.inf:
            self._behind = True
            self._client.freshness.distrust(self._resource, error)

    def _trust(self, alive_at: float) -> None:
        """Have the objects relied on until the watch that follows this sign of life is overdue."""
        self._trusted_until = alive_at + _WATCH_SECONDS[1] + _WATCH_GRACE_SECONDS
        self._publish_trust()

    def _publish_trust(self) -> None:
        if not self._behind:
            self._client.freshness.trust(self._resource, self._trusted_until)

    async def _list(self) -> None:
        """List the kind, and put the result in place of what the cache has."""
        entries, version = await list_objects(self._client, self._resource, self._list_entry)
        self._cache.call_when_unfrozen(self._replace, dict(filter(None, entries)))
        self._resource_version = version
        self._trust(time.monotonic())
        self.synced.set()

    def _list_entry(self, raw: msgspec.Raw) -> tuple[Key, tuple[Object, bytes | None]] | None:
        metadata, obj = self._decode(raw)
        return (key_of(metadata), (obj, self._manifest(raw))) if obj else None

    async def _catch_up(self) -> None:
        """Apply the changes that were missed, and then have the objects relied on again.

        No event marks the end of those. They are in once the server's present version is reached, or once a
        whole watch brings nothing.
        """
        latest = await latest_version(self._client, self._resource, _WATCH_GRACE_SECONDS)
        if age_order(latest) < age_order(self._resource_version):  # it was restored from a backup
            await self._list()
        while True:
            before = self._resource_version
            lasted = await self._watch(_SHORTEST_WATCH_SECONDS)
            if self._resource_version != before:
                if age_order(self._resource_version) >= age_order(latest):
                    break
            elif lasted:
                break
            else:
                raise ClusterError("it ended at once")
        # A frozen cache has not applied the changes yet.
        applied = asyncio.Event()
        self._cache.call_when_unfrozen(applied.set)
        await applied.wait()
        self._behind = False
        self._publish_trust()

    async def _watch(self, seconds: int) -> bool:
        """Apply the changes since the last resourceVersion, until the server ends the watch.

        Return whether it lasted long enough to be a sign of life.
        """
        query = self._resource.query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": str(seconds),
        }
        started = await self._client.stream_lines(
            self._resource.path(), query, seconds + _WATCH_GRACE_SECONDS, self._apply_events
        )
        alive_at = min(time.monotonic(), started + seconds)  # an end that is read late proves no more
        lasted = alive_at > started + _SHORTEST_WATCH_SECONDS / 2
        if lasted:
            self._trust(alive_at)
        return lasted

    def _apply_events(self, lines: list[bytes]) -> None:
        """Deliver the changes in some lines of a watch. Raise StatusError if one is an error."""
        for event in map(_decode_event, filter(None, lines)):
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=ApiStatus)
                raise StatusError(status.code, f"{status.code} {status.message}")
            if event.type in ("ADDED", "MODIFIED"):
                metadata, obj = self._decode(event.object)
            else:
                metadata, obj = outline(event.object).metadata, None
            if event.type != "BOOKMARK":
                manifest = self._manifest(event.object)
                self._cache.call_when_unfrozen(self._put, key_of(metadata), obj, manifest)
            self._resource_version = metadata.resource_version or ""

    def _decode(self, raw: msgspec.Raw) -> tuple[ObjectMeta, Object | None]:
        """Return an object's metadata, and the object.

        An unreadable object is reported and given as None, except that a pod gets a stand-in without
        containers: it still takes room on its node, or must be told why it gets none. A ResourceClaim gets
        one too, which keeps its devices.
        """
        kind = self._resource.kind
        try:
            obj = decode(kind, raw)
            check_sizes(obj)
            if self._resource in DEVICE_KINDS and (problems := faults(obj)):
                raise FieldError("", problems[0])
            return obj.metadata, obj
        except msgspec.ValidationError as error:
            problem = str(field_error(error))
        except FieldError as error:
            problem = str(error)
        readable = outline(raw)
        self._cache.report_unreadable(kind, key_of(readable.metadata), problem)
        if kind is ResourceClaim:
            return readable.metadata, unreadable_claim(raw, problem)
        if kind is not Pod:
            return readable.metadata, None
        spec = PodSpec(node_name=readable.spec.node_name, scheduler_name=readable.spec.scheduler_name)
        return readable.metadata, WatchedPod(metadata=readable.metadata, spec=spec)

    def _manifest(self, raw: msgspec.Raw) -> bytes | None:
        return bytes(raw) if self._cache.keep_manifests else None

    def _known_objects(self) -> Mapping[Key, Object]:
        """Return the objects that this informer has delivered."""
        return self._cache.store[self._resource.kind]

    def _replace(self, listed: _Objects) -> None:
        """Deliver the differences between a new list and the known objects."""
        known = self._known_objects()
        for key in known.keys() - listed.keys():
            self._put(key, None, None)
        for key, (obj, manifest) in listed.items():
            if key not in known or known[key].metadata.resource_version != obj.metadata.resource_version:
                self._put(key, obj, manifest)

    def _put(self, key: Key, obj: Object | None, manifest: bytes | None) -> None:
        """Deliver an object's new version to the cache, or None for its deletion."""
        if self._cache.keep_manifests:
            self._cache.set_manifest(self._resource.kind, key, manifest if obj else None)
        self._cache.apply(self._resource.kind, key, obj)


class _SucceededInformer(Informer):
    """Follows the pods that have succeeded, and keeps those that may count towards a gang's minimum."""

    def _decode(self, raw: msgspec.Raw) -> tuple[ObjectMeta, Object | None]:
        return outline(raw).metadata, succeeded_member(raw)

    def _manifest(self, raw: msgspec.Raw) -> None:
        return None

    def _known_objects(self) -> Mapping[Key, Object]:
        return self._cache.gangs.succeeded

    def _put(self, key: Key, obj: Object | None, manifest: bytes | None) -> None:
        assert isinstance(obj, Pod | None)
        self._cache.set_succeeded(key, obj)


class _IfServedInformer(Informer):
    """Follows a kind that the cluster need not serve."""

    _FORBIDDEN: str  # what is logged if the kind may not be listed
    _forbidden = False  # whether the last refusal was a 403, which is logged only once

    def _handle_error(self, error: Exception) -> None:
        """Go on without a kind that the server refuses, so that it holds up only the pods that need it."""
        if not isinstance(error, StatusError) or (error.status == 410 and self._resource_version):
            super()._handle_error(error)
            return
        if error.status == 403 and not self._forbidden:
            logs.warning(self._FORBIDDEN, error=error)
        elif error.status not in (403, 404):
            logs.warning("the watch broke", resource=self._resource.plural, error=error)
        self._forbidden = error.status == 403
        self._resource_version = ""
        self._cache.call_when_unfrozen(self._refused, error)
        self._behind = False
        self._trust(math.inf)
        self.synced.set()

    def _refused(self, error: StatusError) -> None:
        """Take the kind as having no objects."""
        self._replace({})


class _DeviceInformer(_IfServedInformer):
    """Follows DeviceClasses, ResourceSlices or ResourceClaims, which Kubernetes has from 1.34."""

    _FORBIDDEN = "cannot read a kind that devices need, so pods that ask for them wait"

    def _refused(self, error: StatusError) -> None:
        """Keep the objects, and have no claim allocated until they can be listed again."""
        resource = self._resource
        if error.status == 404:
            problem = f"the API server does not serve {resource.api_version}"
        else:
            problem = f"it cannot watch {resource.plural}: {error}"
        self._cache.set_unwatched(resource, problem)

    def _known_objects(self) -> Mapping[Key, Object]:
        return self._cache.claims.observed if self._resource is RESOURCE_CLAIMS else super()._known_objects()

    def _replace(self, listed: _Objects) -> None:
        super()._replace(listed)
        self._cache.set_unwatched(self._resource, None)


class _TaintRuleInformer(_IfServedInformer):
    """Follows DeviceTaintRules, which Kubernetes has from 1.37."""

    _FORBIDDEN = "cannot read DeviceTaintRules, so devices that one taints may be handed out"


class _PodGroupInformer(_IfServedInformer):
    """Follows one CRD of PodGroups, or one version of Kubernetes' own. Each may come and go at any time.

    The informers of one kind share `groups`, which has each one's objects. Of two with one name, the cache
    gets that of the later informer.
    """

    _FORBIDDEN = "cannot read PodGroups, so their pods wait"

    def __init__(
        self, client: ApiClient, resource: Resource, cache: SchedulerCache, groups: dict[Resource, _Objects]
    ) -> None:
        super().__init__(client, resource, cache)
        self._groups = groups

    def _known_objects(self) -> dict[Key, Object]:
        return {key: obj for key, (obj, _) in self._groups[self._resource].items()}

    def _put(self, key: Key, obj: Object | None, manifest: bytes | None) -> None:
        """Note this CRD's version of a PodGroup, and deliver the version that counts."""
        own = self._groups[self._resource]
        is_new = own.pop(key, None) is None
        if obj:
            own[key] = obj, manifest
        versions = [groups[key] for groups in self._groups.values() if key in groups]
        if len(versions) > 1 and is_new and self._resource in POD_GROUPS:
            logs.warning("two PodGroups have one name, and Volcano's counts", group=name_of(key))
        if versions:
            super()._put(key, *versions[-1])
        else:
            super()._put(key, None, None)


async def start_informers(client: ApiClient, cache: SchedulerCache, tasks: asyncio.TaskGroup) -> None:
    """Start an informer for each kind, and return once the cache holds the whole cluster."""
    informers = [Informer(client, resource, cache) for resource in WATCHED]
    informers.append(_SucceededInformer(client, SUCCEEDED_PODS, cache))
    for resources in (POD_GROUPS, NATIVE_POD_GROUPS):
        groups: dict[Resource, _Objects] = {resource: {} for resource in resources}
        informers += [_PodGroupInformer(client, resource, cache, groups) for resource in resources]
    informers += [_DeviceInformer(client, resource, cache) for resource in DEVICE_KINDS]
    informers.append(_TaintRuleInformer(client, DEVICE_TAINT_RULES, cache))
    for informer in informers:
        tasks.create_task(informer.run())
    for informer in informers:
        await informer.synced.wait()
