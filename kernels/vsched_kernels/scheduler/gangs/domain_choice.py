"""Chooses the topology domains in which a group of members is tried, one after another.

A domain's room is an upper bound on how many pods like the group's largest it can take. The order is:

1. The domain that a member is nominated to.
2. Those with room for the whole group, tightest first, so that the roomy ones stay whole for larger gangs.
3. Those with room for enough of it to reach the gang's minimum, roomiest first.
4. If the members can preempt: the same again, with the room that evicting all lower priorities would give.

A group that has members on nodes gets only their domain. If no domain can do, the roomiest is tried even so,
for the gang's message.
"""

from vsched_kernels import plugins
from vsched_kernels.columns.tables import LARGEST, NONE, first_row, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets
from vsched_kernels.podcounts import confinement, domains
from vsched_kernels.scheduler.gangs.arrangements import pod_of
from vsched_kernels.state import FEASIBLE, State
from vsched_kernels.state.gangs import Group

# A domain's rank has its place in the order above, then its room, and then its own number.
_ROOM_SHIFT, _PLACE_SHIFT = 24, 58
_MOST_ROOM = (1 << _PLACE_SHIFT - _ROOM_SHIFT) - 1
_MOST_COPIES = 1 << 12  # on one node, which is more than any allows pods


@inline
def begin(s: State, group: Group) -> None:
    """Start on a group, in the state that the groups before it have left."""
    group.level = group.tries = 0
    group.is_exhausted = False
    _begin_level(s, group)


@kernel
def _begin_level(s: State, group: Group) -> None:
    """Start on the topology that `Group.level` has come to."""
    group.is_preferred = group.evicting = False
    group.last_rank = NONE
    s.gangs.measured = NONE
    if group.leader != NONE:
        request = s.tables.pod_sets[group.leader]
        has_level = group.level < size(request.topologies)
        group.topology = s.tables.ids[first_row(request.topologies) + group.level] if has_level else NONE
        group.is_preferred = has_level and not request.required


@kernel
def advance(s: State, group: Group) -> bool:
    """Choose the group's next domain. Return False if there is none."""
    while not group.is_exhausted:
        if group.topology == NONE:
            group.is_exhausted = group.may_preempt = True
            return True
        can_preempt = _can_preempt(s, group)
        group.may_preempt = not group.is_preferred and (group.evicting or not can_preempt)
        if _next_domain(s, group):
            group.tries += group.may_preempt
            return True
        if group.is_preferred:
            group.level += 1
            _begin_level(s, group)
        elif can_preempt and not group.evicting:
            group.evicting = True
            group.last_rank = s.gangs.measured = NONE
        else:
            group.is_exhausted = True
            return not group.tries and _choose_roomiest(s, group)
    return False


@inline
def _can_preempt(s: State, group: Group) -> bool:
    """Return whether any of a group's members could find a victim."""
    found = False
    for member in s.gangs.members[group.start : group.end]:
        pod = pod_of(s, member)
        is_above_some = s.placements[pod].priority > s.nodes.lowest_priority_ever
        found |= is_above_some and s.tables.shapes[s.tables.pods[pod].shape].may_preempt
    return found


@inline
def _next_domain(s: State, group: Group) -> bool:
    """Set `Group.domain` to the one with the next rank, and return whether there is one."""
    anchor = NONE if group.leader == NONE else confinement.anchor(s, group.leader)
    if group.last_rank == NONE:
        group.last_rank = 0
        node = anchor if anchor != NONE else _nominated_node(s, group)
        if node != NONE:
            group.domain = domains.of_node(s, group.topology, node)
            return True
    if anchor != NONE:
        return False
    largest, whole, enough = _demand(s, group)
    if s.gangs.measured != s.gangs.group:
        _measure(s, group, largest)
    best = LARGEST
    for domain in range(domains.count(s, group.topology)):
        room = min(s.gangs.room[domain], _MOST_ROOM)
        if room >= whole and not group.evicting:
            rank = 1 << _PLACE_SHIFT | room << _ROOM_SHIFT | domain
        else:
            rank = 2 << _PLACE_SHIFT | _MOST_ROOM - room << _ROOM_SHIFT | domain
        if room >= enough and group.last_rank < rank < best:
            best = rank
    if best == LARGEST:
        return False
    group.last_rank = best
    group.domain = best & (1 << _ROOM_SHIFT) - 1
    return True


