"""Keeps an engine in step with the cache, as kube-scheduler's UpdateSnapshot does for its snapshot."""

import asyncio
import itertools
import time
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Ids
from vsched.cluster.packer import Packer
from vsched.cluster.volumes.binding import claimant
from vsched.config.profile import Config
from vsched.engine.engine import Engine
from vsched.live.api.resources import RAW_FIELDS, key_of
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.index import KeyIndex
from vsched.live.cache.pools import PoolName, pool_of
from vsched.objects.devices import DeviceClass, DeviceTaintRule, ResourceSlice
from vsched.objects.fields import NULL, FieldError
from vsched.objects.gangs import PodGroup
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Object
from vsched.objects.node import Node, NodeStatus
from vsched.objects.owners import ReplicaSet, ReplicationController, Service, StatefulSet
from vsched.objects.pod import Condition, Pod, PodStatus
from vsched.objects.policies import Namespace, PodDisruptionBudget
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.storage import (
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
)
from vsched.objects.store import Key, ObjectError
from vsched_kernels.columns.tables import NONE

# The condition that marks a victim of preemption.
PREEMPTED = Condition("DisruptionTarget", "True", "PreemptionByScheduler")

_PODS_PER_STEP = 4096
# This many unused rows are never worth a repack.
_SPARE_ROWS = 4096
# After a repack, this many times its duration pass before a change may cause the next.
_REPACK_GAP_FACTOR = 10


