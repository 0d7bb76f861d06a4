"""What differs between Kubernetes releases, as one frozen set of switches.

A catalog is packed for one set, and keeps it. Packing and messages read it there, and each engine copies it
into its state for the kernels. Nothing else compares version numbers.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Features:
    """The switches. The defaults are those of Kubernetes 1.34.

    A switch that a kernel reads also needs a field of its name in `vsched_kernels/columns/features.py`.
    """

    # A placed pod counts for what the kubelet reports after an in-place resize. From 1.33.
    counts_resize_status: bool = True
    # NodeResourcesBalancedAllocation skips a pod that requests none of its resources. From 1.33.
    balanced_skips_pods_without_requests: bool = True
    # Preemption passes over a node whose whole allocatable is less than a request. From 1.34.
    oversized_request_is_unresolvable: bool = True
    # VolumeBinding says "node(s) had volume node affinity conflict". Up to 1.32.
    says_volume_node_affinity_conflict: bool = False


DEFAULT_FEATURES = Features()
