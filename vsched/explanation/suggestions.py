"""Finds single changes that would place a pod. The plugins suggest them, and each is tried on the engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from vsched.engine.batch import Batch, Status
from vsched.engine.engine import Engine
from vsched.explanation.causes import Cause
from vsched.plugins import PLUGINS
from vsched.plugins.helper.cycle_view import CycleView
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_pod, edited_shape
from vsched_kernels.columns.tables import NONE

# A PriorityClass of a user's own can go no higher.
_HIGHEST_USER_PRIORITY = 1_000_000_000


@dataclass(frozen=True)
class Change:
    """A change that was tried, and where the pod would then go."""

    description: str
    node: str
    victims: tuple[str, ...]  # the pods that it would preempt there


def find_changes(engine: Engine, cycle: CycleView, causes: dict[int, list[Cause]]) -> list[Change]:
    """Return the changes that place the cycle's pod, with those that evict the fewest pods first.

    The engine's cluster ends as it began, but its catalog gains rows, and the cycle no longer holds.
    """
    if cycle.rules.gated:
        ungated = partial(edited_shape, cycle, gated=False)
        suggestions = [Suggestion("remove its scheduling gates", Target.RULES, ungated)]
    else:
        suggestions = sorted(_suggestions(cycle, causes), key=lambda each: each.target)
    found = [_try(engine, cycle, suggestion) for suggestion in suggestions]
    found.append(_least_priority(engine, cycle))
    return sorted(filter(None, found), key=lambda change: len(change.victims))


def _suggestions(cycle: CycleView, causes: dict[int, list[Cause]]) -> Iterator[Suggestion]:
    """Yield each plugin's suggestions, and then that of removing a pod which alone is in the way."""
    sole = {slot: causes[slot][0] for slot in cycle.slots if len(causes.get(slot, ())) == 1}
    for plugin in PLUGINS:
        own = {slot: cause.detail for slot, cause in sole.items() if cause.plugin == plugin.NAME}
        yield from plugin.suggest(cycle, own)
    blocking = [each.detail.blocking_pods[0] for each in sole.values() if len(each.detail.blocking_pods) == 1]
    for pod in list(dict.fromkeys(blocking))[:MOST_OF_ONE_SORT]:
        description = f"remove {cycle.catalog.pod_name(pod)}"
        yield Suggestion(description, Target.CLUSTER, partial(edited_pod, cycle), removed_pod=pod)


def _try(engine: Engine, cycle: CycleView, suggestion: Suggestion) -> Change | None:
    """Make a change, schedule the pod, and take both back. Return None if the pod still gets no node."""
    mark = engine.mark()
    engine.remove_pods(np.array([cycle.pod], np.int32))
    if suggestion.new_node != NONE:
        engine.set_nodes(np.array([suggestion.new_node], np.int32))
    if suggestion.removed_pod != NONE:
        engine.remove_pods(np.array([suggestion.removed_pod], np.int32))
    pods = np.array([suggestion.make_pod()], np.int32)
    engine.add_pods(pods)
    decisions = Batch(engine, pods).run()
    engine.undo(mark)
    if decisions.status[0] != Status.Scheduled:
        return None
    victims = tuple(map(cycle.catalog.pod_name, decisions.evictions["victim"].tolist()))
    return Change(suggestion.description, engine.node_name(decisions.node[0]), victims)


def _least_priority(engine: Engine, cycle: CycleView) -> Change | None:
    """Return the change to the lowest priority at which the pod can preempt its way in, or None.

    More priority only adds to the pods that it may evict, so a binary search finds the least that does.
    """
    own = cycle.rules.priority
    policy = "" if cycle.rules.may_preempt else " and let it preempt"
    above = [held + 1 for held in engine.placed_priorities() if own <= held < _HIGHEST_USER_PRIORITY]
    priorities = [own, *above]
    best = None
    while priorities:
        middle = len(priorities) // 2
        priority = priorities[middle]
        description = "let it preempt" if priority == own else f"raise its priority to {priority}{policy}"
        make_pod = partial(edited_shape, cycle, priority=priority, may_preempt=True)
        if found := _try(engine, cycle, Suggestion(description, Target.RULES, make_pod)):
            best = found
            priorities = priorities[:middle]
        else:
            priorities = priorities[middle + 1 :]
    return best
