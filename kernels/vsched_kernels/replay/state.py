"""The state of a replay. Python allocates it, in `vsched/engine/replay`."""

from vsched_kernels.columns.heap import Heap
from vsched_kernels.columns.sparse_bits import SparseBits
from vsched_kernels.columns.tables import LARGEST, Span
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct
from vsched_kernels.quota.over_time import Admissions

NEVER = LARGEST
# Stands for the priority of a job that may not preempt. No pod is below it.
NO_PREEMPTION = -LARGEST

GREEDY, FIFO, BACKFILL = range(3)

# What the jobs of a class can do on the empty cluster. One that NEEDS_OTHERS fails there, but might pass once
# some other pod is placed, or has given up its claim.
STARTS, NEEDS_OTHERS, CANNOT_START = range(3)

# The ways to try a job: in its turn; or ahead of the first waiting job, as one that ends before that could
# start, or as one that ends later.
IN_TURN, SHORT_BACKFILL, LONG_BACKFILL = range(3)
WAYS = 3

# The first views of `Room.free`: what is free, and the part of that which the reservation can spare. Each
# further view is what would be free without the pods below one of `Room.priorities`.
IDLE, SPARE, FIRST_PREEMPTING = range(3)


class Job(Record):
    """A gang, or a pod that is in none."""

    duration: int
    job_class: Id  # that of `entry`
    entry: Id  # its place in `Clock.entries` while it has pods that wait, or NONE
    pods: Span  # of `Clock.pods`, in queue order
    arrival: int
    end: int  # of the run that is under way
    gang: Id  # a row of `Tables.gangs`, or NONE
    first_choice: Id  # its first row of `Clock.choices`
    choice: Id  # counted from that: the one that it was admitted with
    workload: Id  # of `Clock.admissions`, or NONE if no quota bears on it
    awaits_quota: bool  # it is to ask for quota when it arrives, or has asked and is not admitted yet
    is_running: bool
    has_finished: bool
    evicting_attempts: Byte  # how many of its attempts have evicted pods at `evicting_instant`
    evicting_instant: int
    displaced_round: int  # the latest round in which it lost nodes that it had got at that same instant


class Choice(Record):
    """One of the choices of flavors that a job can be admitted with. Most jobs have only one."""

    whole: Id  # the job's place in `Clock.entries` while none of its pods is on a node
    rest: Id  # the same while only some are, or NONE if that cannot happen


class JobClass(Record):
    """Jobs that the scheduler cannot tell apart, so that where one fails, all would.

    The fields from `group` on, with the class's row of `Clock.needs`, give room that such a job cannot start
    without: for so many pods with these requests, on the nodes of the group.
    """

    entries: Span
    choice: Id  # that of the job of its first entry
    is_rest: bool  # whether it stands for the pods that a gang has left, while others are on nodes
    outlook: Byte  # STARTS and so on
    room_is_enough: bool  # whether that room is all that the job needs, where only resources filter nodes
    top_priority: Id  # of its pods
    group: Id
    members: int
    priority: int  # the pods below this count as room; or NO_PREEMPTION
    leaf: Id  # in its group's tree: see `sleepers.py`


class Group(Record):
    """The nodes that some classes can use whichever pods are on them. Its row of `Room.usable` has them."""

    topology: Id  # of which a job's pods must share one domain, or NONE
    first_row: Id  # of its tree, in `Sleepers.tree`
    leaves: Id  # how many that has: a power of two


class Run(Record):
    """A pod's time on a node."""

    start: int  # or NEVER
    end: int
    pod: Id
    node: Id


class Failure(Record):
    """What is known against the jobs of a class, for one way of trying them: see `retries.py`."""

    short_at: int  # a `Room.freed_count` at which there was no room for them, or 0
    refused_at: int  # `Room.freed_count`, or else `Clock.changes`, when one failed in spite of room; or 0
    awaits_placement: bool  # whether it is the latter
    reservation: int  # the number of the reservation that this holds for


class Room(Struct):
    """What the nodes have free, of the resources that the clock keeps account of: see `room.py`."""

    resources: Column[Id]  # their tags. The clock knows a resource by its index here.
    priorities: Column[int]  # some of those with which jobs can preempt, ascending, up to the highest
    free: Grid[int]  # by view and resource, in one index, and by node
    most_free: Grid[int]  # the same by block: at least the most that any of its nodes has
    groups: Column[Group]
    group_count: int
    usable: Grid[int]  # by group: a bitset of nodes
    group_slots: Column[Id]  # a hash table of groups, in which 0 marks a vacant slot
    freed: Column[Id]  # a ring, by `freed_count`: a node that a pod left, or NONE for anything else that
    freed_count: int  # was freed, such as a claim
    amounts: Column[int]  # by resource: the result of `room.measure`
    by_domain: Column[int]  # sums, for whoever needs them


