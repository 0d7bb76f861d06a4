"""ImageLocality: prefers nodes that already hold the pod's images, the more so the more nodes hold them."""

from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, find_amount, rows
from vsched_kernels.compiler import Column, Struct, kernel, outline
from vsched_kernels.nodesets import bitsets, cached
from vsched_kernels.plugins.helper import weighted_sets
from vsched_kernels.plugins.helper.weighted_sets import WeightedSets
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import NodeSet, State

IGNORES_OTHER_PODS = True

# A node that holds this much of the pod's images scores 0, and one with this much for each container 100.
_LEAST = 23 * 2**20
_MOST_PER_CONTAINER = 1000 * 2**20


class ImageLocalityState(Struct):
    """The pod's images, and the sizes that they count for."""

    holders: WeightedSets  # for each of the pod's images that some node holds: those nodes, and its size
    image_count: int  # the pod's containers, and from Kubernetes 1.37 its image volumes
    scaled_sizes: Column[int]  # by an image's tag; valid for as long as the set of its holders is cached


state = plugin_state(__name__, ImageLocalityState)


@kernel
def prepare_score(s: State) -> bool:
    """Find the nodes that hold each of the pod's images."""
    own = state(s)
    containers = s.tables.containers[s.tables.pods[s.cycle.pod].containers]
    own.holders.count = 0
    own.image_count = containers.image_count
    for row in rows(containers.images):
        image = s.tables.ids[row]
        if lists.length(s.nodes.index.postings, image):
            holders = cached.tagged(s, image)
            if not cached.was_hit(s):
                own.scaled_sizes[image] = _scaled_size(s, image, holders)
            weighted_sets.add(s, own.holders, holders, own.scaled_sizes[image])
    return True


@outline
def _scaled_size(s: State, image: int, holders: NodeSet) -> int:
    """Return an image's size times the share of the nodes that hold it.

    Nodes can report different sizes for one image. That of the node with the smallest name counts.
    """
    first = node = bitsets.first(s, holders)
    if first == NONE:
        return 0
    while node != NONE and not s.nodes.in_name_order:
        if s.nodes.rank[node] < s.nodes.rank[first]:
            first = node
        node = bitsets.after(s, holders, node)
    row = find_amount(s.tables, s.tables.nodes[s.nodes.row[first]].images, image)
    return int(float(s.tables.amounts[row].amount) * (bitsets.count(s, holders) / s.nodes.count))


@kernel
def score_node(s: State, node: int) -> int:
    """Return the sum of the scaled sizes on a node."""
    return weighted_sets.sum_at(s, state(s).holders, node)


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Map the sum from 23 MiB..1000 MiB a container to 0..100, whatever the other nodes hold."""
    most = state(s).image_count * _MOST_PER_CONTAINER
    return 100 * (min(max(raw, _LEAST), most) - _LEAST) // (most - _LEAST) if raw > _LEAST else 0


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds down."""
    slope = 100 / (max(state(s).image_count, 1) * _MOST_PER_CONTAINER - _LEAST)
    return slope, -slope * _LEAST
