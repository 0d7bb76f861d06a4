"""All that scheduling reads and writes. Python allocates it; kernels change it in place.

A node is a slot, which it keeps while others come and go. A plane is a bitset over slots: a row of
`State.planes`, named by its index.
"""

from vsched_kernels.compiler import I16, U16, Byte, Column, Grid, Id, Record, Struct
from vsched_kernels.labels import Index
from vsched_kernels.lists import Lists
from vsched_kernels.lru import Cache
from vsched_kernels.profiles import Profiles
from vsched_kernels.tables import Claim, Span, Tables

# The planes with a fixed meaning.
EVERY_NODE, CORDONED, NOMINATED, FEASIBLE, SINGLES, RESOLVABLE, WITHOUT_CPU_OR_MEMORY = range(7)
FIXED_PLANES = 7

# A topology with at most this many domains keeps a plane for each.
FEW_DOMAINS = 8
PLANES_PER_TOPOLOGY = 1 + FEW_DOMAINS
PLANES_PER_TALLY = 32
MOST_CELLS = 192
MOST_SCALARS = 48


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
    # The journal lets a cached answer catch up on just the nodes whose pods changed.
    clock: int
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


class Cycle(Struct):
    """The scheduling of one pod."""

    serial: int
    pod: int
    shape: int
    requests: int
    labels: int
    profile: int
    priority: int
    nodes: int  # the plane of nodes to consider
    filters: Column[Id]  # the plugins that have something to say about this pod
    filter_count: int
    scorers: Column[Id]
    weights: Column[int]
    scorer_count: int
    next_plane: int  # the first free scratch plane
    first_plane: int


class Groups(Struct):
    """Nodes that the plugins at hand cannot tell apart."""

    planes: Column[Id]  # what those plugins' answers depend on
    plane_count: int
    any_singles: int  # whether SINGLES holds nodes that stand apart from all others
    first_plane: int  # of the cells: the groups of several nodes, which come first
    cell_count: int
    node: Column[Id]  # one of each group
    count: int
    raw: Column[int]
    total: Column[int]


class Masks(Struct):
    cache: Cache
    first_plane: int
    sums: Column[Id]
    clocks: Column[int]  # by slot: `Volumes.clock` when a REACHED plane was last brought up to date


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


class Tally(Record):
    topology: Id
    depth: Id
    seen: Id  # entries of the log
    generation: Id
    total: int


class Tallies(Struct):
    cache: Cache
    tallies: Column[Tally]  # the cache's slots, then those that last one cycle
    few: Grid[int]
    first_plane: int
    next_brief: int
    delta: Column[Id]  # scratch
    dirty: Column[Id]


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


class Row(Record):
    clock: int


class Rows(Struct):
    """For each kind of request: the nodes with room for it, and a bound on each one's resource scores."""

    cache: Cache
    rows: Column[Row]  # the cache's slots, then two that are never kept
    bounds: Grid[I16]
    block_bounds: Grid[I16]
    first_plane: int
    last_seen: Column[int]  # by requests
    shares: Grid[U16]  # for estimates
    filled: Column[Byte]  # by row of shares
    terms: Column[U16]
    least_free: Grid[int]  # by dense resource and block; a lower bound
    current: int
    prepared: int  # the requests and profile that the fields below are for
    estimable: int
    unit: int  # of a bound, in points of the total score; 0 if there are no bounds
    fit_weight: int  # 0 if the plugin skips this pod
    balanced_weight: int
    filters: int  # whether NodeResourcesFit does


class Best(Struct):
    node: int
    total: int
    order: int
    cell: int  # NONE for a single node


class Team(Struct):
    assistants: int
    flags: Column[int]


class Streak(Struct):
    serial: int  # of the last cycle that placed a pod by its score
    clock: int  # of the nodes, after that
    checked: int  # the last cycle that was found fit to continue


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


class Turn(Record):
    pod: Id
    rest_round: Id  # it sits out the rounds up to this one
    next_member: Id  # the position of the next pod of its gang, or NONE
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


class Compiled(Record):
    """A user's Numba function."""

    address: int
    arguments: int  # the address of what it is to read and fill
    profile: Id
    weight: Id  # 0 for a filter
    reason: Id


class External(Struct):
    callback: int  # an address, or 0 without any such plugin
    reserves: int  # whether any wants to hear of a pod that loses its node
    failed: int  # an error has ended the cycle
    kinds: Column[Id]  # by position in the queue
    slots: Column[Id]  # by kind, or NONE
    slot: int  # of the cycle's pod
    rejections: Column[Id]  # by slot: a text, or NONE
    reasons: Grid[Id]  # by slot and filter: a text, or NONE if all nodes pass
    failing: Grid[int]  # a bitset of nodes for each of those
    scores: Grid[int]  # by slot and node
    narrow: Grid[I16]  # the same, for bounds; of use only where there are bounds
    varying: int  # whether `bonus` counts
    bonus: Column[int]  # by node: the scores of this cycle alone
    compiled: Column[Compiled]
    requests: Column[int]
    out: Column[I16]


class Change(Record):
    kind: Id
    subject: Id
    detail: int


class Trail(Struct):
    changes: Column[Change]
    count: int
    enabled: int
    undoing: int


class State(Struct):
    tables: Tables
    profiles: Profiles
    planes: Grid[int]
    nodes: Nodes
    placements: Column[Placement]
    admitted: int  # pods that have a placement
    cycle: Cycle
    groups: Groups
    masks: Masks
    topologies: Topologies
    counters: Counters
    tallies: Tallies
    rows: Rows
    best: Best
    streak: Streak
    team: Team
    preemption: Preemption
    vacancies: Vacancies
    queue: Queue
    trail: Trail
    gangs: Gangs
    external: External

    resources: Resources
    ports: Ports
    volumes: Volumes
    soft_taints: Probes
    preferred_nodes: Probes
    images: Probes
    image_scores: Column[int]  # by tag; as fresh as the image's mask
    taint_filter: Probes
    node_affinity: Probes
    hard_spread: Probes
    soft_spread: Probes
    affinity: Probes
    anti_affinity: Probes
    repelling: Probes
    affinity_scores: Probes
    disks: Probes
    exclusive_claims: Probes
    bound_claims: Probes
    volume_zone: Probes
    volume_limits: Probes
    external_filters: Probes

    widest: int  # the most terms, counters, ports or volumes that any one pod has to do with
    breadth: Column[int]  # the most of each of those
    plain: int  # take no shortcuts
    seeded: int
    seed: int
    samples: int  # whether any profile does
    sampling_order: Column[Id]
    sampling_start: int
