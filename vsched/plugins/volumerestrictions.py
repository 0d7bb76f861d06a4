"""VolumeRestrictions."""

from collections.abc import Iterator

from vsched.columns.catalog import Catalog
from vsched.objects.pod import Volume
from vsched_kernels.plugins.volumerestrictions import CLAIM_IN_USE, DISK_CONFLICT

NAME = "VolumeRestrictions"
REASONS = {
    DISK_CONFLICT: "node(s) had no available disk",
    CLAIM_IN_USE: "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
}


def pack(catalog: Catalog, volumes: list[Volume]) -> int:
    rows = {
        (catalog.named_counter("users", *disk), catalog.named_counter("writers", *disk), read_only)
        for volume in volumes
        for disk, read_only in _disks(volume)
    }
    return catalog.disks.span(sorted(rows))


def _disks(volume: Volume) -> Iterator[tuple[tuple[str | None, ...], bool]]:
    """What identifies each disk, and whether it can be shared with others that only read."""
    if disk := volume.aws_elastic_block_store:
        yield ("ebs", disk.volume_id), False
    if disk := volume.gce_persistent_disk:
        yield ("gce", disk.pd_name), bool(disk.read_only)
    if disk := volume.iscsi:
        yield ("iscsi", disk.iqn), bool(disk.read_only)
    if disk := volume.rbd:
        for monitor in disk.monitors or ():
            yield ("rbd", monitor, disk.pool or "rbd", disk.image), bool(disk.read_only)
