"""Single changes that would place a pod. The failures suggest them, and each is tried on the engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vsched.engine.batch import Batch, Status
from vsched.engine.inspection import Turn
from vsched.explanation.causes import Cause
from vsched.explanation.variants import Variants
from vsched.objects.node import Taint
from vsched.plugins.noderesourcesfit import NAME as FIT
from vsched_kernels.columns.tables import NONE, REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY

# Of each kind of change that names a node, a taint or a pod.
_MOST_OF_A_KIND = 3


@dataclass(frozen=True)
class Change:
    """A change, and where the pod would then go."""

    description: str
    node: str
    victims: tuple[str, ...]


class _Trial(NamedTuple):
    description: str
    apply: Callable[[], int]  # changes the engine or not, and returns the pod to schedule


def find_changes(turn: Turn, causes: dict[int, list[Cause]]) -> list[Change]:
    """Those that evict nobody come first. The engine ends as it began, but the turn no longer holds."""
    variants = Variants(turn.catalog, turn.pod)
    sole = {slot: causes[slot][0] for slot in turn.slots if len(causes.get(slot, ())) == 1}
    failed = {cause.plugin for each in causes.values() for cause in each}
    with turn.catalog.lock:
        trials = [
            *_smaller_requests(variants, sole),
            *_looser_rules(turn, variants, sole, failed),
            *_cluster_changes(turn, variants, sole),
        ]
        if turn.rules.gated:
            trials = [_Trial("remove its scheduling gates", partial(variants.reshaped, gated=False))]
        found = [_try(turn, trial) for trial in trials] + [_least_priority(turn, variants)]
    return sorted(filter(None, found), key=lambda change: len(change.victims))


def _try(turn: Turn, trial: _Trial) -> Change | None:
    engine, mark = turn.engine, turn.engine.mark()
    engine.remove_pods(np.array([turn.pod], np.int32))
    pods = np.array([trial.apply()], np.int32)
    engine.add_pods(pods)
    made = Batch(engine, pods).run()
    engine.undo(mark)
    if made.status[0] != Status.Scheduled:
        return None
    victims = tuple(map(turn.catalog.pod_name, made.evictions["victim"].tolist()))
    return Change(trial.description, turn.name(made.node[0]), victims)


def _smaller_requests(variants: Variants, sole: dict[int, Cause]) -> Iterator[_Trial]:
    most: dict[str, int] = {}
    for cause in sole.values():
        match cause.subject:
            case (str(resource), int(free)) if cause.plugin == FIT and resource != "pods":
                most[resource] = max(most.get(resource, 0), free)
    for resource, free in most.items():
        text, amount = _quantity(resource, free)
        wording = f"request at most {text} {resource}" if amount else f"request no {resource}"
        yield _Trial(wording, partial(variants.requesting, resource, amount))


def _quantity(resource: str, most: int) -> tuple[str, int]:
    """An amount no larger than this one as a manifest would write it, and its value."""
    if resource == "cpu":
        return f"{most}m" if most % 1000 else str(most // 1000), most
    if "/" not in resource and most >> 20:
        return f"{most >> 20}Mi", most >> 20 << 20
    return str(most), most


def _looser_rules(
    turn: Turn, variants: Variants, sole: dict[int, Cause], failed: set[str]
) -> Iterator[_Trial]:
    rules, tables = turn.rules, turn.state.tables
    taints = dict.fromkeys(cause.subject for cause in sole.values() if isinstance(cause.subject, Taint))
    for taint in list(taints)[:_MOST_OF_A_KIND]:
        yield _Trial(f"tolerate {taint}", partial(variants.tolerating, taint))
    for key, value in rules.node_selector.items():
        others = {each: rules.node_selector[each] for each in rules.node_selector if each != key}
        yield _Trial(f"drop {key}={value} from its nodeSelector", partial(variants.selecting, others, True))
    if rules.affinity.node_affinity and rules.affinity.node_affinity.required:
        yield _Trial(
            "drop its required node affinity", partial(variants.selecting, rules.node_selector, False)
        )
    if "NodePorts" in failed:
        yield _Trial("drop its host ports", variants.without_ports)
    if "PodTopologySpread" in failed and rules.spread:
        skews: dict[int, int] = {}
        for cause in sole.values():
            match cause.subject:
                case tuple((int(row), int(skew))) if skew != NONE:
                    skews[row] = min(skews.get(row, skew), skew)
        for row, skew in skews.items():
            key = turn.catalog.tags.texts[tables.topologies["key"][tables.constraint["topology"][row]]]
            yield _Trial(f"raise maxSkew on {key} to {skew}", partial(variants.with_max_skew, row, skew))
        yield _Trial("drop its DoNotSchedule spread constraints", variants.without_hard_spread)
    if rules.affinity.pod_affinity and rules.affinity.pod_affinity.required:
        yield _Trial(
            "drop its required pod affinity",
            partial(variants.without_terms, REQUIRED_AFFINITY, affinity_peers=NONE),
        )
    if rules.affinity.pod_anti_affinity and rules.affinity.pod_anti_affinity.required:
        yield _Trial(
            "drop its required pod anti-affinity", partial(variants.without_terms, REQUIRED_ANTI_AFFINITY)
        )


def _cluster_changes(turn: Turn, variants: Variants, sole: dict[int, Cause]) -> Iterator[_Trial]:
    engine, nodes = turn.engine, turn.catalog.nodes

    def uncordon(slot: int) -> int:
        row = nodes.add(*nodes.changed(turn.state.nodes.row[slot], unschedulable=False))
        engine.set_nodes(np.array([row], np.int32))
        return variants.edited()

    def remove(pod: int) -> int:
        engine.remove_pods(np.array([pod], np.int32))
        return variants.edited()

    for slot in [slot for slot, cause in sole.items() if cause.plugin == "NodeUnschedulable"][
        :_MOST_OF_A_KIND
    ]:
        yield _Trial(f"uncordon {turn.name(slot)}", partial(uncordon, slot))
    blockers = [
        each.subject[0] for each in sole.values() if isinstance(each.subject, list) and len(each.subject) == 1
    ]
    for pod in list(dict.fromkeys(blockers))[:_MOST_OF_A_KIND]:
        yield _Trial(f"remove {turn.catalog.pod_name(pod)}", partial(remove, pod))


def _least_priority(turn: Turn, variants: Variants) -> Change | None:
    """More priority only adds to the pods that it may evict, so halving finds the least that does."""
    own = turn.rules.priority
    policy = "" if turn.rules.may_preempt else " and let it preempt"

    def attempt(priority: int) -> Change | None:
        wording = "let it preempt" if priority == own else f"raise its priority to {priority}{policy}"
        return _try(turn, _Trial(wording, partial(variants.reshaped, priority=priority, may_preempt=True)))

    held = np.unique(turn.state.placements["priority"][turn.placed]).tolist()
    # A PriorityClass of a user's own can go no higher.
    levels = [own] + [priority + 1 for priority in held if own <= priority < 1_000_000_000]
    best = None
    while levels:
        middle = len(levels) // 2
        found = attempt(levels[middle])
        best, levels = (found, levels[:middle]) if found else (best, levels[middle + 1 :])
    return best
