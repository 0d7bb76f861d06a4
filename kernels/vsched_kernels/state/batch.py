"""The state of one batch: its queue, and why its pods failed.

A batch goes through its queue in rounds. A position is a pod's place in that queue, and an attempt is one
try to schedule one pod.
"""

from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.columns.tables import Span
from vsched_kernels.compiler import Column, Id, Record, Struct


class QueuedPod(Record):
    """A pod in the queue."""

    pod: Id  # its row of `Tables.pods`
    backoff_round: Id  # it gets no attempt in the rounds up to and including this one
    next_member: Id  # the position of the next pod of its gang, or NONE
    cleared_node: Id  # the node of a nomination that it lost: see `scheduler/cleared_nominations.py`
    cleared_round: Id  # the round in which it lost that, or 0
    in_trial: bool  # whether it took part in its gang's latest trial
    diagnosed: bool  # whether `reasons` is final, so that it is not counted again when the batch ends
    attempt: int  # the number of its latest attempt, from 1; or 0
    reasons: Span  # of `Diagnosis.counts`: why the nodes refused it


class Eviction(Record):
    """A running pod that was preempted."""

    preemptor: Id
    victim: Id


class Queue(Struct):
    """The pods of the batch, and which of them are worth an attempt: see `queue.py`."""

    pods: Column[QueuedPod]  # by position
    count: int  # how many of them are in use
    pending: Column[int]  # a bitset of positions: the pods that still need a node
    active: Column[int]  # those of them that have not failed since the last event that they wait for
    waiters: Lists  # by pod selector: the positions to activate when a pod that it matches is placed
    awaits_placement: int  # whether the cycle's pod has registered for any such event
    round: int  # counted from 1
    cursor: int  # the next position to look at in this round
    attempts: int  # how many the batch has made
    progress: int  # how many times a pod has left the queue, or room has been freed
    round_progressed: int  # whether either has happened in this round, so that another must follow
    freed_attempt: int  # the latest attempt during which room was freed, or NONE
    freed_round: int  # the round of that attempt, or NONE
    cleared_round: int  # the latest round in which a nomination was cleared, or 0
    finishing: int  # whether all rounds are done, and the reasons of the pods that are left are being counted
    interrupted: int  # Python has asked the loop to return to it
    evictions: Column[Eviction]  # in the order in which they were made
    eviction_count: int
    # These are for a replay, which makes a batch of each job.
    now: int  # the `Pod.started` of the pods that were placed at this instant, or 0
    is_backfill: int  # whether the pods may not preempt, and must keep off the `avoided` nodes
    avoided: Column[int]  # a bitset of nodes


class Failure(Record):
    """The latest failure of the pods with one signature."""

    attempt: int  # the attempt that failed, or NONE
    generation: int  # of the changed nodes, at that time
    reasons: Span  # of `Diagnosis.counts`; set only when the batch ends
    awaits_placement: bool  # whether placing another pod could help


class FailureCache(Struct):
    """Recent failures, by signature: see `scheduler/reuse_failures.py`."""

    lru: Lru
    failures: Column[Failure]  # by slot
    saved: int  # how many failures this batch has saved; while there is none, nothing is looked up


class ReasonCount(Record):
    """How many nodes refused a pod with one status."""

    status: int  # with its plugin and its phase: see `filter_status.py`
    nodes: int


class Diagnosis(Struct):
    """The counts behind messages such as "0/5 nodes are available: 3 Insufficient cpu, ..."."""

    skipped: int  # whether the batch ends without them, since nobody will read its messages
    counts: Column[ReasonCount]  # those of one pod after those of another
    length: int  # how many of them are in use
    # A hash table, by status, of positions in `counts`. It is never cleared, so an item is only a hint.
    positions: Column[Id]
    start: int  # where those of the cycle's pod begin
    recording: int  # whether reasons are being counted; filters also run without that, to find victims
    phase: int  # the part of the message that is being counted: see `filter_status.py`
