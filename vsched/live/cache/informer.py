"""Lists a kind and then follows its changes."""

import asyncio
import random
import time
from collections.abc import AsyncIterator

import msgspec

from vsched.cluster.volumes import check_sizes
from vsched.live import logs
from vsched.live.api.client import Client, Pace, Status
from vsched.live.api.errors import ClusterError, StatusError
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
from vsched.live.cache.cache import Cache
from vsched.objects.fields import FieldError, field_error
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.store import Key

_PAGE = 500
_WATCH_SECONDS = 120, 240
_FIRST_DELAY, _LAST_DELAY = 0.2, 5.0
# The server no longer has this version, or does not have it yet since it was restored from a backup.
_VERSION_UNKNOWN = 410, 504

# An object, with its text if the cache keeps that.
_Version = tuple[Object, bytes | None]


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_event = msgspec.json.Decoder(_Event).decode


async def pages(client: Client, resource: Resource, size: int = _PAGE) -> AsyncIterator[Page]:
    """All objects of a kind as they are now, and not as some cache has them."""
    query = resource.query | {"limit": str(size)}
    while True:
        reply = await client.request("GET", resource.path(), query=query, pace=Pace.FREE)
        try:
            page = msgspec.json.decode(reply, type=Page)
        except msgspec.DecodeError:
            raise ClusterError(f"{client.credentials.server} does not answer as an API server does") from None
        yield page
        if not page.metadata.token:
            return
        query["continue"] = page.metadata.token


async def check_access(client: Client) -> None:
    """Raise ClusterError unless every kind can be listed."""
    for resource in WATCHED:
        await anext(pages(client, resource, 1))


class Informer:
    def __init__(self, client: Client, resource: Resource, cache: Cache) -> None:
        self._client, self._resource, self._cache = client, resource, cache
        self._version = ""
        self.listed = asyncio.Event()

    async def run(self) -> None:
        delay = _FIRST_DELAY
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                await self._watch()
            except (ClusterError, msgspec.DecodeError) as error:
                self._broke(error)
            if time.monotonic() - started > _LAST_DELAY:
                delay = _FIRST_DELAY
            else:
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, _LAST_DELAY)

    def _broke(self, error: Exception) -> None:
        if isinstance(error, StatusError) and error.status in _VERSION_UNKNOWN:
            self._version = ""
        logs.warning("the watch broke", resource=self._resource.plural, error=error)

    async def _list(self) -> None:
        found, version = dict[Key, _Version](), ""
        async for page in pages(self._client, self._resource):
            version = page.metadata.resource_version
            for raw in page.items or ():
                metadata, obj = self._read(raw)
                if obj:
                    found[key_of(metadata)] = obj, self._text(raw)
        self._cache.receive(self._replace, found)
        self._version = version
        self.listed.set()

    def _held(self) -> dict[Key, Object]:
        return self._cache.store[self._resource.kind]

    def _text(self, raw: msgspec.Raw) -> bytes | None:
        return bytes(raw) if self._cache.whole else None

    def _replace(self, found: dict[Key, _Version]) -> None:
        held = self._held()
        for key in held.keys() - found.keys():
            self._put(key, None, None)
        for key, (obj, text) in found.items():
            if key not in held or held[key].metadata.resource_version != obj.metadata.resource_version:
                self._put(key, obj, text)

    def _put(self, key: Key, obj: Object | None, text: bytes | None) -> None:
        if self._cache.whole:
            self._cache.keep_text(self._resource.kind, key, text if obj else None)
        self._cache.apply(self._resource.kind, key, obj)

    async def _watch(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = self._resource.query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        # If the server does not end the watch in time, the connection is dead.
        async for lines in self._client.lines(self._resource.path(), query, seconds + 15):
            for event in map(_event, filter(None, lines)):
                if event.type == "ERROR":
                    status = msgspec.json.decode(event.object, type=Status)
                    raise StatusError(status.code, f"{status.code} {status.message}")
                if event.type in ("ADDED", "MODIFIED"):
                    metadata, obj = self._read(event.object)
                else:
                    metadata, obj = outline(event.object).metadata, None
                if event.type != "BOOKMARK":
                    self._cache.receive(self._put, key_of(metadata), obj, self._text(event.object))
                self._version = metadata.resource_version or ""

    def _read(self, raw: msgspec.Raw) -> tuple[ObjectMeta, Object | None]:
        kind = self._resource.kind
        try:
            obj = decode(kind, raw)
            check_sizes(obj)
            return obj.metadata, obj
        except (msgspec.ValidationError, FieldError) as error:
            problem = str(error if isinstance(error, FieldError) else field_error(error))
        known = outline(raw)
        self._cache.set_aside(kind, key_of(known.metadata), problem)
        if kind is not Pod:
            return known.metadata, None
        # It still takes room on its node, or needs to be told why it gets none.
        spec = PodSpec(node_name=known.spec.node_name, scheduler_name=known.spec.scheduler_name)
        return known.metadata, WatchedPod(metadata=known.metadata, spec=spec)


class _GroupInformer(Informer):
    """Its CRD can come and go. The informers of both kinds of PodGroup share `groups`."""

    def __init__(
        self, client: Client, resource: Resource, cache: Cache, groups: dict[Resource, dict[Key, _Version]]
    ) -> None:
        super().__init__(client, resource, cache)
        self._groups, self._forbidden = groups, False

    def _broke(self, error: Exception) -> None:
        status = error.status if isinstance(error, StatusError) else 0
        if status == 404:
            self._cache.receive(self._replace, {})
        elif status != 403:
            super()._broke(error)
        elif not self._forbidden:
            logs.warning("cannot read PodGroups, so their pods wait", error=error)
        if status in (403, 404):
            self._version, self._forbidden = "", status == 403
        if status:
            self.listed.set()  # a broken CRD must hold up only its own pods

    def _held(self) -> dict[Key, Object]:
        return {key: obj for key, (obj, _) in self._groups[self._resource].items()}

    def _put(self, key: Key, obj: Object | None, text: bytes | None) -> None:
        own = self._groups[self._resource]
        known = own.pop(key, None)
        if obj:
            own[key] = obj, text
        versions = [each[key] for each in self._groups.values() if key in each]
        if len(versions) > 1 and not known:
            logs.warning("two PodGroups have one name, and Volcano's counts", group=name_of(key))
        super()._put(key, *(versions[-1] if versions else (None, None)))


async def follow(client: Client, cache: Cache, tasks: asyncio.TaskGroup) -> None:
    """Start an informer for each kind, and return once the cache holds the whole cluster."""
    informers = [Informer(client, resource, cache) for resource in WATCHED]
    groups = {resource: dict[Key, _Version]() for resource in POD_GROUPS}
    informers += [_GroupInformer(client, resource, cache, groups) for resource in POD_GROUPS]
    for informer in informers:
        tasks.create_task(informer.run())
    for informer in informers:
        await informer.listed.wait()
