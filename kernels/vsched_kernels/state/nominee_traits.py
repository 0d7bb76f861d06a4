"""Sums up the pods that are nominated to a node in 64 bits, so that most need not be looked at.

A filter names the traits that could change its answer. If the node's nominees have none of them, they
matter only through what they request. Traits that name a pod selector share their bits, as in a Bloom filter,
so a match only means that the filters must be asked.
"""

from vsched_kernels.compiler import inline
from vsched_kernels.state import State

ANY = 1  # every nominee has this one
HAS_SCALARS = 2
HAS_PORTS = 4
HAS_VOLUMES = 8
NEARS_VOLUME_LIMIT = 16  # with the nominees' volumes, the node can attach few more
_FIRST_SHARED, _SHARED_BITS = 5, 58


@inline
def selected_by(pod_selector: int) -> int:
    """Return the trait of a nominee that a pod selector matches."""
    return 1 << _FIRST_SHARED + pod_selector % _SHARED_BITS


@inline
def repelling(pod_selector: int) -> int:
    """Return the trait of a nominee that has required anti-affinity to a pod selector's pods."""
    return selected_by(pod_selector + _SHARED_BITS // 2)


@inline
def add(s: State, node: int, traits: int) -> None:
    """Note that a node has a nominee with these traits."""
    s.nominees.traits[node] |= traits
