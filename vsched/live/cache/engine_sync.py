"""Keeps an engine's columns in step with the cache."""

import asyncio
import itertools
import time
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Ids
from vsched.cluster.packer import Packer
from vsched.cluster.volumes import claimant
from vsched.config.profile import Config
from vsched.engine.engine import Engine
from vsched.live.api.resources import RAW_FIELDS
from vsched.live.cache.cache import Cache
from vsched.live.cache.index import Index
from vsched.objects.fields import NULL, FieldError
from vsched.objects.gangs import PodGroup
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Object
from vsched.objects.node import Node, NodeStatus
from vsched.objects.owners import ReplicaSet, ReplicationController, Service, StatefulSet
from vsched.objects.pod import Condition, Pod, PodStatus
from vsched.objects.policies import Namespace, PodDisruptionBudget
from vsched.objects.storage import (
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
)
from vsched.objects.store import Key, ObjectError
from vsched_kernels.columns.tables import NONE

PREEMPTED = Condition("DisruptionTarget", "True", "PreemptionByScheduler")

_PODS_PER_STEP = 4096
_SPARE_ROWS = 4096
# After a repack, this many times its duration pass before the next.
_REST = 10


class Mirror:
    """A changed node or pod gets a new row, and most other changes are made in place.

    The rest, and the freeing of rows once the dead outnumber the living, take a repack of the whole store.
    """

    packer: Packer
    engine: Engine
    spent_budgets: bool  # whether the engine has spent any on evictions
    _stale_nodes: set[str]
    _repacking: bool

    def __init__(self, cache: Cache, config: Config) -> None:
        self.cache, self._config = cache, config
        self.repacks = 0
        self.lock = asyncio.Lock()  # held while another thread has the engine, and by whoever else wants it
        self.problems: dict[Key, str] = {}  # of the pods that cannot be packed
        self._uncounted = Index[str]()  # by node, those of its pods
        self._uncounted_on: dict[Key, str] = {}
        self._repack()

    @property
    def repack_at(self) -> float | None:
        """When the repack is due that a change is waiting for, on the monotonic clock."""
        return self._repack_started + (_REST + 1) * self._repack_seconds if self._outdated else None

    def sync(self) -> bool:
        """Take a step of bounded size. True if the engine is then current."""
        cache, started = self.cache, time.monotonic()
        if self._is_wasteful() or ((due := self.repack_at) is not None and started >= due):
            self._repack()
        changes, cache.stale_objects = cache.stale_objects, {}
        for (kind, key), old in changes.items():
            self._take(kind, key, old)
        if self._stale_nodes:
            self._take_nodes()
        if cache.stale_pods:
            self._take_pods()
        if self.spent_budgets and not cache.condemned:
            # By now each budget's status tells what the evictions cost it, if they cost it anything.
            self.engine.reset_budgets(slice(None))
            self.spent_budgets = False
        self.engine.refresh()
        current = not (cache.stale_pods or self._stale_nodes)
        if self._repacking:
            self._repack_seconds += time.monotonic() - started
            self._repacking = not current
        return current

    def catch_up(self) -> None:
        while not self.sync():
            pass

    def pending_rows(self, keys: list[Key]) -> Ids:
        """The rows of those of these pods that have one, as the Services and controllers are now."""
        if old := [key for key in keys if self.rows.get(key, self._owners_known) < self._owners_known]:
            self._replace_pods(old)
        return np.array([self.rows[key] for key in keys if key in self.rows], np.int32)

    def key(self, row: int) -> Key:
        return self.packer.catalog.pod_namespaces[row], self.packer.catalog.pod_names[row]

    def node_name(self, slot: int) -> str:
        return self.packer.catalog.tags.texts[int(self.engine.names[slot])]

    def _repack(self) -> None:
        cache = self.cache
        self._repack_started, self._repack_seconds, self._repacking = time.monotonic(), 0.0, True
        self.packer = Packer(cache.store)
        self.engine = Engine(self.packer.catalog, self._config, nominate=True)
        self.rows: dict[Key, int] = {}
        self.nodes: set[str] = set()
        self._stale_nodes = {name for _, name in cache.store[Node]}
        self._owners_known = 0  # the first row that was packed since a Service or a controller changed
        self._outdated = self.spent_budgets = False
        self.repacks += 1
        cache.stale_objects, cache.hopeful = {}, True
        cache.touch_pods(cache.store[Pod])

    def _is_wasteful(self) -> bool:
        catalog, store = self.packer.catalog, self.cache.store
        tables = (
            catalog.pods,
            catalog.nodes,
            catalog.claims,
            catalog.budgets,
            catalog.capacities,
            catalog.gangs,
        )
        excess = sum(table.count for table in tables) - _SPARE_ROWS
        # This is on the way of every new pod, and pods and nodes alone mostly settle it.
        if excess <= 2 * (len(store[Pod]) + len(store[Node])):
            return False
        return excess > 2 * sum(len(store[kind.type]) for kind in KINDS.values())

    def _take(self, kind: type[Object], key: Key, old: Object | None) -> None:
        cache, packer = self.cache, self.packer
        versions = [each for each in (old, cache.store[kind].get(key)) if each]
        if kind in (Node, CSINode):
            self._stale_nodes.add(key[1])
        elif kind in (Service, ReplicationController, ReplicaSet, StatefulSet):
            packer.update_owner(kind, key)
            self._owners_known = packer.catalog.pods.count
        elif kind is PodDisruptionBudget:
            budgets, pods = packer.budgets.update(key)
            self.engine.reset_budgets(budgets)
            cache.touch_pods(pods)
        elif kind is PodGroup:
            packer.update_gang(key)
            cache.touch_pods(cache.members[key])
        elif kind is PersistentVolumeClaim:
            for _, name in cache.links[key]:
                self._take_volume(name)
            self._take_claim(key)
        elif kind is PersistentVolume:
            self._take_volume(key[1])
            named = [claimant(each) for each in versions if isinstance(each, PersistentVolume)]
            for claim in filter(None, [*named, *cache.links[key]]):
                self._take_claim(claim)
            self._take_attachments(
                [cache.store[VolumeAttachment][each] for each in cache.attachments[key[1]]]
            )
        elif kind is VolumeAttachment:
            assert isinstance(old, VolumeAttachment | None)
            packer.attachments.update(key, old)
            self._take_attachments([each for each in versions if isinstance(each, VolumeAttachment)])
        elif kind is CSIStorageCapacity:
            packer.volumes.update_capacity(key)
            self.engine.invalidate()
        elif kind is Namespace:
            # One that is gone has no pods. If it comes back, it is compared with what it was.
            self._outdated |= key in cache.store[Namespace] and packer.label_sets.outdated(key[1])
        else:
            self._outdated = True

    def _take_claim(self, key: Key) -> None:
        self.packer.volumes.forget_claim(key)
        self.cache.touch_pods(self.cache.claim_users[key])

    def _take_volume(self, name: str) -> None:
        row, free, unlisted = self.packer.volumes.update_volume(name)
        if row != NONE:
            self.engine.offer_volume(row, free)
        self._outdated |= unlisted

    def _take_attachments(self, attachments: list[VolumeAttachment]) -> None:
        self._stale_nodes.update(filter(None, (each.spec.node_name for each in attachments)))

    def _take_nodes(self) -> None:
        names, self._stale_nodes = sorted(self._stale_nodes), set()
        rows = self._pack_nodes(names)
        if gone := [name for name in names if name in self.nodes and name not in rows]:
            self.engine.remove_nodes(self.engine.slots_named(gone))
            self.nodes.difference_update(gone)
        if rows:
            self.engine.set_nodes(np.array(list(rows.values()), np.int32))
        if added := rows.keys() - self.nodes:
            cache = self.cache
            self.nodes |= added
            for name in sorted(added):
                cache.touch_pods([*cache.pods_on[name], *cache.reserved_on(name)])
            cache.touch_pods(key for key, node in cache.nominations.items() if node in added)

    def _pack_nodes(self, names: list[str]) -> dict[str, int]:
        """The rows of those that exist and are valid. `names` are sorted."""
        store = self.cache.store[Node]
        nodes = {("", name): self._as_offered(name, store["", name]) for name in names if ("", name) in store}
        faults: list[ObjectError] = []
        rows = self.packer.nodes(nodes, lambda fault, _: faults.append(fault))
        if faults:
            for fault in faults:
                self.cache.set_aside(*fault.subject, fault.problem)
                del nodes[fault.subject[1]]
            rows = self.packer.nodes(nodes)
        return {name: row for (_, name), row in zip(nodes, rows, strict=True)}

    def _as_offered(self, name: str, node: Node) -> Node:
        if not self._uncounted[name]:
            return node
        # Nobody knows how much room it has left, so it takes no more pods.
        status = node.status or NodeStatus()
        return replace(node, status=replace(status, allocatable={**(status.allocatable or {}), "pods": 0}))

    def _take_pods(self) -> None:
        stale = self.cache.stale_pods
        keys = list(itertools.islice(stale, _PODS_PER_STEP))
        for key in keys:
            del stale[key]
        if not stale:
            stale.clear()  # a dict keeps the slots of what was deleted, and would walk over them
        self._replace_pods(keys)

    def _replace_pods(self, keys: list[Key]) -> None:
        engine, nominations = self.engine, self.cache.nominations
        if old := [self.rows.pop(key) for key in keys if key in self.rows]:
            engine.remove_pods(np.array(old, np.int32))
        new = {key: row for key in keys if (row := self._pack_pod(key)) != NONE}
        self.rows.update(new)
        engine.add_pods(np.array(list(new.values()), np.int32))
        if nominees := [key for key in new if key in nominations]:
            slots = engine.slots_named(nominations[key] for key in nominees)
            engine.nominate(np.array([new[key] for key in nominees], np.int32), slots)

    def _pack_pod(self, key: Key) -> int:
        pod, known = self._as_counted(key), self.problems.pop(key, None)
        if host := self._uncounted_on.pop(key, None):
            self._uncounted.file(host, key, False)
            self._stale_nodes.add(host)
        if pod is None:
            return NONE
        try:
            return self.packer.pod(key, pod)
        except FieldError as error:
            # Without containers it stands for a pod that could not even be decoded, which is logged.
            self.problems[key] = (
                str(error) if pod.spec.containers else "a field has a value that is not known"
            )
            if pod.spec.containers and known != str(error):
                self.cache.set_aside(Pod, key, str(error))
        return self._pack_requests(key, pod, pod.spec.node_name) if pod.spec.node_name else NONE

    def _pack_requests(self, key: Key, pod: Pod, node: str) -> int:
        """Count what a pod takes of its node, though its rules cannot be read."""
        try:
            return self.packer.pod(
                key, replace(pod, spec=replace(pod.spec, **dict.fromkeys(RAW_FIELDS, NULL)))
            )
        except FieldError:
            self._uncounted.file(node, key, True)
            self._uncounted_on[key] = node
            self._stale_nodes.add(node)
            return NONE

    def _as_counted(self, key: Key) -> Pod | None:
        """A pod as it will be once vsched's writes have landed, or None if the engine need not know it."""
        cache = self.cache
        pod = cache.store[Pod].get(key)
        if pod is None:
            return None
        if reservation := cache.reservations.get(key):
            pod = replace(pod, spec=replace(pod.spec, node_name=reservation.node))
        if not pod.spec.node_name:
            return cache.waiting(key)
        if key in cache.condemned and pod.metadata.deletion_timestamp is None:
            status = pod.status or PodStatus()
            pod = replace(
                pod,
                metadata=replace(pod.metadata, deletion_timestamp=datetime.now(UTC)),
                status=replace(status, conditions=(PREEMPTED, *(status.conditions or ()))),
            )
        return pod if pod.spec.node_name in self.nodes else None
