"""The pod at hand, and what is kept so that its cycle can be short."""

from vsched_kernels.columns.lru import Cache
from vsched_kernels.compiler import F32, I16, U16, Byte, Column, Grid, Id, Record, Struct


class Cycle(Struct):
    """The scheduling of one pod."""

    serial: int
    pod: int
    shape: int
    requests: int
    labels: int
    profile: int
    priority: int
    rejection: int  # the text of a plugin that turned the pod down outright, or NONE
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
    clocks: Column[int]  # by slot: its journal's clock when the plane was last brought up to date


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


class EstimateWeights(Record):
    sign: U16  # of a resource's score, and its offset
    offset: U16
    cpu: U16
    memory: U16
    mean: U16  # 65,536 over the sum of those two
    fit: U16
    balanced: U16
    ratio: U16  # in place of `fit`, if that score is looked up


class Rows(Struct):
    """For each kind of request: the nodes with room for it, and a bound on each one's resource scores."""

    cache: Cache
    clocks: Column[int]  # by row: the cache's slots, then two that are never kept
    bounds: Grid[I16]
    block_bounds: Grid[I16]
    first_plane: int
    last_seen: Column[int]  # by requests
    shares: Grid[U16]  # for estimates
    defaulted: int  # whether any node has been scored on other amounts than its pods request
    filled: Column[Byte]  # by row of shares
    factors: Column[U16]  # by row of shares in use: the request's factor, and its row of powers
    powers: Column[int]
    weights: Column[EstimateWeights]  # one
    ratios: Grid[Byte]  # by profile, the table of `ratios`
    steps: Column[U16]  # by node; scratch
    least_free: Grid[int]  # by dense resource and block; a lower bound
    current: int
    prepared: int  # the requests and profile that the fields below are for
    estimable: int  # by `estimates`; or else `gauges` gives the bounds
    unit: int  # of a bound, in points of the total score; 0 if there are no bounds
    fit_weight: int  # 0 if the plugin skips this pod
    balanced_weight: int
    filters: int  # whether NodeResourcesFit does


class Gauges(Struct):
    cache: Cache
    clocks: Column[int]  # by slot: `Nodes.clock` when it was last brought up to date
    used: Grid[F32]  # by slot and node, in percent
    per_item: Grid[F32]  # the percent that one more takes; 0 where the node has none
    sums: Grid[F32]  # scratch
    step_scores: Column[Byte]  # scratch


class Best(Struct):
    node: int
    total: int
    order: int
    cell: int  # NONE for a single node


class NodeAmounts(Record):
    allocatable: int
    free: int
    nonzero: int


class Streak(Struct):
    serial: int  # of the last cycle that placed a pod by its score
    clock: int  # of the nodes, after that
    checked: int  # the last cycle that was found fit to continue
    scored: int  # the last cycle that scored a node exactly in its streak
    score: int  # that node's, and its CPU and memory at the time
    amounts: Column[NodeAmounts]


class Team(Struct):
    assistants: int
    flags: Column[int]
