"""Says what the input leaves out, and what that changes."""

import operator
from collections.abc import Iterator

from vsched.columns.catalog import Catalog
from vsched.objects.base import column
from vsched.objects.findings import warn
from vsched.objects.node import BETA_ZONE, ZONE, Node
from vsched.objects.owners import ReplicaSet, ReplicationController, StatefulSet
from vsched.objects.policies import NAMESPACE_NAME, Namespace
from vsched.objects.rules import Rules
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import KINDS, Store

DUMP_COMMAND = (
    "kubectl get -A -o json nodes,pods,namespaces,services,rc,rs,sts,deploy,ds,jobs,pdb,limitranges,"
    "priorityclasses,runtimeclasses,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments"
)


def note_unread(store: Store) -> None:
    if store.unread:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in store.unread.most_common())
        warn(f"not read: {counts}")


def note_gaps(store: Store, catalog: Catalog) -> None:
    """Warn of each kind that pods refer to and the input wholly lacks."""
    gaps = list(_gaps(store, catalog))
    for kind, effect in gaps:
        warn(f"the input has no {kind}, so {effect}")
    if gaps:
        warn(f"a full dump is: {DUMP_COMMAND}")
    keys = set[str]().union(*filter(None, column(column(store[Node].values(), "metadata"), "labels")))
    if BETA_ZONE in keys and ZONE not in keys:
        warn(f"nodes have {BETA_ZONE} and none has {ZONE}, which default spreading reads")


def _gaps(store: Store, catalog: Catalog) -> Iterator[tuple[str, str]]:
    rules = catalog.shape_rules
    if not store[Node]:
        yield "nodes", "no pod can be placed"
    claims = store[PersistentVolumeClaim].values()
    if (
        not claims
        and catalog.pod_volumes.count
        and any(
            volume.persistent_volume_claim or volume.ephemeral
            for pod in filter(operator.attrgetter("spec.volumes"), store.every_pod())
            for volume in pod.spec.volumes or ()
        )
    ):
        yield (
            "PersistentVolumeClaims",
            "pending pods with claims fit nowhere, and attached volumes go uncounted",
        )
    if not store[PersistentVolume] and any(claim.spec.volume_name for claim in claims):
        yield "PersistentVolumes", "pending pods with bound claims fit nowhere"
    if not store[StorageClass] and any(not claim.spec.volume_name for claim in claims):
        yield "StorageClasses", "pods with unbound claims fit nowhere"
    named = {info.kind for info in catalog.eviction_infos.values}
    kinds = ReplicaSet, StatefulSet, ReplicationController
    if lacking := [kind.__name__ for kind in kinds if kind.__name__ in named and not store[kind]]:
        owners = {
            owner.kind
            for pod in filter(operator.attrgetter("metadata.owner_references"), store.every_pod())
            if not pod.spec.node_name and (owner := pod.metadata.controller)
        }
        for kind in filter(owners.__contains__, lacking):
            yield f"{kind}s", "their pending pods are not spread among their siblings by default"
    if not store[Namespace] and any(map(_selects_namespaces, rules)):
        yield "Namespaces", "a namespaceSelector sees no label but kubernetes.io/metadata.name"
    for kind in ("PriorityClass", "RuntimeClass"):
        if not store[KINDS[kind].type] and any(kind in (each.rejection or "") for each in rules):
            yield f"{kind}es", "pods that name one are rejected"


def _selects_namespaces(rules: Rules) -> bool:
    return any(
        key != NAMESPACE_NAME
        for term in rules.terms
        if (selector := term.namespace_selector)
        for key in (*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ()))
    )
