"""The domains into which a topology key divides the nodes."""

from vsched_kernels.columns.tables import EACH_NODE, NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import EVERY_NODE, FEW_DOMAINS, PLANES_PER_TOPOLOGY, State


@inline
def with_key(s: State, topology: int) -> int:
    """The plane of the nodes that have the key."""
    if s.topologies.domains[topology].everywhere:
        return EVERY_NODE
    return s.topologies.first_plane + topology * PLANES_PER_TOPOLOGY


@inline
def has_few(s: State, topology: int) -> bool:
    return s.topologies.domains[topology].count <= FEW_DOMAINS


@inline
def members(s: State, topology: int, domain: int) -> int:
    """The plane of a domain's nodes. Only a topology that `has_few` keeps these."""
    return s.topologies.first_plane + topology * PLANES_PER_TOPOLOGY + 1 + domain


@outline
def domains_among(s: State, topology: int, nodes: int) -> int:
    """How many domains have a node in a plane."""
    topologies, total = s.topologies, 0
    count = topologies.domains[topology].count
    if count == s.nodes.count:
        return planes.count(s, nodes)
    for domain in range(count):
        if has_few(s, topology):
            total += planes.overlap(s, nodes, members(s, topology, domain))
            continue
        node = topologies.first_member[topology, domain]
        while node != NONE and not planes.has(s, nodes, node):
            node = topologies.next_member[topology, node]
        total += node != NONE
    return total


@kernel
def refresh(s: State, topology: int) -> None:
    topologies, declared = s.topologies, s.tables.topologies[topology]
    domains, keyed = topologies.domains[topology], topologies.first_plane + topology * PLANES_PER_TOPOLOGY
    for plane in range(keyed, keyed + PLANES_PER_TOPOLOGY):
        planes.clear(s, plane)
    topologies.domain[topology][:] = NONE
    domains.count = 0
    labels = s.masks.sums
    for node in range(s.nodes.end):
        labels[node] = NONE
        if s.nodes.row[node] == NONE:
            continue
        label = NONE if topology == EACH_NODE else _label(s, node, declared.key)
        if label != NONE or topology == EACH_NODE:
            planes.add(s, keyed, node)
        elif declared.stand_in != NONE:
            label = declared.stand_in
        else:
            continue
        # by_tag holds one more than the domain, so that it can start as zeros.
        domain = topologies.by_tag[label] - 1 if label != NONE else NONE
        if domain == NONE:
            domain = domains.count
            domains.count += 1
            topologies.first_member[topology, domain] = NONE
        if label != NONE:
            topologies.by_tag[label], labels[node] = domain + 1, label
        topologies.domain[topology, node] = domain
        topologies.next_member[topology, node] = topologies.first_member[topology, domain]
        topologies.first_member[topology, domain] = node
        if domain < FEW_DOMAINS:
            planes.add(s, members(s, topology, domain), node)
    for node in range(s.nodes.end):
        if labels[node] != NONE:
            topologies.by_tag[labels[node]] = 0
    domains.everywhere = planes.count(s, keyed) == s.nodes.count


@kernel
def _label(s: State, node: int, key: int) -> int:
    for row in rows(s.tables.nodes[s.nodes.row[node]].tags):
        if s.tables.tags[s.tables.ids[row]].key == key:
            return s.tables.ids[row]
    return NONE
