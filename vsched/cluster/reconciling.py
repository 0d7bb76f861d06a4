"""Takes a store from its objects as they were read to a cluster that is ready to schedule."""

import dataclasses

from vsched.cluster.cluster import Cluster, pack_cluster
from vsched.cluster.copying import structural_copy
from vsched.cluster.missing_kinds import note_pod_security, note_unread
from vsched.controlplane.autoscaling import reconcile_autoscalers
from vsched.controlplane.compute_domains import add_channel_templates
from vsched.controlplane.disabled_fields import drop_disabled_fields
from vsched.controlplane.disruption import reconcile_budgets
from vsched.controlplane.ephemeral import add_ephemeral_claims
from vsched.controlplane.jobs import expand_tables, expand_with_jobs, may_have_jobs
from vsched.controlplane.node_lifecycle import kubelet_versions, reconcile_nodes
from vsched.controlplane.queues import has_queues
from vsched.controlplane.quota import cites_full_quota
from vsched.controlplane.releases import keep_running_replicas, note_rollouts
from vsched.controlplane.workloads import Controllers
from vsched.features import Features, detect_features, features_of, with_device_gate
from vsched.objects.devices import ResourceSlice
from vsched.objects.findings import Findings
from vsched.objects.jobs import Admission
from vsched.objects.policies import ResourceQuota
from vsched.objects.store import Store
from vsched.validation.devices import check_devices


def reconcile_and_pack(
    store: Store,
    findings: Findings,
    features: Features | None = None,
    queued: bool = False,
    defer_quotas: bool = False,
) -> Cluster:
    """Do what the controllers would, and pack the result. The store's pods are freed afterwards.

    With `defer_quotas`, the jobs and pods that need quota are packed as if they had it, for a replay.
    """
    may_depend = not defer_quotas and (store[ResourceQuota] or has_queues(store) or may_have_jobs(store))
    as_read = structural_copy(store) if may_depend else None
    if features is None and store.decided_as:
        features = features_of(*store.decided_as)
    features = features or detect_features(store.server_version, kubelet_versions(store))
    features = with_device_gate(features, bool(store[ResourceSlice]))
    note_unread(store)
    drop_disabled_fields(store, features)
    add_channel_templates(store)
    check_devices(store, findings, features)
    reconcile_nodes(store)
    expand_tables(store, defer_quotas)
    controllers = Controllers(store)
    keep_running_replicas(store, controllers)
    reconcile_autoscalers(store)
    note_rollouts(store, controllers)
    expand_with_jobs(store, findings, controllers, queued, defer_quotas)
    add_ephemeral_claims(store)
    note_pod_security(store)
    reconcile_budgets(store, features)
    cluster = pack_cluster(store, findings, features, defer_quotas)
    return (
        dataclasses.replace(cluster, as_read=as_read) if as_read and depends_on_quotas(cluster) else cluster
    )


def depends_on_quotas(cluster: Cluster) -> bool:
    """Tell whether a cluster would have other pods, had its quotas been left to a replay."""
    if cluster.uncounted is not None:
        return False
    store = cluster.packer.store
    return any(job.was_decided or job.admission is Admission.QUEUED for job in store.jobs) or (
        bool(store[ResourceQuota]) and any(map(cites_full_quota, cluster.catalog.texts.values))
    )
