"""Stands in for the plugins that are not built in: those in Python, and users' Numba functions.

Its filter hooks are those of `protocol.py`, with the plugin's index among the external ones of its profile.
Such a plugin answers for all nodes at once. If it declares `reads`, it sees nothing of a pod but those
fields, so its answers are cached for the whole pod class. The others, and compiled functions, are asked in
every cycle. A `CompiledPlugin` is run by `compiled.py`, and only its scores are summed up here.
"""

from vsched_kernels import resources
from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import I16, Column, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, call_address
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins import compiled
from vsched_kernels.state import ALL_NODES, FEASIBLE, NodeSet, State, callbacks
from vsched_kernels.state.external import CompiledFunction
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus


@outline
def select_slot(s: State) -> None:
    """Make the cache slot of the pod's class current, and empty it if another class had it."""
    external = s.external
    position = s.placements[s.cycle.pod].position
    pod_class = NONE if position == NONE else external.pod_classes[position]
    external.slot = max(pod_class, 0) % (len(external.slots) - 1)
    slot = external.slots[external.slot]
    if pod_class == NONE or slot.pod_class != pod_class:
        slot.pod_class = pod_class
        slot.scores_known = False
        for answer in external.answers[external.slot]:
            answer.pre_filter_known = answer.skipped = answer.filter_known = False


@outline
def pre_filter(s: State, index: int) -> int:
    """Return the text with which a plugin rejects the pod, or NONE. Python is asked unless that is cached."""
    answer = s.external.answers[s.external.slot, index]
    if not answer.pre_filter_known:
        result = callbacks.call(s, callbacks.PRE_FILTER, index)
        answer.skipped = result == callbacks.SKIP
        answer.rejection = NONE if answer.skipped else result
        shares_answers = s.external.plugins[s.cycle.profile, index].shares_answers
        answer.pre_filter_known = shares_answers and not s.external.failed
    return answer.rejection


@outline
def prepare_filter(s: State, index: int) -> bool:
    """Get the nodes that a plugin refuses, unless they are cached. Return whether it could refuse any."""
    external = s.external
    answer = external.answers[external.slot, index]
    if answer.skipped or external.failed:
        return False
    if not answer.filter_known:
        answer.reads_node_pods = _run_filter(s, index, NONE)
        shares_answers = external.plugins[s.cycle.profile, index].shares_answers
        answer.filter_known = shares_answers and not answer.reads_node_pods and not external.failed
        failing = s.external.failing[_failing_row(s, index)]
        for block in range(bitsets.block_count(s)):
            failing[block] = ~at_least(external.out, block, 1) & s.node_sets[ALL_NODES, block]
        answer.refuses_any = bits.first_from(failing, 0) != NONE
    external.reads_node_pods |= answer.reads_node_pods
    return answer.refuses_any or answer.reads_node_pods


@inline
def _failing_row(s: State, index: int) -> int:
    """Return the row of `External.failing` with the nodes that a plugin refuses for the cycle's pod."""
    return s.external.slot * len(s.external.answers[0]) + index


@outline
def _run_filter(s: State, index: int, only_node: int) -> bool:
    """Have a filter fill `External.out`, and return whether it read what is on the nodes.

    A failure shows in `External.failed`. A Python filter is told if `only_node` alone matters. A compiled one
    always answers for every node, and is handed the nodes' free resources, so it counts as having read them.
    """
    function = s.external.plugins[s.cycle.profile, index].filter_function
    if function == NONE:
        s.external.only_node = only_node
        return callbacks.call(s, callbacks.FILTER, index) > 0
    if not _run_compiled(s, s.external.functions[function]):
        callbacks.call(s, callbacks.FUNCTION_FAILED, function)
    return True


@outline
def _run_compiled(s: State, function: CompiledFunction) -> bool:
    """Have a user's Numba function fill `External.out` for the cycle's pod. Return False if it raised."""
    resources.write_dense_requests(s.external.requests, s.tables.requests[s.cycle.requests])
    s.external.out[:] = 0
    return not call_address(function.address, function.arguments, 0)


@outline
def filter_node(s: State, index: int, node: int) -> FilterStatus:
    """Return a plugin's status for a node. Its reason bits hold the text of its reason, plus one.

    In a dry run, a plugin that looks at what is on the nodes is asked again, and sees the pods as moved.
    """
    external = s.external
    status = external.plugins[s.cycle.profile, index].reason + 1
    fails = bits.has(s.external.failing[_failing_row(s, index)], node)
    if not external.answers[external.slot, index].reads_node_pods:
        return status | UNRESOLVABLE if fails else 0
    if external.had_dry_run and not external.failed and _apply_dry_run(s, node, 1):
        _run_filter(s, index, node)
        _apply_dry_run(s, node, -1)
        fails = external.out[node] < 1
    return status if fails or external.failed else 0


