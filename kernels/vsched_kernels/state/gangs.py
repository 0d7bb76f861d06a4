"""The gangs, and the trial of one of them. `scheduler/gangs` has the kernels."""

from vsched_kernels.columns.tables import Span
from vsched_kernels.compiler import Column, Id, Record, Struct


class GangState(Record):
    """One gang."""

    members: Id  # how many of its pods are on nodes, and not terminating
    batch: Id  # the last batch whose queue had one of its pods; the fields below are for that batch
    first_member: Id  # the position of its first pod in the queue, or NONE
    next_to_withdraw: Id  # while it is broken: the position of the next member to take off its node
    tried_round: Id  # the round of its latest trial
    broken: bool  # it fell below its minimum, and what this batch placed of it is to be withdrawn
    starting: bool  # it was below its minimum when its latest trial began
    starts: Id  # how many trials have taken it from below its minimum up to it
    # The result of its latest trial. Of one that fell short, the best try counts.
    fell_short: bool
    fitting: Id  # how many members had a node or a nomination
    lacking_resource: Id  # one of which the cluster has less free than minResources, or NONE
    short_pod_set: Id  # one that stayed below its own minimum, or NONE
    topology: Id  # of the domain that `first_failed` was held to, or NONE
    first_failed: Id  # the first member that found no node, or NONE
    reasons: Span  # of `Diagnosis.counts`: why that one found none
    failed_at_progress: int  # `Queue.progress` when a trial last changed nothing, or NONE


class PodSetState(Record):
    """One pod set of a gang."""

    members: Id  # how many of its pods are on nodes, and not terminating
    counted: Id  # a count of its members in the trial, for whoever needs one
    # These two are kept by the pod set that leads a group which shares a domain.
    group_members: Id  # as `members`, for the whole group
    anchor: Id  # while there are any: a node in their domain


class Member(Record):
    """A pod in the trial. Members are tried in the order of these fields."""

    group_rank: float  # the lower, the sooner its group is placed
    group: int  # equal for the members that are to share a domain
    precedence: Id  # lowest for one that others need, or that its pod set's minimum does
    size_rank: float  # its size, with the sign that the order calls for
    position: Id  # its place in the queue
    size: float
    topology: Id  # that its required affinity to other members names, or NONE


class Group(Record):
    """Consecutive members that share a domain, and how far the search for that has got."""

    start: Id
    end: Id
    leader: Id  # the pod set with their topology request, or NONE
    level: Id  # how many of that request's topologies have been given up
    topology: Id  # the present one, or NONE for anywhere
    is_preferred: bool  # whether there is more to fall back on, so that all must fit and none may preempt
    evicting: bool  # whether the domains are being gone through again, with preemption
    domain: Id  # the one that is being tried, or NONE if no node has the key
    last_rank: int  # that domain's: see `domain_choice.py`
    tries: Id  # how many domains have been tried with preemption allowed
    may_preempt: bool  # whether it is allowed in this try
    is_exhausted: bool

    # What a try that falls short goes back to: copies of other fields, from before the group's first try.
    undo_count: int
    nominees: int
    progress: int
    round_progressed: int
    eviction_count: int
    freed_attempt: int
    freed_round: int
    sampling_start: int


class Gangs(Struct):
    """All gangs, and the trial that is under way."""

    states: Column[GangState]  # by row of `Tables.gangs`
    pod_sets: Column[PodSetState]  # by row of `Tables.pod_sets`
    batch: int  # the number of the running batch
    broken: Column[Id]  # a stack of the gangs that are to be withdrawn
    broken_count: int

    on_trial: int  # the gang, or NONE
    phase: int  # how far its trial has got
    undo_was_enabled: int  # whether the undo log was on before it
    member_backed_off: int  # whether a member sat the trial out, and could take part in the next
    members: Column[Member]
    member_count: int
    arrangement: int  # the way in which they are being tried: see `arrangements.py`
    groups: Column[Group]
    group_count: int
    group: int  # the one that is being placed
    backtracks: int  # how often this arrangement has gone back to an earlier group
    cursor: int  # the member that this phase takes next: its index, or once they are cleared its position
    nominees: int  # how many members have preempted, and wait for their victims to leave
    any_failed: int  # whether a member has found no node in this try
    wants_reasons: int  # whether the gang's message is to tell of this attempt, if it fails

    copies: Column[Id]  # by node: at most how many pods like a group's largest it can take
    room: Column[int]  # by domain: the sum of that
    measured: int  # the group that those are up to date for, or NONE
    most_allocatable: Column[int]  # by tag: the most that any node has of a resource
    knows_most_allocatable: int
