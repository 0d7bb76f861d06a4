"""VolumeRestrictions: inline disks that pods on one node cannot share, and ReadWriteOncePod claims."""

from collections.abc import Iterator

from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.objects.pod import Volume
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.plugins.volumerestrictions import CLAIM_IN_USE, DISK_CONFLICT, state
from vsched_kernels.state import State

NAME = "VolumeRestrictions"
REASONS = {
    DISK_CONFLICT: "node(s) had no available disk",
    CLAIM_IN_USE: "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
}
IDLE_WITHOUT = "pod_volumes"


def pack_disks(catalog: Catalog, volumes: list[Volume]) -> int:
    """Return the span of `Tables.disks` for the inline disks among a pod's volumes."""
    rows = {
        (catalog.named_pod_selector("users", *disk), catalog.named_pod_selector("writers", *disk), read_only)
        for volume in volumes
        for disk, read_only in _disks(volume)
    }
    return catalog.disks.span(sorted(rows))


def _disks(volume: Volume) -> Iterator[tuple[tuple[str | None, ...], bool]]:
    """Yield what identifies each disk of a volume, and whether the pod can share it with other readers.

    An EBS volume is never shared. Two RBD volumes conflict if they have any monitor in common, so each
    monitor counts as a disk.
    """
    if disk := volume.aws_elastic_block_store:
        yield ("ebs", disk.volume_id), False
    if disk := volume.gce_persistent_disk:
        yield ("gce", disk.pd_name), bool(disk.read_only)
    if disk := volume.iscsi:
        yield ("iscsi", disk.iqn), bool(disk.read_only)
    if disk := volume.rbd:
        for monitor in disk.monitors or ():
            yield ("rbd", monitor, disk.pool or "rbd", disk.image), bool(disk.read_only)


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for any pod's disks and claims."""
    disks, mounts = sizes.longest("pod_volumes", "disks"), sizes.longest("pod_volumes", "mounts")
    grow(state(s), "rivals", disks)
    grow(state(s), "exclusive_claims", mounts)
    return Needs(scratch_sets=1, class_inputs=1, domain_counts=disks, log_entries=2 * disks + mounts)


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Return the reason in the words of older releases, if the catalog is packed for one."""
    if bits == CLAIM_IN_USE and catalog.features.says_node_has_pod_using_claim:
        return [
            "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"
        ]
    return None


def explain(cycle: CycleView) -> Explainer:
    """Name the ReadWriteOncePod claims, or say that a disk is in use on the node."""
    own = state(cycle.state)
    claims = ", ".join(map(cycle.claim_name, own.exclusive_claims[: own.exclusive_count].tolist()))
    claim_in_use = Detail(f"another pod uses the ReadWriteOncePod claim {claims}")
    disk_in_use = Detail("a pod on this node uses one of its disks")
    return lambda slot, bits: [claim_in_use if bits & CLAIM_IN_USE else disk_in_use]
