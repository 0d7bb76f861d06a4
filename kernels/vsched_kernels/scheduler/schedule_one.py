"""The scheduling cycle of one pod: PreFilter, Filter and Score, and PostFilter if no node is feasible."""

from vsched_kernels import plugins, queue
from vsched_kernels.bounds import request_cache, resource_scores
from vsched_kernels.cluster import pods
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering, nominees, sampling, scoring
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.podcounts import confinement
from vsched_kernels.preemption import candidates, eviction
from vsched_kernels.scheduler import buffers, cleared_nominations, diagnosis, reuse_failures
from vsched_kernels.state import FEASIBLE, State, callbacks

# Stands in place of a node: the nodes are yet to be filtered and scored.
_SEARCH = -2


@kernel
def find_node(s: State, pod: int) -> tuple[int, bool]:
    """Run a pod's cycle. Return its node or NONE, and whether that node was chosen by its score.

    A pod that fits its nominated node, or that preempts, takes that node without any scoring.
    """
    filtering.begin_cycle(s, pod)
    if s.failure_cache.saved and not _needs_reasons_now(s) and reuse_failures.is_known_to_fail(s):
        return NONE, False
    node = s.placements[pod].nominated
    if not _pre_filter(s):
        node = _post_filter(s)
    elif node == NONE or not _fits(s, node):
        node = _SEARCH
    while node == _SEARCH:
        if filtering.first_error(s):
            cleared_nominations.clear(s, pod)
            node = NONE
            break
        find_feasible(s)
        if bitsets.is_empty(s, FEASIBLE) or s.external.failed:
            node = _post_filter(s)
            continue
        node = scoring.select_node(s)
        if node != NONE:
            return node, True
    if node == NONE:
        handle_failure(s)
    return node, False


@inline
def _pre_filter(s: State) -> bool:
    """Get the filters and the resource scores ready. Return False if the cycle ends at PreFilter."""
    if not filtering.pre_filter(s):
        return False
    resource_scores.prepare(s)
    return True


@outline
def _restart(s: State) -> bool:
    """Begin the pod's cycle anew, since the cluster has changed. Return False if it ends at PreFilter."""
    filtering.begin_cycle(s, s.cycle.pod)
    return _pre_filter(s)


@outline
def handle_failure(s: State) -> None:
    """Decide when to retry the cycle's pod, which got no node. Count its reasons if they cannot wait."""
    answers_vary = callbacks.wanted(s, callbacks.ANSWERS_VARY)
    if _needs_reasons_now(s):
        queued = s.queue.pods[s.placements[s.cycle.pod].position]
        queued.reasons = diagnosis.record(s)
        queued.diagnosed = answers_vary
    if answers_vary:
        queue.retry_every_round(s)
    # Only other input could change a rejection at PreFilter, so such a pod has nothing to wait for.
    elif s.cycle.rejection == NONE:
        reuse_failures.save(s)


@kernel
def _needs_reasons_now(s: State) -> bool:
    """Return whether the final state of the batch could not tell why the cycle's pod failed.

    That is so if Python's answers vary, and for the first member to fail in a trial, which may be undone.
    """
    first_in_trial = s.gangs.on_trial != NONE and s.gangs.wants_reasons != 0
    return first_in_trial or callbacks.wanted(s, callbacks.ANSWERS_VARY)


@outline
def _fits(s: State, node: int) -> bool:
    """Return whether one node passes every filter and every extender."""
    is_in_domain = bitsets.has(s, confinement.nodes(s, s.cycle.confinement), node)
    if not is_in_domain or filtering.run_all_plugins(s, node):
        return False
    if not callbacks.wanted(s, callbacks.EXTENDER_FILTER):
        return True
    bitsets.clear(s, FEASIBLE)
    bitsets.add(s, FEASIBLE, node)
    callbacks.call(s, callbacks.EXTENDER_FILTER, 0)
    return bitsets.has(s, FEASIBLE, node)


@kernel
def find_feasible(s: State) -> None:
    """Fill FEASIBLE with the nodes to score: those that pass every filter, sampling and every extender."""
    cycle = s.cycle
    # The request cache has the resource filter's answer already. Without reasons, order does not matter.
    from_cache = not classes.is_pointless(s)
    bitsets.copy(s, FEASIBLE, request_cache.load(s) if from_cache else cycle.nodes)
    if cycle.confinement:
        bitsets.intersect(s, FEASIBLE, confinement.nodes(s, cycle.confinement))
    if s.queue.is_backfill:
        bitsets.subtract_bitset(s, FEASIBLE, s.queue.avoided)
    for i in range(cycle.filter_count):
        if not from_cache or cycle.filters[i] != RESOURCE_FILTER:
            filtering.remove_failing(s, cycle.filters[i], FEASIBLE, False)
    if s.nodes.nominee_count:
        nominees.remove_failing(s)
    if s.sampling.enabled and s.nodes.count:
        sampling.sample(s)
    if callbacks.wanted(s, callbacks.EXTENDER_FILTER):
        callbacks.call(s, callbacks.EXTENDER_FILTER, 0)


