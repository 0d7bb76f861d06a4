"""Finds the nodes that pass every filter, and counts the reasons of those that fail."""

from vsched_kernels import plugins
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins import external
from vsched_kernels.state import EVERY_NODE, NOMINATED, RESOLVABLE, State
from vsched_kernels.state.filter_status import PHASE_SHIFT, PLUGIN_SHIFT, UNRESOLVABLE


@kernel
def begin_cycle(s: State, pod: int) -> None:
    cycle, row = s.cycle, s.tables.pods[pod]
    cycle.serial += 1
    cycle.pod, cycle.shape, cycle.requests, cycle.labels = pod, row.shape, row.requests, row.labels
    cycle.profile = s.profiles.by_scheduler[s.tables.shapes[row.shape].scheduler]
    cycle.priority = s.placements[pod].priority
    cycle.nodes, cycle.next_plane = EVERY_NODE, cycle.first_plane
    cycle.rejection = NONE
    s.external.failed = s.external.supposing = s.external.changing = False
    s.tallies.next_brief = len(s.tallies.cache.slots)


@outline
def prefilter(s: State) -> bool:
    """Get the filters ready. False if a plugin rejects the pod outright, or fails."""
    cycle, profile = s.cycle, s.profiles.profiles[s.cycle.profile]
    if profile.hooks:
        external.find_slot(s)
    for row in rows(profile.prefilters):
        cycle.rejection = plugins.prefilter(s.profiles.items[row].value, s)
        if cycle.rejection != NONE or s.external.failed:
            return False
    cycle.filter_count = 0
    for row in rows(profile.filters):
        plugin = s.profiles.items[row].value
        if plugins.prepare_filter(plugin, s):
            cycle.filters[cycle.filter_count] = plugin
            cycle.filter_count += 1
    return not s.external.failed


@outline
def plugin_verdict(s: State, plugin: int, node: int) -> int:
    verdict = plugins.filter_node(plugin, s, node)
    return verdict | min(plugin, plugins.EXTERNAL) << PLUGIN_SHIFT if verdict else 0


@kernel
def _first_verdict(s: State, node: int) -> int:
    for i in range(s.cycle.filter_count):
        verdict = plugin_verdict(s, s.cycle.filters[i], node)
        if verdict:
            return verdict
    return 0


@outline
def node_verdict(s: State, node: int) -> int:
    """The first failure on one node. It must pass both with and without the pods nominated to it."""
    if suppose_nominees(s, node, 1):
        verdict = _first_verdict(s, node)
        suppose_nominees(s, node, -1)
        if verdict:
            return verdict
    return _first_verdict(s, node)


@outline
def suppose_nominees(s: State, node: int, sign: int) -> bool:
    """Suppose the other pods nominated to a node with at least this pod's priority. False if none are."""
    pod, found = s.nodes.first_nominee[node], False
    while pod != NONE:
        if pod != s.cycle.pod and s.placements[pod].priority >= s.cycle.priority:
            suppose(s, pod, node, sign)
            found = True
        pod = s.placements[pod].next_nominee
    return found


@outline
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    s.placements[pod].supposed, s.external.supposing = not s.placements[pod].supposed, True
    for i in range(s.cycle.filter_count):
        plugins.suppose(s.cycle.filters[i], s, pod, node, sign)


@outline
def apply(s: State, plugin: int, nodes: int, diagnosing: bool) -> None:
    """Take the nodes that fail one plugin out of a plane. Diagnosing also adds to RESOLVABLE."""
    found, next_plane = s.groups, s.cycle.next_plane
    groups.reset(s)
    if not s.plain and s.cycle.nodes == EVERY_NODE:
        plugins.declare_filter(plugin, s)
    groups.partition(s, nodes)
    for group in range(found.count):
        node, cell = found.node[group], found.first_plane + group
        verdict = plugin_verdict(s, plugin, node)
        if not verdict:
            continue
        if group >= found.cell_count:
            fail(s, node, nodes, verdict, diagnosing)
            continue
        planes.drop(s, nodes, cell)
        if diagnosing:
            count_reason(s, verdict, planes.count(s, cell))
        if diagnosing and not verdict & UNRESOLVABLE:
            planes.merge(s, RESOLVABLE, cell)
    s.cycle.next_plane = next_plane


@outline
def apply_nominees(s: State, nodes: int, diagnosing: bool) -> None:
    """Take out of a plane the nodes that have nominees and fail."""
    node = planes.first(s, NOMINATED)
    while node != NONE:
        if planes.has(s, nodes, node):
            verdict = node_verdict(s, node)
            if verdict:
                fail(s, node, nodes, verdict, diagnosing)
        node = planes.after(s, NOMINATED, node)


@inline
def fail(s: State, node: int, nodes: int, verdict: int, diagnosing: bool) -> None:
    planes.discard(s, nodes, node)
    if diagnosing:
        count_reason(s, verdict, 1)
        if not verdict & UNRESOLVABLE:
            planes.add(s, RESOLVABLE, node)


@outline
def count_reason(s: State, verdict: int, nodes: int) -> None:
    """Add nodes to the histogram behind the pod's message, if that is being recorded."""
    queue = s.queue
    if not queue.recording or not nodes:
        return
    verdict = verdict & ~UNRESOLVABLE | queue.phase << PHASE_SHIFT
    for reason in queue.reasons[queue.first_reason : queue.reason_count]:
        if reason.verdict == verdict:
            reason.nodes += nodes
            return
    reason = queue.reasons[queue.reason_count]
    reason.verdict, reason.nodes = verdict, nodes
    queue.reason_count += 1
