"""The state of `preemption`."""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import I16, Byte, Column, Grid, Id, Record, Struct

# How many of a node's pods `Freeable` lists, each with a bit of one word, and for how many resources.
MOST_LEVELS = 63
MOST_FREEABLE_RESOURCES = 8
# A cache's key has room for so many filters' keys.
MOST_EVICTING_FILTERS = 2


class Candidate(Record):
    """The result of a dry run on one node: what preempting there would cost."""

    status: int  # why the pod does not fit even with every lower-priority pod gone, or 0
    priority_sum: int  # of the victims, each by its `costs.weight`
    earliest_start: int  # among the victims of the highest priority
    violations: Id  # how many victims' evictions would violate a disruption budget
    top_priority: Id  # the highest of any victim
    victim_count: Id  # 0 if the node is no candidate


class EvictingFilter(Record):
    """A filter whose victims are those of its `must_evict`."""

    plugin: Id
    key: int  # what its `mark_preemption_sensitive` returned


class RequiredVictims(Record):
    """The pods on one node that some filters ask to be evicted."""

    search: int  # the `Preemption.search` in which this was worked out
    status: int  # of the first filter that refuses the node for a pod that cannot be evicted, or 0
    listed: int  # a bit for each position in the node's list, or NONE if not all of that list is kept


class Preemption(Struct):
    """Disruption budgets, the search for the best candidate, and the cache of required victims."""

    nominate: int  # as in a real cluster, victims stay until they are removed, and the pod is only nominated
    budgets_by_selector: Lists  # by pod selector: the budgets that use it
    allowed: Column[Id]  # by budget: the disruptions that it still allows
    allowed_in_dry_run: Column[Id]  # the same, less what one dry run has spent
    # Each pod's namespace and name, which settle ties between victims.
    names: Column[Byte]
    name_starts: Column[int]  # by pod: where it starts in `names`; one more item ends the last

    lower_pods: Column[Id]  # a dry run's pods of lower priority, least important first
    violating: Column[Byte]  # for each of those: whether evicting it would violate a budget
    victims: Column[Id]  # those of the last dry run
    victim_count: int

    search: int  # rises with each search for a candidate
    best_node: int  # the best candidate of this search so far, or NONE
    best: Column[Candidate]  # has one item: that candidate
    latest: Column[Candidate]  # has one item: the result of the latest dry run

    # The cache of the pods that must be evicted, whatever the cycle's pod requests.
    evicting_filters: Column[EvictingFilter]  # those that ask for such victims in this search
    evicting_filter_count: int
    lru: Lru  # keys it by those filters' keys, and by priority
    slot: int  # that of this search, if it has such a filter
    required: Grid[RequiredVictims]  # by slot and node
    required_costs: Grid[Candidate]  # by slot and node: the cost of those victims alone
    slot_taken_at: Column[int]  # by slot: the search in which its present key took it
    node_changed_at: Column[int]  # by node: the last search before its pods or their budgets changed


class FreeableRequest(Record):
    """What the cycle's pod requests of one resource."""

    column: Id  # the resource's position in `Freeable.resources`
    amount: int
    spare: int  # working space: how much more than that a node has free


class CostBounds(Struct):
    """Levels of amounts for each node, with the least that it costs to free more than the level below has."""

    level_counts: Column[Id]  # by node
    free: Grid[I16]  # by level and column, and by node; see `Freeable.shifts`
    least_costs: Grid[Candidate]  # by level and node; they never fall from one level to the next
    cheapest: Grid[Id]  # by level and block: the node with the lowest of those costs, or NONE if unknown


class PriorityRange(Record):
    """The priorities at which preemptors could evict the same pods of a node, and count the same nominees."""

    above: int
    up_to: int


class ListedPod(Record):
    """What a cost needs to know of a pod. The copy is next to those of its node's other pods."""

    pod: Id
    priority: Id
    violating: bool  # whether its eviction violates a budget
    started: int


class Freeable(Struct):
    """What evictions could free on each node, and at what least cost: see `preemption/freeable.py`.

    A column is a position in `resources`. Where an axis is by two things, the second varies faster.
    """

    priority: int  # of the preemptors that it is kept for
    resources: Column[Id]  # the tags of those that preemptors have requested
    resource_count: int
    largest_requests: Column[int]  # by column: at least what any preemptor so far has requested
    shifts: Column[Id]  # by column: how many low bits levels leave out, so that any request fits 16 bits
    requests: Column[FreeableRequest]
    request_count: int
    has_all_requests: int  # whether `resources` has room for all that the cycle's pod requests

    valid_for: Column[PriorityRange]  # by node
    pod_counts: Column[Id]  # by node: the length of its whole list
    pods: Grid[ListedPod]  # by node: the start of its list of pods
    amounts: Grid[int]  # by node, and by pod and column: what is free now, then what each of those requests
    least_free: Grid[int]  # by column and block: at most what any of its nodes has free now
    free_without_all: Grid[int]  # by column and node: what would be free without the whole list
    free_within_budgets: Grid[int]  # the same without the pods that violate no budget
    by_resources: CostBounds  # for the nodes where only resources matter
    by_any_filter: CostBounds  # for the others
    has_any_filter: int  # whether those are being kept

    # Working space for one node, by the position in its list.
    ascending: Column[int]  # what the pods request of one resource, sorted
    # At most how many earlier pods stay if this one is the last victim, or NONE if it never is.
    spared: Column[int]
    costs: Column[Candidate]  # of evicting all pods up to this one
