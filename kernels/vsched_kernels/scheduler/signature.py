"""Says when two pods are alike to the built-in plugins, as upstream's pod signature does.

Equal parts of pods are stored once, so comparing a few row numbers compares whole specs. A field of `Pod`
that is left out here, and that a plugin reads, would give a wrong placement and no error. So a test fails
unless each field changes the signature, or is listed there with the reason why it need not.
"""

from vsched_kernels.columns.tables import Pod
from vsched_kernels.compiler import inline
from vsched_kernels.state import State

Signature = tuple[int, int, int, int]


@inline
def of(pod: Pod) -> Signature:
    """Return four integers that are equal only for pods which every filter and score treats alike."""
    return _pair(pod.shape, pod.requests), _pair(pod.labels, pod.default_spread), pod.volumes, pod.containers


@inline
def for_filters(s: State, pod: Pod) -> Signature:
    """Return the signature without the pod's images, which only scores read."""
    first, second, third, containers = of(pod)
    return first, second, third, s.tables.containers[containers].ports


@inline
def _pair(high: int, low: int) -> int:
    """Return two 32-bit row numbers, which may be NONE, in one integer."""
    return high << 32 | low & 0xFFFFFFFF
