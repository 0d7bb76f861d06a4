"""Says when two pods are alike to the built-in plugins, as upstream's pod signature does.

Equal parts of pods are stored once, so comparing a few row numbers compares whole specs. A field of `Pod`
that is left out here, and that a plugin reads, would give a wrong placement and no error. So a test fails
unless each field changes the signature, or is listed in that test with the reason why no plugin reads it.
"""

from vsched_kernels.columns.tables import Pod
from vsched_kernels.compiler import inline
from vsched_kernels.plugins import compiled
from vsched_kernels.state import State
from vsched_kernels.state.compiled import SIGNATURE

Signature = tuple[int, int, int, int]


@inline
def of(pod: Pod) -> Signature:
    """Return four integers that are equal only for pods which every built-in plugin treats alike.

    The upper half of the last is 0.
    """
    claimed = _pair(pod.volumes, pod.claims)
    return _pair(pod.shape, pod.requests), _pair(pod.labels, pod.default_spread), claimed, pod.containers


@inline
def with_compiled(s: State, pod: int) -> Signature:
    """Return a pod's signature, such that it also differs for pods that a compiled plugin can tell apart."""
    a, b, c, containers = of(s.tables.pods[pod])
    return a, b, c, s.compiled.pods[pod, SIGNATURE] if compiled.any_enabled(s) else containers


@inline
def _pair(high: int, low: int) -> int:
    """Return two 32-bit row numbers, which may be NONE, in one integer."""
    return high << 32 | low & 0xFFFFFFFF
