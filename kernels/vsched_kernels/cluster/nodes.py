"""Adds, changes and removes nodes in place."""

from vsched_kernels.bounds import cpu_memory as estimates
from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import (
    CPU,
    DENSE_RESOURCES,
    EPHEMERAL_STORAGE,
    LARGEST,
    MEMORY,
    NONE,
    PODS,
    PREFER_NO_SCHEDULE,
    rows,
)
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.plugins import noderesourcesfit, nodevolumelimits
from vsched_kernels.podcounts import domains as topology
from vsched_kernels.state import CORDONED, EVERY_NODE, FIXED_PLANES, NOMINATED, WITHOUT_CPU_OR_MEMORY, State


@kernel
def assign(s: State, node: int, row: int) -> None:
    """Make a slot hold a row of `Tables.nodes`, or nothing. It keeps its pods. `refresh` must follow."""
    if s.nodes.row[node] != NONE:
        _post(s, node, False)
    s.nodes.row[node] = row
    if row == NONE:
        return
    _post(s, node, True)
    resources, declared = s.resources, s.tables.nodes[row]
    resources.allocatable[CPU, node], resources.allocatable[MEMORY, node] = declared.cpu, declared.memory
    resources.allocatable[EPHEMERAL_STORAGE, node] = declared.ephemeral_storage
    resources.allocatable[PODS, node] = declared.pods
    for resource in range(DENSE_RESOURCES):
        resources.free[resource, node] = resources.allocatable[resource, node]
    resources.nonzero[CPU, node] = resources.nonzero[MEMORY, node] = 0
    for scalar in rows(declared.scalars):
        resources.scalar_used[scalar] = 0
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        noderesourcesfit.count_pod(s, pod, node, 1)
        pod = s.placements[pod].next
    nodevolumelimits.measure_headroom(s, node)
    estimates.track(s, node)


@outline
def _post(s: State, node: int, present: bool) -> None:
    declared = s.tables.nodes[s.nodes.row[node]]
    labels.post_all(s.nodes.index, s.tables, declared.tags, node, present)
    for amounts in (declared.scalars, declared.images):
        for row in rows(amounts):
            labels.post(s.nodes.index, s.tables.amounts[row].resource, node, present)


@kernel
def refresh(s: State) -> None:
    """Work out again all that follows from the set of nodes, and drop what was cached about them."""
    nodes = s.nodes
    nodes.most_soft_taints = 0
    for plane in range(FIXED_PLANES):
        planes.clear(s, plane)
    for resource in range(DENSE_RESOURCES):
        s.rows.least_free[resource][:] = LARGEST
    for node in range(nodes.end):
        if nodes.row[node] == NONE:
            continue
        declared = s.tables.nodes[nodes.row[node]]
        planes.add(s, EVERY_NODE, node)
        nodes.most_soft_taints = max(nodes.most_soft_taints, declared.soft_taints)
        if declared.unschedulable:
            planes.add(s, CORDONED, node)
        if not declared.cpu or not declared.memory:
            planes.add(s, WITHOUT_CPU_OR_MEMORY, node)
        if nodes.first_nominee[node] != NONE:
            planes.add(s, NOMINATED, node)
        for resource in range(DENSE_RESOURCES):
            least = min(s.rows.least_free[resource, node >> 6], s.resources.free[resource, node])
            s.rows.least_free[resource, node >> 6] = least
    nodes.count, nodes.cordoned = planes.count(s, EVERY_NODE), planes.count(s, CORDONED)
    nodes.without_cpu_or_memory = planes.count(s, WITHOUT_CPU_OR_MEMORY)
    _survey_taints(s)
    for key in range(len(s.tables.topologies)):
        topology.refresh(s, key)
    s.rows.filled[:] = False
    s.rows.prepared = s.vacancies.clock = NONE
    s.cycle.serial += 1
    s.masks.cache.valid_from = s.tallies.cache.valid_from = s.cycle.serial
    s.rows.cache.valid_from = s.gauges.cache.valid_from = s.preemption.cache.valid_from = s.cycle.serial


@kernel
def retaint(s: State, node: int, row: int) -> None:
    """As `assign` and `refresh`, for a row that differs from the slot's only in its taints and cordon."""
    nodes, declared = s.nodes, s.tables.nodes[row]
    assign(s, node, row)
    planes.discard(s, CORDONED, node)
    if declared.unschedulable:
        planes.add(s, CORDONED, node)
    nodes.cordoned = planes.count(s, CORDONED)
    nodes.most_soft_taints = max(nodes.most_soft_taints, declared.soft_taints)
    _survey_taints(s)
    s.cycle.serial += 1
    s.masks.cache.valid_from = s.tallies.cache.valid_from = s.preemption.cache.valid_from = s.cycle.serial


@kernel
def _survey_taints(s: State) -> None:
    nodes = s.nodes
    nodes.tainted = 0
    for taint in s.tables.taints:
        nodes.tainted |= (
            taint.effect != PREFER_NO_SCHEDULE and lists.length(nodes.index.postings, taint.tag) > 0
        )
