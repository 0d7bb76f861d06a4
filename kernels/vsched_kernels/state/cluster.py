"""The nodes, what is on them, and the records of what has changed."""

from vsched_kernels.columns.label_index import LabelIndex
from vsched_kernels.columns.tables import Claim, Pod
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct


class Nodes(Struct):
    """The cluster's nodes. A column has an item for each slot, unless its comment says otherwise."""

    count: int  # how many slots hold a node
    end: int  # one past the last slot that has ever held one
    row: Column[Id]  # the node's row of `Tables.nodes`, or NONE for an empty slot
    rank: Column[Id]  # the node's place in the order of names
    by_name: Column[Id]  # by rank: the slot
    in_name_order: int  # whether slots ascend with names, so that the lowest slot wins a tie
    index: LabelIndex  # which nodes have each label, taint, image and scalar resource
    first_pod: Column[Id]  # the head of the list of its pods, linked by `Placement.next`; or NONE
    unsorted: Column[Byte]  # whether that list may be out of the order in which preemption takes victims
    lowest_priority: Column[int]  # of its pods, or LARGEST if it has none
    lowest_priority_ever: int  # of any pod that any node has held; a pod at or below it cannot preempt
    first_nominee: Column[Id]  # the head of the list of pods nominated to it, or NONE
    nominee_count: int  # how many pods are nominated to any node
    most_pods: int  # the most that any node has held, which sizes preemption's buffers


class Resources(Struct):
    """What each node has, and what its pods request: the amounts of upstream's NodeInfo."""

    allocatable: Grid[int]  # by dense resource and node
    free: Grid[int]  # the same, less what the node's pods request; negative on an overfull node
    least_free: Grid[int]  # by dense resource and block: at most the least that any of its nodes has free
    least_allocatable: Column[int]  # by dense resource: the least that any node has
    nonzero_requested: Grid[int]  # by CPU or MEMORY and node: the sum of its pods' non-zero requests
    scalar_requested: Column[int]  # by the row of `Tables.amounts` that has the node's allocatable


class Placement(Record):
    """Where one pod is."""

    node: Id  # the node that it is on, or NONE
    next: Id  # the next pod on that node, or NONE
    nominated: Id  # the node that it is nominated to, or NONE
    next_nominee: Id  # the next pod nominated to that node, or NONE
    priority: Id  # a copy of its shape's, which preemption reads often
    terminating: bool  # it is being deleted, and holds its room until it is gone
    preempted: bool  # it is terminating because it was preempted
    moved_by_dry_run: bool  # a dry run has taken it off its node, or put it on its nominated node
    position: Id  # its place in the queue of the running batch, or NONE


class Storage(Struct):
    """The claims and volumes, with the bindings that scheduling has chosen: upstream's assume cache."""

    claims: Column[Claim]  # by row of `Tables.claims`, of which it starts as a copy
    free_volumes: Column[int]  # a bitset over `Tables.volumes`: those that a claim may take
    generation: int  # how many times a volume has been taken or freed
    changed_pools: Column[Id]  # a ring, by generation: the pool of the volume that was taken or freed


class ChangedNodes(Struct):
    """The nodes whose pods changed most recently: see `changed_nodes.py`."""

    generation: int  # how many times a pod has come to a node or left one
    ring: Column[Id]  # by generation, modulo its length, which is a power of two: the node
    last_change: Column[int]  # by node: the generation of its latest change


class Change(Record):
    """An entry of the undo log. `undo_log.py` lists what `subject` and `detail` hold for each kind."""

    kind: Id
    plugin: Id  # the number of the plugin that undoes it, or NONE
    subject: Id
    detail: int


class UndoLog(Struct):
    """The changes that can be taken back."""

    changes: Column[Change]  # oldest first
    count: int  # how many of them are in use
    pod_rows: Column[Pod]  # those that rewritten pods had, oldest first
    pod_row_count: int  # how many of them are in use
    enabled: int  # whether changes are being logged
    undoing: int  # whether a change is being taken back right now
