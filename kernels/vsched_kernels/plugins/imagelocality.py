"""ImageLocality: prefers nodes that already hold the pod's images, the more so the more nodes hold them."""

from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, find_amount, rows, size
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.state import State

_LEAST = 23 * 2**20
_MOST_PER_CONTAINER = 1000 * 2**20


@kernel
def prepare_score(s: State) -> bool:
    images = s.tables.containers[s.tables.pods[s.cycle.pod].containers].images
    probes.reset(s.images)
    s.images.flag = size(images)
    for row in rows(images):
        image = s.tables.ids[row]
        if lists.length(s.nodes.index.postings, image):
            holders = masks.tagged(s, image)
            if not s.masks.cache.hit:
                s.image_scores[image] = _scaled_size(s, image, holders)
            probes.add(s.images, image, holders, s.image_scores[image])
            groups.depend_on(s, holders)
    return True


@outline
def _scaled_size(s: State, image: int, holders: int) -> int:
    first = node = planes.first(s, holders)
    if first == NONE:
        return 0
    while node != NONE and not s.nodes.in_name_order:
        if s.nodes.rank[node] < s.nodes.rank[first]:
            first = node
        node = planes.after(s, holders, node)
    row = find_amount(s.tables, s.tables.nodes[s.nodes.row[first]].images, image)
    return int(float(s.tables.amounts[row].amount) * (planes.count(s, holders) / s.nodes.count))


@kernel
def score_node(s: State, node: int) -> int:
    if not s.images.count:
        return 0
    most = s.images.flag * _MOST_PER_CONTAINER
    return 100 * (min(max(probes.sum_at(s, s.images, node), _LEAST), most) - _LEAST) // (most - _LEAST)
