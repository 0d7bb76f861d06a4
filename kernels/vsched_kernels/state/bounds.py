"""The state of `bounds`: upper bounds on the two resource scores."""

from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import F32, I16, U16, Byte, Column, Grid, Record, Struct


class ResourceScores(Struct):
    """How the two resource scores count for the cycle's pod."""

    prepared_for: int  # the row of requests and the profile that the rest is for, in one integer; or NONE
    fit_weight: int  # of NodeResourcesFit's score
    balanced_weight: int  # of NodeResourcesBalancedAllocation's, or 0 if that skips this pod
    has_bounds: int  # whether there are bounds at all; with external scores, large weights leave none
    # The weights in bounds. They put any two nodes in the same order as the true weights do.
    fit_units: int
    balanced_units: int
    unit: int  # how many points of the total one point of a bound stands for, or 0 if that varies
    cpu_memory_only: int  # whether `cpu_memory.py` gives the bounds; otherwise `any_resources.py` does


class RequestCache(Struct):
    """For each recent row of requests: the nodes with room, and a bound on each one's resource scores.

    It has a slot for each key of `lru`, and then two more. The first of those serves requests that seldom
    recur, and the second holds a copy with external scores added.
    """

    lru: Lru
    current: int  # the slot of the cycle's pod
    generations: Column[int]  # by slot: the generation of the changed nodes that it is up to date with
    first_set: int  # where the sets of nodes with room start, one for each slot
    bounds: Grid[I16]  # by slot and node, by the weights that `ResourceScores` has for bounds
    block_bounds: Grid[I16]  # by slot and block of 64 nodes: at least the highest bound in the block
    last_requested: Column[int]  # by row of requests: the generation at which a pod last had them


class BoundWeights(Record):
    """The profile's strategy and weights, as the 16-bit arithmetic of `cpu_memory.py` takes them."""

    # A resource's score is `offset + sign * share`, so that one formula serves Least- and MostAllocated.
    sign: U16
    offset: U16
    cpu: U16  # twice the weight of CPU within NodeResourcesFit's score
    memory: U16  # twice that of memory
    reciprocal: U16  # 65,536 over the sum of those two, rounded up
    fit: U16  # NodeResourcesFit's weight, in units
    balanced: U16  # NodeResourcesBalancedAllocation's
    ratio: U16  # takes the place of `fit` under RequestedToCapacityRatio, whose score is looked up


class CpuMemoryBounds(Struct):
    """The state of `cpu_memory.py`."""

    shares: Grid[U16]  # by kind of share and node; that module lists the kinds
    filled: Column[Byte]  # by row of `shares`: whether that row, of a power of two, has been worked out
    any_uncovered: int  # whether WITHOUT_CPU_OR_MEMORY has any node
    nonzero_differs: int  # whether NONZERO and REQUESTED shares have ever differed on any node
    # The pod's CPU and memory as Fit scores them, then as it really requests them, each in two factors.
    factors: Column[U16]  # the amount over a power of two
    power_rows: Column[int]  # the row of `shares` that has that power over each node's allocatable
    weights: Column[BoundWeights]  # has one item
    ratio_tables: Grid[Byte]  # by profile: the table of `ratio_table.py`
    table_positions: Column[U16]  # by node: working space for positions in that table


class AnyResourceBounds(Struct):
    """The state of `any_resources.py`: a cache of how full the nodes are, with a slot for each resource."""

    lru: Lru
    generations: Column[int]  # by slot: the generation of the changed nodes that it is up to date with
    percent_used: Grid[F32]  # by slot and node
    percent_per_unit: Grid[F32]  # by slot and node: what one more unit adds; 0 if the node has none
    sums: Grid[F32]  # by kind of sum and node of a tile: working space; that module lists the kinds
    steps: Column[U16]  # by node of a tile: working space for RequestedToCapacityRatio
    step_scores: Column[Byte]  # by step of utilization: that strategy's score
