"""NodeDeclaredFeatures: a node must declare each feature of the kubelet that the pod needs.

A node has a mark among its tags for each feature, and what a pod needs is a selector over those marks. In a
release without the filter neither is packed, so the plugin is idle.
"""

from collections.abc import Iterator

from vsched.columns import selectors
from vsched.columns.bulk import map_cached
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.objects.pod import PodSpec
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.tables import NONE, TAG
from vsched_kernels.plugins.nodedeclaredfeatures import LACKS_FEATURES
from vsched_kernels.state import State

NAME = "NodeDeclaredFeatures"
REASONS = {LACKS_FEATURES: "node(s) didn't match Pod's required features"}
IDLE_WITHOUT = "required_features"

_MARK = "declared feature"


def pack_required_features(catalog: Catalog, spec: PodSpec) -> int:
    """Return a pod's row of `Tables.required_features`, or NONE if it needs no feature."""
    if not catalog.features.filters_declared_features:
        return NONE
    parts = [selectors.having(catalog.tags.mark(_MARK, name)) for name in _required_features(spec)]
    return catalog.required_features.intern(catalog.selector(selectors.all_of(parts))) if parts else NONE


def _required_features(spec: PodSpec) -> Iterator[str]:
    """Yield the name of each feature that a pod needs, perhaps more than once."""
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    for container in (spec.init_containers or ()) + (spec.containers or ()):
        for rule in container.restart_policy_rules or ():
            if rule.action == "RestartAllContainers":
                yield "RestartAllContainersOnContainerExits"
        for mount in container.volume_mounts or ():
            if mount.bind_mount_options:
                yield "VolumeBindMountOptions"


def pack_node_features(catalog: Catalog, features_by_node: list[tuple[str, ...] | None]) -> list[bytes]:
    """Return each node's marks, as encoded rows of `ids`."""
    if not catalog.features.filters_declared_features:
        return [b""] * len(features_by_node)

    def pack(at: int) -> bytes:
        names = dict.fromkeys(features_by_node[at] or ())
        return b"".join(catalog.ids.encode(catalog.tags.mark(_MARK, name)) for name in names)

    return map_cached({}, features_by_node, pack)


def resize(s: State, sizes: Sizes) -> Needs:
    """Declare the one cached node set, which is also an input of the classes."""
    return Needs(cached_sets=1, class_inputs=1)


def explain(cycle: CycleView) -> Explainer:
    """Name each feature that the node does not declare."""
    catalog = cycle.catalog
    row = catalog.containers.array["required_features"][cycle.row["containers"]]
    ops = catalog.ops.array[span_rows(catalog.required_features.array[row])]
    marks = ops["tag"][ops["code"] == TAG].tolist()
    names = {mark: catalog.tags.texts[mark].rpartition("\0")[2] for mark in marks}

    def details(slot: int, bits: int) -> list[Detail]:
        declared = cycle.node_tags(slot)
        return [
            Detail(f"does not declare the feature {name}", cause=f"lacks the feature {name}")
            for mark, name in names.items()
            if mark not in declared
        ]

    return details
