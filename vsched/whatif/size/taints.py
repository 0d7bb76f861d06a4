"""Tells the taints of a type of node from those that one node has for a while."""

from collections.abc import Collection

from vsched.objects.node import Taint

# Kubernetes' own taints for a node's conditions and its cordon. Pools use this prefix for lasting ones too.
_CONDITIONS = "not-ready unreachable unschedulable out-of-service network-unavailable out-of-disk"
_PRESSURES = "memory-pressure disk-pressure pid-pressure"
_KEYS = frozenset(f"node.kubernetes.io/{name}" for name in f"{_CONDITIONS} {_PRESSURES}".split())
_PREFIXES = (
    # The node is starting.
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "readiness.k8s.io/",
    # It is out of use, or about to go.
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "weave.works/kured-node-reboot",
    "UpdateInProgress",
)
# Network and storage agents lift such a taint once they run, as with node.cilium.io/agent-not-ready.
_SUFFIXES = ("not-ready", "NotReady", "uninitialized")


def is_transient(taint: Taint, startup_keys: Collection[str]) -> bool:
    """Tell whether a new node lacks a taint once it is ready. `startup_keys` are the user's own such keys."""
    key = taint.key
    return key in _KEYS or key in startup_keys or key.startswith(_PREFIXES) or key.endswith(_SUFFIXES)