@outline
def _apply_dry_run(s: State, node: int, sign: int) -> bool:
    """Make a dry run's moves on a node real in all that external plugins see (+1), or take that back (-1).

    Return whether the dry run has moved any pod there.
    """
    moved = False
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        moved |= _apply_move(s, pod, node, -sign)
        pod = s.placements[pod].next
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        moved |= _apply_move(s, pod, node, sign)
        pod = s.placements[pod].next_nominee
    return moved


@kernel
def _apply_move(s: State, pod: int, node: int, sign: int) -> bool:
    """Count a pod on a node (+1) or off it (-1) if the dry run has moved it, and return whether it has."""
    placement = s.placements[pod]
    if placement.moved_by_dry_run:
        resources.count_pod(s, pod, node, sign)
        placement.node = node if sign > 0 else NONE
    return placement.moved_by_dry_run


@outline
def declare_filter_inputs(s: State, index: int) -> None:
    """Declare the nodes that the plugin refuses as the one input."""
    failing = scratch.empty(s)
    bitsets.add_bitset(s, failing, s.external.failing[_failing_row(s, index)])
    classes.depend_on(s, failing)


@outline
def mark_preemption_sensitive(s: State, index: int, nodes: NodeSet) -> None:
    """Mark the nodes that a plugin refuses, if it looks at what is on them.

    A node that passes is assumed to pass with fewer pods too. Preemption checks that on the node it picks.
    """
    if s.external.answers[s.external.slot, index].reads_node_pods:
        bitsets.add_bitset(s, nodes, s.external.failing[_failing_row(s, index)])


@inline
def has_choice(s: State) -> bool:
    """Return whether two or more nodes are feasible. As upstream, a lone one is taken without scoring."""
    return bitsets.after(s, FEASIBLE, bitsets.first(s, FEASIBLE)) != NONE


@outline
def score_all(s: State, spare_points: int) -> None:
    """Get every external score for the pod, from the cache, from Python and from compiled functions.

    These scores differ too much from node to node to go into classes, so they are added to the bounds.
    `spare_points` is the highest score that a bound can still take.
    """
    external = s.external
    external.has_compiled_scores = False
    if callbacks.wanted(s, callbacks.ANY):
        slot = external.slots[external.slot]
        if not slot.scores_known:
            slot.scores_known = callbacks.call(s, callbacks.SCORE, spare_points) > 0
        for plugin in external.plugins[s.cycle.profile]:
            if plugin.score_function != NONE and not external.failed:
                _add_compiled_score(s, plugin.score_function, plugin.weight)
    else:
        external.slot = len(external.slots) - 1
    if compiled.any_enabled(s):
        for enabled in s.compiled.enabled[s.cycle.profile]:
            if enabled.weight:
                _add_to_sums(s, s.compiled.scores[compiled.score(s, enabled.plugin)], enabled.weight)


@kernel
def _add_compiled_score(s: State, function: int, weight: int) -> None:
    """Run a compiled score, check that it is 0 to 100 on the feasible nodes, and add it to the others."""
    external = s.external
    out = external.out
    valid = _run_compiled(s, external.functions[function])
    for block in range(bitsets.block_count(s)):
        out_of_range = ~at_least(out, block, 0) | at_least(out, block, 101)
        valid &= not out_of_range & s.node_sets[FEASIBLE, block]
    if not valid:
        callbacks.call(s, callbacks.FUNCTION_FAILED, function)
    _add_to_sums(s, out, weight)


@outline
def _add_to_sums(s: State, out: Column[I16], weight: int) -> None:
    """Add one plugin's score of each node to the cycle's sums of compiled scores."""
    external = s.external
    # This is 0 for the cycle's first function, which so overwrites the sums of the last cycle.
    keep = external.has_compiled_scores
    external.has_compiled_scores = True
    # Where there are bounds, all scores together fit 16 bits, and those add up four times as fast.
    if s.resource_scores.has_bounds:
        small = external.small_compiled_scores
        for node in range(len(small)):
            small[node] = keep * small[node] + weight * _clamped(out[node])
    else:
        sums = external.compiled_scores
        for node in range(len(sums)):
            sums[node] = keep * sums[node] + weight * _clamped(out[node])


@inline
def _clamped(score: I16) -> I16:
    """Return a score held to 0 to 100. A node that is not feasible may have been given any."""
    if score < 0:
        return 0
    return 100 if score > 100 else score


@inline
def score_node(s: State, node: int) -> int:
    """Return the weighted sum of all external scores of a node, which `score_all` has got."""
    external = s.external
    if external.slots[external.slot].scores_are_small:
        from_python = external.small_scores[external.slot, node]
    else:
        from_python = external.scores[external.slot, node]
    if not external.has_compiled_scores:
        return from_python
    if s.resource_scores.has_bounds:
        return from_python + external.small_compiled_scores[node]
    return from_python + external.compiled_scores[node]
