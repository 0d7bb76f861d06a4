"""Warnings about the kinds that the input leaves out, and what that changes."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from vsched.cluster.devices.extended import unprovided_resources
from vsched.columns.catalog import Catalog
from vsched.objects.base import column
from vsched.objects.devices import DeviceClass, ResourceSlice
from vsched.objects.findings import listing, warn
from vsched.objects.kinds import BUILT_IN_KINDS, DEVICE_KINDS, KINDS
from vsched.objects.node import BETA_ZONE, ZONE, Node
from vsched.objects.owners import ReplicaSet, ReplicationController, StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.policies import NAMESPACE_NAME, Namespace
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.rules import Rules
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Store

# Custom resources and recent kinds are left out, since kubectl fails on a kind that is not served.
DUMP_COMMAND = "kubectl get -A -o json " + ",".join(
    kind.short or kind.plural for kind in BUILT_IN_KINDS.values()
)
DEVICES_DUMP_COMMAND = "kubectl get -A -o json " + ",".join(
    KINDS[kind.__name__].plural for kind in DEVICE_KINDS
)
_MOST_KINDS = 12  # that a warning names
_ENFORCED_LEVEL = "pod-security.kubernetes.io/enforce"
# By kind: how admission's message starts to name a class that does not exist.
_CLASS_NOT_FOUND = {"PriorityClass": "no PriorityClass with name", "RuntimeClass": 'RuntimeClass "'}
# Common kinds that bear on no answer. The warning names them last.
_IRRELEVANT = re.compile(
    "ConfigMap|Secret|ServiceAccount|(Cluster)?Role(Binding)?|Event|Endpoints|EndpointSlice|Ingress(Class)?"
    "|NetworkPolicy|Lease|ControllerRevision|CustomResourceDefinition|APIService|APIResourceList"
)


def note_unread(store: Store) -> None:
    """Warn of the objects whose kinds vsched does not read, and of the kinds that a snapshot left out.

    Those that bear on which pods exist get warnings of their own.
    """
    if store.unread:
        kinds = sorted(store.unread.most_common(), key=lambda each: bool(_IRRELEVANT.fullmatch(each[0])))
        counts = [f"{count:,} {kind}" for kind, count in kinds]
        warn(f"not read: {listing(counts, _MOST_KINDS)}{' kinds' if len(counts) > _MOST_KINDS else ''}")
    by_effect = defaultdict(list)
    for (what, kind), count in store.unmodelled.items():
        by_effect[what].append(f"{count:,} {kind}")
    for what, counts in by_effect.items():
        warn(f"not read: {listing(counts)}; vsched does not model {what}")
    if lacking := [kind for kind in KINDS if kind in store.left_out and not store[KINDS[kind].type]]:
        warn(f"the snapshot could not list {', '.join(lacking)}, so this answer assumes that there are none")
    if store.unreadable:
        warn(f"the snapshot could not read {listing(store.unreadable)}, so this answer leaves that out")


def enforcing_pod_security(store: Store) -> set[str]:
    """Return the namespaces in which Pod Security admission can refuse a pod."""
    return {
        name
        for (_, name), namespace in store[Namespace].items()
        if (namespace.metadata.labels or {}).get(_ENFORCED_LEVEL) in ("baseline", "restricted")
    }


def note_pod_security(store: Store, namespaces: Iterable[str] = ()) -> None:
    """Warn of the namespaces that enforce a Pod Security level, and get a pod that is not yet admitted.

    Those are the namespaces of the store's new pods, and the `namespaces` that a question adds pods to.
    """
    enforcing = enforcing_pod_security(store)
    if not enforcing:
        return
    admitted = map(operator.attrgetter("metadata.resource_version"), store[Pod].values())
    typed = itertools.compress(store[Pod], map(operator.not_, admitted))
    with_new_pods = set(map(operator.itemgetter(0), typed)) | {key[0] for _, key in store.made}
    if names := sorted(enforcing & with_new_pods.union(namespaces)):
        warn(f"vsched does not model Pod Security admission, which may refuse new pods in {listing(names)}")


def note_gaps(store: Store, catalog: Catalog) -> None:
    """Warn of each kind that pods refer to and the input wholly lacks, and of outdated zone labels."""
    missing = list(_missing_kinds(store, catalog))
    for kind, effect in missing:
        warn(f"the input has no {kind}, so {effect}")
    if missing:
        warn(f"a full dump is: {DUMP_COMMAND}")
    _note_device_gaps(store, catalog)
    _note_unmodelled_devices(store)
    node_labels = column(column(store[Node].values(), "metadata"), "labels")
    keys = set[str]().union(*filter(None, node_labels))
    if BETA_ZONE in keys and ZONE not in keys:
        warn(f"nodes have {BETA_ZONE} and none has {ZONE}, which default spreading reads")


def _note_device_gaps(store: Store, catalog: Catalog) -> None:
    """Warn of the kinds of devices that pods need and the input wholly lacks. DUMP_COMMAND gets none."""
    gaps = [f"the input has no {kind}, so {effect}" for kind, effect in _missing_device_kinds(store, catalog)]
    may_be_backed = catalog.features.has_device_backed_resources or catalog.devices.class_by_resource
    kind = "ResourceSlice" if store[DeviceClass] else "DeviceClass"
    if may_be_backed and not store[KINDS[kind].type] and (names := unprovided_resources(catalog)):
        gaps.append(f"no node has {listing(names)}, and the input has no {kind} to provide that")
    for gap in gaps:
        warn(gap)
    if gaps:
        warn(f"if the cluster has devices, add: {DEVICES_DUMP_COMMAND}")


def _missing_device_kinds(store: Store, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Yield the same as `_missing_kinds`, for the kinds that the pods' resourceClaims need."""
    if not catalog.pod_claims.count:
        return
    specs = column(store.every_pod(), "spec")
    entries = set(itertools.chain.from_iterable(filter(None, column(specs, "resource_claims"))))
    if not entries:
        return
    if not store[DeviceClass]:
        yield "DeviceClasses", "no claim can be allocated"
    if not store[ResourceSlice]:
        yield "ResourceSlices", "no node has devices for claims"
    if not store[ResourceClaim] and (
        any(entry.resource_claim_name for entry in entries)
        or any(column(column(store.every_pod(), "status"), "resource_claim_statuses"))
    ):
        yield "ResourceClaims", "pending pods that name one are Gated, and all devices count as free"
    if not store[ResourceClaimTemplate] and any(entry.resource_claim_template_name for entry in entries):
        yield "ResourceClaimTemplates", "new pods that name one are Gated"


