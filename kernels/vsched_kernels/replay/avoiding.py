"""Works out what room a backfilled pod may take, if it would outlast the start of the reservation.

Say the first waiting job needs 2 whole nodes, and at its reserved time nodes a and b will be free. A pod that
is still running then must avoid both. If c will be free by then too, it may take any of the three, and only
the next such pod must avoid the other two.
"""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import LARGEST
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.replay import room
from vsched_kernels.replay.state import IDLE, SPARE, Clock
from vsched_kernels.state import State


@outline
def avoid_for(s: State, c: Clock, pod: int) -> None:
    """Fill `Queue.avoided` with the nodes on which a pod would leave the reserved job too little room."""
    reservation = c.reservation
    s.queue.avoided[:] = 0
    may_be_preempted = s.placements[pod].priority < c.classes[c.jobs[reservation.job].job_class].priority
    if may_be_preempted or _count_roomy_domains(s, c) != 1:
        return
    for node in reservation.nodes[: reservation.node_count]:
        if _measure_spare(s, c, node):
            room.add_requests(s, c, pod, -1)
            for amount in c.room.amounts:
                if amount < 0:
                    bits.add(s.queue.avoided, node)


@outline
def update_view(s: State, c: Clock) -> None:
    """Bring the view SPARE up to date, which tells for any pod at once what `avoid_for` does for one."""
    reservation = c.reservation
    reservation.limited_at = c.changes
    is_tight = _count_roomy_domains(s, c) == 1
    for node in reservation.nodes[: reservation.node_count]:
        if is_tight and _measure_spare(s, c, node):
            for index in range(len(c.room.resources)):
                idle = c.room.free[IDLE * len(c.room.resources) + index, node]
                c.room.amounts[index] = min(c.room.amounts[index], idle)
        else:
            room.load(c, IDLE, node)
        room.store(c, SPARE, node)


@inline
def _measure_spare(s: State, c: Clock, node: int) -> bool:
    """Return whether the reserved job needs some of a node. If so, set `Room.amounts` to what it leaves."""
    number = c.jobs[c.reservation.job].job_class
    reserved, needs = c.classes[number], c.needs[number]
    surplus = c.room.by_domain[room.domain_of(s, c, reserved.group, node)] - reserved.members
    needed_copies = c.reservation.copies[node] - surplus
    if surplus < 0 or needed_copies <= 0:
        return False
    room.measure(s, c, node, reserved.priority, c.reservation.start)
    for index in range(len(needs)):
        left = c.room.amounts[index] - needed_copies * needs[index]
        c.room.amounts[index] = left if needs[index] else LARGEST
    return True


@kernel
def _count_roomy_domains(s: State, c: Clock) -> int:
    """Count anew the room of the reservation's nodes and domains. Return how many domains have enough."""
    reservation = c.reservation
    number = c.jobs[reservation.job].job_class
    reserved, needs = c.classes[number], c.needs[number]
    room.clear_domains(s, c, reserved.group)
    roomy = 0
    for node in reservation.nodes[: reservation.node_count]:
        room.measure(s, c, node, reserved.priority, reservation.start)
        reservation.copies[node] = room.copies(c, needs, reserved.members)
        domain = room.domain_of(s, c, reserved.group, node)
        before = c.room.by_domain[domain]
        c.room.by_domain[domain] += reservation.copies[node]
        roomy += before < reserved.members <= c.room.by_domain[domain]
    return roomy
