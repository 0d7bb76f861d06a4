"""The state of `preemption`."""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct


class Candidate(Record):
    """The result of a dry run on one node: what preempting there would cost."""

    search: int  # in the cache: the `Preemption.search` in which it was worked out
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

    lru: Lru  # keys the cache of dry runs by requests, priority and profile
    cached: Grid[Candidate]  # by slot and node
    slot_taken_at: Column[int]  # by slot: the search in which its present key took it
    node_changed_at: Column[int]  # by node: the last search before its pods or their budgets changed


class Freeable(Struct):
    """What each node would have free without its pods below one priority: see `preemption/freeable.py`."""

    enabled: int  # whether it is being kept for any priority
    priority: int  # that priority
    generation: int  # of the changed nodes that it is up to date with, or NONE if it must be rebuilt
    free: Grid[int]  # by dense resource and node
