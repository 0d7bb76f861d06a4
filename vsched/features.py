"""What differs between Kubernetes releases, as one frozen set of switches for each.

A catalog is packed for one set, and keeps it. Packing and messages read it there, and each engine copies it
into its state for the kernels. Nothing else compares version numbers.
"""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from vsched.errors import InputError, InputWarning

# Where a version came from: the user, the API server, the newest kubelet in the input, or nowhere.
VersionSource = Literal["given", "server", "kubelet", "default"]


@dataclass(frozen=True, kw_only=True)
class Features:
    """The switches of one release. `_TABLE` says which release has which.

    A switch that a kernel reads also needs a field of its name in `vsched_kernels/columns/features.py`.
    """

    version: str  # such as "1.34"
    version_source: VersionSource

    # NodeResourcesBalancedAllocation scores how the pod changes a node's balance, not the balance itself.
    balanced_scores_change: bool
    # It skips a pod that requests none of its resources.
    balanced_skips_pods_without_requests: bool
    # NodeResourcesFit's score adds a placed pod's sidecars to its other containers.
    scores_placed_sidecars: bool
    # A sidecar's host ports count.
    counts_sidecar_host_ports: bool
    # The API server keeps `spec.resources`.
    has_pod_level_resources: bool
    # A placed pod counts for what the kubelet reports after an in-place resize.
    counts_resize_status: bool
    # The containers are summed for the spec and for each report, and the largest sum counts.
    resize_takes_largest_sum: bool
    # Preemption passes over a node whose whole allocatable is less than a request.
    oversized_request_is_unresolvable: bool
    # NodeVolumeLimits counts VolumeAttachments.
    counts_volume_attachments: bool
    # It also takes a node's allocatable `attachable-volumes-csi-DRIVER` for a limit.
    reads_allocatable_volume_limits: bool
    # The API server keeps a CSIDriver's `preventPodSchedulingIfMissing`, which NodeVolumeLimits follows.
    requires_installed_csi_driver: bool
    # VolumeBinding scores how well volumes fit their claims.
    scores_volume_capacity: bool
    # That score, which a configuration's `shape` turns on too, covers claims that are to be provisioned.
    scores_provisioned_capacity: bool
    # The API server keeps the `volumeAttributesClassName` of claims and volumes.
    has_volume_attributes_classes: bool
    # It keeps the taints of devices.
    has_device_taints: bool
    # It keeps the counters that devices share, and lets each device of a slice name its own nodes.
    has_partitionable_devices: bool
    # It keeps the fields that let claims share a device's capacity.
    has_consumable_capacity: bool
    # It keeps the binding conditions of devices, and `bindsToNode`.
    has_device_binding_conditions: bool
    # ImageLocality adds the images of image volumes to its sum.
    counts_image_volumes: bool
    # Each image volume also raises the sum that earns the full score.
    image_volumes_raise_threshold: bool
    # Binding copies the node's zone and region labels to the pod.
    copies_topology_labels: bool
    # The filter NodeDeclaredFeatures is on.
    filters_declared_features: bool
    # A DeviceClass can stand behind an extended resource.
    has_device_backed_resources: bool
    # The default profile has DynamicResources.
    runs_dynamic_resources: bool
    # That plugin has a score, which is 0 for a pod without claims.
    scores_dynamic_resources: bool
    # An incomplete or invalid pool gives no devices, and pools are judged by their slices on all nodes.
    skips_faulty_pools: bool
    # A search for devices that takes too long ends the pod's attempt, and does not just refuse the node.
    device_timeout_is_error: bool

    # TaintToleration's message names the taint.
    names_untolerated_taint: bool
    # Preemption runs for a pod that PreFilter rejects: its message says so, and it loses its nomination.
    reports_preemption_after_prefilter: bool
    # The message counts the nodes that a PreFilter plugin left out.
    counts_nodes_left_out_by_prefilter: bool
    # VolumeRestrictions says "node has pod using PersistentVolumeClaim with the same name ...".
    says_node_has_pod_using_claim: bool
    # VolumeBinding says "node(s) had volume node affinity conflict".
    says_volume_node_affinity_conflict: bool
    # A preemptor's message names the node on which it waits for its victims.
    reports_preemption_in_progress: bool
    # A selector's error names the device, and gives advice if a key is missing.
    names_device_in_selector_error: bool


