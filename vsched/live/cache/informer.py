"""Fills the cache: lists each kind, and then watches its changes."""

import asyncio
import random
import time

import msgspec

from vsched.cluster.volumes.binding import check_sizes
from vsched.live import logs
from vsched.live.api.client import ApiClient, ApiStatus
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.pager import list_pages
from vsched.live.api.resources import (
    POD_GROUPS,
    WATCHED,
    Resource,
    WatchedPod,
    decode,
    key_of,
    name_of,
    outline,
)
from vsched.live.cache.cache import SchedulerCache
from vsched.objects.fields import FieldError, field_error
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.store import Key

# Each watch asks for a random duration in this range, so that they do not all end together.
_WATCH_SECONDS = 120, 240
# If the server has not ended a watch this long after its time, the connection is dead.
_WATCH_GRACE_SECONDS = 15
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
    """Keeps the cache's objects of one kind current."""

    def __init__(self, client: ApiClient, resource: Resource, cache: SchedulerCache) -> None:
        self._client = client
        self._resource = resource
        self._cache = cache
        self._resource_version = ""  # from which the next watch goes on; empty if a list is needed first
        self.synced = asyncio.Event()  # set once the first list is in

    async def run(self) -> None:
        """List and watch until cancelled, backing off while watches end early."""
        delay = _FIRST_DELAY
        while True:
            started = time.monotonic()
            try:
                if not self._resource_version:
                    await self._list()
                await self._watch()
            except (ClusterError, msgspec.DecodeError) as error:
                self._handle_error(error)
            if time.monotonic() - started > _LONGEST_DELAY:
                delay = _FIRST_DELAY
            else:
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, _LONGEST_DELAY)

    def _handle_error(self, error: Exception) -> None:
        """Log why a list or a watch failed, and ask for a new list if the watch cannot go on."""
        if isinstance(error, StatusError) and error.status in _VERSION_UNKNOWN:
            self._resource_version = ""
        logs.warning("the watch broke", resource=self._resource.plural, error=error)

    async def _list(self) -> None:
        """List the kind, and put the result in place of what the cache has."""
        listed: _Objects = {}
        version = ""
        async for page in list_pages(self._client, self._resource):
            version = page.metadata.resource_version
            for raw in page.items or ():
                metadata, obj = self._decode(raw)
                if obj:
                    listed[key_of(metadata)] = obj, self._manifest(raw)
        self._cache.call_when_unfrozen(self._replace, listed)
        self._resource_version = version
        self.synced.set()

    async def _watch(self) -> None:
        """Apply the changes since the last resourceVersion, until the server ends the watch."""
        seconds = random.randint(*_WATCH_SECONDS)
        query = self._resource.query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": str(seconds),
        }
        stream = self._client.stream_lines(self._resource.path(), query, seconds + _WATCH_GRACE_SECONDS)
        async for lines in stream:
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
        containers: it still takes room on its node, or must be told why it gets none.
        """
        kind = self._resource.kind
        try:
            obj = decode(kind, raw)
            check_sizes(obj)
            return obj.metadata, obj
        except msgspec.ValidationError as error:
            problem = str(field_error(error))
        except FieldError as error:
            problem = str(error)
        readable = outline(raw)
        self._cache.report_unreadable(kind, key_of(readable.metadata), problem)
        if kind is not Pod:
            return readable.metadata, None
        spec = PodSpec(node_name=readable.spec.node_name, scheduler_name=readable.spec.scheduler_name)
        return readable.metadata, WatchedPod(metadata=readable.metadata, spec=spec)

    def _manifest(self, raw: msgspec.Raw) -> bytes | None:
        return bytes(raw) if self._cache.keep_manifests else None

    def _known_objects(self) -> dict[Key, Object]:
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


class _PodGroupInformer(Informer):
    """Follows one of the two CRDs of PodGroups, which may be installed or removed at any time.

    Both informers share `groups`, which has each CRD's objects. Of two with one name, the cache gets that of
    the later CRD.
    """

    def __init__(
        self, client: ApiClient, resource: Resource, cache: SchedulerCache, groups: dict[Resource, _Objects]
    ) -> None:
        super().__init__(client, resource, cache)
        self._groups = groups
        self._forbidden = False  # whether the last refusal was a 403, which is logged only once

    def _handle_error(self, error: Exception) -> None:
        """Take a CRD that is not served as having no objects, and keep trying one that is forbidden."""
        if not isinstance(error, StatusError):
            super()._handle_error(error)
            return
        if error.status == 404:
            self._cache.call_when_unfrozen(self._replace, {})
            self._resource_version = ""
            self._forbidden = False
        elif error.status == 403:
            if not self._forbidden:
                logs.warning("cannot read PodGroups, so their pods wait", error=error)
            self._resource_version = ""
            self._forbidden = True
        else:
            super()._handle_error(error)
        self.synced.set()  # a broken CRD must hold up only its own pods

    def _known_objects(self) -> dict[Key, Object]:
        return {key: obj for key, (obj, _) in self._groups[self._resource].items()}

    def _put(self, key: Key, obj: Object | None, manifest: bytes | None) -> None:
        """Note this CRD's version of a PodGroup, and deliver the version that counts."""
        own = self._groups[self._resource]
        is_new = own.pop(key, None) is None
        if obj:
            own[key] = obj, manifest
        versions = [groups[key] for groups in self._groups.values() if key in groups]
        if len(versions) > 1 and is_new:
            logs.warning("two PodGroups have one name, and Volcano's counts", group=name_of(key))
        if versions:
            super()._put(key, *versions[-1])
        else:
            super()._put(key, None, None)


async def start_informers(client: ApiClient, cache: SchedulerCache, tasks: asyncio.TaskGroup) -> None:
    """Start an informer for each kind, and return once the cache holds the whole cluster."""
    informers = [Informer(client, resource, cache) for resource in WATCHED]
    groups: dict[Resource, _Objects] = {resource: {} for resource in POD_GROUPS}
    informers += [_PodGroupInformer(client, resource, cache, groups) for resource in POD_GROUPS]
    for informer in informers:
        tasks.create_task(informer.run())
    for informer in informers:
        await informer.synced.wait()
