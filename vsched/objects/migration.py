"""Translate in-tree volumes into the terms of the CSI drivers that have replaced their plugins."""

import re
from collections.abc import Callable, Container
from typing import NamedTuple

from msgspec.structs import replace

from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from vsched.objects.selectors import NodeRequirement, NodeSelector, NodeSelectorTerm
from vsched.objects.storage import Disk, VolumeSource

# The annotation of a CSINode that lists the in-tree plugins which the node has migrated.
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"

Labels = dict[str, str]


class Migration(NamedTuple):
    """One in-tree volume plugin, and the CSI driver that it migrates to."""

    field: str  # the attribute of VolumeSource that holds such a disk
    plugin: str  # the in-tree plugin's name, which is also its provisioner's
    driver: str  # the CSI driver's name
    zone_key: str | None  # the node label that the driver has in place of the standard zone label
    handle: Callable[[Disk, Labels], str]  # makes the CSI volumeHandle from a disk and its volume's labels


def _ebs_handle(disk: Disk, labels: Labels) -> str:
    """Return an EBS volume's ID without the prefix `aws://ZONE/`."""
    return re.sub("^aws://[^/]*/", "", disk.volume_id or "").strip("/")


def _gce_handle(disk: Disk, labels: Labels) -> str:
    """Return a GCE disk's path. A disk in several zones is regional."""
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
    """Return a volume's in-tree disk and the migration for it, or None if it has no disk that migrates."""
    for each in MIGRATIONS:
        if (disk := getattr(source, each.field)) is not None:
            return each, disk
    return None


def translated_affinity(required: NodeSelector | None, labels: Labels, zone_key: str) -> NodeSelector | None:
    """Return a volume's node affinity with its zones under the CSI driver's `zone_key`."""
    terms = (required.node_selector_terms or ()) if required else ()
    affinity_keys = {each.key for term in terms for each in term.match_expressions or ()}
    old_key = _zone_key_in(affinity_keys) or _zone_key_in(labels) or ZONE
    renamed = {old_key: zone_key}
    if old_key == BETA_ZONE:
        renamed[BETA_REGION] = REGION

    # A volume whose zones are only in a label, as "a__b", gets a requirement for them.
    zones = tuple(filter(None, map(str.strip, labels.get(old_key, "").split("__"))))
    added = (NodeRequirement(zone_key, "In", zones),) if zones and old_key not in affinity_keys else ()
    if not terms:
        return NodeSelector((NodeSelectorTerm(added),)) if added else required

    translated = []
    for term in terms:
        kept = [replace(each, key=renamed.get(each.key, each.key)) for each in term.match_expressions or ()]
        translated.append(replace(term, match_expressions=(*kept, *added)))
    return NodeSelector(tuple(translated))


def _zone_key_in(keys: Container[str]) -> str | None:
    """Return the zone label that is among `keys`, preferring the current one to the beta one."""
    return next((key for key in (ZONE, BETA_ZONE) if key in keys), None)
