"""Runs the compiled plugins, whose records `state/compiled.py` describes. Nothing here calls Python.

Such a plugin answers about one pod and one node, from their records alone. So an answer holds for the pod's
whole class until a pod comes to that node or leaves it, and a cycle asks only about the nodes that changed.

Its `add_pod` and `remove_pod` work on copies of the records. Each word that they changed is then written
back, and its old value is logged. So undo restores the records exactly, and calls no plugin.
"""

from vsched_kernels import queue
from vsched_kernels.columns import bits, lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import call_address, lowest_bit
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.state import ALL_NODES, FEASIBLE, NodeSet, State, changed_nodes, undo_log
from vsched_kernels.state.compiled import (
    ADD_POD,
    CLASS,
    FAILED,
    FILTER_NODE,
    LAST_NODE,
    POD_HEADER,
    REMOVE_POD,
    SCORE_NODE,
)
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

SPARE_POD, SPARE_NODE = range(2)
_WORD_BYTES = 8


@inline
def any_enabled(s: State) -> bool:
    """Return whether any profile has a compiled plugin."""
    return len(s.compiled.plugins) > 0


@inline
def plugin_at(s: State, index: int) -> int:
    """Return the compiled plugin with an index among the external ones of the cycle's profile, or NONE."""
    return s.compiled.enabled[s.cycle.profile, index].plugin if any_enabled(s) else NONE


@kernel
def is_managed(s: State, resource: int) -> bool:
    """Return whether a compiled plugin accounts for a resource, so that requests say little about it."""
    found = False
    for managed in s.compiled.managed:
        found |= managed == resource
    return found


@inline
def _follows_pods(s: State, plugin: int) -> bool:
    """Return whether a plugin's record of a node can change as pods come and go."""
    own = s.compiled.plugins[plugin]
    return own.resources > 0 or own.has_add_pod or own.has_remove_pod


# Calling a plugin. The addresses are those of whole rows of words.


@inline
def _class_address(s: State, pod: int) -> int:
    own = s.compiled
    return own.classes_address + _WORD_BYTES * own.pods[pod, CLASS] * len(own.classes[0])


@inline
def _node_address(s: State, node: int) -> int:
    return s.compiled.nodes_address + _WORD_BYTES * node * len(s.compiled.nodes[0])


@inline
def _spare_address(s: State, row: int) -> int:
    return s.compiled.spare_address + _WORD_BYTES * row * len(s.compiled.spare[0])


@inline
def _prepare_calls(s: State, plugin: int, which: int, pod_address: int) -> None:
    """Choose the kernel and the pod's record for the next calls."""
    own = s.compiled
    own.arguments[0] = which
    own.arguments[1] = pod_address + _WORD_BYTES * own.plugins[plugin].pod_start
    own.arguments[2] = own.plugins[plugin].shared


@inline
def _call(s: State, plugin: int, pod: int, node: int, node_address: int) -> int:
    """Make the call that was prepared, and return its answer. A failure is recorded, and counts as 0."""
    own = s.compiled.plugins[plugin]
    record = node_address + _WORD_BYTES * own.node_start
    answer = call_address(own.address, s.compiled.arguments_address, record)
    if answer != FAILED:
        return answer
    _note_failure(s, plugin, pod, node)
    return 0


@outline
def _note_failure(s: State, plugin: int, pod: int, node: int) -> None:
    """Record the first call that fails, and have the loop return to Python."""
    own = s.compiled
    s.queue.interrupted = True
    if not own.has_failed:
        own.has_failed = True
        own.failed_plugin = plugin
        own.failed_kernel = own.arguments[0]
        own.failed_pod = pod
        own.failed_node = node


# Keeping the records.


