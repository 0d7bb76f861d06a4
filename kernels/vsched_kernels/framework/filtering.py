"""Runs the profile's PreFilter and Filter plugins: on one node, or on a set of nodes by equivalence class."""

from vsched_kernels import plugins
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import reasons
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins import external
from vsched_kernels.plugins.registry import FIRST_EXTERNAL
from vsched_kernels.podcounts import by_domain, confinement
from vsched_kernels.state import ALL_NODES, NO_NODES, RESOLVABLE, NodeSet, State
from vsched_kernels.state.filter_status import ERROR, PLUGIN_SHIFT, UNRESOLVABLE, FilterStatus


@kernel
def begin_cycle(s: State, pod: int) -> None:
    """Make a pod the cycle's pod, and give back all that the last cycle held."""
    cycle = s.cycle
    row = s.tables.pods[pod]
    cycle.number += 1
    cycle.pod = pod
    cycle.shape = row.shape
    cycle.requests = row.requests
    cycle.labels = row.labels
    cycle.priority = s.placements[pod].priority
    cycle.profile = s.profiles.by_scheduler[s.tables.shapes[row.shape].scheduler]
    cycle.nodes = ALL_NODES
    cycle.confinement = confinement.of(s, pod)
    cycle.rejection = NONE
    cycle.error_nodes = NO_NODES
    s.external.failed = s.external.had_dry_run = s.external.reads_node_pods = False
    s.compiled.newcomer = pod
    scratch.release(s, s.scratch.first_set)
    by_domain.release_temporaries(s)


@outline
def pre_filter(s: State) -> bool:
    """Run PreFilter, and list in `Cycle.filters` the filters that do not skip the pod.

    Return False if a plugin rejects the pod outright, or if an external one fails.
    """
    cycle = s.cycle
    profile = s.profiles.profiles[cycle.profile]
    if profile.callbacks:
        external.select_slot(s)
    for row in rows(profile.pre_filters):
        plugin = s.profiles.enabled[row].plugin
        nodes_before = cycle.nodes
        cycle.rejection = plugins.pre_filter(plugin, s)
        if cycle.rejection != NONE or s.external.failed:
            cycle.rejected_by = plugin
            return False
        if cycle.nodes != nodes_before:
            cycle.narrowed_by = plugin
    cycle.filter_count = 0
    for row in rows(profile.filters):
        plugin = s.profiles.enabled[row].plugin
        if plugins.prepare_filter(plugin, s):
            cycle.filters[cycle.filter_count] = plugin
            cycle.filter_count += 1
    return not s.external.failed


@outline
def run_plugin(s: State, plugin: int, node: int) -> FilterStatus:
    """Return one filter's status for a node, with the plugin's number added if the node fails.

    All external plugins share one number there, since their reason bits hold a text.
    """
    status = plugins.filter_node(plugin, s, node)
    return status | min(plugin, FIRST_EXTERNAL) << PLUGIN_SHIFT if status else 0


@kernel
def _first_failure(s: State, node: int) -> FilterStatus:
    """Return the status of the first filter that refuses a node, or 0."""
    for i in range(s.cycle.filter_count):
        status = run_plugin(s, s.cycle.filters[i], node)
        if status:
            return status
    return 0


@outline
def run_all_plugins(s: State, node: int) -> FilterStatus:
    """Return the status of the first filter that refuses a node, or 0.

    The node must pass both with and without the pods that are nominated to it, as in upstream's
    RunFilterPluginsWithNominatedPods.
    """
    if dry_run_nominees(s, node, 1):
        status = _first_failure(s, node)
        dry_run_nominees(s, node, -1)
        if status:
            return status
    return _first_failure(s, node)


@inline
def first_error(s: State) -> FilterStatus:
    """Return the error that a filter ends in on the node with the smallest name, or 0 if there is none."""
    return 0 if s.cycle.error_nodes == NO_NODES else _first_error(s)


@outline
def _first_error(s: State) -> FilterStatus:
    error, rank = 0, s.nodes.count
    node = bitsets.first(s, s.cycle.error_nodes)
    while node != NONE:
        if s.nodes.rank[node] < rank and bitsets.has(s, s.cycle.nodes, node):
            status = run_all_plugins(s, node)
            if status & ERROR:
                error, rank = status, s.nodes.rank[node]
        node = bitsets.after(s, s.cycle.error_nodes, node)
    return error


@outline
def dry_run_nominees(s: State, node: int, sign: int) -> bool:
    """Add (+1) or remove again (-1) the other pods that are nominated to a node, in a dry run.

    Only those with at least the priority of the cycle's pod count. Return whether there are any.
    """
    any_moved = False
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if pod != s.cycle.pod and s.placements[pod].priority >= s.cycle.priority:
            dry_run_pod(s, pod, node, sign)
            any_moved = True
        pod = s.placements[pod].next_nominee
    return any_moved


@outline
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Make every filter answer as if a pod had come to a node (+1) or left it (-1)."""
    s.placements[pod].moved_by_dry_run = not s.placements[pod].moved_by_dry_run
    s.external.had_dry_run = True
    for i in range(s.cycle.filter_count):
        plugins.dry_run_pod(s.cycle.filters[i], s, pod, node, sign)


@outline
def remove_failing(s: State, plugin: int, nodes: NodeSet, diagnosing: bool) -> None:
    """Take out of a set the nodes that one filter refuses, asking it about one node of each class.

    With `diagnosing`, also count their reasons, and add to RESOLVABLE those where preemption might help.
    """
    mark = scratch.mark(s)
    classes.reset(s)
    if not classes.is_pointless(s):
        plugins.declare_filter_inputs(plugin, s)
    classes.partition(s, nodes)
    for node_class in range(s.classes.count):
        node = s.classes.representative[node_class]
        status = run_plugin(s, plugin, node)
        if not status:
            continue
        if node_class >= s.classes.set_count:
            remove_node(s, node, nodes, status, diagnosing)
            continue
        members = classes.members(s, node_class)
        bitsets.subtract(s, nodes, members)
        if diagnosing:
            reasons.count(s, status, bitsets.count(s, members))
            if not status & UNRESOLVABLE:
                bitsets.add_all(s, RESOLVABLE, members)
    scratch.release(s, mark)


@inline
def remove_node(s: State, node: int, nodes: NodeSet, status: FilterStatus, diagnosing: bool) -> None:
    """Take one refused node out of a set. `diagnosing` means what it does to `remove_failing`."""
    bitsets.discard(s, nodes, node)
    if diagnosing:
        reasons.count(s, status, 1)
        if not status & UNRESOLVABLE:
            bitsets.add(s, RESOLVABLE, node)
