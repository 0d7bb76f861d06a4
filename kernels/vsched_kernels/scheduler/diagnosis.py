"""Finds why each node refuses a pod: upstream's Diagnosis, from which a FailedScheduling message is made.

A message describes the final state of the batch. So for most pods the reasons are counted only once, when
the last round is over.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import resource_scores
from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE, Span, rows, span_between
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering, nominees, reasons
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.plugins.registry import DEVICE_FILTER, FIRST_EXTERNAL, RESOURCE_FILTER
from vsched_kernels.podcounts import confinement
from vsched_kernels.preemption import candidates
from vsched_kernels.scheduler import buffers, cleared_nominations, reuse_failures
from vsched_kernels.state import FEASIBLE, NO_NODES, RESOLVABLE, State, callbacks
from vsched_kernels.state.filter_status import (
    ALSO_NAMED_SHIFT,
    FILTER_PHASE,
    FRAMEWORK,
    NARROWED_BY_SHIFT,
    NARROWED_OUT,
    NOT_HELPFUL,
    OUTSIDE_DOMAIN,
    PLUGIN_MASK,
    PLUGIN_SHIFT,
    POST_FILTER_PHASE,
    PRE_FILTER_PHASE,
    PREEMPTION_PHASE,
)


@outline
def find_resolvable(s: State) -> None:
    """Fill RESOLVABLE with the nodes whose first failure preemption might mend, and count each failure.

    Unlike the search for feasible nodes, this runs the filters in the profile's order.
    """
    cycle = s.cycle
    s.diagnosis.phase = FILTER_PHASE
    bitsets.clear(s, RESOLVABLE)
    bitsets.copy(s, FEASIBLE, cycle.nodes)
    nominated = s.placements[cycle.pod].nominated
    if nominated != NONE:
        bitsets.add(s, FEASIBLE, nominated)
    narrowed_out = FRAMEWORK | NARROWED_OUT | cycle.narrowed_by << NARROWED_BY_SHIFT
    left_out = s.nodes.count - bitsets.count(s, FEASIBLE)
    if left_out and nominated != NONE:
        # Upstream names the plugins that have refused the pod so far, and it tries the nominated node first.
        status = filtering.run_all_plugins(s, nominated)
        refused_by = status >> PLUGIN_SHIFT & PLUGIN_MASK
        if status and refused_by < FIRST_EXTERNAL:
            narrowed_out |= refused_by + 1 << ALSO_NAMED_SHIFT
    reasons.count(s, narrowed_out, left_out)
    if cycle.confinement:
        considered = bitsets.count(s, FEASIBLE)
        bitsets.intersect(s, FEASIBLE, confinement.nodes(s, cycle.confinement))
        reasons.count(s, FRAMEWORK | OUTSIDE_DOMAIN, considered - bitsets.count(s, FEASIBLE))
    mark = scratch.mark(s)
    summed_up = NO_NODES
    if s.nodes.nominee_count:
        summed_up, to_ask = nominees.sort_nodes(s, FEASIBLE)
        nominees.remove_refused(s, to_ask, True)
    for plugin in cycle.filters[: cycle.filter_count]:
        filtering.remove_failing(s, plugin, FEASIBLE, True)
        if plugin == RESOURCE_FILTER and summed_up != NO_NODES:
            # These have room but for their nominees, so they are not too small for the pod.
            bitsets.intersect(s, summed_up, FEASIBLE)
            held = nominees.without_room(s, summed_up)
            bitsets.subtract(s, FEASIBLE, held)
            bitsets.add_all(s, RESOLVABLE, held)
    scratch.release(s, mark)
    if callbacks.wanted(s, callbacks.EXTENDER_FILTER):
        callbacks.call(s, callbacks.EXTENDER_DIAGNOSE, 0)


@outline
def record(s: State) -> Span:
    """Count why the cycle's pod fits no node and why preemption does not help. PreFilter must have run.

    Return the counts as a span of `Diagnosis.counts`. Nothing in the cluster changes.
    """
    diagnosis = s.diagnosis
    diagnosis.recording = True
    diagnosis.start = diagnosis.length
    if s.cycle.rejection != NONE:
        diagnosis.phase = PRE_FILTER_PHASE
        reasons.count(s, s.cycle.rejection, 1)
        if preempts_after_rejection(s):
            _record_futile_preemption(s)
    elif not s.external.failed:
        _record_nodes(s)
    diagnosis.recording = False
    return span_between(diagnosis.start, diagnosis.length)


@inline
def _record_nodes(s: State) -> None:
    """Count a filter's error, or else each node's failure and what each PostFilter plugin says."""
    profile = s.profiles.profiles[s.cycle.profile]
    error = filtering.first_error(s)
    if error:
        s.diagnosis.phase = FILTER_PHASE
        reasons.count(s, error, 1)
        return
    resource_scores.prepare(s)
    prepare_post_filters(s)
    find_resolvable(s)
    s.diagnosis.phase = POST_FILTER_PHASE
    for row in rows(profile.post_filters):
        plugin = s.profiles.enabled[row].plugin
        status = plugins.post_filter(plugin, s, False)
        reasons.count(s, status | plugin << PLUGIN_SHIFT, status != 0)
    if profile.preempts and candidates.is_eligible(s):
        candidates.find_best(s)


@inline
def prepare_post_filters(s: State) -> bool:
    """Get the built-in PostFilter plugins ready, and return whether any could change anything."""
    any_work = False
    for row in rows(s.profiles.profiles[s.cycle.profile].post_filters):
        any_work |= plugins.prepare_post_filter(s.profiles.enabled[row].plugin, s)
    return any_work


@inline
def preempts_after_rejection(s: State) -> bool:
    """Return whether DefaultPreemption runs for a pod that PreFilter has rejected.

    Where a release has DynamicResources, that plugin's PostFilter ends the attempt unless its PreFilter ran.
    """
    profile = s.profiles.profiles[s.cycle.profile]
    runs = s.features.reports_preemption_after_prefilter != 0 or s.cycle.rejected_by == DEVICE_FILTER
    return profile.preempts and runs


@outline
def record_filters(s: State) -> Span:
    """Count why the cycle's pod fits no node, as `record` does, but without what preemption says."""
    diagnosis = s.diagnosis
    diagnosis.recording = True
    diagnosis.start = diagnosis.length
    find_resolvable(s)
    diagnosis.recording = False
    return span_between(diagnosis.start, diagnosis.length)


