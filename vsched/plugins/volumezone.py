"""VolumeZone: a bound volume's zone and region labels must match the node's."""

from vsched.columns import selectors
from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.columns.selectors import Program
from vsched.columns.tags import Space, Tags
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

# Each label of a volume that counts, and the label that stands in for it on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


def pack_zone(catalog: Catalog, volume: PersistentVolume) -> int:
    """Return the selector of the nodes in a volume's zone and region. A node with no such label passes."""
    tags = catalog.tags
    labels = volume.metadata.labels or {}
    requirements = []
    for key in _LABELS:
        # A volume in several zones has them as "a__b". As upstream, a label with an empty part is ignored.
        values = [value.strip() for value in labels.get(key, "").split("__")]
        if all(values):
            requirements.append(_with_any_value(tags, key, values))
    if not requirements:
        return catalog.selector(selectors.EVERYTHING)
    unlabelled = selectors.negation(selectors.having(*[tags.of(Space.LABEL, key) for key in _LABELS]))
    return catalog.selector(selectors.any_of([unlabelled, selectors.all_of(requirements)]))


def _with_any_value(tags: Tags, key: str, values: list[str]) -> Program:
    """Return the program for the nodes that have one of these values for a label, or for its stand-in."""
    by_key = selectors.having(*[tags.label(key, value) for value in values])
    stand_in = _LABELS[key]
    if stand_in == key:
        return by_key
    by_stand_in = selectors.having(*[tags.label(stand_in, value) for value in values])
    without_key = selectors.negation(selectors.having(tags.of(Space.LABEL, key)))
    return selectors.any_of([by_key, selectors.all_of([without_key, by_stand_in])])


def rejection(store: Store, claim: PersistentVolumeClaim, class_name: str) -> str | None:
    """Return why PreFilter rejects a pod that uses a claim, or None if it does not."""
    if name := claim.spec.volume_name:
        return None if store.get(PersistentVolume, name) else f'persistentvolume "{name}" not found'
    if not class_name:
        return "PersistentVolumeClaim had no pv name and storageClass name"
    storage_class = store.get(StorageClass, class_name)
    if storage_class is None:
        return f'storageclass.storage.k8s.io "{class_name}" not found'
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        return "PersistentVolume had no name"
    return None


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for any pod's claims."""
    mounts = sizes.longest("pod_volumes", "mounts")
    grow(state(s), "zoned", mounts)
    return Needs(cached_sets=mounts, class_inputs=mounts)


def explain(cycle: CycleView) -> Explainer:
    """Name the claims whose volumes are in another zone or region."""
    own = state(cycle.state)
    unreachable = out_of_reach(cycle, own.zoned[: own.zoned_count])
    return lambda slot, bits: unreachable(slot)
