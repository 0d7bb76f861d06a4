"""The state of `preemption`."""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct

# How many of a node's pods `Freeable` lists, and for how many resources.
MOST_LEVELS = 32
MOST_FREEABLE_RESOURCES = 8


class Candidate(Record):
    """The result of a dry run on one node: what preempting there would cost."""

    status: int  # why the pod does not fit even with every lower-priority pod gone, or 0
    priority_sum: int  # of the victims, each with `victims.PRIORITY_OFFSET` added
    earliest_start: int  # among the victims of the highest priority
    violations: Id  # how many victims' evictions would violate a disruption budget
    top_priority: Id  # the highest of any victim
    victim_count: Id  # 0 if the node is no candidate


class Preemption(Struct):
    """Disruption budgets, the search for the best candidate, and the cache of dry runs."""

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

    lru: Lru  # keys the cache of dry runs by the pod's signature
    cached: Grid[Candidate]  # by slot and node
    cached_in: Grid[int]  # by slot and node: the search in which that was worked out
    slot_taken_at: Column[int]  # by slot: the search in which its present key took it
    node_changed_at: Column[int]  # by node: the last search before its pods or their budgets changed


class FreeableSummary(Record):
    """Which of one node's pods could be evicted."""

    pods: Id  # how many
    # The summary holds for every preemptor with a priority above the first, and up to the second.
    highest_lower_priority: int
    lowest_other_priority: int


class FreeableRequest(Record):
    """What the cycle's pod requests of one resource."""

    column: Id  # the resource's position in `Freeable.resources`
    amount: int
    spare: int  # working space: how much more than that a node has free


class Freeable(Struct):
    """What evictions could free on each node, and at what least cost: see `preemption/freeable.py`.

    Level k is about k + 1 victims. A column is a position in `resources`. Where an axis is by two things, the
    second varies faster.
    """

    priority: int  # of the preemptors that it is kept for
    resources: Column[Id]  # the tags of those that preemptors have requested
    resource_count: int
    requests: Column[FreeableRequest]
    request_count: int
    has_all_requests: int  # whether `resources` has room for all that the cycle's pod requests

    summaries: Column[FreeableSummary]  # by node
    pods: Grid[Id]  # by node and level: its pods of lower priority, with the one that is spared last first
    amounts: Grid[int]  # by node, and by level and column: what is free now, then what each of those requests
    most_free: Grid[int]  # by level and column, and by node: what would be free without its largest pods
    free_without_all: Grid[int]  # by column and node: the same without all its pods of lower priority
    free_within_budgets: Grid[int]  # the same without those whose eviction violates no budget
    least_costs: Grid[Candidate]  # by level and node: the cost of evicting its first pods
    cheapest: Grid[Id]  # by level and block: the node with the lowest of those costs, or NONE if unknown
    largest: Column[int]  # working space: one node's largest requests of a resource