@inline
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Tell every compiled plugin that a pod has come to a node (+1) or left it (-1)."""
    if any_enabled(s):
        _count_pod(s, pod, node, sign)


@outline
def _count_pod(s: State, pod: int, node: int, sign: int) -> None:
    own = s.compiled
    is_newcomer = own.newcomer == pod
    own.newcomer = NONE
    if not s.undo_log.undoing:
        _copy(own.spare[SPARE_NODE], own.nodes[node], 0)
        _count_in_spare(s, pod, node, sign, sign > 0 and is_newcomer)
        _write(s, undo_log.POD_WORD, pod, own.pods[pod], own.spare[SPARE_POD])
        _write(s, undo_log.NODE_WORD, node, own.nodes[node], own.spare[SPARE_NODE])


@outline
def _count_in_spare(s: State, pod: int, node: int, sign: int, is_newcomer: bool) -> None:
    """Count a pod on the spare copy of a node (+1) or off it (-1). Its words are left in SPARE_POD.

    A pod that is put back on its last node has the records that it left with. Any other starts afresh, and
    so does one for which a cycle has chosen that node again.
    """
    own = s.compiled
    pod_words, node_words = own.spare[SPARE_POD], own.spare[SPARE_NODE]
    _copy(pod_words, own.pods[pod], 0)
    if is_newcomer or pod_words[LAST_NODE] != node:
        _copy(pod_words, own.classes[pod_words[CLASS]], POD_HEADER)
        pod_words[LAST_NODE] = node
    for plugin in range(len(own.plugins)):
        each = own.plugins[plugin]
        if each.has_add_pod if sign > 0 else each.has_remove_pod:
            _prepare_calls(s, plugin, ADD_POD if sign > 0 else REMOVE_POD, _spare_address(s, SPARE_POD))
            _call(s, plugin, pod, node, _spare_address(s, SPARE_NODE))
        for resource in range(each.resources):
            node_words[each.node_start + resource] -= sign * pod_words[each.pod_start + resource]


@inline
def _copy(words: Column[int], source: Column[int], start: int) -> None:
    for at in range(start, len(source)):
        words[at] = source[at]


@outline
def _write(s: State, kind: int, subject: int, words: Column[int], source: Column[int]) -> None:
    """Give a pod or a node other words, and log the old value of each that changes."""
    for at in range(len(words)):
        if words[at] != source[at]:
            undo_log.log_for_plugin(s, kind, at, subject, words[at])
            words[at] = source[at]


@inline
def undo(s: State, kind: int, subject: int, at: int, old: int) -> None:
    """Give a word of a pod or a node its old value."""
    if kind == undo_log.POD_WORD:
        s.compiled.pods[subject, at] = old
    else:
        s.compiled.nodes[subject, at] = old


@kernel
def reset_pod(s: State, pod: int, words: Column[int]) -> None:
    """Give a pod that is on no node other words."""
    _write(s, undo_log.POD_WORD, pod, s.compiled.pods[pod], words)


@kernel
def reset_node(s: State, node: int, words: Column[int]) -> None:
    """Have a node start from other words, and put its pods back on it. The cache must then be emptied."""
    own = s.compiled
    _copy(own.spare[SPARE_NODE], words, 0)
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        _count_in_spare(s, pod, node, 1, False)
        _write(s, undo_log.POD_WORD, pod, own.pods[pod], own.spare[SPARE_POD])
        pod = s.placements[pod].next
    _write(s, undo_log.NODE_WORD, node, own.nodes[node], own.spare[SPARE_NODE])


# Filtering and scoring. An index is a plugin's place among the external ones of the cycle's profile.


@outline
def _find_slot(s: State, plugin: int) -> int:
    """Return a plugin's cache slot for the cycle's pod, without the answers of the nodes that changed."""
    own = s.compiled
    slot = lru.lookup(own.lru, (own.pods[s.cycle.pod, CLASS], plugin, 0, 0), s.cycle.number)
    since = own.generations[slot]
    if own.lru.hit and not s.plain and changed_nodes.can_catch_up(s, since, len(s.changed_nodes.ring)):
        for generation in range(since, s.changed_nodes.generation):
            node = changed_nodes.at(s, generation)
            if node != NONE:
                bits.discard(own.filtered[slot], node)
                bits.discard(own.scored[slot], node)
    else:
        own.filtered[slot][:] = 0
        own.scored[slot][:] = 0
        own.failing[slot][:] = 0
    own.generations[slot] = s.changed_nodes.generation
    own.plugins[plugin].slot = slot
    return slot


@outline
def prepare_filter(s: State, index: int) -> bool:
    """Find the nodes that a plugin refuses. Return whether it refuses any, or could in a dry run."""
    own = s.compiled
    plugin = plugin_at(s, index)
    slot = _find_slot(s, plugin)
    failing, filtered = own.failing[slot], own.filtered[slot]
    _prepare_calls(s, plugin, FILTER_NODE, _class_address(s, s.cycle.pod))
    any_failing = 0
    for block in range(bitsets.block_count(s)):
        unknown = s.node_sets[ALL_NODES, block] & ~filtered[block]
        filtered[block] |= unknown
        refused = failing[block] & ~unknown
        while unknown:
            bit = lowest_bit(unknown)
            unknown &= unknown - 1
            node = block << 6 | bit
            refused |= (_call(s, plugin, s.cycle.pod, node, _node_address(s, node)) == 0) << bit
        failing[block] = refused
        any_failing |= refused
    s.external.reads_node_pods |= _follows_pods(s, plugin)
    return any_failing != 0 or _follows_pods(s, plugin)


@inline
def _slot(s: State, index: int) -> int:
    """Return the cache slot that `prepare_filter` has filled for a plugin."""
    return s.compiled.plugins[plugin_at(s, index)].slot


@outline
def filter_node(s: State, index: int, node: int) -> FilterStatus:
    """Return a plugin's status for a node. Its reason bits hold the text of its reason, plus one."""
    plugin = plugin_at(s, index)
    status = s.compiled.enabled[s.cycle.profile, index].reason + 1
    fails = bits.has(s.compiled.failing[_slot(s, index)], node)
    if not _follows_pods(s, plugin):
        return status | UNRESOLVABLE if fails else 0
    if s.external.had_dry_run and _apply_dry_run(s, node):
        _prepare_calls(s, plugin, FILTER_NODE, _class_address(s, s.cycle.pod))
        fails = _call(s, plugin, s.cycle.pod, node, _spare_address(s, SPARE_NODE)) == 0
    return status if fails else 0


