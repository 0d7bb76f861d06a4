"""VolumeBinding: a node must reach the pod's bound volumes, and be able to give each delayed claim one."""

from vsched.columns import selectors
from vsched.columns.arrays import grow, renew, span_sizes
from vsched.columns.catalog import Catalog
from vsched.columns.selectors import Program
from vsched.objects import migration
from vsched.objects.fields import amount
from vsched.objects.meta import ObjectMeta
from vsched.objects.quantity import ResourceList, units
from vsched.objects.selectors import NodeSelectorTerm
from vsched.objects.storage import (
    ClaimSpec,
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeSpec,
)
from vsched.objects.store import Key, Store
from vsched.plugins.helper.claims import out_of_reach
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.volumebinding import (
    BIND_CONFLICT,
    MOST_POOL_INPUTS,
    NODE_CONFLICT,
    NOT_ENOUGH_SPACE,
    VOLUME_MISSING,
    state,
)
from vsched_kernels.state import State

NAME = "VolumeBinding"
REASONS = {
    NODE_CONFLICT: "node(s) didn't match PersistentVolume's node affinity",
    BIND_CONFLICT: "node(s) didn't find available persistent volumes to bind",
    NOT_ENOUGH_SPACE: "node(s) did not have enough free storage",
    VOLUME_MISSING: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
}
IDLE_WITHOUT = "pod_volumes"

UNBOUND_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def is_bound(claim: PersistentVolumeClaim) -> bool:
    return bool(claim.spec.volume_name) and BIND_COMPLETED in (claim.metadata.annotations or ())


def waits_for_consumer(storage_class: StorageClass | None) -> bool:
    return storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"


def missing(name: str, ephemeral: bool) -> str:
    if ephemeral:
        return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return f'persistentvolumeclaim "{name}" not found'


def rejection(key: Key, claim: PersistentVolumeClaim, owner: tuple[str, ObjectMeta] | None) -> str | None:
    """Why a pod cannot use a claim. `owner` is the pod's name and metadata, for an ephemeral volume."""
    namespace, name = key
    if claim.status and claim.status.phase == "Lost":
        volume = claim.spec.volume_name or ""
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
    if claim.metadata.deletion_timestamp:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if owner is None:
        return None
    controller, (pod, meta) = claim.metadata.controller, owner
    # A pod as typed has no UID yet.
    if controller and (
        controller.uid == meta.uid if meta.uid else (controller.kind, controller.name) == ("Pod", pod)
    ):
        return None
    return f"PVC {namespace}/{name} was not created for pod {namespace}/{pod} (pod is not owner)"


def size(resources: ResourceList | None, path: str) -> int:
    return _bytes(amount((resources or {}).get("storage", 0), f"{path}.storage"))


def _bytes(millis: int) -> int:
    return min(units(millis), 2**63 - 1)


def is_available(volume: PersistentVolume) -> bool:
    phase = volume.status.phase if volume.status else None
    return (
        volume.spec.claim_ref is None
        and phase in ("Available", None)
        and not volume.metadata.deletion_timestamp
    )


def is_reserved_for(volume: PersistentVolume, claim: PersistentVolumeClaim, class_name: str) -> bool:
    """For a volume whose claimRef has the claim's name."""
    reference = volume.spec.claim_ref
    return (
        reference is not None
        and reference.uid in (None, "", claim.metadata.uid)
        and not volume.metadata.deletion_timestamp
        and _kind(volume.spec, volume.class_name) == _kind(claim.spec, class_name)
    )


def _kind(spec: ClaimSpec | VolumeSpec, class_name: str) -> tuple[str, ...]:
    return "volume", class_name, spec.volume_mode or "Filesystem", spec.volume_attributes_class_name or ""


def _marks(catalog: Catalog, spec: ClaimSpec | VolumeSpec, class_name: str) -> list[int]:
    modes = [catalog.tags.mark("access", mode) for mode in spec.access_modes or ()]
    return [catalog.tags.mark(*_kind(spec, class_name)), *modes]


def offered(catalog: Catalog, volume: PersistentVolume) -> list[int]:
    """The tags by which claims find an available volume."""
    labels = [catalog.tags.label(key, value) for key, value in (volume.metadata.labels or {}).items()]
    return labels + _marks(catalog, volume.spec, volume.class_name)


def wanted(catalog: Catalog, claim: PersistentVolumeClaim, class_name: str) -> int:
    parts = [selectors.having(mark) for mark in _marks(catalog, claim.spec, class_name)]
    if claim.spec.selector is not None:
        parts.append(selectors.label_selector(catalog.tags, claim.spec.selector))
    return catalog.selector(selectors.all_of(parts))


