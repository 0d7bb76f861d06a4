"""Holds a gang's member to the topology domain that its trial has chosen, or that other members are in."""

from vsched_kernels.columns.tables import NONE, first_row
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached
from vsched_kernels.podcounts import domains
from vsched_kernels.state import ALL_NODES, NodeSet, State

# The kind of cached node set. `cached.py` has the others that belong to no plugin.
_DOMAIN = 2


@inline
def of(s: State, pod: int) -> int:
    """Return 0 for a pod that may go anywhere. Any other number is equal for pods that are held alike.

    Its lowest bit says that the pod may not preempt.
    """
    return 0 if s.tables.pods[pod].gang == NONE else _of_member(s, pod)


@outline
def _of_member(s: State, pod: int) -> int:
    row = s.tables.pods[pod]
    if row.gang == s.gangs.on_trial:
        group = s.gangs.groups[s.gangs.group]
        return (
            0
            if group.topology == NONE
            else _encode(s, group.topology, group.domain) | (not group.may_preempt)
        )
    if row.pod_set == NONE or not s.tables.pod_sets[row.pod_set].required:
        return 0
    node = anchor(s, s.tables.pod_sets[row.pod_set].leader)
    topology = s.tables.ids[first_row(s.tables.pod_sets[row.pod_set].topologies)]
    return 0 if node == NONE else _encode(s, topology, domains.of_node(s, topology, node))


@inline
def _encode(s: State, topology: int, domain: int) -> int:
    return 2 * (topology * (s.nodes.end + 1) + domain - NONE)


@outline
def nodes(s: State, confinement: int) -> NodeSet:
    """Return the nodes that a result of `of` allows."""
    if not confinement:
        return ALL_NODES
    topology, domain = (confinement >> 1) // (s.nodes.end + 1), (confinement >> 1) % (s.nodes.end + 1) + NONE
    found = cached.lookup(s, NONE, _DOMAIN, topology, domain)
    if not cached.was_hit(s):
        bitsets.clear(s, found)
        if domain != NONE:
            for at in domains.blocks(s, topology, domain):
                part = s.topologies.blocks[topology, at]
                s.node_sets[found, part.block] = part.nodes
    return found


@inline
def count_member(s: State, pod_set: int, node: int, sign: int) -> None:
    """Account for a member that has come to a node (+1) or left it (-1)."""
    s.gangs.pod_sets[pod_set].members += sign
    leader = s.gangs.pod_sets[s.tables.pod_sets[pod_set].leader]
    if not leader.group_members:
        leader.anchor = node
    leader.group_members += sign


@kernel
def anchor(s: State, leader: int) -> int:
    """Return a node in the domain of a group's placed members, or NONE if it has none."""
    own = s.gangs.pod_sets[leader]
    if not own.group_members:
        return NONE
    if s.nodes.row[own.anchor] == NONE:  # that node has been removed
        for pod in range(s.known_pods):
            pod_set = s.tables.pods[pod].pod_set
            if (
                s.placements[pod].node != NONE
                and pod_set != NONE
                and s.tables.pod_sets[pod_set].leader == leader
            ):
                own.anchor = s.placements[pod].node
    return own.anchor
