"""DefaultPreemption: finds the node where making room costs least, and evicts.

On most nodes only NodeResourcesFit cares which pods leave. What it would cost there depends on the request,
the priority and the node's own pods, so it is kept until one of those changes.
"""

from vsched_kernels import plugins, queue
from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns import lists, lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Id, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.preemption import freeable as vacancies
from vsched_kernels.preemption import victims
from vsched_kernels.state import EVERY_NODE, NOMINATED, RESOLVABLE, State
from vsched_kernels.state import undo_log as trail
from vsched_kernels.state.filter_status import (
    AWAITS_VICTIMS,
    FRAMEWORK,
    INELIGIBLE,
    NEVER_PREEMPTS,
    NO_VICTIMS,
    NOT_HELPFUL,
    PREEMPTION,
)
from vsched_kernels.state.plugins import Outcome

# Items of `Preemption.scratch`.
_BEST, _TRIAL = range(2)


@kernel
def eligible(s: State) -> bool:
    s.queue.phase = INELIGIBLE
    if not s.tables.shapes[s.cycle.shape].may_preempt:
        filtering.count_reason(s, FRAMEWORK | NEVER_PREEMPTS, 1)
        return False
    node = s.placements[s.cycle.pod].nominated
    pod = s.nodes.first_pod[node] if node != NONE and planes.has(s, RESOLVABLE, node) else NONE
    while pod != NONE:
        if s.placements[pod].preempted and s.placements[pod].priority < s.cycle.priority:
            filtering.count_reason(s, FRAMEWORK | AWAITS_VICTIMS, 1)
            return False
        pod = s.placements[pod].next
    return True


