"""What preempting on a node costs, and which node costs least: upstream's pickOneNodeForPreemption."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline
from vsched_kernels.state import State
from vsched_kernels.state.preemption import Candidate

Packed = tuple[int, int]
# In seconds, later than the year 9999. It stands for the start of a pod that has none.
_END_OF_TIME = 2**40


@inline
def weight(priority: int) -> int:
    """Return what a victim adds to the sum of priorities. It is never negative, so more victims cost more."""
    return priority + 2**31


@inline
def clear(cost: Candidate) -> None:
    """Make a cost that of no victim."""
    cost.victim_count = cost.violations = cost.priority_sum = cost.listed = 0


@inline
def add_pod(s: State, pod: int, cost: Candidate) -> None:
    """Add a victim to a cost. The caller counts its violation, if it is one."""
    add(s.placements[pod].priority, s.tables.pods[pod].started, cost)


@inline
def add(priority: int, started: int, cost: Candidate) -> None:
    """Do what `add_pod` does, given the pod's priority and start time."""
    if not cost.victim_count or priority > cost.top_priority:
        cost.top_priority = priority
        cost.earliest_start = started
    elif priority == cost.top_priority:
        cost.earliest_start = min(cost.earliest_start, started)
    cost.victim_count += 1
    cost.priority_sum += weight(priority)


@inline
def is_lower(s: State, node: int, cost: Candidate, other_node: int, other: Candidate) -> bool:
    """Return whether preemption prefers one node at its cost to another at its own."""
    if cost.violations != other.violations:
        return cost.violations < other.violations
    if cost.top_priority != other.top_priority:
        return cost.top_priority < other.top_priority
    if cost.priority_sum != other.priority_sum:
        return cost.priority_sum < other.priority_sum
    if cost.victim_count != other.victim_count:
        return cost.victim_count < other.victim_count
    if cost.earliest_start != other.earliest_start:
        return cost.earliest_start > other.earliest_start
    return s.nodes.rank[node] < s.nodes.rank[other_node]


@inline
def pack(
    violations: int, top_priority: int, priority_sum: int, victim_count: int, started: int, most: int
) -> Packed:
    """Return a cost as two words, which are in the order of `is_lower` but for the nodes' names.

    The counts stop at `most`, which is at most 64, and the sum at what so many victims could add up to.
    """
    priority_sum = min(priority_sum, most << 32)
    high = min(violations, most) << 56 | weight(top_priority) << 24 | priority_sum >> 15
    age = _END_OF_TIME - min(started, _END_OF_TIME)
    return high, (priority_sum & 0x7FFF) << 48 | min(victim_count, most) << 41 | age


@inline
def packed(cost: Candidate, most: int) -> Packed:
    """Do what `pack` does, given a cost with victims."""
    return pack(
        cost.violations, cost.top_priority, cost.priority_sum, cost.victim_count, cost.earliest_start, most
    )


@inline
def beats_best(s: State, node: int, cost: Candidate) -> bool:
    """Return whether a node at this cost would be the best candidate so far."""
    best_node = s.preemption.best_node
    return best_node == NONE or is_lower(s, node, cost, best_node, s.preemption.best[0])


@inline
def offer(s: State, node: int, cost: Candidate) -> None:
    """Make a node the best candidate if it has victims, and costs less than the best so far."""
    if cost.victim_count and beats_best(s, node, cost):
        make_best(s, node, cost)


@inline
def make_best(s: State, node: int, cost: Candidate) -> None:
    """Make a node the best candidate, at a cost."""
    s.preemption.best_node = node
    s.preemption.best[0] = cost


@inline
def best_is_within_budgets(s: State) -> bool:
    """Return whether there is a candidate that violates no budget."""
    return s.preemption.best_node != NONE and not s.preemption.best[0].violations
