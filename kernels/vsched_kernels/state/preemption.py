"""The state of `preemption`."""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import I16, Byte, Column, Grid, Id, Record, Struct

# How many of a node's pods `Freeable` lists, each with a bit of one word, and for how many resources.
MOST_LEVELS = 63
MOST_FREEABLE_RESOURCES = 8
# A cache's key has room for so many filters' keys.
MOST_EVICTING_FILTERS = 2
SEVERAL_BUDGETS = -2


class Candidate(Record):
    """The result of a dry run on one node: what preempting there would cost."""

    status: int  # why the pod does not fit even with every lower-priority pod gone, or 0
    priority_sum: int  # of the victims, each by its `costs.weight`
    earliest_start: int  # among the victims of the highest priority
    listed: int  # after a dry run by amounts, a bit for each victim's position in the node's list; else 0
    violations: Id  # how many victims' evictions would violate a disruption budget
    top_priority: Id  # the highest of any victim
    victim_count: Id  # 0 if the node is no candidate


class EvictingFilter(Record):
    """A filter whose victims are those of its `must_evict`."""

    plugin: Id
    key: int  # what its `mark_preemption_sensitive` returned


class RequiredVictims(Struct):
    """The cache of the pods that must go, whatever a preemptor requests. Grids are by slot and node."""

    filters: Column[EvictingFilter]  # those that ask for such victims in this search
    filter_count: int
    lru: Lru  # keys it by those filters' keys, and by priority
    slot: int  # that of this search, if it has such a filter
    last_search: Column[int]  # by slot: the last that used it
    known: Grid[int]  # by slot, a bitset: the nodes for which the rest is worked out
    hopeless: Grid[int]  # likewise: those of them that have a status
    statuses: Grid[int]  # of the first filter that refuses the node for a pod that cannot be evicted, or 0
    listed: Grid[
        int
    ]  # a bit for each victim's position in the node's list, or NONE if not all of that is kept
    # The two words of the packed cost of those victims alone.
    high: Grid[int]
    low: Grid[int]


class LabelSetBudget(Record):
    """Which disruption budget counts the pods of a label set."""

    known_budgets: Id  # how many rows `Tables.budgets` had when this was worked out
    budget: Id  # one of them, or NONE, or SEVERAL_BUDGETS


class Preemption(Struct):
    """Disruption budgets, the search for the best candidate, and the cache of required victims."""

    nominate: int  # as in a real cluster, victims stay until they are removed, and the pod is only nominated
    budgets_by_selector: Lists  # by pod selector: the budgets that use it
    label_set_budgets: Column[LabelSetBudget]  # by label set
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
    required: RequiredVictims
    node_changed_at: Column[int]  # by node: the last search before its pods or their budgets changed


class FreeableRequest(Record):
    """What the cycle's pod requests of one resource."""

    column: Id  # the resource's position in `Freeable.resources`
    amount: int


class Shortage(Record):
    """A resource of which a node has too little, in a dry run by amounts."""

    item: int  # where the node has it in a row of `Freeable.amounts`
    spare: int  # how much more than the request is free, with the pods that are off the node so far


class CostBounds(Struct):
    """Levels of amounts for each node, with the least that it costs to free more than the level below has."""

    free: Grid[I16]  # by level and column, and by node; see `Freeable.shifts`
    # By level and node: the two words of the packed cost, which never falls from one level to the next.
    high: Grid[int]
    low: Grid[int]


class PriorityRange(Record):
    """The priorities at which preemptors could evict the same pods of a node, and count the same nominees."""

    above: int
    up_to: int


class ListedPod(Record):
    """What a dry run by amounts needs to know of a pod."""

    pod: Id
    requests: Id  # its row of `Tables.requests`
    priority: Id
    violating: bool  # whether its eviction violates a budget
    started: int


class Freeable(Struct):
    """What evictions could free on each node, and at what least cost: see `preemption/freeable.py`.

    A column is a position in `resources`. Where an axis is by two things, the second varies faster.
    """

    priority: int  # of the preemptors that it is kept for
    resources: Column[Id]  # the tags of those that preemptors have requested
    filters: Column[Id]  # by column: RESOURCE_FILTER, or the filter whose limit stands in place of a tag
    resource_count: int
    largest_requests: Column[int]  # by column: at least what any preemptor so far has requested
    shifts: Column[Id]  # by column: how many low bits levels leave out, so that any request fits 16 bits
    requests: Column[FreeableRequest]
    request_count: int
    # What a filter's `limit_as_resource` has returned in this search. The amount is 0 if none has.
    limit_filter: int
    limit: int
    limit_amount: int
    has_all_requests: int  # whether `resources` has room for all that the cycle's pod requests

    valid_for: Column[PriorityRange]  # by node
    pod_counts: Column[Id]  # by node: the length of its whole list
    pods: Grid[ListedPod]  # by position and node: the start of its list of pods
    # A row for what is free now, and one for what each of those pods requests; by node and column.
    amounts: Grid[int]
    least_free: Grid[int]  # by column and block: at most what any of its nodes has free now
    free_without_all: Grid[int]  # by column and node: what would be free without the whole list
    free_within_budgets: Grid[int]  # the same without the pods that violate no budget
    by_resources: CostBounds  # for the nodes where only resources matter
    by_any_filter: CostBounds  # for the others
    has_any_filter: Column[int]  # a bitset: the nodes whose `by_any_filter` is as new as the rest
    blocks: Column[Id]  # working space: those that a search has nodes left in
    shortages: Column[Shortage]  # working space for a dry run

    # Working space for one node, by the position in its list.
    whole_list: Column[ListedPod]
    requested: Column[int]  # what the pods request of one resource
    spared: Column[int]  # at most how many earlier pods stay if this one is the last victim
    # The two words of the least cost, packed, if this one is the last victim.
    highs: Column[int]
    lows: Column[int]