@outline
def find_node(s: State) -> int:
    """The best of the RESOLVABLE nodes, or NONE."""
    s.queue.phase, s.best.node = PREEMPTION, NONE
    s.preemption.clock += 1
    resolvable = planes.count(s, RESOLVABLE)
    nodes = planes.below(s, s.nodes.lowest_priority, s.cycle.priority)
    planes.keep(s, nodes, RESOLVABLE)
    filtering.count_reason(s, FRAMEWORK | NOT_HELPFUL, s.nodes.count - resolvable)
    filtering.count_reason(s, FRAMEWORK | NO_VICTIMS, resolvable - planes.count(s, nodes))
    if planes.first(s, nodes) == NONE:
        return NONE
    profile = s.profiles.profiles[s.cycle.profile]
    wanted = max(resolvable * profile.candidate_percentage // 100, profile.candidate_count)
    if wanted < resolvable:
        _weigh_first(s, nodes, wanted)
        return s.best.node
    reasons, shortlist = s.queue.reason_count, planes.scratch(s)
    planes.copy(s, shortlist, nodes)
    _weigh_all(s, shortlist)
    if s.external.changing and s.best.node != NONE and not _holds_up(s):
        s.queue.reason_count, s.best.node = reasons, NONE
        _weigh_each(s, nodes)
    return s.best.node


@kernel
def _weigh_all(s: State, nodes: int) -> None:
    involved = planes.scratch(s)
    planes.copy(s, involved, EVERY_NODE if s.plain else NOMINATED)
    for i in range(s.cycle.filter_count):
        plugins.involve(s.cycle.filters[i], s, involved)
    planes.keep(s, involved, nodes)
    planes.drop(s, nodes, involved)
    if planes.first(s, nodes) != NONE:
        _weigh_by_fit(s, nodes)
    _weigh_each(s, involved)


@outline
def _weigh_each(s: State, nodes: int) -> None:
    node = planes.first(s, nodes)
    while node != NONE and not s.external.failed:
        if _could_win(s, node):
            _weigh(s, node, True)
        node = planes.after(s, nodes, node)


@kernel
def _holds_up(s: State) -> bool:
    """Whether the best node costs what it was taken to, with every filter asked."""
    best, trial = s.preemption.scratch[_BEST], s.preemption.scratch[_TRIAL]
    victims.dry_run(s, s.best.node, False, trial)
    return _cost(trial) == _cost(best)


@inline
def _cost(outcome: Outcome) -> tuple[Id, Id, Id, int, int]:
    return outcome.count, outcome.violations, outcome.top_priority, outcome.priority_sum, outcome.started


@outline
def _weigh(s: State, node: int, even_violating: bool) -> bool:
    """Dry-run a node with every filter, and offer it. Whether it is a candidate."""
    trial = s.preemption.scratch[_TRIAL]
    victims.dry_run(s, node, False, trial)
    if trial.verdict:
        filtering.count_reason(s, trial.verdict, 1)
    elif trial.count and (even_violating or not trial.violations):
        _offer(s, node, trial)
    return trial.count > 0


@kernel
def _weigh_first(s: State, nodes: int, wanted: int) -> None:
    """Weigh nodes in name order until there are enough candidates and one of them violates no budget."""
    clean = violating = 0
    for node in s.nodes.by_name[: s.nodes.count]:
        if planes.has(s, nodes, node) and _weigh(s, node, violating < wanted):
            violating += s.preemption.scratch[_TRIAL].violations > 0
            clean += s.preemption.scratch[_TRIAL].violations == 0
            if clean and clean + violating >= wanted:
                return


@kernel
def _weigh_by_fit(s: State, nodes: int) -> None:
    """Weigh nodes on which evictions could change no verdict but that of NodeResourcesFit."""
    preemption, cycle = s.preemption, s.cycle
    slot = lru.lookup(preemption.cache, (cycle.requests, cycle.priority, cycle.profile, 0), cycle.serial)
    known = preemption.cache.hit
    if not known:
        preemption.kept_since[slot] = preemption.clock
    # A message names each node's first failure, so then the filters run in their own order.
    for i in range(cycle.filter_count):
        if cycle.filters[i] != plugins.FIT:
            filtering.apply(s, cycle.filters[i], nodes, s.queue.recording != 0)
            continue
        vacancies.drop_hopeless(s, nodes, preemption.scratch[_TRIAL])
        if s.queue.recording:
            _drop_unfit(s, slot, nodes)
    outcomes, stale = preemption.outcomes[slot], planes.scratch(s)
    planes.clear(s, stale)
    for block in range(planes.blocks(s)):
        bits = s.planes[nodes, block]
        while bits:
            node = block << 6 | lowest_bit(bits)
            bits &= bits - 1
            if not _is_current(s, slot, node):
                planes.add(s, stale, node)
            elif outcomes[node].count:
                _offer(s, node, outcomes[node])
    node = planes.first(s, stale)
    while node != NONE:
        if _could_win(s, node):
            _refresh(s, slot, node)
            if outcomes[node].count:
                _offer(s, node, outcomes[node])
        node = planes.after(s, stale, node)
    if not known and s.best.node == NONE:
        vacancies.keep_for(s, cycle.priority)


@kernel
def _drop_unfit(s: State, slot: int, nodes: int) -> None:
    node = planes.first(s, nodes)
    while node != NONE:
        if not _is_current(s, slot, node):
            _refresh(s, slot, node)
        if s.preemption.outcomes[slot, node].verdict:
            filtering.fail(s, node, nodes, s.preemption.outcomes[slot, node].verdict, True)
        node = planes.after(s, nodes, node)


@inline
def _is_current(s: State, slot: int, node: int) -> bool:
    made = s.preemption.outcomes[slot, node].clock
    return made > s.preemption.stale_at[node] and made >= s.preemption.kept_since[slot]


@inline
def _refresh(s: State, slot: int, node: int) -> None:
    victims.dry_run(s, node, True, s.preemption.outcomes[slot, node])
    s.preemption.outcomes[slot, node].clock = s.preemption.clock


@kernel
def _could_win(s: State, node: int) -> bool:
    """Whether the node would win if its least important pod were the only victim."""
    if s.best.node == NONE or s.plain:
        return True
    if s.nodes.unsorted[node]:
        victims.sort_pods(s, node)
    pod, hope = s.nodes.first_pod[node], s.preemption.scratch[_TRIAL]
    hope.violations, hope.count, hope.top_priority = 0, 1, s.placements[pod].priority
    hope.priority_sum, hope.started = hope.top_priority + victims.PRIORITY_OFFSET, s.tables.pods[pod].started
    return _beats(s, node, hope)


@inline
def _beats(s: State, node: int, outcome: Outcome) -> bool:
    best = s.preemption.scratch[_BEST]
    if outcome.violations != best.violations:
        return outcome.violations < best.violations
    if outcome.top_priority != best.top_priority:
        return outcome.top_priority < best.top_priority
    if outcome.priority_sum != best.priority_sum:
        return outcome.priority_sum < best.priority_sum
    if outcome.count != best.count:
        return outcome.count < best.count
    if outcome.started != best.started:
        return outcome.started > best.started
    return s.nodes.rank[node] < s.nodes.rank[s.best.node]


@inline
def _offer(s: State, node: int, outcome: Outcome) -> None:
    if s.best.node == NONE or _beats(s, node, outcome):
        s.best.node, s.preemption.scratch[_BEST] = node, outcome


@kernel
def find_victims(s: State, node: int) -> int:
    """Leave a node's victims in `Preemption.victims`. Returns how many of them violate a budget."""
    victims.dry_run(s, node, False, s.preemption.scratch[_TRIAL])
    return s.preemption.scratch[_TRIAL].violations


@kernel
def offer_victims(s: State, node: int, violations: int) -> None:
    """Weigh a node with the victims that an extender has left in `Preemption.victims`."""
    trial, count = s.preemption.scratch[_TRIAL], s.preemption.victim_count
    trial.count, trial.priority_sum, trial.violations = 0, 0, violations
    for victim in s.preemption.victims[:count]:
        victims.add_victim(s, victim, trial)
    _offer(s, node, trial)


@outline
def evict(s: State, node: int) -> bool:
    """Evict the victims that were found. Whether the room is there now, or only once they have left."""
    preemption, vacated = s.preemption, True
    for victim in preemption.victims[: preemption.victim_count]:
        placement = s.placements[victim]
        if placement.position != NONE:
            changes.remove(s, victim)
            queue.rejoin(s, placement.position)
            continue
        eviction = s.queue.evictions[s.queue.eviction_count]
        eviction.preemptor, eviction.victim = s.cycle.pod, victim
        s.queue.eviction_count += 1
        if not (preemption.nominate and placement.terminating):
            _spend_budgets(s, victim)
        if not preemption.nominate:
            changes.remove(s, victim)
            continue
        vacated = False
        if not placement.terminating:
            changes.mark(s, victim, True, True)
    for victim in preemption.victims[: preemption.victim_count]:
        queue.shake_gang(s, victim)
    nominee = s.nodes.first_nominee[node]
    while nominee != NONE:
        following = s.placements[nominee].next_nominee
        if s.placements[nominee].priority < s.cycle.priority:
            changes.nominate(s, nominee, NONE)
        nominee = following
    return vacated


@kernel
def _spend_budgets(s: State, victim: int) -> None:
    preemption, matches, budgets, entries = (
        s.preemption,
        s.counters.matches,
        s.counters.budgets,
        s.counters.entries,
    )
    for match in lists.items(matches, s.tables.pods[victim].labels):
        counter = matches.values[match]
        for item in lists.items(budgets, counter):
            budget = budgets.values[item]
            if preemption.allowed[budget] <= 0:
                continue
            preemption.allowed[budget] -= 1
            trail.note(s, trail.BUDGET_SPENT, budget, 0)
            if preemption.allowed[budget] < s.nodes.most_pods:
                for at in lists.items(entries, counter):
                    preemption.stale_at[entries.values[at] >> counters.NODE_SHIFT] = preemption.clock