@outline
def _post_filter(s: State) -> int:
    """Run PostFilter: the built-in plugins and DefaultPreemption, with external ones before and after that.

    Return the node that room has been made on, or NONE, or _SEARCH to filter and score again.
    """
    # A trial that falls short takes back what was freed, so a member cannot wait for the next round.
    if _run_post_filters(s) and s.gangs.on_trial != NONE:
        return _SEARCH if _restart(s) else NONE
    node = _ask_external_post_filters(s, callbacks.BEFORE_PREEMPTION)
    if node == NONE:
        node = _preempt(s)
        was_nominated = not queue.is_pending(s, s.placements[s.cycle.pod].position)
        if node != NONE or was_nominated:
            return node
        node = _ask_external_post_filters(s, callbacks.AFTER_PREEMPTION)
    # An external plugin only suggests a node, which must still pass.
    return node if node != NONE and _restart(s) and _fits(s, node) else NONE


@inline
def _run_post_filters(s: State) -> bool:
    """Run the built-in PostFilter plugins but DefaultPreemption, and return whether they freed anything.

    In an engine that nominates they free nothing. The client does, once the pod's message has told it what.
    """
    if s.cycle.rejection != NONE or s.external.failed or s.preemption.nominate:
        return False
    if not diagnosis.prepare_post_filters(s):
        return False
    progress = s.queue.progress
    diagnosis.find_resolvable(s)
    for row in rows(s.profiles.profiles[s.cycle.profile].post_filters):
        plugins.post_filter(s.profiles.enabled[row].plugin, s, True)
    return s.queue.progress != progress


@inline
def _ask_external_post_filters(s: State, which: int) -> int:
    """Return the node that external PostFilter plugins suggest, or NONE."""
    if s.external.failed or not callbacks.wanted(s, callbacks.POST_FILTER):
        return NONE
    return callbacks.call(s, callbacks.POST_FILTER, which)


@kernel
def _preempt(s: State) -> int:
    """Evict victims for the cycle's pod, and return as `_post_filter` does.

    If the victims take time to leave, the pod is nominated and leaves the queue, and the result is NONE.
    If no node will do, the pod loses any nomination that it had, unless a dry run ended in an error.
    """
    pod = s.cycle.pod
    if not s.profiles.profiles[s.cycle.profile].preempts or s.external.failed:
        return NONE
    if s.cycle.confinement & 1 or s.queue.is_backfill:
        return NONE
    if s.cycle.rejection != NONE:
        # If preemption runs even so, it finds no node, and so takes the nomination.
        if diagnosis.preempts_after_rejection(s) and s.tables.shapes[s.cycle.shape].may_preempt:
            cleared_nominations.clear(s, pod)
        return NONE
    # With no pod below it anywhere, and no nomination to lose, the search could change nothing.
    if s.placements[pod].nominated == NONE and s.cycle.priority <= s.nodes.lowest_priority_ever:
        return NONE
    diagnosis.find_resolvable(s)
    if not candidates.is_eligible(s):
        return NONE
    node = candidates.find_best(s)
    if node == NONE and s.placements[pod].nominated != NONE and candidates.meets_error(s):
        return NONE
    if node != NONE and callbacks.wanted(s, callbacks.EXTENDER_PREEMPT):
        node = callbacks.call(s, callbacks.EXTENDER_PREEMPT, 0)
    elif node != NONE:
        candidates.list_best_victims(s)
    if node == NONE or s.external.failed:
        cleared_nominations.clear(s, pod)
        return NONE
    # A nominated pod's message has the filters' reasons, which `handle_failure` counts for some pods anyway.
    is_reported = s.preemption.nominate and s.features.reports_preemption_in_progress
    if is_reported and not _needs_reasons_now(s) and buffers.can_take_reasons(s):
        s.queue.pods[s.placements[pod].position].reasons = diagnosis.record_filters(s)
    evictions_before = s.queue.eviction_count
    if eviction.evict_victims(s, node):
        return _confirm_room(s, node, s.queue.eviction_count > evictions_before)
    pods.nominate(s, pod, node)
    queue.leave(s, s.placements[pod].position)
    return NONE


@inline
def _confirm_room(s: State, node: int, evicted_running_pods: bool) -> int:
    """Check that the pod fits the node that its victims have left, and return as `_post_filter` does.

    Upstream's dry run can promise too much, as when it discounts a terminating pod that was never counted.
    """
    if not _restart(s):
        return NONE
    if _fits(s, node):
        return node
    if evicted_running_pods:
        return _SEARCH
    # The victims were all of this batch, and are back in the queue, so searching again could go on for ever.
    if s.tables.pods[s.cycle.pod].claims != NONE:  # it cannot take a node that lacks its devices
        _give_up(s)
        return NONE
    # The pod takes the node as the dry run promised, unless an external plugin might be what refuses it.
    has_compiled_plugin = s.profiles.profiles[s.cycle.profile].has_compiled_plugin
    return NONE if has_compiled_plugin or callbacks.wanted(s, callbacks.ANY) else node


@outline
def _give_up(s: State) -> None:
    """Give the cycle's pod no further attempt, and the reasons that it has now."""
    queued = s.queue.pods[s.placements[s.cycle.pod].position]
    queued.backoff_round = queue.LAST_ROUND
    queued.diagnosed = not _needs_reasons_now(s)
    if queued.diagnosed:
        queued.reasons = diagnosis.record(s)
