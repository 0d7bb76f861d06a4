"""Takes a store from its objects as they were read to a cluster that is ready to schedule."""

from vsched.cluster.cluster import Cluster, pack_cluster
from vsched.cluster.missing_kinds import note_pod_security, note_unread
from vsched.controlplane.autoscaling import reconcile_autoscalers
from vsched.controlplane.compute_domains import add_channel_templates
from vsched.controlplane.disabled_fields import drop_disabled_fields
from vsched.controlplane.disruption import reconcile_budgets
from vsched.controlplane.ephemeral import add_ephemeral_claims
from vsched.controlplane.jobs import expand_with_jobs
from vsched.controlplane.node_lifecycle import kubelet_versions, reconcile_nodes
from vsched.controlplane.releases import keep_running_replicas, note_rollouts
from vsched.controlplane.workloads import Controllers
from vsched.features import Features, detect_features, features_of, with_device_gate
from vsched.objects.devices import ResourceSlice
from vsched.objects.findings import Findings
from vsched.objects.store import Store
from vsched.validation.devices import check_devices


def reconcile_and_pack(
    store: Store, findings: Findings, features: Features | None = None, queued: bool = False
) -> Cluster:
    """Do what the controllers would, and pack the result. The store's pods are freed afterwards."""
    if features is None and store.decided_as:
        features = features_of(*store.decided_as)
    features = features or detect_features(store.server_version, kubelet_versions(store))
    features = with_device_gate(features, bool(store[ResourceSlice]))
    note_unread(store)
    drop_disabled_fields(store, features)
    add_channel_templates(store)
    check_devices(store, findings, features)
    reconcile_nodes(store)
    controllers = Controllers(store)
    keep_running_replicas(store, controllers)
    reconcile_autoscalers(store)
    note_rollouts(store, controllers)
    expand_with_jobs(store, findings, controllers, queued)
    add_ephemeral_claims(store)
    note_pod_security(store)
    reconcile_budgets(store, features)
    return pack_cluster(store, findings, features)
