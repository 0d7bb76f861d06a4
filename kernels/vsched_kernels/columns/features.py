"""The differences between Kubernetes releases that kernels act on."""

from vsched_kernels.compiler import Struct


class Features(Struct):
    """A copy of the fields of these names in `vsched.features.Features`, which says what each one means."""

    balanced_scores_change: int
    balanced_skips_pods_without_requests: int
    oversized_request_is_unresolvable: int
    names_untolerated_taint: int
    reports_preemption_after_prefilter: int
    reports_preemption_in_progress: int
    reads_allocatable_volume_limits: int
    scores_provisioned_capacity: int
    skips_faulty_pools: int
    device_timeout_is_error: int
