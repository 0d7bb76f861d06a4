"""In-tree volumes as the CSI drivers that have replaced their plugins see them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from vsched.objects.selectors import NodeRequirement, NodeSelectorTerm
from vsched.objects.storage import Disk, VolumeSource

MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"

Labels = dict[str, str]


class Migration(NamedTuple):
    field: str
    plugin: str
    driver: str
    zone_key: str | None
    handle: Callable[[Disk, Labels], str]


def _ebs_handle(disk: Disk, labels: Labels) -> str:
    return re.sub("^aws://[^/]*/", "", disk.volume_id or "").strip("/")


def _gce_handle(disk: Disk, labels: Labels) -> str:
    zones = (labels.get(BETA_ZONE) or labels.get(ZONE) or "UNSPECIFIED").split("__")
    place = f"zones/{zones[0]}" if len(zones) == 1 else f"regions/{zones[0].rpartition('-')[0]}"
    return f"projects/UNSPECIFIED/{place}/disks/{disk.pd_name}"


def _plain_handle(disk: Disk, labels: Labels) -> str:
    return disk.disk_uri or disk.volume_id or ""


MIGRATIONS = (
    Migration(
        "aws_elastic_block_store",
        "kubernetes.io/aws-ebs",
        "ebs.csi.aws.com",
        "topology.ebs.csi.aws.com/zone",
        _ebs_handle,
    ),
    Migration(
        "gce_persistent_disk",
        "kubernetes.io/gce-pd",
        "pd.csi.storage.gke.io",
        "topology.gke.io/zone",
        _gce_handle,
    ),
    Migration("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com", None, _plain_handle),
    Migration(
        "cinder",
        "kubernetes.io/cinder",
        "cinder.csi.openstack.org",
        "topology.cinder.csi.openstack.org/zone",
        _plain_handle,
    ),
    Migration("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com", None, _plain_handle),
)
DRIVERS = {each.plugin: each.driver for each in MIGRATIONS}


def in_tree(source: VolumeSource) -> tuple[Migration, Disk] | None:
    for each in MIGRATIONS:
        if (disk := getattr(source, each.field)) is not None:
            return each, disk
    return None


def translated_terms(
    terms: tuple[NodeSelectorTerm, ...] | None, labels: Labels, zone_key: str
) -> tuple[NodeSelectorTerm, ...] | None:
    """A volume's node affinity with its zones under the driver's key."""
    keys = {each.key for term in terms or () for each in term.match_expressions or ()}
    own = next((key for known in (keys, labels) for key in (ZONE, BETA_ZONE) if key in known), ZONE)
    renamed = {own: zone_key} | ({BETA_REGION: REGION} if own == BETA_ZONE else {})
    zones = tuple(filter(None, map(str.strip, labels.get(own, "").split("__"))))
    added = (NodeRequirement(zone_key, "In", zones),) if zones and own not in keys else ()
    if not terms:
        return (NodeSelectorTerm(added),) if added else terms
    return tuple(
        replace(
            term,
            match_expressions=(
                *(
                    replace(each, key=renamed.get(each.key, each.key))
                    for each in term.match_expressions or ()
                ),
                *added,
            ),
        )
        for term in terms
    )