class Sleepers(Struct):
    """The classes that the order `greedy` has set aside."""

    tree: Grid[int]  # those that lack room: see `sleepers.py`
    classes: Column[Id]  # by row of that, for a leaf: its class
    groups: Column[int]  # a bitset of the groups that have any
    stack: Column[Id]  # the rows that a search has yet to visit
    until_freed: SparseBits  # those that were refused in spite of room, and wait for any pod to leave
    until_changed: SparseBits  # likewise, but that wait for any pod to come or leave
    watchers: Heap  # nodes that gained room at this instant, by the job that each has woken
    seen_freed: int  # how much of `Room.freed` has been acted on
    settled_freed: int  # how much of it had been when the last instant ended
    seen_changes: int


class Reservation(Struct):
    """The earliest time at which the first waiting job could start: see `reservation.py`."""

    job: int  # or NONE, if that has not been worked out
    number: int  # counts the reservations
    start: int
    by_room: int  # whether it rests on counting room alone, and not on a trial
    limited_at: int  # the `Clock.changes` for which the view SPARE is up to date, or 0
    nodes: Column[Id]  # those with room for any of the job's pods then
    node_count: int
    copies: Column[Id]  # by node: for how many. It is 0 for any node that is not listed.
    ending: Column[Id]  # the jobs that have been taken to end, in order
    ending_count: int


class Clock(Struct):
    """The jobs of a replay, and how far it has got. Nearly every kernel here takes it, as `c`."""

    # The input.
    order: int
    depth: int  # how many of the waiting jobs are looked at, unless the order is GREEDY
    jobs: Column[Job]
    pods: Column[Id]
    job_of: Column[Id]  # by pod
    first_shape: Column[Id]  # by pod: where its shapes are, one for each choice of its job
    shapes: Column[Id]
    topologies: Column[Span]  # beside those: `PodSet.topologies` of its pod set, or 0 if that never changes
    admissions: Admissions
    job_of_workload: Column[Id]
    pod_classes: Column[Id]  # by pod: its class for external plugins; empty if there are none
    choices: Column[Choice]
    entries: Column[Id]  # the jobs that can be in each class, by class and then in queue order
    entry_classes: Column[Id]  # by entry
    classes: Column[JobClass]
    described: int  # how many of them have their fields filled in
    devices_are_held: int  # whether claims of pods that wait hold devices even on the empty cluster
    needs: Grid[int]  # by class and resource
    arrivals: Column[Id]  # all jobs, in the order in which they arrive

    # The time.
    now: int
    instant: int  # counts the instants. It serves as `Pod.started`, since preemption only compares those.
    first_instant: int  # the pods that run at the outset have the numbers below this one
    is_deciding: int  # whether this instant's finishes and arrivals are done
    arrived: int  # how many of `arrivals` have
    finishes: Heap  # the running jobs that will end, by their ends
    finished: int  # how many jobs have
    steps: int  # counts all work, so that the loop can return to Python now and then
    buffer_full: int  # whether the latest step was taken back, and must be repeated with larger buffers

    # The queue. It is gone through in rounds, as a batch's is.
    waiting: SparseBits  # of jobs
    waiting_entries: SparseBits
    active: SparseBits  # of jobs: those that the order GREEDY is to look at
    round: int  # counts the rounds of all instants
    round_progressed: int
    cursor: int  # the next job to look at in this round
    head: int  # the first job that this round has left waiting, and that holds up others; or NONE
    passed: int  # how many such jobs it has left waiting
    changes: int  # how many times pods have been placed, or anything has been freed
    failures: Grid[Failure]  # by class and way
    budgets_spent: int  # whether any pod was evicted at this instant

    # The latest attempt.
    batch: Column[Id]  # its pods
    awaits_placement: int  # whether placing some other pod could help one that failed
    has_freed: int  # whether it freed anything

    room: Room
    sleepers: Sleepers
    reservation: Reservation

    # The result.
    runs: Column[Run]  # by pod: its present or last run, unless it lost that
    lost_runs: Column[Run]
    lost_count: int