class EngineSync:
    """Owns an engine, and packs the cache's changes into it.

    A changed node or pod gets a new row of the catalog, and most other changes are made in place. The rest
    take a *repack*: a new catalog and a new engine, filled from the whole cache. A repack also frees the old
    rows, once they outnumber those in use.
    """

    # A repack sets all of these anew.
    packer: Packer
    engine: Engine
    pod_rows: dict[Key, int]  # the catalog row of each pod that the engine has
    node_names: set[str]  # of the nodes that the engine has
    budgets_spent: bool  # whether the engine has charged any disruption budget for a victim
    # These have changed since they were packed, so nothing is allocated from them until the next repack.
    outdated_pools: set[PoolName]
    outdated_classes: set[str]
    _replaced_claims: list[int]  # the rows of ResourceClaims that the engine has yet to forget
    _stale_pools: set[PoolName]  # those of the slices that have changed in this step
    _stale_nodes: set[str]  # the names of those to pack again, or to remove
    _first_row_since_owner_change: int  # earlier pods were packed before a Service or a controller changed
    _needs_repack: bool  # whether a change is waiting that cannot be made in place
    _repacking: bool  # whether the last repack has steps left
    _repack_started: float  # on the monotonic clock
    _repack_seconds: float  # that its steps have taken so far

    def __init__(self, cache: SchedulerCache, config: Config) -> None:
        self.cache = cache
        self._config = config
        self.repacks = 0
        self.lock = asyncio.Lock()  # to be held for any use of the engine that may overlap another thread's
        self.unreadable_pods: dict[Key, str] = {}  # why each cannot be packed
        # The running pods of which not even the requests can be read.
        self._uncounted_by_node = KeyIndex[str]()
        self._node_of_uncounted: dict[Key, str] = {}
        self._start_repack()

    @property
    def repack_at(self) -> float | None:
        """When the next repack is due, on the monotonic clock, or None if no change is waiting for one."""
        if not self._needs_repack:
            return None
        return self._repack_started + (_REPACK_GAP_FACTOR + 1) * self._repack_seconds

    def step(self) -> bool:
        """Pack some of the cache's changes, and return whether the engine is then current.

        A step takes a bounded number of pods, so that the caller can let other tasks run between steps.
        """
        cache = self.cache
        started = time.monotonic()
        repack_at = self.repack_at
        if self._has_too_many_unused_rows() or (repack_at is not None and started >= repack_at):
            self._start_repack()
        changes, cache.stale_objects = cache.stale_objects, {}
        for (kind, key), old in changes.items():
            self._update_object(kind, key, old)
        if cache.gangs.stale:
            self._update_gangs()
        if self._stale_pools:
            self._update_pools()
        if self._replaced_claims:
            self.engine.forget_claims(np.array(self._replaced_claims, np.int32))
            self._replaced_claims = []
        if self._stale_nodes:
            self._update_nodes()
        if cache.stale_pods:
            self._update_some_pods()
        if self.budgets_spent and not cache.victims:
            # By now each budget's status shows what the evictions cost it, if they cost it anything.
            self.engine.reset_budgets(slice(None))
            self.budgets_spent = False
        self.engine.refresh()
        current = not (cache.stale_pods or self._stale_nodes)
        if self._repacking:
            self._repack_seconds += time.monotonic() - started
            self._repacking = not current
        return current

    def catch_up(self) -> None:
        """Take steps until the engine is current."""
        while not self.step():
            pass

    def rows_to_schedule(self, keys: list[Key]) -> Ids:
        """Return the rows of these waiting pods, leaving out those that cannot be packed.

        Default spread constraints come from Services and controllers, so a pod that was packed before one of
        those changed is packed again first.
        """
        rows = self.pod_rows
        outdated = [key for key in keys if key in rows and rows[key] < self._first_row_since_owner_change]
        if outdated:
            self._replace_pods(outdated)
        return np.array([rows[key] for key in keys if key in rows], np.int32)

    def pod_key(self, row: int) -> Key:
        """Return the namespace and name of the pod in a row."""
        catalog = self.packer.catalog
        return catalog.pod_namespaces[row], catalog.pod_names[row]

    def _start_repack(self) -> None:
        """Begin again with an empty engine, and leave every node and pod for the next steps to pack."""
        cache = self.cache
        self._repack_started = time.monotonic()
        self._repack_seconds = 0.0
        self._repacking = True
        self._needs_repack = False
        self.repacks += 1
        cache.gangs.stale |= dict.fromkeys(cache.store.gangs)
        cache.store.gangs.clear()
        self.packer = Packer(cache.store, cache.features, makes_claims=False)
        self.engine = Engine(self.packer.catalog, self._config, nominate=True)
        self.pod_rows = {}
        self.node_names = set()
        self.budgets_spent = False
        self.outdated_pools = set()
        self.outdated_classes = set()
        self._replaced_claims = []
        self._stale_pools = set()
        self._first_row_since_owner_change = 0
        self._stale_nodes = {name for _, name in cache.store[Node]}
        cache.stale_objects = {}
        cache.retry_unschedulable = True
        cache.mark_pods_stale(cache.store[Pod])
        for unreadable in self.unreadable_pods:  # the fault may have been in a claim's class
            cache.on_claim_changed(unreadable)

    def _has_too_many_unused_rows(self) -> bool:
        """Return whether the catalog has more than twice as many rows as the cache has objects."""
        catalog = self.packer.catalog
        store = self.cache.store
        tables = (
            catalog.pods,
            catalog.nodes,
            catalog.claims,
            catalog.budgets,
            catalog.capacities,
            catalog.gangs,
            catalog.pod_sets,
            catalog.devices.claims,
        )
        rows = sum(table.count for table in tables) - _SPARE_ROWS
        # Every new pod waits for this check, and counting only pods and nodes mostly settles it.
        if rows <= 2 * (len(store[Pod]) + len(store[Node])):
            return False
        return rows > 2 * sum(len(store[kind.type]) for kind in KINDS.values())

    def _update_object(self, kind: type[Object], key: Key, old: Object | None) -> None:
        """Pack a change to an object other than a pod, and mark the nodes and pods that it makes stale."""
        cache = self.cache
        packer = self.packer
        name = key[1]
        old_and_new = [each for each in (old, cache.store[kind].get(key)) if each]
        if kind in (Node, CSINode):
            self._stale_nodes.add(name)
        elif kind in (Service, ReplicationController, ReplicaSet, StatefulSet):
            packer.update_owner(kind, key)
            self._first_row_since_owner_change = packer.catalog.pods.count
        elif kind is PodDisruptionBudget:
            budgets, pods = packer.budgets.update(key)
            self.engine.reset_budgets(budgets)
            cache.mark_pods_stale(pods)
        elif issubclass(kind, PodGroup):
            pass  # `_update_gangs` does that
        elif kind is PersistentVolumeClaim:
            for _, volume in cache.volumes_by_claim[key]:
                self._update_volume(volume)
            self._update_claim(key)
        elif kind is PersistentVolume:
            self._update_volume(name)
            claimants = [claimant(each) for each in old_and_new if isinstance(each, PersistentVolume)]
            for claim in filter(None, [*claimants, *cache.claims_by_volume[name]]):
                self._update_claim(claim)
            for attachment in cache.attachments_by_volume[name]:
                self._mark_attached_node_stale(cache.store[VolumeAttachment][attachment])
        elif kind is VolumeAttachment:
            assert isinstance(old, VolumeAttachment | None)
            packer.attachments.update(key, old)
            for version in old_and_new:
                assert isinstance(version, VolumeAttachment)
                self._mark_attached_node_stale(version)
        elif kind is CSIStorageCapacity:
            packer.volumes.update_capacity(key)
            self.engine.invalidate()
        elif kind is ResourceClaim:
            if (old_row := packer.claims.update(key)) != NONE:
                self._replaced_claims.append(old_row)
            # A pod that is on a node may keep the old row, since only the controller releases its claims.
            cache.mark_pods_stale(filter(cache.waiting_pod, cache.pods_by_resource_claim[key]))
        elif kind is ResourceSlice:
            self._stale_pools.update(pool_of(each) for each in old_and_new if isinstance(each, ResourceSlice))
        elif kind is DeviceTaintRule:
            rules = [each for each in old_and_new if isinstance(each, DeviceTaintRule)]
            pools = set(map(pool_of, cache.store[ResourceSlice].values()))
            self._stale_pools.update(pool for pool in pools for rule in rules if rule.covers_pool(*pool))
            self._needs_repack = True
        elif kind is DeviceClass:
            self.outdated_classes.add(name)
            self._needs_repack = True
        elif kind is Namespace:
            # A deleted namespace has no pods. If it comes back, its labels are compared with the packed ones.
            if key in cache.store[Namespace] and packer.label_sets.outdated(name):
                self._needs_repack = True
        else:
            self._needs_repack = True

    def _update_pools(self) -> None:
        """Add each stale pool that is new, whole and local, as a new node's is. Others take a repack."""
        pools, self._stale_pools = self._stale_pools, set()
        added: dict[Key, ResourceSlice] = {}
        for pool in pools:
            slices = self.cache.pools.slices(pool)
            is_new = pool not in self.packer.catalog.devices.pools and pool not in self.outdated_pools
            if is_new and all(
                each.spec.node_name and each.spec.pool.resource_slice_count == len(slices) for each in slices
            ):
                added |= {key_of(each.metadata): each for each in slices}
            else:
                self.outdated_pools.add(pool)
                self._needs_repack = True
        self.packer.devices.add_slices(added)
        self._stale_nodes.update(each.spec.node_name or "" for each in added.values())

    def _update_gangs(self) -> None:
        """Pack each gang whose needs have changed, and mark its members stale."""
        cache = self.cache
        stale, cache.gangs.stale = cache.gangs.stale, {}
        for gang in stale:
            members = cache.pods_by_gang[gang]
            is_known = gang in cache.store.gangs
            if self.packer.jobs.update(gang, cache.gangs.job(gang) if members else None) and members:
                cache.mark_pods_stale(sorted(members))
                cache.retry_unschedulable |= is_known

    def _update_claim(self, key: Key) -> None:
        """Drop what was packed of a claim. It is packed again with the pods that use it."""
        self.packer.volumes.forget_claim(key)
        self.cache.mark_pods_stale(self.cache.pods_by_claim[key])

    def _update_volume(self, name: str) -> None:
        """Tell the engine whether a volume is free. One that is offered anew takes a repack."""
        row, free, needs_repack = self.packer.volumes.update_volume(name)
        if row != NONE:
            self.engine.offer_volume(row, free)
        if needs_repack:
            self._needs_repack = True

    def _mark_attached_node_stale(self, attachment: VolumeAttachment) -> None:
        if attachment.spec.node_name:
            self._stale_nodes.add(attachment.spec.node_name)

    def _update_nodes(self) -> None:
        """Add, replace or remove each stale node."""
        cache = self.cache
        names = sorted(self._stale_nodes)
        self._stale_nodes = set()
        rows = self._pack_nodes(names)
        if gone := [name for name in names if name in self.node_names and name not in rows]:
            self.engine.remove_nodes(self.engine.slots_named(gone))
            self.node_names.difference_update(gone)
        if rows:
            self.engine.set_nodes(np.array(list(rows.values()), np.int32))
        if added := rows.keys() - self.node_names:
            self.node_names |= added
            # The engine could not count the pods of a node that it did not have.
            for name in sorted(added):
                cache.mark_pods_stale([*cache.pods_by_node[name], *cache.assumed_by_node[name]])
            cache.mark_pods_stale(key for key, node in cache.nominations.items() if node in added)

    def _pack_nodes(self, names: list[str]) -> dict[str, int]:
        """Pack the named nodes that exist and are valid, and return their rows. `names` must be sorted."""
        stored = self.cache.store[Node]
        nodes = {
            ("", name): self._node_for_engine(name, stored["", name])
            for name in names
            if ("", name) in stored
        }
        faults: list[ObjectError] = []
        rows = self.packer.nodes(nodes, lambda fault, _: faults.append(fault))
        if faults:
            for fault in faults:
                kind, key = fault.subject
                self.cache.report_unreadable(kind, key, fault.problem)
                del nodes[key]
            rows = self.packer.nodes(nodes)
        return {name: row for (_, name), row in zip(nodes, rows, strict=True)}

    def _node_for_engine(self, name: str, node: Node) -> Node:
        """Return a node as it is, or with no room for pods if it runs one whose requests are not known."""
        if not self._uncounted_by_node[name]:
            return node
        status = node.status or NodeStatus()
        return replace(node, status=replace(status, allocatable={**(status.allocatable or {}), "pods": 0}))

    def _update_some_pods(self) -> None:
        """Pack one step's worth of the stale pods, oldest first."""
        stale = self.cache.stale_pods
        keys = list(itertools.islice(stale, _PODS_PER_STEP))
        for key in keys:
            del stale[key]
        if not stale:
            stale.clear()  # a dict keeps the slots of what was deleted, and would walk over them
        self._replace_pods(keys)

    def _replace_pods(self, keys: list[Key]) -> None:
        """Take these pods out of the engine, and put back those that it needs, in new rows."""
        engine = self.engine
        nominations = self.cache.nominations
        if old_rows := [self.pod_rows.pop(key) for key in keys if key in self.pod_rows]:
            engine.remove_pods(np.array(old_rows, np.int32))
        new_rows = {key: row for key in keys if (row := self._pack_pod(key)) != NONE}
        self.pod_rows.update(new_rows)
        engine.add_pods(np.array(list(new_rows.values()), np.int32))
        if nominated := [key for key in new_rows if key in nominations]:
            slots = engine.slots_named(nominations[key] for key in nominated)
            engine.nominate(np.array([new_rows[key] for key in nominated], np.int32), slots)

    def _pack_pod(self, key: Key) -> int:
        """Pack a pod and return its row, or NONE if the engine does not need it or it cannot be packed."""
        pod = self._pod_for_engine(key)
        old_problem = self.unreadable_pods.pop(key, None)
        if node := self._node_of_uncounted.pop(key, None):
            self._uncounted_by_node.update(node, key, present=False)
            self._stale_nodes.add(node)
        if pod is None:
            return NONE
        try:
            return self.packer.pod(key, pod)
        except (FieldError, ObjectError) as error:  # the latter is in a claim or a class of the pod's
            problem = str(error)
        if not pod.spec.containers:
            # This is the informer's stand-in for a pod that could not be decoded, which it has reported.
            problem = "a field has a value that is not known"
        elif problem != old_problem:
            self.cache.report_unreadable(Pod, key, problem)
        self.unreadable_pods[key] = problem
        return self._pack_requests_only(key, pod, pod.spec.node_name) if pod.spec.node_name else NONE

    def _pack_requests_only(self, key: Key, pod: Pod, node: str) -> int:
        """Pack a running pod without the rules that cannot be read, so that its requests still count.

        If even that fails, return NONE and close its node to further pods.
        """
        without_rules = replace(
            pod, spec=replace(pod.spec, resource_claims=None, **dict.fromkeys(RAW_FIELDS, NULL))
        )
        try:
            return self.packer.pod(key, without_rules)
        except (FieldError, ObjectError):
            self._uncounted_by_node.update(node, key, present=True)
            self._node_of_uncounted[key] = node
            self._stale_nodes.add(node)
            return NONE

    def _pod_for_engine(self, key: Key) -> Pod | None:
        """Return a pod as it will be once vsched's writes are made, or None if the engine does not need it.

        An assumed pod is on its node, and a victim is terminating.
        """
        cache = self.cache
        pod = cache.store[Pod].get(key)
        if pod is None:
            return None
        if assumed := cache.assumed_pods.get(key):
            pod = replace(pod, spec=replace(pod.spec, node_name=assumed.node))
        if not pod.spec.node_name:
            return cache.waiting_pod(key)
        if key in cache.victims and pod.metadata.deletion_timestamp is None:
            status = pod.status or PodStatus()
            pod = replace(
                pod,
                metadata=replace(pod.metadata, deletion_timestamp=datetime.now(UTC)),
                status=replace(status, conditions=(PREEMPTED, *(status.conditions or ()))),
            )
        return pod if pod.spec.node_name in self.node_names else None
