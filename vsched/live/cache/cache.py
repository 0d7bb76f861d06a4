"""Holds the cluster as the watches show it, and the decisions that they do not show yet."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from vsched.cluster.volumes.binding import claim_key, claimant
from vsched.features import DEFAULT_FEATURES, Features
from vsched.live import logs
from vsched.live.api.claims import WatchedClaim
from vsched.live.api.resources import Resource, gang_of, name_of
from vsched.live.cache import relevant
from vsched.live.cache.assumed_volumes import VolumeChoice, VolumeWrite, write_for
from vsched.live.cache.claims import AssumedAllocation, ClaimCache, ClaimUse, claims_of
from vsched.live.cache.gangs import GangCache
from vsched.live.cache.index import KeyIndex
from vsched.live.cache.pools import Pools, pool_of
from vsched.objects.devices import DeviceClass, DeviceTaintRule, ResourceSlice
from vsched.objects.gangs import PodGroup
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from vsched.objects.store import Key, Reference, Store


@dataclass(eq=False, slots=True)
class AssumedPod:
    """A pod that counts as being on a node, from the decision until a watch shows it bound.

    A pod that is decided again gets a new AssumedPod, so these are compared by identity.
    """

    key: Key
    pod: Pod
    node: str
    volume_choices: list[VolumeChoice]
    gang: Reference | None
    volume_writes: list[VolumeWrite] = field(default_factory=list)  # to be sent before the binding
    sent: bool = False  # the binding may have reached the server, so only the server can free the room
    outdated: bool = False  # its node has changed since, so its binding is not to be sent again
    failed_with_gang: bool = False  # it failed only because its gang fell below its minimum
    claims: list[ClaimUse] = field(default_factory=list)  # the ResourceClaims to reserve before the binding


class SchedulerCache:
    """The watched objects and the assumed pods, with a note of what the engine has not been told yet.

    A pod is *waiting* if it names one of these schedulers, has no node, is not being deleted and is not
    assumed. No method's cost depends on the size of the cluster.
    """

    def __init__(self, scheduler_names: Collection[str], *, keep_manifests: bool = False) -> None:
        self.scheduler_names = scheduler_names
        self.keep_manifests = keep_manifests  # whether to keep each object's JSON, for plugins and extenders
        self.store = Store()
        self.features: Features = DEFAULT_FEATURES  # of the cluster's release; set before an engine is made
        self.unreadable = 0  # how many versions of objects could not be read
        self._deferred: list[Callable[[], None]] | None = None  # changes from watches, while frozen

        # What vsched has decided.
        self.assumed_pods: dict[Key, AssumedPod] = {}
        self.nominations: dict[Key, str] = {}  # the node of each preemptor that waits for its victims
        self.victims: set[Key] = set()  # of preemption, until they are gone or spared
        self.claims = ClaimCache(self._claim_changed, self.requeue_if_unsent)  # fills `store[ResourceClaim]`

        self.pods_by_node = KeyIndex[str]()  # bound pods only
        self.assumed_by_node = KeyIndex[str]()
        self.pods_by_claim = KeyIndex[Key]()
        self.pods_by_resource_claim = KeyIndex[Key]()  # only pods that are not bound
        self.gangs = GangCache(self.store)
        self.pods_by_gang = self.gangs.members
        self.volumes_by_claim = KeyIndex[Key]()  # by the volumes' claimRef
        self.claims_by_volume = KeyIndex[str]()  # by the claims' volumeName
        self.attachments_by_volume = KeyIndex[str]()
        self.pools = Pools(self.store)

        # What the engine has not been told. EngineSync empties these.
        self.stale_pods: dict[Key, None] = {}  # an ordered set
        self.stale_objects: dict[tuple[type[Object], Key], Object | None] = {}  # with their old versions

        # What the scheduling loop has not seen. It clears these.
        self.changed = asyncio.Event()
        self.retry_unschedulable = False  # whether a change could help a pod that fit nowhere

        # Called for a pod that has started or stopped waiting, or has changed while it waits.
        self.on_waiting_changed: Callable[[Key], None] = lambda key: None
        # Called for a pod when one of its ResourceClaims, or the class of one, may have come or changed.
        self.on_claim_changed: Callable[[Key], None] = lambda key: None
        # Called for a gang that may have fallen below its minimum.
        self.on_gang_changed: Callable[[Reference], None] = lambda gang: None
        # Called for a PodGroup when a watch shows any change to it or to a member, even to a status.
        self.on_group_seen: Callable[[Key], None] = lambda key: None
        # Called when an assumed pod is forgotten, or is seen to be bound.
        self.on_assumption_ended: Callable[[AssumedPod], None] = lambda assumed: None

    def call_when_unfrozen(self, change: Callable[..., None], *args: object) -> None:
        """Make a change that a watch has brought: now, or at the end of the `frozen` block."""
        if self._deferred is None:
            change(*args)
        else:
            self._deferred.append(partial(change, *args))

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Put off the watches' changes until the block ends, so that another thread can read the objects."""
        deferred = self._deferred = []
        try:
            yield
        finally:
            self._deferred = None
        for change in deferred:
            change()

    def set_manifest(self, kind: type[Object], key: Key, manifest: bytes | None) -> None:
        """Keep an object's JSON, or drop it if given None."""
        manifests = self.store.manifests
        kind_name = kind.__name__
        if manifest is None:
            manifests.of(kind_name).pop(key, None)
            return
        old_annotations = manifests.metadata(kind_name, key).annotations
        manifests.of(kind_name)[key] = manifest
        # Plugins read annotations that the decoded objects leave out, so `apply` would miss this change.
        if old_annotations != manifests.metadata(kind_name, key).annotations:
            self.retry_unschedulable = True
            self.changed.set()
            # Compiled plugins make their records when a pod or a node is packed.
            if kind is Pod and key in self.store[Pod]:
                self.mark_pods_stale([key])
            elif kind is Node and key in self.store[Node]:
                self.mark_object_stale(Node, key, self.store[Node][key])

    def apply(self, kind: type[Object], key: Key, obj: Object | None) -> None:
        """Store an object's new version, or remove the object if given None."""
        if kind is ResourceClaim:
            assert isinstance(obj, WatchedClaim | None)
            self.claims.observe(key, obj)
            return
        objects = self.store[kind]
        old = objects.get(key)
        if obj is not None:
            objects[key] = obj
        elif objects.pop(key, None) is None:
            return
        if kind is Pod:
            assert isinstance(old, Pod | None)
            assert isinstance(obj, Pod | None)
            self._pod_changed(key, old, obj)
            if (
                self.store[PodGroup]
                and (pod := obj or old)
                and (gang := gang_of(pod))
                and gang[0] is PodGroup
            ):
                self.on_group_seen(gang[1])
            return
        if kind is PodGroup:
            self.on_group_seen(key)
        if relevant.object_fields(old) != relevant.object_fields(obj):
            self._object_changed(kind, key, old, obj)

    def set_succeeded(self, key: Key, pod: Pod | None) -> None:
        """Note a gang's member that has succeeded or, if given None, that it is gone."""
        for gang in self.gangs.set_succeeded(key, pod):
            self._gang_changed(gang)

    def set_unwatched(self, resource: Resource, problem: str | None) -> None:
        """Note why one of the kinds of devices cannot be watched, or with None that it can."""
        if problem:
            self.claims.unwatched[resource] = problem
            self.claims.requeue_unsent()
        elif self.claims.unwatched.pop(resource, None):
            self.retry_unschedulable = True
            self.changed.set()

    def mark_object_stale(self, kind: type[Object], key: Key, old: Object | None) -> None:
        """Note that the engine must be told of an object other than a pod, which it last knew as `old`."""
        self.stale_objects.setdefault((kind, key), old)
        self.retry_unschedulable = True
        self.changed.set()

    def mark_pods_stale(self, keys: Iterable[Key]) -> None:
        """Note that these pods must be packed again, or taken out of the engine."""
        self.stale_pods.update(dict.fromkeys(keys))
        self.changed.set()

    def report_unreadable(self, kind: type[Object], key: Key, problem: str) -> None:
        """Log and count an object that cannot be decoded or packed."""
        self.unreadable += 1
        logs.warning("cannot read an object", kind=kind.__name__, object=name_of(key), error=problem)

    def waiting_pod(self, key: Key) -> Pod | None:
        """Return the pod if it is waiting for vsched to choose its node, and None otherwise."""
        pod = self.store[Pod].get(key)
        return pod if pod and self._is_pending(pod) and key not in self.assumed_pods else None

    def is_assumed(self, assumed: AssumedPod) -> bool:
        """Return whether this decision still stands: it was not forgotten, replaced or seen to be bound."""
        return self.assumed_pods.get(assumed.key) is assumed

    def assume(self, key: Key, node: str, volume_choices: list[VolumeChoice]) -> AssumedPod:
        """Count a pod as being on a node, and its chosen volumes as given to its claims.

        The pod is not marked stale, because the engine that decided has it on that node already.
        """
        pod = self.store[Pod][key]
        assumed = AssumedPod(key, pod, node, volume_choices, gang_of(pod))
        self.assumed_pods[key] = assumed
        self.assumed_by_node.update(node, key, present=True)
        self.nominations.pop(key, None)
        for choice in volume_choices:
            if write := write_for(self.store, choice, node):
                assumed.volume_writes.append(write)
                self.apply(write.resource.kind, write.key, write.assumed)
        self.retry_unschedulable = True  # the pod may satisfy another's affinity
        return assumed

    def assume_devices(self, assumed: AssumedPod, allocations: list[AssumedAllocation]) -> None:
        """Count an assumed pod's ResourceClaims as reserved for it, and as having these allocations."""
        assumed.claims = self.claims.assume(assumed.key, assumed.pod, allocations)
        if any(each.request_mappings for each in allocations):
            self.mark_pods_stale([assumed.key])  # the engine held the devices for it, and now a claim does

    def forget(self, assumed: AssumedPod) -> None:
        """Undo `assume`: free the pod's room, and the volumes and devices that were not written."""
        if not self.is_assumed(assumed):
            return
        self._end_assumption(assumed)
        for write in assumed.volume_writes:
            if self.store[write.resource.kind].get(write.key) is write.assumed:
                self.apply(write.resource.kind, write.key, write.observed)
        self.mark_pods_stale([assumed.key])
        self.retry_unschedulable = True
        if assumed.gang:
            self.on_gang_changed(assumed.gang)

    def requeue_if_unsent(self, key: Key) -> bool:
        """Have an assumed pod decided again, unless its binding was sent. Return whether it will be."""
        assumed = self.assumed_pods.get(key)
        if assumed is None or assumed.sent:
            return False
        self.forget(assumed)
        self.on_waiting_changed(key)
        return True

    @contextlib.contextmanager
    def treated_as_waiting(self, assumed: AssumedPod) -> Iterator[None]:
        """Count an assumed pod as waiting within the block, so that the filters can be run for it.

        Its volumes stay assumed, and no callback is told. The block must not await.
        """
        del self.assumed_pods[assumed.key]
        self.mark_pods_stale([assumed.key])
        try:
            yield
        finally:
            self.assumed_pods[assumed.key] = assumed
            self.mark_pods_stale([assumed.key])

    def gangs_of(self, keys: Iterable[Key]) -> list[Reference]:
        """Return the gangs that these pods belong to, each once."""
        pods = self.store[Pod]
        gangs = (gang_of(pods[key]) for key in keys)
        return list(dict.fromkeys(filter(None, gangs)))

    def with_gang_members(self, keys: Collection[Key]) -> set[Key]:
        """Return these pods and all other members of their gangs."""
        found = set(keys)
        for gang in self.gangs_of(keys):
            found.update(self.pods_by_gang[gang])
        return found

    def _end_assumption(self, assumed: AssumedPod) -> None:
        del self.assumed_pods[assumed.key]
        self.assumed_by_node.update(assumed.node, assumed.key, present=False)
        self.claims.end_uses(assumed.key, assumed.claims)
        self.on_assumption_ended(assumed)

    def _requeue_unsent_on(self, node: str) -> None:
        """Have the pods that are assumed on a node decided again, since they may no longer fit there."""
        for key in sorted(self.assumed_by_node[node]):
            if not self.requeue_if_unsent(key) and key in self.assumed_pods:
                self.assumed_pods[key].outdated = True

    def _is_pending(self, pod: Pod) -> bool:
        """Return whether a pod is waiting or assumed."""
        ours = pod.spec.scheduler_name in self.scheduler_names
        return ours and not pod.spec.node_name and pod.metadata.deletion_timestamp is None

    def _object_changed(self, kind: type[Object], key: Key, old: Object | None, new: Object | None) -> None:
        """Act on a relevant change to a stored object that is not a pod."""
        self.mark_object_stale(kind, key, old)
        self._index_storage(key, old, present=False)
        self._index_storage(key, new, present=True)
        if isinstance(old, Node) and relevant.node_filter_fields(old) != relevant.node_filter_fields(new):
            self._requeue_unsent_on(key[1])
        if issubclass(kind, PodGroup):
            self._gang_changed((kind, key))
        elif kind in (DeviceClass, DeviceTaintRule):
            self.claims.requeue_unsent()
        elif kind is ResourceSlice:
            for version, present in ((old, False), (new, True)):
                if isinstance(version, ResourceSlice):
                    self.pools.update_slice(key, version, present=present)
                    self.claims.requeue_unsent(pool_of(version))

    def _claim_changed(self, key: Key, claim: ResourceClaim | None) -> None:
        """Store a ResourceClaim as it will be once vsched's writes are made, or remove it if given None."""
        claims = self.store[ResourceClaim]
        old = claims.get(key)
        if claim:
            claims[key] = claim
        elif old:
            del claims[key]
        if relevant.object_fields(old) != relevant.object_fields(claim):
            self.mark_object_stale(ResourceClaim, key, old)
            self.pools.update_claim(key, old, present=False)
            self.pools.update_claim(key, claim, present=True)
            for pod in self.pods_by_resource_claim[key]:
                self.on_claim_changed(pod)

    def _gang_changed(self, gang: Reference) -> None:
        """Act on a change to what a gang needs."""
        self.gangs.invalidate(gang)
        self.changed.set()
        self.on_gang_changed(gang)
        for member in filter(self.waiting_pod, self.pods_by_gang[gang]):
            self.on_waiting_changed(member)

    def _pod_changed(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        """Act on a change to a stored pod. `old` is None for a new pod, and `new` for a deleted one."""
        if old and new and old.metadata.uid != new.metadata.uid:
            # Another pod has taken the name, which counts as a deletion and then a creation.
            del self.store[Pod][key]
            self._pod_changed(key, old, None)
            self.store[Pod][key] = new
            old = None
        old_node = old.spec.node_name if old else None
        new_node = new.spec.node_name if new else None
        stale = old is None or new is None or relevant.pod_fields(old) != relevant.pod_fields(new)
        if not stale and new_node == old_node:
            return
        self._index_pod(key, old, present=False)
        self._index_pod(key, new, present=True)

        pending = new is not None and self._is_pending(new)
        assumed = self.assumed_pods.get(key)
        if assumed and assumed.node == new_node:
            # The pod is bound as it was assumed, so the engine has it in the right place already.
            self._end_assumption(assumed)
        else:
            stale = True
            if assumed and not (pending and assumed.sent):
                self.forget(assumed)
            if new_node and not old_node:  # someone else has bound it
                self._requeue_unsent_on(new_node)
        if stale:
            self.mark_pods_stale([key])
            if old_node or new_node:
                self.retry_unschedulable = True
            if old and (gang := gang_of(old)):
                self.on_gang_changed(gang)

        if new is None:
            self.victims.discard(key)
        if not pending:
            if self.nominations.pop(key, None) is not None:
                self.retry_unschedulable = True
        elif old is None and new and new.status and new.status.nominated_node_name:
            # A pod's status is believed only at first sight. After that the cache is ahead of it.
            self.nominations[key] = new.status.nominated_node_name
        if key not in self.assumed_pods and (pending or (old and self._is_pending(old))):
            self.on_waiting_changed(key)

    def _index_pod(self, key: Key, pod: Pod | None, *, present: bool) -> None:
        """Add a pod to the indexes, or remove it from them."""
        if pod:
            self.pods_by_node.update(pod.spec.node_name, key, present=present)
            self.gangs.index(key, pod, present=present)
            for volume in pod.spec.volumes or ():
                self.pods_by_claim.update(claim_key(key, volume), key, present=present)
            if pod.spec.resource_claims and not pod.spec.node_name:
                for claim in claims_of(key, pod).values():
                    self.pods_by_resource_claim.update(claim, key, present=present)

    def _index_storage(self, key: Key, obj: Object | None, *, present: bool) -> None:
        """Add a volume, a claim or an attachment to its index, or remove it from there."""
        if isinstance(obj, PersistentVolume):
            self.volumes_by_claim.update(claimant(obj), key, present=present)
        elif isinstance(obj, PersistentVolumeClaim) and obj.spec.volume_name:
            self.claims_by_volume.update(obj.spec.volume_name, key, present=present)
        elif isinstance(obj, VolumeAttachment):
            self.attachments_by_volume.update(obj.spec.source.persistent_volume_name, key, present=present)