@outline
def _record_futile_preemption(s: State) -> None:
    """Count what preemption says of a pod that PreFilter has rejected, so that every node is unresolvable."""
    bitsets.clear(s, RESOLVABLE)
    if candidates.is_eligible(s):
        s.diagnosis.phase = PREEMPTION_PHASE
        reasons.count(s, FRAMEWORK | NOT_HELPFUL, s.nodes.count)


@kernel
def record_pending_pods(s: State) -> bool:
    """Count the reasons of each pod that is still pending, from the queue's cursor on.

    Return False if a buffer is full. The next call resumes where this one stopped.
    """
    while buffers.can_take_reasons(s):
        position = bits.first_from(s.queue.pending, s.queue.cursor)
        if position == NONE:
            return True
        s.queue.cursor = position + 1
        _record_pending_pod(s, position)
        cleared_nominations.clear_again(s, position)
    return False


@inline
def _record_pending_pod(s: State, position: int) -> None:
    """Count one pod's reasons, unless it has them or its gang fell short. Identical pods share theirs."""
    queued = s.queue.pods[position]
    gang = s.tables.pods[queued.pod].gang
    if queued.diagnosed or (gang != NONE and s.gangs.states[gang].fell_short):
        return
    filtering.begin_cycle(s, queued.pod)
    slot = reuse_failures.lookup(s)
    if slot != NONE and s.failure_cache.lru.hit:
        queued.reasons = s.failure_cache.failures[slot].reasons
        return
    filtering.pre_filter(s)
    queued.reasons = record(s)
    if slot != NONE:
        s.failure_cache.failures[slot].reasons = queued.reasons
