"""What each node would have free without its pods below one priority.

With this, a preemptor that fits no node even so costs a few vector passes, and not a dry run on each.
"""

from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, NONE
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins import noderesourcesfit
from vsched_kernels.preemption import victims
from vsched_kernels.state import State
from vsched_kernels.state import changed_nodes as journal
from vsched_kernels.state.plugins import Outcome


@kernel
def keep_for(s: State, priority: int) -> None:
    if not s.vacancies.kept or s.vacancies.priority != priority:
        s.vacancies.kept, s.vacancies.priority, s.vacancies.clock = True, priority, NONE


@outline
def drop_hopeless(s: State, nodes: int, trial: Outcome) -> None:
    """Take out of a plane the nodes that NodeResourcesFit would fail after any eviction, if that is known."""
    vacancies, found, resources = s.vacancies, s.groups, s.resources
    if not vacancies.kept or vacancies.priority != s.cycle.priority or resources.scalar_count:
        return
    _catch_up(s)
    groups.reset(s)
    for resource in range(DENSE_RESOURCES):
        if resources.wanted[resource]:
            groups.depend_on(s, planes.below(s, vacancies.free[resource], resources.wanted[resource]))
    groups.partition(s, nodes)
    for cell in range(found.cell_count):
        victims.dry_run(s, found.node[cell], True, trial)
        if trial.verdict:
            filtering.count_reason(s, trial.verdict, planes.count(s, found.first_plane + cell))
            planes.drop(s, nodes, found.first_plane + cell)


@kernel
def _catch_up(s: State) -> None:
    nodes, since = s.nodes, s.vacancies.clock
    if since == NONE or not journal.reaches(s, since, LARGEST):
        for node in range(nodes.end):
            _measure(s, node)
    else:
        for clock in range(since, nodes.clock):
            node = journal.changed(s, clock)
            if node != NONE:
                _measure(s, node)
    s.vacancies.clock = nodes.clock


@outline
def _measure(s: State, node: int) -> None:
    free, pod = s.vacancies.free, s.nodes.first_pod[node]
    for resource in range(DENSE_RESOURCES):
        free[resource, node] = s.resources.free[resource, node]
    while pod != NONE:
        if s.placements[pod].priority < s.vacancies.priority:
            noderesourcesfit.take(free, node, s.tables.requests[s.tables.pods[pod].requests], -1)
        pod = s.placements[pod].next
