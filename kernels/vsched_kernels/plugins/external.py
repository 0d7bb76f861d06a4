"""Stands for the plugins that are not built in. `index` is a plugin's position among those of its profile.

A verdict is the text of the plugin's reason, plus one. What a plugin that declares `reads` has answered is
kept in a slot, for all pods of one kind. The others, and compiled functions, are asked in every cycle.
"""

from vsched_kernels.columns.tables import CPU, EPHEMERAL_STORAGE, MEMORY, NONE, PODS
from vsched_kernels.compiler import I16, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, call_address
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins import noderesourcesfit
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.state import callbacks as hooks
from vsched_kernels.state.external import Function
from vsched_kernels.state.filter_status import UNRESOLVABLE


@outline
def find_slot(s: State) -> None:
    """Take the slot of the pod's kind, and empty it if another kind had it."""
    external, position = s.external, s.placements[s.cycle.pod].position
    kind = NONE if position == NONE else external.kinds[position]
    external.slot = max(kind, 0) % len(external.slots)
    slot = external.slots[external.slot]
    if kind == NONE or slot.kind != kind:
        slot.kind, slot.scored = kind, False
        for answer in external.answers[external.slot]:
            answer.prefiltered, answer.skipped, answer.filtered = False, False, False


@outline
def prefilter(s: State, index: int) -> int:
    answer = s.external.answers[s.external.slot, index]
    if not answer.prefiltered:
        outcome = hooks.call(s, hooks.PRE_FILTER, index)
        answer.rejection, answer.skipped = max(outcome, NONE), outcome == hooks.SKIP
        answer.prefiltered = s.external.plugins[s.cycle.profile, index].static and not s.external.failed
    return answer.rejection


@outline
def prepare_filter(s: State, index: int) -> bool:
    external = s.external
    answer, plugin = external.answers[external.slot, index], external.plugins[s.cycle.profile, index]
    if answer.skipped or external.failed:
        return False
    if not answer.filtered:
        answer.changing = _run_filter(s, index, NONE)
        answer.filtered = plugin.static and not answer.changing and not external.failed
        failing = external.failing[_row(s, index)]
        for block in range(planes.blocks(s)):
            failing[block] = ~at_least(external.out, block, 1) & s.planes[EVERY_NODE, block]
        answer.objects = planes.next_bit(failing, 0) != NONE
    external.changing |= answer.changing
    return answer.objects or answer.changing


@inline
def _row(s: State, index: int) -> int:
    return s.external.slot * len(s.external.answers[0]) + index


@outline
def _run_filter(s: State, index: int, only: int) -> bool:
    """Fill `External.out`. Whether the answer may depend on what the nodes hold."""
    function = s.external.plugins[s.cycle.profile, index].filter
    if function == NONE:
        s.external.only = only
        return hooks.call(s, hooks.FILTER, index) > 0
    if not _run(s, s.external.functions[function]):
        hooks.call(s, hooks.BROKEN, function)
    return True


@outline
def _run(s: State, function: Function) -> bool:
    requests, wanted = s.tables.requests[s.cycle.requests], s.external.requests
    wanted[CPU], wanted[MEMORY] = requests.cpu, requests.memory
    wanted[EPHEMERAL_STORAGE], wanted[PODS] = requests.ephemeral_storage, 1
    s.external.out[:] = 0
    return not call_address(function.address, function.arguments, 0)


@outline
def filter_node(s: State, index: int, node: int) -> int:
    external = s.external
    verdict = external.plugins[s.cycle.profile, index].reason + 1
    fails = external.failing[_row(s, index), node >> 6] >> (node & 63) & 1 != 0
    if not external.answers[external.slot, index].changing:
        return verdict | UNRESOLVABLE if fails else 0
    if external.supposing and not external.failed and _enact(s, node, 1):
        _run_filter(s, index, node)
        _enact(s, node, -1)
        fails = external.out[node] < 1
    return verdict if fails or external.failed else 0


@outline
def _enact(s: State, node: int, sign: int) -> bool:
    """Make what is supposed of a node true in all that plugins see (+1), or take that back (-1).

    False if nothing is supposed of it.
    """
    pod, found = s.nodes.first_pod[node], False
    while pod != NONE:
        found |= _move_if_supposed(s, pod, node, -sign)
        pod = s.placements[pod].next
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        found |= _move_if_supposed(s, pod, node, sign)
        pod = s.placements[pod].next_nominee
    return found


@kernel
def _move_if_supposed(s: State, pod: int, node: int, sign: int) -> bool:
    placement = s.placements[pod]
    if placement.supposed:
        noderesourcesfit.count_pod(s, pod, node, sign)
        placement.node = node if sign > 0 else NONE
    return placement.supposed


@outline
def declare_filter(s: State, index: int) -> None:
    plane = planes.scratch(s)
    planes.clear(s, plane)
    _add_failing(s, index, plane)
    groups.depend_on(s, plane)


@outline
def involve(s: State, index: int, plane: int) -> None:
    """A node that passes is taken to pass with fewer pods too. Preemption checks that on its choice."""
    if s.external.answers[s.external.slot, index].changing:
        _add_failing(s, index, plane)


@inline
def _add_failing(s: State, index: int, plane: int) -> None:
    bits, failing = s.planes[plane], s.external.failing[_row(s, index)]
    for word in range(len(bits)):
        bits[word] |= failing[word]


@inline
def has_choice(s: State) -> bool:
    """As upstream, a lone feasible node is taken without asking for scores."""
    return planes.after(s, FEASIBLE, planes.first(s, FEASIBLE)) != NONE


@outline
def score(s: State, headroom: int) -> None:
    """Get the scores that are not kept. They vary too much by node to go into groups."""
    external, slot = s.external, s.external.slots[s.external.slot]
    external.compiled = False
    if not slot.scored:
        slot.scored = hooks.call(s, hooks.SCORE, headroom) > 0
    for plugin in external.plugins[s.cycle.profile]:
        if plugin.score != NONE and not external.failed:
            _add_compiled(s, plugin.score, plugin.weight)


@kernel
def _add_compiled(s: State, function: int, weight: int) -> None:
    external, wide, brief, out = s.external, s.external.wide, s.external.brief, s.external.out
    valid = _run(s, external.functions[function])
    for block in range(planes.blocks(s)):
        valid &= not (~at_least(out, block, 0) | at_least(out, block, 101)) & s.planes[FEASIBLE, block]
    if not valid:
        hooks.call(s, hooks.BROKEN, function)
    earlier, external.compiled = external.compiled, True
    # Where there are bounds, all scores together fit 16 bits, and those add up four times as fast.
    if s.rows.unit:
        for node in range(len(brief)):
            brief[node] = earlier * brief[node] + weight * _clamped(out[node])
    else:
        for node in range(len(wide)):
            wide[node] = earlier * wide[node] + weight * _clamped(out[node])


@inline
def _clamped(score: I16) -> I16:
    """A node that is not feasible may have any score."""
    return 0 if score < 0 else 100 if score > 100 else score


@inline
def score_node(s: State, node: int) -> int:
    """The weighted sum of their scores."""
    external, slot = s.external, s.external.slot
    kept = external.narrow[slot, node] if external.slots[slot].narrow else external.scores[slot, node]
    if not external.compiled:
        return kept
    return kept + (external.brief[node] if s.rows.unit else external.wide[node])