@inline
def _nominated_node(s: State, group: Group) -> int:
    """Return a node that one of a group's members is nominated to, or NONE."""
    node = NONE
    for member in s.gangs.members[group.start : group.end]:
        node = max(node, s.placements[pod_of(s, member)].nominated)
    return node


@kernel
def _demand(s: State, group: Group) -> tuple[int, int, int]:
    """Return a group's largest pod, the room that takes all pods of its size, and the least that could do."""
    gangs = s.gangs
    largest = gangs.members[group.start]
    for member in gangs.members[group.start : group.end]:
        if member.size > largest.size:
            largest = member
    model = s.tables.pods[pod_of(s, largest)]
    whole = identical = 0
    for member in gangs.members[group.start : group.end]:
        pod = s.tables.pods[pod_of(s, member)]
        whole += pod.requests == model.requests
        parts = pod.requests, pod.shape, pod.containers, pod.volumes, pod.claims
        identical += parts == (model.requests, model.shape, model.containers, model.volumes, model.claims)
    if group.is_preferred:
        return pod_of(s, largest), whole, identical
    still_possible = gangs.states[gangs.on_trial].members + gangs.nominees + gangs.member_count - group.start
    spare = still_possible - s.tables.gangs[gangs.on_trial].min_members
    if spare < 0:
        return pod_of(s, largest), whole, LARGEST
    return pod_of(s, largest), whole, max(identical - spare, int(identical == group.end - group.start))


@outline
def _measure(s: State, group: Group, pod: int) -> None:
    """Work out each domain's room for pods like one member."""
    gangs = s.gangs
    gangs.measured = gangs.group
    room, copies = gangs.room, gangs.copies
    room[: domains.count(s, group.topology)] = 0
    filtering.begin_cycle(s, pod)
    if not filtering.pre_filter(s):
        return
    filters = s.cycle.filters[: s.cycle.filter_count]
    bitsets.copy(s, FEASIBLE, s.cycle.nodes)
    bitsets.intersect(s, FEASIBLE, domains.nodes_with_key(s, group.topology))
    for plugin in filters:
        if plugins.refusals_are_final(plugin, s, group.evicting):
            filtering.remove_failing(s, plugin, FEASIBLE, False)
    if bitsets.is_empty(s, FEASIBLE):
        return
    copies[: 64 * bitsets.block_count(s)] = _MOST_COPIES
    for plugin in filters:
        plugins.limit_copies(plugin, s, FEASIBLE, copies, group.evicting)
    for domain in range(domains.count(s, group.topology)):
        total = 0
        for at in domains.blocks(s, group.topology, domain):
            part = s.topologies.blocks[group.topology, at]
            nodes = part.nodes & s.node_sets[FEASIBLE, part.block]
            while nodes:
                total += copies[part.block << 6 | lowest_bit(nodes)]
                nodes &= nodes - 1
        room[domain] = total


@inline
def _choose_roomiest(s: State, group: Group) -> bool:
    """Choose the domain with the most room, unless an earlier try has got as far as that could."""
    gangs = s.gangs
    group.domain = NONE
    most = NONE
    for domain in range(domains.count(s, group.topology)):
        if gangs.room[domain] > most:
            group.domain, most = domain, gangs.room[domain]
    state = gangs.states[gangs.on_trial]
    smaller = group.end - group.start - _demand(s, group)[1]
    return state.first_failed == NONE or state.members + gangs.nominees + most + smaller > state.fitting
