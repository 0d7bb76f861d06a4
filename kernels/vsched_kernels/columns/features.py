"""The differences between Kubernetes releases that kernels act on."""

from vsched_kernels.compiler import Struct


class Features(Struct):
    """A copy of the fields of these names in `vsched.features.Features`, which says what each one means."""

    balanced_skips_pods_without_requests: int
    oversized_request_is_unresolvable: int
    names_untolerated_taint: int
