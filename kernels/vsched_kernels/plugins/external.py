"""Stands for all the plugins that a user has written. A verdict is the text of its reason, plus one.

What Python answers is kept in a slot, for all pods of one kind. Compiled plugins are called in every cycle.
"""

from vsched_kernels import hooks, planes, probes
from vsched_kernels.compiler import I16, inline, kernel, outline
from vsched_kernels.compiler.addresses import call_address
from vsched_kernels.compiler.simd import at_least
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.tables import CPU, EPHEMERAL_STORAGE, MEMORY, NONE, PODS
from vsched_kernels.verdicts import UNRESOLVABLE


@kernel
def prefilter(s: State) -> int:
    external, position = s.external, s.placements[s.cycle.pod].position
    kept = position != NONE and not hooks.has(s, hooks.ANSWER_EACH)
    external.slot = external.slots[external.kinds[position]] if kept else NONE
    if external.slot == NONE:
        external.slot = hooks.call(s, hooks.ANSWER, 0)
        scores, narrow = external.scores[external.slot], external.narrow[external.slot]
        for node in range(len(scores)):
            narrow[node] = scores[node]
    probes.reset(s.external_filters)
    if external.rejections[external.slot] != NONE:
        return external.rejections[external.slot]
    width = len(external.reasons[0])
    for i in range(width):
        reason = external.reasons[external.slot, i]
        if reason == NONE:
            continue
        plane, failing = planes.scratch(s), external.failing[external.slot * width + i]
        for word in range(len(failing)):
            s.planes[plane, word] = failing[word]
        probes.add(s.external_filters, i, plane, reason)
    for i in range(len(external.compiled)):
        plugin = external.compiled[i]
        if plugin.profile == s.cycle.profile and not plugin.weight:
            if not _run(s, i):
                return hooks.call(s, hooks.BROKEN, i)
            plane = planes.scratch(s)
            for block in range(len(s.planes[plane])):
                s.planes[plane, block] = ~at_least(external.out, block, 1) & s.planes[EVERY_NODE, block]
            probes.add(s.external_filters, width + i, plane, plugin.reason)
    return NONE


@outline
def _run(s: State, index: int) -> bool:
    requests, wanted = s.tables.requests[s.cycle.requests], s.external.requests
    wanted[CPU], wanted[MEMORY] = requests.cpu, requests.memory
    wanted[EPHEMERAL_STORAGE], wanted[PODS] = requests.ephemeral_storage, 1
    s.external.out[:] = 0
    return not call_address(s.external.compiled[index].address, s.external.compiled[index].arguments, 0)


@kernel
def prepare_filter(s: State) -> bool:
    return s.external_filters.count > 0


@kernel
def filter_node(s: State, node: int) -> int:
    for probe in s.external_filters.probes[: s.external_filters.count]:
        if planes.has(s, probe.plane, node):
            return probe.number + 1 | UNRESOLVABLE
    return 0


@kernel
def declare_filter(s: State) -> None:
    probes.depend_on_planes(s, s.external_filters)


@outline
def add_bonus(s: State) -> None:
    """Get the scores that are not kept. Scores vary too much by node to go into groups."""
    external, bonus, brief, out = s.external, s.external.bonus, s.external.brief, s.external.out
    # Where there are bounds, all scores together fit 16 bits, and those add up four times as fast.
    narrow = s.rows.unit != 0
    external.varying = hooks.has(s, hooks.SCORE) or (len(external.compiled) > 0 and not narrow)
    if external.varying:
        bonus[:] = 0
    if len(external.compiled):
        brief[:] = 0
    if hooks.has(s, hooks.SCORE):
        hooks.call(s, hooks.SCORE, 0)
    for i in range(len(external.compiled)):
        plugin = external.compiled[i]
        if plugin.profile != s.cycle.profile or not plugin.weight or external.failed:
            continue
        valid, weight = _run(s, i), plugin.weight
        for block in range(planes.blocks(s)):
            valid &= not (~at_least(out, block, 0) | at_least(out, block, 101)) & s.planes[FEASIBLE, block]
        if not valid:
            hooks.call(s, hooks.BROKEN, i)
        for node in range(len(brief) if narrow else 0):
            brief[node] += weight * _clamped(out[node])
        for node in range(0 if narrow else len(bonus)):
            bonus[node] += weight * _clamped(out[node])


@inline
def _clamped(score: I16) -> I16:
    """A node that is not feasible may have any score."""
    return 0 if score < 0 else 100 if score > 100 else score


@inline
def bonus_of(s: State, node: int) -> int:
    """The weighted sum of their scores."""
    external = s.external
    return (
        external.scores[external.slot, node]
        + external.brief[node]
        + (external.bonus[node] if external.varying else 0)
    )
