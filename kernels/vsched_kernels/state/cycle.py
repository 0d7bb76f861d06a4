"""The scheduling cycle of one pod, and the node sets that it works with."""

from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import I16, Column, Grid, Id, Record, Struct

# The most equivalence classes that are held as node sets. Past that, each node is a class of its own.
MOST_CLASS_SETS = 192


class Cycle(Struct):
    """The pod that is being scheduled: upstream's CycleState, less what each plugin keeps for itself."""

    number: int  # stamps a cache's slots; it rises with every cycle, and also whenever a cache is emptied
    pod: int  # its row of `Tables.pods`
    # Copies of its fields, which nearly every plugin reads.
    shape: int
    requests: int
    labels: int
    priority: int
    profile: int  # the row of `Profiles.profiles` that schedules it
    rejection: int  # the text with which a plugin rejected it at PreFilter, or NONE
    rejected_by: int  # the number of that plugin
    error_nodes: int  # a node set that has every node on which a filter could end in an error
    nodes: int  # the node set to consider: ALL_NODES, unless a plugin narrowed it at PreFilter
    narrowed_by: int  # the number of that plugin
    confinement: int  # the domain that its gang holds it to, or 0: see `podcounts/confinement.py`
    filters: Column[Id]  # the numbers of the filter plugins that did not skip this pod, in order
    filter_count: int
    scorers: Column[Id]  # the same for the score plugins, without the two resource scores
    weights: Column[int]  # the weight of each of those
    scorer_count: int


class Scratch(Struct):
    """A stack of node sets for use within one cycle."""

    first_set: int  # where its node sets start
    end_set: int  # one past the last of them
    next_set: int  # the first that is free


class ClassInput(Record):
    """A node set that a plugin's answer depends on. The other fields are for a term of a score."""

    nodes: Id
    within: Id  # the term is for the nodes that are in this set too
    scorer: Id  # its plugin's position in `Cycle.scorers`
    weight: float  # what it adds to those nodes' raw score


class Classes(Struct):
    """Equivalence classes: nodes that the plugins at hand cannot tell apart. See `nodesets/classes.py`."""

    inputs: Column[ClassInput]  # what those plugins' answers depend on
    input_count: int
    only_terms: int  # whether every input is a term of a score
    constants: Column[float]  # by position in `Cycle.scorers`: the sum of the terms that all nodes have
    any_singletons: int  # whether SINGLETONS is in use
    count: int  # how many classes there are
    set_count: int  # how many of them, the first, are held as node sets; the rest are single nodes
    first_set: int  # where those node sets start
    representative: Column[Id]  # by class: the node that answers for it
    scores: Column[int]  # by class: the score of the plugin that ran last
    totals: Column[int]  # by class: the weighted sum of all built-in scores but the two resource scores


class CachedSets(Struct):
    """Node sets that are kept from one cycle to the next: see `nodesets/cached.py`."""

    lru: Lru  # their keys
    first_set: int  # where they start, one for each slot of the cache
    generations: Column[int]  # by slot: when it was last brought up to date, for one that follows changes


class Sampling(Struct):
    """The state of percentageOfNodesToScore."""

    enabled: int  # whether any profile sets it
    order: Column[Id]  # the nodes as upstream visits them: one from each zone in turn
    start: int  # where in that order the next scan begins: upstream's nextStartNodeIndex


class Nominees(Struct):
    """What the pods that are nominated to each node mean for one priority: see `framework/nominees.py`."""

    priority: int  # only nominees of at least this priority count
    pod_selectors: int  # how many of those there were when `traits` were worked out
    free: Grid[int]  # by dense resource and node: what is free if the nominees come
    traits: Column[int]  # by node: the bits that plugins have set for its nominees


class ScoreRange(Record):
    """One score plugin's raw scores on the feasible nodes."""

    counts: bool  # whether the plugin has terms; if not, the rest is not worked out
    lowest: int
    highest: int


class TotalBounds(Struct):
    """The state of `framework/total_bounds.py`."""

    ranges: Column[ScoreRange]  # by position in `Cycle.scorers`
    sums: Column[I16]  # by node: the scaled sum of the terms of the plugin at hand
    points: Column[I16]  # by node: bounds on some weighted scores, which are yet to join its total
    totals: Column[Id]  # by node: a bound on its total


class Best(Struct):
    """The node that leads the scoring of this cycle."""

    node: int  # or NONE
    total: int  # its total score, or while a search goes by bounds, the bound on that
    tie_order: int  # of two nodes with one total, that with the lower of these wins
    node_class: int  # its equivalence class, or NONE if it is a singleton


class NodeAmounts(Record):
    """A node's items of the columns of `Resources`, for one resource."""

    allocatable: int
    free: int
    nonzero_requested: int


class ScoreReuse(Struct):
    """What lets a pod reuse the scores of the pod before it: see `scheduler/reuse_scores.py`."""

    placed_cycle: int  # the number of the last cycle that placed its pod by score
    generation: int  # of the changed nodes, just after the last such placement
    checked_cycle: int  # the last cycle whose classes and scores were found to be reusable
    scored_cycle: int  # the cycle that `last_score` is from
    last_score: int  # the resource scores of the node that was last scored exactly
    last_amounts: Column[NodeAmounts]  # by CPU or MEMORY: that node's amounts at the time
