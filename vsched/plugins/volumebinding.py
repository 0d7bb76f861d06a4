"""VolumeBinding: a node must reach the pod's bound volumes, and be able to give each delayed claim one.

`vsched/cluster/volumes` packs the claims and the volumes.
"""

from collections.abc import Sequence

from vsched.columns.arrays import grow, renew, span_sizes
from vsched.columns.catalog import Catalog
from vsched.config.profile import Profile
from vsched.objects.meta import ObjectMeta
from vsched.objects.storage import (
    PersistentVolumeClaim,
)
from vsched.objects.store import Key
from vsched.plugins.helper.claims import is_owned_by_pod, out_of_reach
from vsched.plugins.helper.curves import curve_scores
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns import label_index, lists
from vsched_kernels.plugins.helper.storage_scoring import MOST_INPUTS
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


def missing_claim(name: str, ephemeral: bool) -> str:
    """Return the message for a pod whose claim does not exist."""
    if ephemeral:
        return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return f'persistentvolumeclaim "{name}" not found'


def rejection(key: Key, claim: PersistentVolumeClaim, owner: tuple[str, ObjectMeta] | None) -> str | None:
    """Return why PreFilter rejects a pod that uses a claim, or None if it does not.

    For an ephemeral volume, `owner` is the name and the metadata of the pod, which must own the claim.
    """
    namespace, name = key
    if claim.status and claim.status.phase == "Lost":
        volume = claim.spec.volume_name or ""
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
    if claim.metadata.deletion_timestamp:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if owner is not None and not is_owned_by_pod(claim.metadata, *owner):
        return f"PVC {namespace}/{name} was not created for pod {namespace}/{owner[0]} (pod is not owner)"
    return None


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack each profile's curve. One without a curve does not score."""
    scoring = state(s).scoring
    grow(scoring, "enabled", len(profiles))
    grow(scoring, "curves", len(profiles), 101)
    for row, profile in enumerate(profiles):
        if profile.volume_shape:
            scoring.enabled[row] = True
            scoring.curves[row] = curve_scores(profile.volume_shape)


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for the new volumes and capacities, and for any pod's claims."""
    own = state(s)
    matching = own.matching
    mounts = sizes.longest("pod_volumes", "mounts")
    volume_words = len(s.storage.free_volumes)
    grow(own, "capacity", len(sizes.catalog.capacity_classes), sizes.nodes)
    grow(own.scoring, "totals", len(sizes.catalog.capacity_classes), sizes.nodes)
    grow(own, "bound", mounts)
    grow(matching, "delayed", mounts)
    if matching.matching.shape != (mounts, volume_words):
        renew(matching, "matching", mounts, volume_words)
    label_index.ensure_capacity(matching.volume_index, sizes.rows("tags"), volume_words)
    if sizes.has_grown("volumes"):
        unindexed = s.tables.volumes["tags"][matching.indexed_volumes :]
        label_index.ensure_postings(matching.volume_index, int(span_sizes(unindexed).sum()))
    lists.ensure_capacity(matching.nodes_by_pool, sizes.rows("pools"), 0)
    lists.ensure_capacity(matching.pools_by_node, sizes.nodes, 0)
    scored = bool(own.scoring.enabled.any())
    # A delayed claim has three inputs: where it can be provisioned, has capacity, and finds a volume.
    return Needs(
        scratch_sets=(2 + scored) * mounts,
        cached_sets=2 * mounts + min(sizes.rows("pools"), MOST_POOL_INPUTS) + scored * MOST_INPUTS,
        class_inputs=3 * mounts + MOST_POOL_INPUTS + scored * MOST_INPUTS,
        log_entries=mounts,
        refresh=sizes.has_grown("volumes") or sizes.has_grown("capacities"),
    )


def grow_buffers(s: State) -> None:
    """Enlarge the lists of which nodes reach which pools."""
    matching = state(s).matching
    for reach in (matching.pools_by_node, matching.nodes_by_pool):
        lists.ensure_capacity(reach, 0, 4 * s.nodes.end + len(reach.values) // 8)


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
    delayed = own.matching.delayed["claim"][: own.matching.delayed_count].tolist()
    if without_volume:
        otherwise = (
            f"the volume of claim {', '.join(map(cycle.claim_name, without_volume))} is not in the input"
        )
    else:
        otherwise = (
            f"no volume can be matched or provisioned here for {', '.join(map(cycle.claim_name, delayed))}"
        )
    return lambda slot, bits: (
        unreachable(slot) or [Detail(otherwise, claims=tuple(without_volume or delayed))]
    )
