"""A run of pods that are alike, where placing one changes nothing for the next but that node's resources.

The groups and their scores then carry over from one pod to the next, as long as no group runs empty.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import MEMORY, NONE
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.framework import scoring
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import EVERY_NODE, State

_TIE_REACH = 8


@inline
def note(s: State) -> None:
    """The cycle's pod has been placed on the best of its groups."""
    s.streak.serial, s.streak.clock = s.cycle.serial, s.nodes.clock


@inline
def next_node(s: State, pod: int) -> int:
    """The node for a pod that continues the last cycle, or NONE if it needs a cycle of its own."""
    cycle, row, last = s.cycle, s.tables.pods[pod], s.tables.pods[s.cycle.pod]
    if s.streak.serial != cycle.serial or s.streak.clock != s.nodes.clock:
        return NONE
    if row.requests != last.requests or row.shape != last.shape or row.containers != last.containers:
        return NONE
    if row.labels != last.labels or row.default_spread != last.default_spread or row.volumes != last.volumes:
        return NONE
    if s.nodes.nominees or (s.streak.checked != cycle.serial and not _carries_over(s)):
        return NONE
    cycle.pod, s.streak.checked = pod, cycle.serial
    if not planes.has(s, rows.load(s), s.best.node):
        cell = s.groups.first_plane + s.best.cell
        planes.discard(s, cell, s.best.node)
        if planes.first(s, cell) == NONE:
            return NONE
    return s.best.node if _find_tie(s) else scoring.best_node(s)


@inline
def _find_tie(s: State) -> bool:
    """The last winner was the first node with the highest total, so the next as good from there on wins."""
    best = s.best
    if s.groups.count > 1 or s.seeded or not s.nodes.in_name_order:
        return False
    wanted, bounds = best.total - s.groups.total[0], s.rows.bounds[s.rows.current]
    for node in range(best.node, min(best.node + _TIE_REACH, s.nodes.end)):
        if bounds[node] * s.rows.unit >= wanted and planes.has(s, s.groups.first_plane, node):
            exact = _exact_score(s, node)
            if exact >= wanted:
                best.node, best.total = node, exact + s.groups.total[0]
                return True
    return False


@inline
def _exact_score(s: State, node: int) -> int:
    """The nodes of a pool fill up in step, so the last that was scored here was mostly just like this one."""
    streak, resources = s.streak, s.resources
    same = s.rows.estimable != 0 and streak.scored == s.cycle.serial
    for resource in range(MEMORY + 1):
        last = streak.amounts[resource]
        own = (
            resources.allocatable[resource, node],
            resources.free[resource, node],
            resources.nonzero[resource, node],
        )
        same &= (last.allocatable == own[0]) & (last.free == own[1]) & (last.nonzero == own[2])
        last.allocatable, last.free, last.nonzero = own
    if not same:
        streak.scored, streak.score = s.cycle.serial, rows.exact_score(s, node)
    return streak.score


@kernel
def _carries_over(s: State) -> bool:
    if s.plain or s.samples or s.cycle.nodes != EVERY_NODE or s.groups.count != s.groups.cell_count:
        return False
    profile = s.profiles.profiles[s.cycle.profile]
    if profile.hooks:
        return False
    for listed in (profile.filters, profile.scorers):
        for row in tables.rows(listed):
            if plugins.reacts(s.profiles.items[row].value, s):
                return False
    return True