def _note_unmodelled_devices(store: Store) -> None:
    """Warn of devices that take from their node's resources."""
    devices = itertools.chain.from_iterable(each.spec.devices or () for each in store[ResourceSlice].values())
    if any(column(devices, "node_allocatable_resource_mappings")):
        warn(
            "some devices have nodeAllocatableResourceMappings, which vsched does not model: "
            "their claims take nothing from a node's CPU or memory"
        )


def _missing_kinds(store: Store, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Yield the plural of each kind that is needed and missing, with the effect of its absence.

    The catalog is asked first where it can be, so that most loads never look at each pod.
    """
    if not store[Node]:
        yield "nodes", "no pod can be placed"
    claims = store[PersistentVolumeClaim].values()
    if not claims and catalog.pod_volumes.count and _any_pod_has_claim(store):
        effect = "pending pods with claims fit nowhere, and attached volumes go uncounted"
        yield "PersistentVolumeClaims", effect
    if not store[PersistentVolume] and any(claim.spec.volume_name for claim in claims):
        yield "PersistentVolumes", "pending pods with bound claims fit nowhere"
    if not store[StorageClass] and any(not claim.spec.volume_name for claim in claims):
        yield "StorageClasses", "pods with unbound claims fit nowhere"
    for kind in _missing_controllers(store, catalog):
        yield f"{kind}s", "their pending pods are not spread among their siblings by default"
    rules = catalog.shape_rules
    if not store[Namespace] and any(map(_selects_namespaces, rules)):
        yield "Namespaces", "a namespaceSelector sees no label but kubernetes.io/metadata.name"
    for kind, words in _CLASS_NOT_FOUND.items():
        if not store[KINDS[kind].type] and any(words in (each.rejection or "") for each in rules):
            yield f"{kind}es", "pods that name one are rejected"


def _any_pod_has_claim(store: Store) -> bool:
    """Return whether any pod has a volume that comes from a claim."""
    return any(
        volume.persistent_volume_claim or volume.ephemeral
        for pod in filter(operator.attrgetter("spec.volumes"), store.every_pod())
        for volume in pod.spec.volumes or ()
    )


def _missing_controllers(store: Store, catalog: Catalog) -> list[str]:
    """Return the kinds that default spreading reads, that own a pending pod, and that the input lacks."""
    own_any_pod = {info.kind for info in catalog.eviction_infos.values}
    kinds = ReplicaSet, StatefulSet, ReplicationController
    missing = [kind.__name__ for kind in kinds if kind.__name__ in own_any_pod and not store[kind]]
    if not missing:
        return []
    own_pending_pod = {
        owner.kind
        for pod in filter(operator.attrgetter("metadata.owner_references"), store.every_pod())
        if not pod.spec.node_name and (owner := pod.metadata.controller)
    }
    return [kind for kind in missing if kind in own_pending_pod]


def _selects_namespaces(rules: Rules) -> bool:
    """Return whether an affinity term selects namespaces by a label other than their name."""
    return any(
        key != NAMESPACE_NAME
        for term in rules.terms
        if (selector := term.namespace_selector)
        for key in (*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ()))
    )
