"""Checks the volumes that a plan chose against the cluster as it is now."""

from vsched.cluster.volumes.binding import claimant, is_available
from vsched.columns.table import span_rows
from vsched.live.cache.assumed_volumes import VolumeChoice
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE


def why_choice_is_stale(store: Store, choice: VolumeChoice, node: str) -> str | None:
    """Return why a plan's choice for a claim can no longer be written, or None if it can or need not be."""
    claim = store[PersistentVolumeClaim].get(choice.claim)
    _, claim_name = choice.claim
    if claim is None:
        return f"claim {claim_name} is gone"
    if claim.spec.volume_name:
        return None
    selected_node = claim.metadata.annotation(SELECTED_NODE)
    if selected_node is not None and (choice.volume or selected_node != node):
        return f"claim {claim_name} is being provisioned otherwise"
    if choice.volume is None:
        return None
    volume = store.get(PersistentVolume, choice.volume)
    if volume and is_available(volume):
        return None
    # An earlier run may have given the volume to this very claim.
    reference = volume.spec.claim_ref if volume and claimant(volume) == choice.claim else None
    if reference and reference.uid in (None, claim.metadata.uid):
        return None
    return f"volume {choice.volume} is no longer available"


def unplanned_claims(sync: EngineSync, key: Key, choices: list[VolumeChoice]) -> list[Key]:
    """Return the claims of a waiting pod that wait for a scheduler, and that these choices would not bind.

    The choices must be assumed in the cache, and the engine current.
    """
    catalog = sync.packer.catalog
    volumes = catalog.pods.array["volumes"][sync.pod_rows[key]]
    if volumes == NONE:
        return []
    chosen_volumes = dict(choices)
    mounts = span_rows(catalog.pod_volumes.array["mounts"][volumes])
    claims = catalog.claims.array
    unplanned = []
    for row in catalog.mounts.array["claim"][mounts].tolist():
        if row == NONE or not claims["delayed"][row]:
            continue
        claim = catalog.claim_names[row]
        # A chosen volume that suits the claim was packed as reserved for it.
        if claim not in chosen_volumes or (chosen_volumes[claim] and claims["reserved"][row] == NONE):
            unplanned.append(claim)
    return unplanned
