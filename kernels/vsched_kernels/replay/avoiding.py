"""Finds the nodes on which a backfilled pod would leave the first waiting job too little room.

Say that job needs 2 whole nodes, and at its reserved time nodes a and b will be free. A pod that is still
running then must avoid both. If c will be free by then too, it may take any of the three, and only the next
such pod must avoid the other two.
"""

from vsched_kernels.columns import bits
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.replay import room
from vsched_kernels.replay.state import Clock
from vsched_kernels.state import State


@outline
def avoid_for(s: State, c: Clock, pod: int) -> None:
    """Fill `Queue.avoided` for a pod that would outlast the start of the reservation."""
    reservation = c.reservation
    number = c.jobs[reservation.job].job_class
    reserved, needs = c.classes[number], c.needs[number]
    s.queue.avoided[:] = 0
    if s.placements[pod].priority < reserved.priority or _count_roomy_domains(s, c) != 1:
        return
    for node in reservation.nodes[: reservation.node_count]:
        spare = c.room.by_domain[room.domain_of(s, c, reserved.group, node)] - reserved.members
        if 0 <= spare < reservation.copies[node]:
            room.measure(s, c, node, reserved.priority, reservation.start)
            room.add_requests(s, c, pod, -1)
            if reservation.copies[node] - room.copies(c, needs, reserved.members) > spare:
                bits.add(s.queue.avoided, node)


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
