"""The domains into which each topology key divides the nodes, such as the zones."""

from vsched_kernels.columns.tables import EACH_NODE, NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import ALL_NODES, NodeSet, State
from vsched_kernels.state.podcounts import FEW_DOMAINS, SETS_PER_TOPOLOGY


@inline
def count(s: State, topology: int) -> int:
    """Return how many domains a topology has."""
    return s.topologies.summaries[topology].domain_count


@inline
def are_few(s: State, topology: int) -> bool:
    """Return whether a topology has so few domains that it keeps a node set for each."""
    return count(s, topology) <= FEW_DOMAINS


@inline
def of_node(s: State, topology: int, node: int) -> int:
    """Return a node's domain, or NONE if it lacks the topology's key."""
    return s.topologies.domain[topology, node]


@inline
def nodes_with_key(s: State, topology: int) -> NodeSet:
    """Return the set of the nodes that have a topology's key among their labels."""
    return ALL_NODES if s.topologies.summaries[topology].on_all_nodes else _first_set(s, topology)


@inline
def members(s: State, topology: int, domain: int) -> NodeSet:
    """Return the set of a domain's nodes. Only a topology whose domains `are_few` has these."""
    return _first_set(s, topology) + 1 + domain


@inline
def blocks(s: State, topology: int, domain: int) -> range:
    """Return where a domain's nodes are in its topology's row of `Topologies.blocks`."""
    starts = s.topologies.block_starts[topology]
    return range(starts[domain], starts[domain + 1])


@inline
def are_single_nodes(s: State, topology: int) -> bool:
    """Return whether no two nodes share a domain, as is usual for the hostname."""
    return s.topologies.summaries[topology].single_nodes


@inline
def _first_set(s: State, topology: int) -> NodeSet:
    return s.topologies.first_set + topology * SETS_PER_TOPOLOGY


@outline
def count_among(s: State, topology: int, nodes: NodeSet) -> int:
    """Return how many domains have a node in a set."""
    if count(s, topology) == s.nodes.count:
        return bitsets.count(s, nodes)
    total = 0
    for domain in range(count(s, topology)):
        for at in blocks(s, topology, domain):
            part = s.topologies.blocks[topology, at]
            if s.node_sets[nodes, part.block] & part.nodes:
                total += 1
                break
    return total


@kernel
def refresh(s: State, topology: int) -> None:
    """Work out a topology's domains anew from the nodes' labels."""
    topologies = s.topologies
    declared = s.tables.topologies[topology]
    summary = topologies.summaries[topology]
    with_key = _first_set(s, topology)
    for nodes in range(with_key, with_key + SETS_PER_TOPOLOGY):
        bitsets.clear(s, nodes)
    topologies.domain[topology][:] = NONE
    summary.domain_count = 0
    summary.single_nodes = True
    for node in range(s.nodes.end):
        topologies.label_by_node[node] = NONE
        if s.nodes.row[node] == NONE:
            continue
        label = NONE if topology == EACH_NODE else _label_with_key(s, node, declared.key)
        if label != NONE or topology == EACH_NODE:
            bitsets.add(s, with_key, node)
        elif declared.default_label != NONE:
            label = declared.default_label
        else:
            continue
        _join_domain(s, topology, node, label)
    for node in range(s.nodes.end):
        if topologies.label_by_node[node] != NONE:
            topologies.domain_by_label[topologies.label_by_node[node]] = 0
    summary.on_all_nodes = bitsets.count(s, with_key) == s.nodes.count
    _list_blocks(s, topology)


@inline
def _list_blocks(s: State, topology: int) -> None:
    """Fill `Topologies.blocks` from each node's domain."""
    own = s.topologies
    domain_of, starts, parts = own.domain[topology], own.block_starts[topology], own.blocks[topology]
    # First count each domain's blocks. Its cursor is the latest block that was counted.
    starts[: count(s, topology) + 1] = 0
    own.cursors[: count(s, topology)] = NONE
    for node in range(s.nodes.end):
        domain = domain_of[node]
        if domain != NONE and own.cursors[domain] != node >> 6:
            own.cursors[domain] = node >> 6
            starts[domain + 1] += 1
    # Then fill them. Its cursor is now the end of those that are filled.
    for domain in range(count(s, topology)):
        starts[domain + 1] += starts[domain]
        own.cursors[domain] = starts[domain]
    for node in range(s.nodes.end):
        domain = domain_of[node]
        if domain == NONE:
            continue
        end = own.cursors[domain]
        if end == starts[domain] or parts[end - 1].block != node >> 6:
            parts[end].block = node >> 6
            parts[end].nodes = 0
            own.cursors[domain] += 1
        parts[own.cursors[domain] - 1].nodes |= 1 << (node & 63)


@inline
def _join_domain(s: State, topology: int, node: int, label: int) -> None:
    """Add a node to the domain of a label. A label that is new, or NONE, starts a domain."""
    topologies = s.topologies
    domain = NONE if label == NONE else topologies.domain_by_label[label] - 1
    if domain == NONE:
        domain = topologies.summaries[topology].domain_count
        topologies.summaries[topology].domain_count += 1
    else:
        topologies.summaries[topology].single_nodes = False
    if label != NONE:
        topologies.domain_by_label[label] = domain + 1
        topologies.label_by_node[node] = label
    topologies.domain[topology, node] = domain
    if domain < FEW_DOMAINS:
        bitsets.add(s, members(s, topology, domain), node)


@kernel
def _label_with_key(s: State, node: int, key: int) -> int:
    """Return the tag of a node's label with this key, or NONE."""
    for row in rows(s.tables.nodes[s.nodes.row[node]].tags):
        if s.tables.tags[s.tables.ids[row]].key == key:
            return s.tables.ids[row]
    return NONE
