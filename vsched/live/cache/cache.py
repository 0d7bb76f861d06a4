"""The cluster as the watches tell it, and what vsched has decided that they do not show yet."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from vsched.cluster.volumes import claim_key, claimant
from vsched.live import logs
from vsched.live.api.resources import gang_of, name_of
from vsched.live.cache import assumed_volumes, relevant
from vsched.live.cache.assumed_volumes import Choice, VolumeWrite
from vsched.live.cache.index import Index
from vsched.objects.gangs import PodGroup
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from vsched.objects.store import Key, Store


@dataclass(eq=False, slots=True)
class Reservation:
    """Room that is held for a pod, from the decision until a watch shows the pod bound."""

    key: Key
    pod: Pod
    node: str
    claims: list[Choice]
    gang: Key | None
    writes: list[VolumeWrite] = field(default_factory=list)
    sent: bool = False  # the binding may have reached the server, so only the server can free the room


class Cache:
    """Notes what changes, for the mirror to take. No method's cost depends on the size of the cluster."""

    def __init__(self, schedulers: Collection[str], *, whole: bool = False) -> None:
        self.schedulers, self.store = schedulers, Store()
        self.whole = whole  # whether to keep each object's text too, for plugins and extenders
        self.reservations: dict[Key, Reservation] = {}
        self.nominations: dict[Key, str] = {}
        self.condemned: set[Key] = set()  # victims, until they are gone
        self.pods_on, self._reserved_on = Index[str](), Index[str]()
        self.claim_users = Index[Key]()
        self.links = Index[Key]()  # under a claim or a volume, the volumes or claims that name it
        self.attachments = Index[str]()  # by volume
        self.members = Index[Key]()  # by gang
        self.unreadable = 0
        self._backlog: list[Callable[[], None]] | None = None

        self.stale_pods: dict[Key, None] = {}
        self.stale_objects: dict[tuple[type[Object], Key], Object | None] = {}  # with what they were
        self.changed = asyncio.Event()
        self.hopeful = False  # whether a change could help a pod that fit nowhere
        # Told of a pod that has started or stopped waiting, or changed while it waits.
        self.on_pod: Callable[[Key], None] = lambda key: None
        # Told of a gang that may have fallen below its minimum.
        self.on_gang: Callable[[Key], None] = lambda gang: None
        self.on_unreserved: Callable[[Reservation], None] = lambda reservation: None

    def receive(self, change: Callable[..., None], *args: object) -> None:
        """Make a change that a watch has brought, as soon as no other thread reads the objects."""
        if self._backlog is None:
            change(*args)
        else:
            self._backlog.append(partial(change, *args))

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """What the watches bring meanwhile is applied when the block ends."""
        backlog = self._backlog = []
        try:
            yield
        finally:
            self._backlog = None
        for change in backlog:
            change()

    def keep_text(self, kind: type[Object], key: Key, text: bytes | None) -> None:
        manifests, name = self.store.manifests, kind.__name__
        if text is None:
            manifests.of(name).pop(key, None)
            return
        before = manifests.metadata(name, key).annotations
        manifests.of(name)[key] = text
        # Plugins read annotations, which the typed objects leave out.
        if before != manifests.metadata(name, key).annotations:
            self.hopeful = True
            self.changed.set()

    def apply(self, kind: type[Object], key: Key, obj: Object | None) -> None:
        """Take an object's new state, or None if it is gone."""
        objects = self.store[kind]
        old = objects.get(key)
        if obj is not None:
            objects[key] = obj
        elif objects.pop(key, None) is None:
            return
        if kind is Pod:
            assert isinstance(old, Pod | None)
            assert isinstance(obj, Pod | None)
            self._apply_pod(key, old, obj)
        elif relevant.of_object(old) != relevant.of_object(obj):
            self.touch(kind, key, old)
            self._link(key, old, False)
            self._link(key, obj, True)
            if isinstance(old, Node) and relevant.of_node(old) != relevant.of_node(obj):
                self._reconsider(key[1])
            if kind is PodGroup:
                self.on_gang(key)
                for member in filter(self.waiting, self.members[key]):
                    self.on_pod(member)

    def touch(self, kind: type[Object], key: Key, old: Object | None) -> None:
        self.stale_objects.setdefault((kind, key), old)
        self.hopeful = True
        self.changed.set()

    def touch_pods(self, keys: Iterable[Key]) -> None:
        self.stale_pods.update(dict.fromkeys(keys))
        self.changed.set()

    def set_aside(self, kind: type[Object], key: Key, problem: str) -> None:
        self.unreadable += 1
        logs.warning("cannot read an object", kind=kind.__name__, object=name_of(key), error=problem)

    def waiting(self, key: Key) -> Pod | None:
        """The pod, if it is for vsched to place."""
        pod = self.store[Pod].get(key)
        return pod if pod and self._is_pending(pod) and key not in self.reservations else None

    def holds(self, reservation: Reservation) -> bool:
        return self.reservations.get(reservation.key) is reservation

    def reserve(self, key: Key, node: str, claims: list[Choice]) -> Reservation:
        """Its volumes count as given from now on."""
        pod = self.store[Pod][key]
        reservation = self.reservations[key] = Reservation(key, pod, node, claims, gang_of(pod))
        self._reserved_on.file(node, key, True)
        self.nominations.pop(key, None)
        for choice in claims:
            if write := assumed_volumes.assume(self.store, choice, node):
                reservation.writes.append(write)
                self.apply(write.resource.kind, write.key, write.assumed)
        self.hopeful = True
        return reservation

    def release(self, reservation: Reservation) -> None:
        """Give up the room, and any volume that the server has not been seen to give."""
        if not self.holds(reservation):
            return
        self._unreserve(reservation)
        for write in reservation.writes:
            if self.store[write.resource.kind].get(write.key) is write.assumed:
                self.apply(write.resource.kind, write.key, write.observed)
        self.touch_pods([reservation.key])
        self.hopeful = True
        if reservation.gang:
            self.on_gang(reservation.gang)

    def withdraw(self, key: Key) -> bool:
        """Have a pod decided again, if its binding has not been sent."""
        reservation = self.reservations.get(key)
        if reservation is None or reservation.sent:
            return False
        self.release(reservation)
        self.on_pod(key)
        return True

    @contextlib.contextmanager
    def lifted(self, reservation: Reservation) -> Iterator[None]:
        """Let a reserved pod count as waiting, to ask the engine about it. The block must not await."""
        del self.reservations[reservation.key]
        self.touch_pods([reservation.key])
        try:
            yield
        finally:
            self.reservations[reservation.key] = reservation
            self.touch_pods([reservation.key])

    def reserved_on(self, node: str) -> Collection[Key]:
        return self._reserved_on[node]

    def gangs_of(self, keys: Iterable[Key]) -> list[Key]:
        pods = self.store[Pod]
        return list(dict.fromkeys(filter(None, (gang_of(pods[key]) for key in keys))))

    def and_gangs(self, keys: Collection[Key]) -> set[Key]:
        """These pods, and all members of their gangs."""
        return {*keys, *(key for gang in self.gangs_of(keys) for key in self.members[gang])}

    def _unreserve(self, reservation: Reservation) -> None:
        del self.reservations[reservation.key]
        self._reserved_on.file(reservation.node, reservation.key, False)
        self.on_unreserved(reservation)

    def _reconsider(self, node: str) -> None:
        for key in sorted(self._reserved_on[node]):
            self.withdraw(key)

    def _is_pending(self, pod: Pod) -> bool:
        ours = pod.spec.scheduler_name in self.schedulers
        return ours and not pod.spec.node_name and pod.metadata.deletion_timestamp is None

    def _apply_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.metadata.uid != new.metadata.uid:
            del self.store[Pod][key]
            self._apply_pod(key, old, None)
            self.store[Pod][key], old = new, None
        was_on, node = old.spec.node_name if old else None, new.spec.node_name if new else None
        differs = old is None or new is None or relevant.of_pod(old) != relevant.of_pod(new)
        if not differs and node == was_on:
            return
        self._file_pod(key, old, False)
        self._file_pod(key, new, True)
        pending, reservation = new is not None and self._is_pending(new), self.reservations.get(key)
        if reservation and reservation.node == node:
            self._unreserve(reservation)
        else:
            differs = True
            if reservation and not (pending and reservation.sent):
                self.release(reservation)
            if node and not was_on:
                self._reconsider(node)
        if differs:
            self.touch_pods([key])
            self.hopeful |= bool(node or was_on)
        if old and (gang := gang_of(old)) and (differs or not reservation):
            self.on_gang(gang)
        if new is None:
            self.condemned.discard(key)
        if not pending:
            self.hopeful |= self.nominations.pop(key, None) is not None
        elif old is None and new and new.status and new.status.nominated_node_name:
            self.nominations[key] = new.status.nominated_node_name
        if key not in self.reservations and (pending or (old and self._is_pending(old))):
            self.on_pod(key)

    def _file_pod(self, key: Key, pod: Pod | None, present: bool) -> None:
        if pod:
            self.pods_on.file(pod.spec.node_name, key, present)
            self.members.file(gang_of(pod), key, present)
            for volume in pod.spec.volumes or ():
                self.claim_users.file(claim_key(key, volume), key, present)

    def _link(self, key: Key, obj: Object | None, present: bool) -> None:
        if isinstance(obj, PersistentVolume):
            self.links.file(claimant(obj), key, present)
        elif isinstance(obj, PersistentVolumeClaim) and obj.spec.volume_name:
            self.links.file(("", obj.spec.volume_name), key, present)
        elif isinstance(obj, VolumeAttachment):
            self.attachments.file(obj.spec.source.persistent_volume_name, key, present)
