"""The nodes, where pods are, and the record of changes."""

from vsched_kernels.columns.label_index import Index
from vsched_kernels.columns.lists import Lists
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct


class Nodes(Struct):
    count: int
    end: int  # past the last slot in use
    row: Column[Id]  # in `Tables.nodes`, or NONE for an empty slot
    rank: Column[Id]  # in the order of names
    by_name: Column[Id]
    in_name_order: int  # whether slots ascend with names
    index: Index
    first_pod: Column[Id]
    unsorted: Column[Byte]  # whether its pods are out of the order in which preemption takes them
    lowest_priority: Column[int]
    lowest_ever: int
    first_nominee: Column[Id]
    nominees: int
    most_pods: int  # that any node has held
    most_soft_taints: int
    tainted: int  # whether any taint filters
    cordoned: int
    without_cpu_or_memory: int
    clock: int  # entries of the journal so far
    journal: Column[Id]  # a ring
    changed_at: Column[int]


class Placement(Record):
    node: Id
    next: Id  # on that node
    nominated: Id
    next_nominee: Id
    priority: Id
    terminating: bool
    preempted: bool
    supposed: bool  # a dry run has it on the other side of where it is
    position: Id  # in the queue, or NONE


class Domains(Record):
    count: Id
    everywhere: bool  # every node has the key


class Topologies(Struct):
    domains: Column[Domains]
    domain: Grid[Id]  # by topology and node; NONE without the key
    first_member: Grid[Id]  # by topology and domain
    next_member: Grid[Id]
    first_plane: int
    by_tag: Column[Id]  # scratch


class Log(Record):
    generation: Id  # rises when the entries are rewritten
    removals: Id
    lowest_priority: int  # of any pod that it has counted, less LARGEST, so that zero means none


class Counters(Struct):
    index: Index  # of label sets
    matches: Lists  # by label set: the counters that select it
    terms: Lists  # by counter: the affinity terms that select through it
    budgets: Lists  # by counter
    entries: Lists  # by counter: its log
    logs: Column[Log]
    net: Column[Id]  # scratch
    # How far each table has been taken in.
    posted_sets: int
    matched_sets: int
    matched_counters: int
    next_counter: int


class Change(Record):
    kind: Id
    subject: Id
    detail: int


class Trail(Struct):
    changes: Column[Change]
    count: int
    enabled: int
    undoing: int
