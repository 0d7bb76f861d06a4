"""VolumeZone: a bound volume's zone and region labels must match the node's."""

from vsched.columns import selectors
from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Store
from vsched.plugins.helper.claims import out_of_reach
from vsched.plugins.helper.cycle_view import CycleView, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.plugins.volumezone import WRONG_ZONE, state
from vsched_kernels.state import State

NAME = "VolumeZone"
REASONS = {WRONG_ZONE: "node(s) had no available volume zone"}
IDLE_WITHOUT = "pod_volumes"

# Each label, and the one that stands in for it on a node.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


def pack_zone(catalog: Catalog, volume: PersistentVolume) -> int:
    """The nodes in the volume's zone and region."""
    tags, labels, matched = catalog.tags, volume.metadata.labels or {}, []
    for key, fallback in _LABELS.items():
        values = [value.strip() for value in labels.get(key, "").split("__")]
        # As upstream, a label with an empty part is passed over.
        if not all(values):
            continue
        own, other = (
            selectors.having(*[tags.label(each, value) for value in values]) for each in (key, fallback)
        )
        without = selectors.negation(selectors.having(tags.of(Space.LABEL, key)))
        matched.append(
            own if key == fallback else selectors.any_of([own, selectors.all_of([without, other])])
        )
    if not matched:
        return 0
    unlabelled = selectors.negation(selectors.having(*[tags.of(Space.LABEL, key) for key in _LABELS]))
    return catalog.selector(selectors.any_of([unlabelled, selectors.all_of(matched)]))


def rejection(store: Store, claim: PersistentVolumeClaim, class_name: str) -> str | None:
    if name := claim.spec.volume_name:
        return None if store.get(PersistentVolume, name) else f'persistentvolume "{name}" not found'
    if not class_name:
        return "PersistentVolumeClaim had no pv name and storageClass name"
    found = store.get(StorageClass, class_name)
    if found is None:
        return f'storageclass.storage.k8s.io "{class_name}" not found'
    return None if found.volume_binding_mode == "WaitForFirstConsumer" else "PersistentVolume had no name"


def resize(s: State, sizes: Sizes) -> Needs:
    """Make room for any pod's claims."""
    mounts = sizes.longest("pod_volumes", "mounts")
    grow(state(s), "zoned", mounts)
    return Needs(cached_sets=mounts, class_inputs=mounts)


def explain(cycle: CycleView) -> Explainer:
    """Name the claims whose volumes are in another zone or region."""
    own = state(cycle.state)
    unreachable = out_of_reach(cycle, own.zoned[: own.zoned_count])
    return lambda slot, bits: unreachable(slot)
