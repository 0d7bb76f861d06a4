"""The ways in which a trial tries a gang's members: in which order, and in which groups.

The queue's own order is first, so that a gang which fits that way goes where its pods would one by one. A
gang with a topology request skips the three that leave the domain to chance.
"""

from vsched_kernels import queue
from vsched_kernels.columns.tables import LARGEST, NONE, REQUIRED_AFFINITY, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.podcounts import domains, pod_selectors
from vsched_kernels.scheduler.gangs import sizes
from vsched_kernels.state import State
from vsched_kernels.state.gangs import Member

AS_QUEUED, LARGEST_FIRST, SMALLEST_FIRST, LARGEST_BY_DOMAIN, SMALLEST_BY_DOMAIN = range(5)
# `Member.group` of those that may go anywhere. Any other is twice a leading pod set, or one more than twice
# the pod selector of a required affinity.
_ANYWHERE = LARGEST


@inline
def pod_of(s: State, member: Member) -> int:
    """Return a member's row of `Tables.pods`."""
    return s.queue.pods[member.position].pod


@kernel
def begin(s: State, gang: int) -> None:
    """List the members that take part in a gang's trial, in their first arrangement."""
    gangs = s.gangs
    gangs.member_count = 0
    gangs.member_backed_off = False
    position = gangs.states[gang].first_member
    while position != NONE:
        queued = s.queue.pods[position]
        queued.in_trial = queue.is_pending(s, position) and queued.backoff_round < s.queue.round
        gangs.member_backed_off |= queued.backoff_round == s.queue.round
        if queued.in_trial:
            gangs.members[gangs.member_count].position = position
            gangs.member_count += 1
        position = queued.next_member
    has_request = False
    for member in gangs.members[: gangs.member_count]:
        has_request |= _leader(s, member) != NONE
    gangs.arrangement = LARGEST_BY_DOMAIN if has_request else AS_QUEUED
    if has_request:
        _describe(s)
        _sort_by_domain(s)
    else:
        _make_one_group(s)


@kernel
def advance(s: State) -> bool:
    """Go on to the next arrangement that could do better. Return False if there is none."""
    gangs = s.gangs
    spare = (
        gangs.states[gangs.on_trial].members + gangs.member_count - s.tables.gangs[gangs.on_trial].min_members
    )
    if spare < 0 or not gangs.member_count:
        return False
    if gangs.arrangement == AS_QUEUED:
        _describe(s)
    sizes_differ = has_groups = False
    for member in gangs.members[: gangs.member_count]:
        sizes_differ |= member.size != gangs.members[0].size
        has_groups |= member.group != _ANYWHERE
    while gangs.arrangement < SMALLEST_BY_DOMAIN:
        gangs.arrangement += 1
        # Small members are worth trying first only if the large ones can be done without.
        if _is_smallest_first(s) and not (spare and sizes_differ):
            continue
        if gangs.arrangement >= LARGEST_BY_DOMAIN:
            if has_groups:
                _sort_by_domain(s)
            return has_groups
        for member in gangs.members[: gangs.member_count]:
            member.group_rank = 0
        if _sort(s, False):
            _make_one_group(s)
            return True
    return False


@inline
def _is_smallest_first(s: State) -> bool:
    return s.gangs.arrangement == SMALLEST_FIRST or s.gangs.arrangement == SMALLEST_BY_DOMAIN


@inline
def _leader(s: State, member: Member) -> int:
    """Return the pod set that leads a member's group, or NONE if the member has no topology request."""
    pod_set = s.tables.pods[pod_of(s, member)].pod_set
    has_request = pod_set != NONE and s.tables.pod_sets[pod_set].topologies != 0
    return s.tables.pod_sets[pod_set].leader if has_request else NONE


