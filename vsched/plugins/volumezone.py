"""VolumeZone."""

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Store

NAME = "VolumeZone"
REASONS = {1: "node(s) had no available volume zone"}

# Each label, and the one that stands in for it on a node.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


def pack(catalog: Catalog, volume: PersistentVolume) -> int:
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
