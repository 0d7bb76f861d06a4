"""Adds up a pod selector's log by topology domain: upstream's TpValueToMatchNum.

With few domains, as for zones, the counts are a short array. With many, as for hosts, they are bit-sliced:
node set j holds the nodes whose domain's count has binary digit j. If nodes 0 to 3 see 0, 1, 2 and 3 pods,
then set 0 is {1, 3} and set 1 is {2, 3}. Either way a handful of node sets tell apart the nodes that see
different counts, and those sets can be the inputs of equivalence classes.

The counts of a long log are cached, and catch up by adding only the entries that are new. A log only grows
until it is compacted, and then its counts start again, so they always equal the sum of the whole log.
"""

from vsched_kernels.columns import bits, lists, lru
from vsched_kernels.columns.tables import EACH_NODE, LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.podcounts import domains, pod_selectors
from vsched_kernels.podcounts.pod_selectors import LEFT_NODE, NODE_SHIFT, TERMINATING
from vsched_kernels.state import ALL_NODES, NO_NODES, NodeSet, State
from vsched_kernels.state.podcounts import SETS_PER_COUNTS

# A count for each domain: an index into `DomainCounts.summaries`. It lasts until the next cycle begins.
Counts = int
# Three integers that are equal only for equal node sets. A set's own index does not last across cycles.
NodesKey = tuple[int, int, int]

# Adding up a shorter log afresh is quicker than fetching cached counts from memory.
_SHORTEST_CACHED_LOG = 24
_ALL_NODES_KEY = NONE, NONE, NONE


@inline
def count_all(s: State, selector: int, topology: int) -> Counts:
    """Count all of a selector's pods by domain, terminating ones too."""
    return _count(s, selector, topology, ALL_NODES, _ALL_NODES_KEY, 0)


@inline
def count_running_on(s: State, selector: int, topology: int, nodes: NodeSet, key: NodesKey) -> Counts:
    """Count by domain those of a selector's pods that are on these nodes and are not terminating.

    `key` identifies the nodes to the cache, and must not be all NONE.
    """
    return _count(s, selector, topology, nodes, key, TERMINATING)


@inline
def is_cached(s: State, selector: int) -> bool:
    """Return whether a selector's counts are kept from one cycle to the next."""
    return lists.length(s.pod_selectors.logs, selector) >= _SHORTEST_CACHED_LOG and not s.plain


@outline
def _count(s: State, selector: int, topology: int, nodes: NodeSet, key: NodesKey, skipped: int) -> Counts:
    """Return counts that are up to date, from the cache if the log is long. See `_add_log` for the rest."""
    cache = s.domain_counts
    log_length = lists.length(s.pod_selectors.logs, selector)
    log_rewrites = s.pod_selectors.summaries[selector].rewrites
    if is_cached(s, selector):
        counts = lru.lookup(cache.lru, (selector << 32 | topology, key[0], key[1], key[2]), s.cycle.number)
        if not cache.lru.hit or cache.summaries[counts].log_rewrites != log_rewrites:
            _reset(s, counts, topology)
    else:
        counts = zeroes(s, topology)
    _add_log(s, counts, selector, nodes, skipped, 1)
    cache.summaries[counts].log_rewrites = log_rewrites
    cache.summaries[counts].entries_seen = log_length
    return counts


@inline
def zeroes(s: State, topology: int) -> Counts:
    """Return temporary counts that are 0 in every domain."""
    counts = s.domain_counts.next_temporary
    if counts >= len(s.domain_counts.summaries):
        raise RuntimeError("one cycle needs more counts by domain than the plugins declared")
    s.domain_counts.next_temporary = counts + 1
    _reset(s, counts, topology)
    return counts


@inline
def release_latest(s: State) -> None:
    """Give back the counts that `zeroes` returned last."""
    s.domain_counts.next_temporary -= 1


@inline
def release_temporaries(s: State) -> None:
    """Give back all temporary counts, as a cycle begins."""
    s.domain_counts.next_temporary = len(s.domain_counts.lru.slots)


@inline
def add_weighted(s: State, counts: Counts, selector: int, weight: int) -> None:
    """Add each of a selector's pods `weight` times to counts that came from `zeroes`."""
    _add_log(s, counts, selector, ALL_NODES, 0, weight)


@outline
def add_counts(s: State, counts: Counts, other: Counts, sign: int) -> None:
    """Add (+1) or subtract (-1) counts of the same topology, to or from counts that came from `zeroes`.

    No count may fall below 0.
    """
    own = s.domain_counts
    summary = own.summaries[counts]
    summary.total += sign * total(s, other)
    if domains.are_few(s, summary.topology):
        for domain in range(domains.count(s, summary.topology)):
            own.few[counts, domain] += sign * own.few[other, domain]
        return
    mark = scratch.mark(s)
    carries = s.node_sets[scratch.empty(s)]
    # A borrow is worked out as a carry is, but from the inverted digit.
    inverted = -1 if sign < 0 else 0
    other_digits = own.summaries[other].digits
    digit = any_carry = 0
    while digit < other_digits or any_carry:
        _ensure_digit(s, counts, digit)
        ours = s.node_sets[_digit_set(s, counts, digit)]
        theirs = s.node_sets[_digit_set(s, other, digit) if digit < other_digits else NO_NODES]
        any_carry = 0
        for word in range(len(ours)):
            first, second, carry = ours[word] ^ inverted, theirs[word], carries[word]
            ours[word] ^= second ^ carry
            carries[word] = first & second | carry & (first ^ second)
            any_carry |= carries[word]
        digit += 1
    scratch.release(s, mark)