@outline
def _describe(s: State) -> None:
    """Work out each member's size, group and precedence. They must be in the queue's order."""
    gangs = s.gangs
    members = gangs.members[: gangs.member_count]
    for row in rows(s.tables.gangs[gangs.on_trial].pod_sets):
        gangs.pod_sets[row].counted = gangs.pod_sets[row].members
    for member in members:
        pod = pod_of(s, member)
        member.size = sizes.of(s, pod)
        member.precedence = 1
        pod_set = s.tables.pods[pod].pod_set
        if pod_set != NONE:
            member.precedence = gangs.pod_sets[pod_set].counted >= s.tables.pod_sets[pod_set].min_members
            gangs.pod_sets[pod_set].counted += 1
        member.topology = _affinity_topology(s, pod)
        member.group = _ANYWHERE if _leader(s, member) == NONE else 2 * _leader(s, member)
    last_peers, has_peer = NONE, False
    for member in members:
        if member.topology == NONE or _leader(s, member) != NONE:
            continue
        peers = s.tables.shapes[s.tables.pods[pod_of(s, member)].shape].affinity_peers
        if peers != last_peers:
            last_peers, has_peer = peers, _gather_peers(s, peers)
        if has_peer:
            member.group = 2 * peers + 1
            # It can be placed only once a pod that it needs has been.
            member.precedence |= 2 * (not pod_selectors.matches(s, peers, pod_of(s, member)))


@inline
def _affinity_topology(s: State, pod: int) -> int:
    """Return the finest topology among a pod's terms of required affinity, or NONE."""
    finest = NONE
    for row in rows(s.tables.shapes[s.tables.pods[pod].shape].affinity_terms):
        term = s.tables.affinity_terms[s.tables.ids[row]]
        if term.kind == REQUIRED_AFFINITY and (
            finest == NONE or domains.count(s, term.topology) > domains.count(s, finest)
        ):
            finest = term.topology
    return finest


@kernel
def _gather_peers(s: State, peers: int) -> bool:
    """Return whether an affinity selects any member. Those with no rule of their own join its group."""
    found = False
    for member in s.gangs.members[: s.gangs.member_count]:
        if pod_selectors.matches(s, peers, pod_of(s, member)):
            found = True
            if member.group == _ANYWHERE and member.topology == NONE:
                member.group = 2 * peers + 1
                member.precedence = 0
    return found


@outline
def _sort_by_domain(s: State) -> None:
    """Put the members in groups, the largest group first, and those that may go anywhere last."""
    gangs = s.gangs
    members = gangs.members[: gangs.member_count]
    for member in members:
        member.group_rank = 0
    _sort(s, True)
    _list_groups(s)
    for group in gangs.groups[: gangs.group_count]:
        total = 0.0
        for member in members[group.start : group.end]:
            total += 1 + member.size
        first = members[group.start]
        # A group whose members all need a pod of another goes after those.
        rank = 1.0 if first.group == _ANYWHERE else 2.0 if first.precedence > 1 else -total
        for member in members[group.start : group.end]:
            member.group_rank = rank
    if _sort(s, True):
        _list_groups(s)


@inline
def _make_one_group(s: State) -> None:
    group = s.gangs.groups[0]
    group.start = 0
    group.end = s.gangs.member_count
    group.leader = group.topology = NONE
    s.gangs.group_count = 1


@kernel
def _list_groups(s: State) -> None:
    """Make a group of each run of members with one `Member.group`."""
    gangs = s.gangs
    gangs.group_count = 0
    for at in range(gangs.member_count):
        member = gangs.members[at]
        if not at or member.group != gangs.members[at - 1].group:
            gangs.group_count += 1
            gangs.groups[gangs.group_count - 1].start = at
            gangs.groups[gangs.group_count - 1].leader = _leader(s, member)
            gangs.groups[gangs.group_count - 1].topology = NONE
        group = gangs.groups[gangs.group_count - 1]
        group.end = at + 1
        if member.group != _ANYWHERE:
            group.topology = max(group.topology, member.topology)


@outline
def _sort(s: State, by_group: bool) -> bool:
    """Sort the members with Shell's method, and return whether any has moved."""
    gangs = s.gangs
    members, count = gangs.members, gangs.member_count
    for member in members[:count]:
        member.size_rank = member.size if _is_smallest_first(s) else -member.size
    moved = False
    gap = count >> 1
    while gap:
        for at in range(gap, count):
            # The item after the last serves to hold one.
            members[count] = members[at]
            while at >= gap and _key(members[count], by_group) < _key(members[at - gap], by_group):
                members[at] = members[at - gap]
                at -= gap
                moved = True
            members[at] = members[count]
        gap = 1 if gap == 2 else gap * 5 // 11
    return moved


@inline
def _key(member: Member, by_group: bool) -> tuple[float, int, int, float, int]:
    return member.group_rank, member.group * by_group, member.precedence, member.size_rank, member.position
