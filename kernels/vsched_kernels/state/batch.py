"""The queue of one batch, and its gangs."""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Cache
from vsched_kernels.columns.tables import Span
from vsched_kernels.compiler import Column, Id, Record, Struct


class Turn(Record):
    pod: Id
    rest_round: Id  # it sits out the rounds up to this one
    next_member: Id  # the position of the next pod of its gang, or NONE
    lapsed: Id  # the node of a nomination that it lost
    lapsed_round: Id  # when, or 0
    trying: bool  # in its gang's trial
    recorded: bool  # its reasons were counted when it failed
    attempt: int  # its latest
    reasons: Span


class Eviction(Record):
    preemptor: Id
    victim: Id


class Reason(Record):
    verdict: int
    nodes: int


class Fate(Record):
    attempt: int  # that failed
    clock: int
    reasons: Span
    watching: bool


class Queue(Struct):
    turns: Column[Turn]
    waiting: Column[int]  # bitsets of positions
    awake: Column[int]
    waiters: Lists  # by counter: the positions that its next pod wakes
    cursor: int
    round: int
    progressed: int  # in this round
    progress: int  # counts all that could help a pod or settles one
    finishing: int  # the reasons are being counted
    interrupted: int  # Python asks to be returned to
    attempts: int
    released_at: int  # the last attempt that freed something
    released_round: int
    lapsed_round: int  # the last in which a nomination lapsed, or 0
    watching: int  # whether a placement could help the cycle's pod
    twins: Cache  # of pods that are alike
    twin_fates: Column[Fate]
    failure_count: int
    evictions: Column[Eviction]
    eviction_count: int
    reasons: Column[Reason]
    reason_count: int
    first_reason: int
    recording: int
    phase: int


class GangState(Record):
    members: Id  # on nodes, and not terminating
    batch: Id  # the last that had a member; the fields below are for that one
    first: Id  # a position in the queue, or NONE
    next_withdrawn: Id
    tried_round: Id
    shaken: bool  # it is to be withdrawn
    starting: bool  # it was below its minimum when its last trial began
    starts: Id  # the times that it has reached its minimum
    # The outcome of its last trial.
    short: bool
    fit: Id
    lacking: Id  # a resource, or NONE
    example: Id  # the first member that failed, or NONE
    reasons: Span  # of that one
    failed_at: int  # `Queue.progress`


class Gangs(Struct):
    states: Column[GangState]
    batch: int
    shaken: Column[Id]
    shaken_count: int
    open: int  # the gang on trial, or NONE
    phase: int
    cursor: int
    nominees: int
    rested: int  # a member sat the trial out
    # What a trial that falls short goes back to.
    trailed: int
    mark: int
    progress: int
    progressed: int
    evictions: int
    released_at: int
    released_round: int
    sampling_start: int
