"""Puts a release's objects into a cluster's store, as `kubectl apply` or `helm upgrade` would."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from vsched.cluster.packer import Packer
from vsched.controlplane.rolling.revisions import Update
from vsched.controlplane.rolling.strategies import check_update
from vsched.objects.autoscaling import HorizontalPodAutoscaler
from vsched.objects.fields import FieldError
from vsched.objects.gangs import PodGroup
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS, Deployment, Job, ReplicaSet, Service
from vsched.objects.pod import Pod
from vsched.objects.policies import (
    LimitRange,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
    ResourceQuota,
    RuntimeClass,
)
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.storage import PersistentVolumeClaim, StorageClass
from vsched.objects.store import Key, Reference, Store, describe

# The kinds that admission reads.
_POLICIES = LimitRange, Namespace, PriorityClass, ResourceQuota, RuntimeClass, StorageClass
# Of these the cluster's own stays, since applying a manifest changes nothing that is bound or allocated.
_CLAIMS = PersistentVolumeClaim, ResourceClaim
_OTHERS = Service, HorizontalPodAutoscaler, PodDisruptionBudget, PodGroup, ResourceClaimTemplate


class Applied(NamedTuple):
    """What became of a release's objects."""

    updates: list[Update]  # in the order of the release
    refusals: dict[Reference, str]  # why the API server would refuse a workload
    changes_policies: bool  # admission must read the store again
    passed_over: list[str]  # the objects of kinds that are not applied


def apply_release(packer: Packer, release: Store) -> Applied:
    """Apply a release to a packer's store, which must be a private copy. Its bare pods are left out."""
    store = packer.store
    changes_policies = False
    passed_over = []
    for kind in (each.type for each in KINDS.values() if each.type not in (Pod, *WORKLOADS)):
        for key, obj in release[kind].items():
            earlier = store[kind].get(key)
            if obj == earlier or (earlier and kind in _CLAIMS):
                continue
            # A PodGroup that exists has been packed with its pods.
            if kind not in (*_POLICIES, *_CLAIMS, *_OTHERS) or (earlier and kind is PodGroup):
                if earlier is None or _content(obj) != _content(earlier):
                    passed_over.append(describe(kind.__name__, key))
                continue
            if isinstance(obj, ResourceQuota) and isinstance(earlier, ResourceQuota):
                obj = replace(obj, status=earlier.status)
            _put(store, release, kind, key, obj)
            changes_policies |= kind in _POLICIES
            if kind is Service:
                packer.update_owner(kind, key)
    packer.pod_claims.forget_templates()
    refusals: dict[Reference, str] = {}
    updates = [
        _apply_workload(store, release, kind, key, refusals)
        for kind, key in release.workload_positions
        # A ReplicaSet in an edited dump is its Deployment's to scale.
        if kind in WORKLOADS and not (kind is ReplicaSet and release[kind][key].metadata.controller)
    ]
    return Applied(updates, refusals, changes_policies, passed_over)


def _apply_workload(
    store: Store, release: Store, kind: type[Any], key: Key, refusals: dict[Reference, str]
) -> Update:
    """Put a workload into the store, or else add why it is refused to `refusals`."""
    workload, manifest = release[kind][key], release.manifests.get(kind.__name__, key) or {}
    earlier, running = store[kind].get(key), store.manifests.get(kind.__name__, key)
    if kind is Job and release.is_helm_hook(Job, key):  # Helm deletes the Job of its last run
        earlier = running = None
    try:
        check_update(workload, manifest, earlier, running)
    except FieldError as error:
        refusals[kind, key] = f"the API server would refuse it: {error}"
        return Update(key, earlier or workload, running or manifest, earlier, running)
    if earlier and kind is Job:
        return Update(key, earlier, manifest, earlier, running)
    if earlier:
        workload = replace(workload, metadata=replace(workload.metadata, uid=earlier.metadata.uid))
        # `kubectl rollout pause` sets a field that the manifest does not own.
        if kind is Deployment and earlier.metadata.resource_version and "paused" not in manifest["spec"]:
            workload = replace(workload, spec=replace(workload.spec, paused=earlier.spec.paused))
    _put(store, release, kind, key, workload)
    return Update(key, workload, manifest, earlier, running)


def _put(store: Store, release: Store, kind: type[Object], key: Key, obj: Object) -> None:
    store[kind][key] = obj
    if text := release.manifests.text(kind.__name__, key):
        store.manifests.of(kind.__name__)[key] = text


def _content(obj: Object) -> bytes:
    """Return what is read of an object, but for what an API server adds to its manifest."""
    fields = msgspec.json.decode(msgspec.json.encode(obj), type=dict[str, Any])
    own = {name: fields[name] for name in fields.keys() - {"kind", "apiVersion", "metadata", "status"}}
    return msgspec.json.encode((own, obj.metadata.labels), order="sorted")
