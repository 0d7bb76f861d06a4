"""Picks the feasible node with the highest total score.

All scores but the two resource scores are equal within a group. So each group is scored once, and the row
finds the best node within it.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.bounds.request_cache import LARGEST_BOUND
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, block_max, lowest_bit
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins import external
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.state.filter_status import IGNORED


@inline
def _is_external(s: State) -> bool:
    return s.profiles.profiles[s.cycle.profile].scores_externally


@kernel
def prepare(s: State) -> None:
    """Get the scores ready and group the feasible nodes."""
    cycle = s.cycle
    cycle.scorer_count = 0
    groups.reset(s)
    for row in tables.rows(s.profiles.profiles[cycle.profile].scorers):
        item = s.profiles.items[row]
        if plugins.prepare_score(item.value, s):
            cycle.scorers[cycle.scorer_count], cycle.weights[cycle.scorer_count] = item.value, item.weight
            cycle.scorer_count += 1
    if not s.rows.unit or (_is_external(s) and not s.external.slots[s.external.slot].narrow):
        groups.single_out(s, EVERY_NODE)
    groups.partition(s, FEASIBLE)


@outline
def score_groups(s: State, plugin: int) -> None:
    """Put one plugin's normalized score of each group in `groups.raw`."""
    found, low, high = s.groups, LARGEST, -LARGEST
    for group in range(found.count):
        raw = found.raw[group] = plugins.score_node(plugin, s, found.node[group])
        if raw != IGNORED:
            low, high = min(low, raw), max(high, raw)
    for group in range(found.count):
        raw = found.raw[group]
        found.raw[group] = 0 if raw == IGNORED else plugins.normalize(plugin, raw, low, high)


@kernel
def select(s: State) -> int:
    """NONE if an external plugin fails."""
    found = s.groups
    if _is_external(s):
        if not external.has_choice(s):
            return planes.first(s, FEASIBLE)
        external.score(s, rows.headroom(s))
        if s.external.failed:
            return NONE
    prepare(s)
    if _is_external(s) and found.cell_count:
        rows.add_external(s)
    found.total[: found.count] = 0
    # With one group these scores are the same everywhere.
    for i in range(s.cycle.scorer_count if found.count > 1 else 0):
        score_groups(s, s.cycle.scorers[i])
        for group in range(found.count):
            found.total[group] += s.cycle.weights[i] * found.raw[group]
    return best_node(s)


@outline
def best_node(s: State) -> int:
    """Of the groups as they have been scored."""
    found, best = s.groups, s.best
    best.node, best.total = NONE, -1
    if found.cell_count and not s.seeded and rows.is_kept(s):
        # The bound of the leader is mostly its score, and then no other node needs an exact one. But without
        # a kept row's tight bounds for blocks, the odd second search would cost more than that saves.
        _pick(s, False)
        if best.cell == NONE:
            return best.node
        exact = _exact(s, best.node) + found.total[best.cell]
        if exact == best.total:
            return best.node
        best.total = exact
    _pick(s, True)
    return best.node


@inline
def _exact(s: State, node: int) -> int:
    return rows.exact_score(s, node) + (external.score_node(s, node) if _is_external(s) else 0)


@outline
def _pick(s: State, exactly: bool) -> None:
    found = s.groups
    for group in range(found.cell_count, found.count):
        node = found.node[group]
        _offer(s, node, found.total[group] + _exact(s, node), NONE)
    # Starting with the most favoured cell lets the others be dismissed quickly.
    leader = 0
    for cell in range(found.cell_count):
        if found.total[cell] > found.total[leader]:
            leader = cell
    for i in range(found.cell_count):
        _search(s, leader if i == 0 else 0 if i == leader else i, exactly)


@inline
def _offer(s: State, node: int, total: int, cell: int) -> None:
    best = s.best
    if total < best.total:
        return
    order = _shuffled(s, node) if s.seeded else s.nodes.rank[node]
    if total > best.total or order < best.order:
        best.node, best.total, best.order, best.cell = node, total, order, cell


@inline
def _shuffled(s: State, node: int) -> int:
    """A node's place in a random order that depends only on the seed and the pod."""
    mixed = (s.seed * 0x2545F4914F6CDD1D + s.cycle.pod) * 0x2545F4914F6CDD1D + s.nodes.rank[node]
    for _ in range(3):
        mixed = (mixed ^ (mixed >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D
    return mixed


@inline
def _needed(s: State, extra: int, start: int) -> int:
    """The least bound with which a node from `start` on could displace the best so far."""
    ties_lose = s.nodes.in_name_order and not s.seeded and start > s.best.node
    short = s.best.total - extra + (1 if ties_lose else 0)
    if short <= 0:
        return 0
    return min(short if s.rows.unit == 1 else (short + s.rows.unit - 1) // s.rows.unit, LARGEST_BOUND + 1)


@kernel
def _search(s: State, cell: int, exactly: bool) -> None:
    """Offer every node of a cell whose bound could displace the best so far."""
    members, extra = s.planes[s.groups.first_plane + cell], s.groups.total[cell]
    bounds, block_bounds = s.rows.bounds[s.rows.current], s.rows.block_bounds[s.rows.current]
    needed, kept = _needed(s, extra, 0), rows.is_kept(s)
    for stretch in range((planes.blocks(s) + 63) >> 6):
        blocks = at_least(block_bounds, stretch, needed)
        while blocks:
            block = stretch << 6 | lowest_bit(blocks)
            blocks &= blocks - 1
            above = at_least(bounds, block, needed)
            if kept and not above:
                block_bounds[block] = block_max(bounds, block)
            found = above & members[block]
            if not found:
                continue
            while found:
                node = block << 6 | lowest_bit(found)
                if exactly:
                    bounds[node] = _exact(s, node) // s.rows.unit
                _offer(s, node, extra + bounds[node] * s.rows.unit, cell)
                needed = _needed(s, extra, node + 1)
                found &= (found - 1) & at_least(bounds, block, needed)
            blocks &= at_least(block_bounds, stretch, needed)
