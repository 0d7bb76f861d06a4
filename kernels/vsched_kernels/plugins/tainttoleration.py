"""TaintToleration: hard taints filter, and PreferNoSchedule taints lower the score."""

from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, PREFER_NO_SCHEDULE, Span, Taint, rows
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE


@kernel
def tolerates(s: State, tolerations: Span, taint: Taint) -> bool:
    for row in rows(tolerations):
        toleration = s.tables.tolerations[row]
        if (
            (toleration.key == NONE or toleration.key == taint.key)
            and (toleration.effect == NONE or toleration.effect == taint.effect)
            and (toleration.value == NONE or toleration.value == taint.value)
        ):
            return True
    return False


@outline
def untolerated(s: State, tolerations: Span) -> int:
    """The plane of the nodes with a NoSchedule or NoExecute taint that these tolerations miss."""
    plane = masks.lookup(s, masks.UNTOLERATED, tolerations, 0)
    if not s.masks.cache.hit:
        s.nodes.index.stack[0][:] = 0
        for taint in s.tables.taints:
            if taint.effect != PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
                labels.add_tag(s.nodes.index, taint.tag, 0, 0)
        masks.store(s, plane)
    return plane


@kernel
def prepare_filter(s: State) -> bool:
    if not s.nodes.tainted:
        return False
    s.taint_filter.plane = untolerated(s, s.tables.shapes[s.cycle.shape].tolerations)
    return True


@kernel
def filter_node(s: State, node: int) -> int:
    return 1 | UNRESOLVABLE if planes.has(s, s.taint_filter.plane, node) else 0


@kernel
def declare_filter(s: State) -> None:
    groups.depend_on(s, s.taint_filter.plane)


@kernel
def prepare_score(s: State) -> bool:
    """The number of untolerated soft taints is kept in binary, a plane for each digit."""
    probes.reset(s.soft_taints)
    tolerations, digit = s.tables.shapes[s.cycle.shape].tolerations, 0
    while s.nodes.most_soft_taints >> digit:
        plane = masks.lookup(s, masks.SOFT_TAINTS, tolerations, digit)
        if not s.masks.cache.hit:
            _count_soft_taints(s, tolerations, digit, plane)
        probes.add(s.soft_taints, NONE, plane, 1 << digit)
        groups.depend_on(s, plane)
        digit += 1
    return True


@outline
def _count_soft_taints(s: State, tolerations: Span, digit: int, plane: int) -> None:
    sums, postings = s.masks.sums, s.nodes.index.postings
    sums[:] = 0
    for taint in s.tables.taints:
        if taint.effect == PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
            start = postings.segments[taint.tag].start
            for at in range(start, start + lists.length(postings, taint.tag), 2):
                bits = postings.values[at + 1]
                while bits:
                    sums[postings.values[at] << 6 | lowest_bit(bits)] += 1
                    bits &= bits - 1
    planes.clear(s, plane)
    for node in range(s.nodes.end):
        s.planes[plane, node >> 6] |= (sums[node] >> digit & 1) << (node & 63)


@kernel
def score_node(s: State, node: int) -> int:
    return probes.sum_at(s, s.soft_taints, node)


@kernel
def normalize(raw: int, low: int, high: int) -> int:
    return 100 - 100 * raw // high if high else 100