def reach(catalog: Catalog, volume: PersistentVolume, bound: bool) -> int:
    """The nodes that can use a volume."""
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    terms = (required.node_selector_terms or ()) if required else None
    program = _reach(catalog, terms)
    found = migration.in_tree(volume.spec) if bound and not volume.spec.csi else None
    if found and found[0].zone_key:
        migrated = selectors.having(catalog.tags.mark("migrated", found[0].plugin))
        translated = migration.translated_terms(terms, volume.metadata.labels or {}, found[0].zone_key)
        cases = [migrated, _reach(catalog, translated)], [selectors.negation(migrated), program]
        program = selectors.any_of(map(selectors.all_of, cases))
    return catalog.selector(program)


def _reach(catalog: Catalog, terms: tuple[NodeSelectorTerm, ...] | None) -> Program:
    if terms is None:
        return selectors.EVERYTHING
    return selectors.any_of(selectors.node_term(catalog.tags, term, with_fields=False) for term in terms)


def provisioned_for(catalog: Catalog, storage_class: StorageClass) -> int:
    if storage_class.provisioner in (None, "", "kubernetes.io/no-provisioner"):
        return catalog.selector(selectors.NOTHING)
    terms = [
        selectors.all_of(
            selectors.having(*[catalog.tags.label(each.key, value) for value in each.values])
            for each in term.match_label_expressions or ()
        )
        or selectors.NOTHING
        for term in storage_class.allowed_topologies or ()
    ]
    return catalog.selector(selectors.any_of(terms)) if terms else 0


def capacity_class(catalog: Catalog, store: Store, name: str, storage_class: StorageClass) -> int:
    driver = store.get(CSIDriver, storage_class.provisioner)
    return catalog.capacity_classes(name) if driver and driver.spec and driver.spec.storage_capacity else NONE


def capacity_limit(capacity: CSIStorageCapacity) -> int:
    """The largest volume that it can provide, or NONE."""
    for path, limit in (("maximumVolumeSize", capacity.maximum_volume_size), ("capacity", capacity.capacity)):
        if limit is not None:
            return _bytes(amount(limit, path))
    return NONE


def pack_capacity(catalog: Catalog, capacity: CSIStorageCapacity) -> int:
    topology = catalog.selector(selectors.label_selector(catalog.tags, capacity.node_topology))
    kind = catalog.capacity_classes(capacity.storage_class_name or "")
    return catalog.capacities.add(kind, topology, capacity_limit(capacity))


def resize(s: State, sizes: Sizes) -> Needs:
    """Make room for the new volumes and capacities, and for any pod's claims."""
    own = state(s)
    matching = own.matching
    mounts = sizes.longest("pod_volumes", "mounts")
    volume_words = len(s.storage.free_volumes)
    grow(own, "capacity", len(sizes.catalog.capacity_classes), sizes.nodes)
    grow(own, "bound", mounts)
    grow(matching, "delayed", mounts)
    if matching.matching.shape != (mounts, volume_words):
        renew(matching, "matching", mounts, volume_words)
    label_index.reserve(matching.index, sizes.rows("tags"), volume_words)
    if sizes.has_grown("volumes"):
        unindexed = s.tables.volumes["tags"][matching.indexed_volumes :]
        label_index.reserve_postings(matching.index, int(span_sizes(unindexed).sum()))
    lists.reserve(matching.nodes_by_pool, sizes.rows("pools"), 0)
    lists.reserve(matching.pools_by_node, sizes.nodes, 0)
    # A delayed claim has three inputs: where it can be provisioned, has capacity, and finds a volume.
    return Needs(
        scratch_sets=2 * mounts,
        cached_sets=2 * mounts + min(sizes.rows("pools"), MOST_POOL_INPUTS),
        class_inputs=3 * mounts + MOST_POOL_INPUTS,
        log_entries=mounts,
        refresh=sizes.has_grown("volumes") or sizes.has_grown("capacities"),
    )


def make_room(s: State) -> None:
    """Enlarge the lists of which nodes reach which pools."""
    matching = state(s).matching
    for reach in (matching.pools_by_node, matching.nodes_by_pool):
        lists.reserve(reach, 0, 4 * s.nodes.end + len(reach.values) // 8)


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Return the reasons in the words of older releases, if the catalog is packed for one."""
    if not catalog.features.says_volume_node_affinity_conflict:
        return None
    older = REASONS | {NODE_CONFLICT: "node(s) had volume node affinity conflict"}
    return [text for bit, text in older.items() if bits & bit]


def explain(cycle: CycleView) -> Explainer:
    """Name the claims whose volumes the node does not reach, or that can get no volume there."""
    own = state(cycle.state)
    bound = own.bound[: own.bound_count]
    unreachable = out_of_reach(cycle, bound)
    claims = cycle.state.storage.claims
    without_volume = [claim for claim in bound["claim"].tolist() if claims["volume_missing"][claim]]
    if without_volume:
        otherwise = (
            f"the volume of claim {', '.join(map(cycle.claim_name, without_volume))} is not in the input"
        )
    else:
        delayed = own.matching.delayed["claim"][: own.matching.delayed_count].tolist()
        otherwise = (
            f"no volume can be matched or provisioned here for {', '.join(map(cycle.claim_name, delayed))}"
        )
    return lambda slot, bits: unreachable(slot) or [Detail(otherwise)]