# A column for each release, in which x turns a switch on. A column such as 1.34.2 holds from that patch on.
_TABLE = """
                                      1.31  1.32  1.33  1.34  1.34.2  1.35  1.36  1.37
balanced_scores_change                .     .     .     .     .       .     x     x
balanced_skips_pods_without_requests  .     .     x     x     x       x     x     x
scores_placed_sidecars                .     x     x     x     x       x     x     x
counts_sidecar_host_ports             .     .     .     x     x       x     x     x
has_pod_level_resources               .     .     .     x     x       x     x     x
counts_resize_status                  .     .     x     x     x       x     x     x
resize_takes_largest_sum              .     .     .     .     .       .     .     x
oversized_request_is_unresolvable     .     .     .     x     x       x     x     x
counts_volume_attachments             .     x     x     x     x       x     x     x
reads_allocatable_volume_limits       x     .     .     .     .       .     .     .
requires_installed_csi_driver         .     .     .     .     .       .     .     x
scores_volume_capacity                .     .     .     .     .       .     .     x
scores_provisioned_capacity           .     .     x     x     x       x     x     x
has_volume_attributes_classes         .     .     .     x     x       x     x     x
has_device_taints                     .     .     .     .     .       .     x     x
has_partitionable_devices             .     .     .     .     .       .     x     x
has_consumable_capacity               .     .     .     .     .       .     x     x
has_device_binding_conditions         .     .     .     .     .       .     x     x
counts_image_volumes                  .     .     .     .     .       .     x     x
image_volumes_raise_threshold         .     .     .     .     .       .     .     x
copies_topology_labels                .     .     .     .     .       x     x     x
filters_declared_features             .     .     .     .     .       .     x     x
has_device_backed_resources           .     .     .     .     .       .     x     x
runs_dynamic_resources                .     .     .     x     x       x     x     x
scores_dynamic_resources              .     .     .     .     .       x     x     x
skips_faulty_pools                    .     .     .     .     .       x     x     x
device_timeout_is_error               .     .     .     .     .       .     x     x
names_untolerated_taint               x     x     x     x     .       .     .     .
reports_preemption_after_prefilter    x     x     x     .     .       .     .     .
counts_nodes_left_out_by_prefilter    .     x     x     x     x       x     x     x
says_node_has_pod_using_claim         x     x     x     .     .       .     .     .
says_volume_node_affinity_conflict    x     x     .     .     .       .     .     .
reports_preemption_in_progress        .     .     .     .     .       .     .     x
names_device_in_selector_error        .     .     .     .     .       .     .     x
"""
_DEFAULT_VERSION = "1.34"

# As in 1.34, v1.34.3, v1.31.4-eks-a737599 and 1.33+.
_VERSION = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[-+][\w.+-]*)?")
_LATEST_PATCH = 9999  # stands for a patch that is not given
_Version = tuple[int, int, int]


def _parse(text: str) -> _Version | None:
    parts = _VERSION.fullmatch(text.strip())
    return (int(parts[1]), int(parts[2]), int(parts[3] or _LATEST_PATCH)) if parts else None


def _read_table() -> dict[_Version, dict[str, bool]]:
    """Return the switches of each column, by the first version that it holds for."""
    header, *rows = (line.split() for line in _TABLE.strip().splitlines())
    columns = {}
    for position, name in enumerate(header, 1):
        major, minor, patch, *_ = map(int, f"{name}.0".split("."))
        columns[major, minor, patch] = {row[0]: row[position] == "x" for row in rows}
    return columns


_COLUMNS = _read_table()
RELEASES = tuple(dict.fromkeys(f"{major}.{minor}" for major, minor, _ in _COLUMNS))


def features_of(version: str, source: VersionSource = "given") -> Features:
    """Return a version's features. One outside the table gets those of the nearest, with a warning.

    Raises InputError if the text is no version.
    """
    wanted = _parse(version) if isinstance(version, str) else None
    if wanted is None:
        raise InputError(
            f"{version!r:.60} is not a Kubernetes version; those known are {', '.join(RELEASES)}"
        )
    column = max((each for each in _COLUMNS if each <= wanted), default=min(_COLUMNS))
    release = f"{column[0]}.{column[1]}"
    if column[:2] != wanted[:2]:
        origin = {"server": "the API server's ", "kubelet": "the newest kubelet's "}.get(source, "")
        warnings.warn(
            f"{origin}version {version.strip()} is outside {RELEASES[0]} to {RELEASES[-1]}, "
            f"so vsched decides as Kubernetes {release} does",
            InputWarning,
            stacklevel=2,
        )
    return Features(version=release, version_source=source, **_COLUMNS[column])


def exact_version(features: Features) -> str:
    """Return a version with its patch, for which `features_of` gives these switches."""
    columns = [each for each in _COLUMNS if f"{each[0]}.{each[1]}" == features.version]
    best = max(columns, key=lambda each: len(_COLUMNS[each].items() & vars(features).items()))
    return ".".join(map(str, best))


def detect_features(server_version: str | None, kubelet_versions: Iterable[str | None]) -> Features:
    """Go by the API server's version if there is one, or else by the newest kubelet's, or else the default.

    A kubelet is never newer than the API server, so that is a guess which can only be too old.
    """
    if server_version and _parse(server_version):
        return features_of(server_version, "server")
    kubelets = {version: text for text in set(kubelet_versions) if text and (version := _parse(text))}
    return features_of(kubelets[max(kubelets)], "kubelet") if kubelets else DEFAULT_FEATURES


def with_device_gate(features: Features, has_slices: bool) -> Features:
    """Turn DynamicResources on for a release that has it behind a gate, if ResourceSlices show that it is."""
    if features.runs_dynamic_resources or not has_slices:
        return features
    warnings.warn(
        f"Kubernetes {features.version} has Dynamic Resource Allocation behind a feature gate; the input has "
        "ResourceSlices, so vsched takes that to be on, and allocates devices as 1.34 does",
        InputWarning,
        stacklevel=2,
    )
    return replace(features, runs_dynamic_resources=True)


DEFAULT_FEATURES = features_of(_DEFAULT_VERSION, "default")
