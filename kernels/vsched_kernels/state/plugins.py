"""What the plugins keep."""

from vsched_kernels.columns.label_index import Index
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Cache
from vsched_kernels.columns.tables import Claim
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct


class ScoredResource(Record):
    resource: Id
    weight: int
    amount: int


class WantedScalar(Record):
    resource: Id
    reason: Id
    amount: int
    supposed: int


class Resources(Struct):
    allocatable: Grid[int]  # by dense resource and node
    free: Grid[int]
    nonzero: Grid[int]
    scalar_used: Column[int]  # beside `Tables.amounts`
    wanted: Column[int]
    supposed: Column[int]
    scalars: Column[WantedScalar]
    scalar_count: int
    fit: Column[ScoredResource]
    fit_count: int
    balanced: Column[ScoredResource]
    balanced_count: int
    fractions: Column[float]


class Conflict(Record):
    port: Id
    supposed: Id  # in use, as a dry run has it; NONE if as it really is
    nominees: Id


class Ports(Struct):
    used: Grid[int]  # a bitset of nodes for each port
    ever_used: Grid[int]
    groups: Lists
    conflicts: Column[Conflict]
    conflict_count: int


class Probe(Record):
    """A tally that a plugin reads in this cycle."""

    counter: Id
    tally: Id
    plane: Id
    rule: Id  # the constraint or term behind it
    supposed: int  # what a dry run adds at its node
    number: int
    weight: float


class Probes(Struct):
    probes: Column[Probe]
    count: int
    plane: int
    supposed: int
    flag: int


class Volumes(Struct):
    claims: Column[Claim]  # they start as `Tables.claims`
    index: Index
    posted: int
    free: Column[int]  # a bitset of volumes
    clock: int
    journal: Column[Id]  # a ring of the pools whose free volumes changed
    pool_nodes: Lists  # by pool: pairs of a word's position and its bits
    node_pools: Lists
    capacity: Grid[int]  # by capacity class and node
    headroom: Grid[int]  # by driver and node
    seen: Column[int]  # by attachment; scratch
    seen_stamp: int
    attached: Column[int]  # by driver; scratch
    delayed: Probes
    candidates: Grid[int]  # a bitset of volumes for each delayed claim


class Outcome(Record):
    """What preempting on a node would cost."""

    clock: int
    verdict: int
    priority_sum: int
    started: int
    violations: Id
    top_priority: Id
    count: Id


class Preemption(Struct):
    nominate: int  # victims stay until they are removed
    allowed: Column[Id]  # by budget
    remaining: Column[Id]
    names: Column[Byte]  # of all pods, for ties
    name_starts: Column[int]
    lower: Column[Id]
    violating: Column[Byte]
    victims: Column[Id]
    victim_count: int
    cache: Cache
    outcomes: Grid[Outcome]
    kept_since: Column[int]  # by slot
    stale_at: Column[int]  # by node
    clock: int
    scratch: Column[Outcome]


class Vacancies(Struct):
    kept: int
    priority: int
    clock: int  # of the nodes, or NONE
    free: Grid[int]  # by dense resource and node