@inline
def total(s: State, counts: Counts) -> int:
    """Return the sum of the counts of all domains."""
    return s.domain_counts.summaries[counts].total


@outline
def at_node(s: State, counts: Counts, node: int) -> int:
    """Return the count of a node's domain, or 0 if the node is in none."""
    topology = s.domain_counts.summaries[counts].topology
    if not domains.are_few(s, topology):
        return _read_digits(s, counts, node)
    domain = domains.of_node(s, topology, node)
    return 0 if domain == NONE else s.domain_counts.few[counts, domain]


@outline
def add_score_terms(s: State, counts: Counts, within: NodeSet, weight: float) -> None:
    """Declare to `classes` that each counted pod adds a weight to the raw score of its domain's nodes.

    Only the nodes `within` a set get it, and all of those must be in a domain.
    """
    summary = s.domain_counts.summaries[counts]
    if not domains.are_few(s, summary.topology):
        for digit in range(summary.digits):
            classes.add_term(s, _digit_set(s, counts, digit), within, weight * (1 << digit))
        return
    by_domain = s.domain_counts.few[counts][: domains.count(s, summary.topology)]
    # The domains with the lowest count need no set of their own, and so stay in one class.
    lowest = LARGEST
    for count in by_domain:
        lowest = min(lowest, count)
    if len(by_domain) and lowest:
        classes.add_term(s, within, ALL_NODES, weight * lowest)
    for domain in range(len(by_domain)):
        if by_domain[domain] > lowest:
            members = domains.members(s, summary.topology, domain)
            classes.add_term(s, members, within, weight * (by_domain[domain] - lowest))


@outline
def add_occupied(s: State, counts: Counts, nodes: NodeSet) -> None:
    """Add to `nodes` every node whose domain has a count above 0."""
    summary = s.domain_counts.summaries[counts]
    if domains.are_few(s, summary.topology):
        _add_few_above(s, counts, 0, nodes)
    else:
        for digit in range(summary.digits):
            bitsets.add_all(s, nodes, _digit_set(s, counts, digit))


@outline
def nodes_above(s: State, counts: Counts, limit: int) -> NodeSet:
    """Return a temporary set of the nodes whose domain has a count above a limit, which is at least 0."""
    summary = s.domain_counts.summaries[counts]
    nodes = scratch.empty(s)
    if domains.are_few(s, summary.topology):
        _add_few_above(s, counts, limit, nodes)
    elif not limit >> summary.digits:
        # From the lowest digit up, the set holds the nodes that are above the limit by the digits so far.
        for digit in range(summary.digits):
            if limit >> digit & 1:
                bitsets.intersect(s, nodes, _digit_set(s, counts, digit))
            else:
                bitsets.add_all(s, nodes, _digit_set(s, counts, digit))
    return nodes


@inline
def _add_few_above(s: State, counts: Counts, limit: int, nodes: NodeSet) -> None:
    topology = s.domain_counts.summaries[counts].topology
    for domain in range(domains.count(s, topology)):
        if s.domain_counts.few[counts, domain] > limit:
            bitsets.add_all(s, nodes, domains.members(s, topology, domain))


@outline
def add_hosts_of_victims(s: State, selector: int, nodes: NodeSet) -> None:
    """Do what `pod_selectors.add_hosts_of_victims` does, but with cached counts in place of a long log."""
    if not is_cached(s, selector):
        pod_selectors.add_hosts_of_victims(s, selector, nodes)
    elif pod_selectors.may_have_victims(s, selector):
        add_occupied(s, count_all(s, selector, EACH_NODE), nodes)


@outline
def minimum(s: State, counts: Counts, nodes: NodeSet) -> int:
    """Return the lowest count of any of these nodes, or LARGEST if there are none. All must have the key."""
    summary = s.domain_counts.summaries[counts]
    lowest = LARGEST
    if domains.are_few(s, summary.topology):
        for domain in range(domains.count(s, summary.topology)):
            if bitsets.overlap(s, nodes, domains.members(s, summary.topology, domain)):
                lowest = min(lowest, s.domain_counts.few[counts, domain])
    elif not bitsets.is_empty(s, nodes):
        # From the highest digit down, keep the nodes that have a 0 there. If none has, the minimum has a 1.
        mark = scratch.mark(s)
        remaining, with_zero = scratch.copy_of(s, nodes), scratch.take(s)
        lowest = 0
        for digit in range(summary.digits - 1, -1, -1):
            bitsets.copy(s, with_zero, remaining)
            bitsets.subtract(s, with_zero, _digit_set(s, counts, digit))
            if bitsets.is_empty(s, with_zero):
                lowest |= 1 << digit
            else:
                remaining, with_zero = with_zero, remaining
        scratch.release(s, mark)
    return lowest


