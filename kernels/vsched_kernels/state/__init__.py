"""The state that scheduling reads and writes. Python allocates it, and kernels change it in place.

A node is known by its slot: an index that it keeps while other nodes come and go. A pod is known by its row
of `Tables.pods`. Each plugin adds a struct of its own to `State`: see `plugins/registry.py`.
"""

from vsched_kernels.columns.features import Features
from vsched_kernels.columns.profiles import Profiles
from vsched_kernels.columns.tables import Tables
from vsched_kernels.compiler import Column, Grid, Struct
from vsched_kernels.state.batch import Diagnosis, FailureCache, Queue
from vsched_kernels.state.bounds import AnyResourceBounds, CpuMemoryBounds, RequestCache, ResourceScores
from vsched_kernels.state.cluster import ChangedNodes, Nodes, Placement, Resources, Storage, UndoLog
from vsched_kernels.state.compiled import Compiled
from vsched_kernels.state.cycle import (
    Best,
    CachedSets,
    Classes,
    Cycle,
    Nominees,
    Sampling,
    ScoreReuse,
    Scratch,
    TotalBounds,
)
from vsched_kernels.state.devices import Devices
from vsched_kernels.state.external import External
from vsched_kernels.state.gangs import Gangs
from vsched_kernels.state.podcounts import DomainCounts, PodSelectors, Topologies, TopologyLabels
from vsched_kernels.state.preemption import Freeable, Preemption

# A set of nodes: the index of a row of `State.node_sets`, which is a bitset over slots.
NodeSet = int

# The node sets with a fixed meaning.
ALL_NODES = 0  # the slots that hold a node
HAS_NOMINEES = 1  # the nodes that some pod is nominated to
FEASIBLE = 2  # the nodes that have passed every filter so far, in this cycle
SINGLETONS = 3  # the nodes that are each an equivalence class of their own
RESOLVABLE = 4  # the nodes that failed a filter, where preemption might help
WITHOUT_CPU_OR_MEMORY = 5  # the nodes with no allocatable CPU, or no allocatable memory
NO_NODES = 6  # stays empty
# A node leaves these two when its pods or nominees change, and rejoins each when that cache has caught up.
FREEABLE_IS_CURRENT = 7  # see `preemption/freeable.py`
NOMINEES_ARE_CURRENT = 8  # see `framework/nominees.py`
FIXED_NODE_SETS = 9


class State(Struct):
    """One cluster, and all that is worked out from it. Nearly every kernel takes it, as `s`."""

    # The input.
    tables: Tables
    profiles: Profiles
    features: Features
    plain: int  # whether to do the plain scan: every plugin is asked about every node, for every pod
    seeded: int  # whether ties go to a random node, and not to the smallest name
    seed: int  # of that random choice

    # The cluster as it is now.
    nodes: Nodes
    resources: Resources
    placements: Column[Placement]  # by pod
    known_pods: int  # how many rows of `Tables.pods` the engine has taken in
    storage: Storage
    devices: Devices
    changed_nodes: ChangedNodes
    undo_log: UndoLog
    topologies: Topologies
    pod_selectors: PodSelectors
    topology_labels: TopologyLabels
    entries_per_pod: int  # the most that one pod adds to the logs and lists as it comes, goes or fails

    # The cycle of one pod, and the caches that keep it short.
    node_sets: Grid[int]  # the fixed sets, then a region for each struct that has a `first_set`
    cycle: Cycle
    scratch: Scratch
    classes: Classes
    cached_sets: CachedSets
    domain_counts: DomainCounts
    sampling: Sampling
    nominees: Nominees
    best: Best
    total_bounds: TotalBounds
    score_reuse: ScoreReuse
    resource_scores: ResourceScores
    request_cache: RequestCache
    cpu_memory_bounds: CpuMemoryBounds
    any_resource_bounds: AnyResourceBounds
    preemption: Preemption
    freeable: Freeable
    external: External
    compiled: Compiled

    # The batch.
    queue: Queue
    failure_cache: FailureCache
    diagnosis: Diagnosis
    gangs: Gangs