@outline
def _apply_dry_run(s: State, node: int) -> bool:
    """Leave in SPARE_NODE a node's words after the dry run's moves. Return whether it has made any there."""
    _copy(s.compiled.spare[SPARE_NODE], s.compiled.nodes[node], 0)
    moved = False
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].moved_by_dry_run:
            _count_in_spare(s, pod, node, -1, False)
            moved = True
        pod = s.placements[pod].next
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].moved_by_dry_run:
            _count_in_spare(s, pod, node, 1, True)
            moved = True
        pod = s.placements[pod].next_nominee
    return moved


@outline
def declare_filter_inputs(s: State, index: int) -> None:
    """Declare the nodes that the plugin refuses as the one input."""
    failing = scratch.empty(s)
    bitsets.add_bitset(s, failing, s.compiled.failing[_slot(s, index)])
    classes.depend_on(s, failing)


@outline
def mark_preemption_sensitive(s: State, index: int, nodes: NodeSet) -> None:
    """Mark the nodes that a plugin refuses, if it follows their pods.

    A node that passes is assumed to pass with fewer pods too. Preemption checks that on the node it picks.
    """
    if _follows_pods(s, plugin_at(s, index)):
        bitsets.add_bitset(s, nodes, s.compiled.failing[_slot(s, index)])


@outline
def register_events(s: State, index: int) -> None:
    """Have the cycle's pod retried after any placement, unless the plugin says that none can help."""
    plugin = plugin_at(s, index)
    if _follows_pods(s, plugin) and s.compiled.plugins[plugin].placements_help:
        queue.retry_every_round(s)


@outline
def score(s: State, plugin: int) -> int:
    """Have a plugin score the FEASIBLE nodes, and return the row of `Compiled.scores` with its answers."""
    own = s.compiled
    slot = _find_slot(s, plugin)
    _prepare_calls(s, plugin, SCORE_NODE, _class_address(s, s.cycle.pod))
    for block in range(bitsets.block_count(s)):
        unknown = s.node_sets[FEASIBLE, block] & ~own.scored[slot, block]
        own.scored[slot, block] |= unknown
        while unknown:
            node = block << 6 | lowest_bit(unknown)
            unknown &= unknown - 1
            own.scores[slot, node] = _call(s, plugin, s.cycle.pod, node, _node_address(s, node))
    return slot