@inline
def _digit_set(s: State, counts: Counts, digit: int) -> NodeSet:
    """Return the set of the nodes whose count has a 1 at this binary digit."""
    return s.domain_counts.first_set + counts * SETS_PER_COUNTS + digit


@inline
def _ensure_digit(s: State, counts: Counts, digit: int) -> None:
    """Take a digit's node set into use, if it is the first that is not."""
    summary = s.domain_counts.summaries[counts]
    if digit == summary.digits:
        bitsets.clear(s, _digit_set(s, counts, digit))
        summary.digits += 1


@inline
def _read_digits(s: State, counts: Counts, node: int) -> int:
    """Return a node's count from bit-sliced counts."""
    count = 0
    for digit in range(s.domain_counts.summaries[counts].digits):
        count |= int(bitsets.has(s, _digit_set(s, counts, digit), node)) << digit
    return count


@inline
def _reset(s: State, counts: Counts, topology: int) -> None:
    """Make the counts 0 in every domain of a topology."""
    summary = s.domain_counts.summaries[counts]
    summary.topology = topology
    summary.digits = summary.entries_seen = summary.total = 0
    s.domain_counts.few[counts][:] = 0


@outline
def _add_log(s: State, counts: Counts, selector: int, nodes: NodeSet, skipped: int, weight: int) -> None:
    """Add the entries of a selector's log that the counts have not seen, each `weight` times.

    An entry is left out if its node is not among `nodes`, or if it has one of the flags in `skipped`.
    """
    own = s.domain_counts
    summary = own.summaries[counts]
    log = s.pod_selectors.logs.segments[selector]
    entries = s.pod_selectors.logs.values[log.start + summary.entries_seen : log.start + log.length]
    included = s.node_sets[nodes]
    domain_of = s.topologies.domain[summary.topology]
    added = 0
    if domains.are_few(s, summary.topology):
        few = own.few[counts]
        for entry in entries:
            domain = domain_of[entry >> NODE_SHIFT]
            change = _change(entry, included, skipped, weight) * (domain != NONE)
            few[max(domain, 0)] += change
            added += change
    elif weight == 1 and domains.are_single_nodes(s, summary.topology):
        for entry in entries:
            change = _change(entry, included, skipped, 1)
            if change and domain_of[entry >> NODE_SHIFT] != NONE:
                _step(s, counts, entry >> NODE_SHIFT, change)
                added += change
    else:
        # Changes are gathered by domain first, since writing one touches every block of the domain.
        pending_change, pending_nodes = own.pending_change, own.pending_nodes
        pending = 0
        for entry in entries:
            domain = domain_of[entry >> NODE_SHIFT]
            if domain == NONE:
                continue
            if pending == len(pending_nodes):
                _write_pending(s, counts, pending)
                pending = 0
            change = _change(entry, included, skipped, weight)
            pending_nodes[pending] = entry >> NODE_SHIFT
            pending += not pending_change[domain]
            pending_change[domain] += change
            added += change
        _write_pending(s, counts, pending)
    summary.total += added


@inline
def _change(entry: int, included: Column[int], skipped: int, weight: int) -> int:
    """Return what an entry of a log adds to the count of its node's domain."""
    counts = bits.has(included, entry >> NODE_SHIFT) & (not entry & skipped)
    return counts * (-weight if entry & LEFT_NODE else weight)


@inline
def _step(s: State, counts: Counts, node: int, sign: int) -> None:
    """Add 1 to, or take 1 from, the bit-sliced count of a node that is a domain of its own."""
    digit = 0
    while True:
        _ensure_digit(s, counts, digit)
        nodes = _digit_set(s, counts, digit)
        bitsets.flip(s, nodes, node)
        if bitsets.has(s, nodes, node) == (sign > 0):
            return
        digit += 1


@kernel
def _write_pending(s: State, counts: Counts, pending: int) -> None:
    """Write the gathered changes to the digits' node sets, for the domains of the first `pending` nodes."""
    own = s.domain_counts
    topology = own.summaries[counts].topology
    one_node_each = domains.are_single_nodes(s, topology)
    for i in range(pending):
        node = own.pending_nodes[i]
        domain = domains.of_node(s, topology, node)
        before = _read_digits(s, counts, node)
        changed_digits = before ^ (before + own.pending_change[domain])
        own.pending_change[domain] = 0
        digit = 0
        while changed_digits >> digit:
            _ensure_digit(s, counts, digit)
            if changed_digits >> digit & 1:
                nodes = _digit_set(s, counts, digit)
                if one_node_each:
                    bitsets.flip(s, nodes, node)
                else:
                    for at in domains.blocks(s, topology, domain):
                        part = s.topologies.blocks[topology, at]
                        s.node_sets[nodes, part.block] ^= part.nodes
            digit += 1
