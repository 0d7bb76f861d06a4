"""All that scheduling reads and writes. Python allocates it; kernels change it in place.

A node is a slot, which it keeps while others come and go. A plane is a bitset over slots: a row of
`State.planes`, named by its index.
"""

from vsched_kernels.columns.profiles import Profiles
from vsched_kernels.columns.tables import Tables
from vsched_kernels.compiler import Column, Grid, Id, Struct
from vsched_kernels.state.batch import Gangs, Queue
from vsched_kernels.state.cluster import Counters, Nodes, Placement, Topologies, Trail
from vsched_kernels.state.cycle import Best, Cycle, Gauges, Groups, Masks, Rows, Streak, Tallies, Team
from vsched_kernels.state.external import External
from vsched_kernels.state.plugins import Ports, Preemption, Probes, Resources, Vacancies, Volumes

# The planes with a fixed meaning.
EVERY_NODE, CORDONED, NOMINATED, FEASIBLE, SINGLES, RESOLVABLE, WITHOUT_CPU_OR_MEMORY = range(7)
FIXED_PLANES = 7

# A topology with at most this many domains keeps a plane for each.
FEW_DOMAINS = 8
PLANES_PER_TOPOLOGY = 1 + FEW_DOMAINS
PLANES_PER_TALLY = 32
MOST_CELLS = 192
MOST_SCALARS = 48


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
    gauges: Gauges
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

    widest: int  # the most terms, counters, ports or volumes that any one pod has to do with
    breadth: Column[int]  # the most of each of those
    plain: int  # take no shortcuts
    seeded: int
    seed: int
    samples: int  # whether any profile does
    sampling_order: Column[Id]
    sampling_start: int
