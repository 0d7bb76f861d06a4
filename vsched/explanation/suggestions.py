"""Finds single changes that would place a pod. The plugins suggest them, and each is tried on the engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.devices.replacements import ReplacementClaims
from vsched.engine.batch import Batch, Decisions, Status
from vsched.engine.engine import Engine
from vsched.engine.workloads import pod_origins
from vsched.explanation.causes import Cause
from vsched.objects.policies import PriorityClass, ResourceQuota
from vsched.plugins import PLUGINS
from vsched.plugins.helper.cycle_view import CycleView, Detail
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_pod, edited_shape
from vsched_kernels.columns.tables import LARGEST, NONE

# A PriorityClass of a user's own can go no higher.
_HIGHEST_USER_PRIORITY = 1_000_000_000
# The fields of `Tables.pods` that a suggestion can edit.
_EDITED_FIELDS = "shape", "requests", "containers", "claims"


@dataclass(frozen=True)
class Change:
    """A change that was tried, and where the pod would then go."""

    description: str
    node: str
    victims: tuple[str, ...]  # the pods that it would preempt there
    edit: str | None = None  # how to make the change, if it is one to the pod's spec or to a claim


class ChangeFinder:
    """Tries changes for the pod of a cycle.

    The engine's cluster ends as it began, but its catalog gains rows, and the cycle no longer holds.
    """

    def __init__(self, cluster: Cluster, engine: Engine, cycle: CycleView, edit: str) -> None:
        """`edit` says how to change the pod's spec."""
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._claims = ReplacementClaims(cluster.packer)
        self._engine = engine
        self._cycle = cycle
        # The other members of the pod's gang that have no node. A gang is placed as a whole or not at all.
        gang = cycle.row["gang"]
        others = cluster.pending[(cluster.pending != cycle.pod) & (engine.node_of(cluster.pending) == NONE)]
        self._members = others[(self._catalog.pods.array["gang"][others] == gang) & (gang != NONE)]
        self._edit = f"{edit}, and likewise the members of its gang" if len(self._members) else edit

    def find(self, causes: dict[int, list[Cause]]) -> list[Change]:
        """Return the changes that place the pod, with those that evict the fewest pods first."""
        cycle = self._cycle
        if cycle.rules.gated:
            # Gates are removed from the pod itself, which the API server allows.
            ungated = partial(edited_shape, cycle, gated=False)
            found = [self._try(Suggestion("remove its scheduling gates", Target.CLUSTER, ungated))]
        else:
            suggestions = sorted(self._suggestions(causes), key=lambda each: each.target)
            found = [*map(self._try, suggestions), self._higher_priority()]
        return sorted(filter(None, found), key=lambda change: len(change.victims))

    def _suggestions(self, causes: dict[int, list[Cause]]) -> Iterator[Suggestion]:
        """Yield each plugin's suggestions, and then that of removing a pod which alone is in the way."""
        sole: dict[str, dict[int, list[Detail]]] = {plugin.NAME: {} for plugin in PLUGINS}
        blocking: dict[int, None] = {}  # an ordered set
        for slot in self._cycle.slots:
            own = [cause for cause in causes.get(slot, ()) if not cause.detail.implied]
            if len({cause.plugin for cause in own}) == 1:
                sole.setdefault(own[0].plugin, {})[slot] = [cause.detail for cause in own]
                if len(pods := {pod for cause in own for pod in cause.detail.blocking_pods}) == 1:
                    blocking[pods.pop()] = None
        for plugin in PLUGINS:
            yield from plugin.suggest(self._cycle, sole[plugin.NAME])
        # A static pod and a DaemonSet's pod come back to the node that they were removed from.
        removable = [pod for pod in blocking if self._owner_kind(pod) not in ("Node", "DaemonSet")]
        for pod in removable[:MOST_OF_ONE_SORT]:
            moves = ", whose replacement goes to another node" if self._owner_kind(pod) else ""
            description = f"remove {self._catalog.pod_name(pod)}{moves}"
            yield Suggestion(description, Target.CLUSTER, partial(edited_pod, self._cycle), removed_pod=pod)

    def _try(self, suggestion: Suggestion) -> Change | None:
        """Make a change, schedule the pod, and take both back. Return None if the change does not help."""
        engine = self._engine
        mark = engine.mark()
        try:
            engine.remove_pods(np.append(self._members, self._cycle.pod).astype(np.int32))
            if suggestion.new_node != NONE:
                engine.set_nodes(np.array([suggestion.new_node], np.int32))
            if suggestion.removed_pod != NONE and not self._remove(suggestion.removed_pod):
                return None
            pod = suggestion.make_pod()
            decisions = self._schedule([pod, *self._members_edited_like(pod)])
        finally:
            engine.undo(mark)
        position = int(np.flatnonzero(decisions.pods == pod)[0])
        victims = np.ascontiguousarray(decisions.evictions["victim"])
        if decisions.status[position] != Status.Scheduled or not self._may_evict(victims):
            return None
        return Change(
            suggestion.description,
            engine.node_name(decisions.node[position]),
            tuple(map(self._catalog.pod_name, victims.tolist())),
            None if suggestion.target is Target.CLUSTER else suggestion.edit or self._edit,
        )

    def _schedule(self, pods: list[int]) -> Decisions:
        """Schedule pods that are new to the engine."""
        rows = np.array(pods, np.int32)
        self._engine.add_pods(rows)
        return Batch(self._engine, rows).run()

    def _remove(self, pod: int) -> bool:
        """Take a pod off its node. Return False if a controller replaces it and that finds no free room.

        The replacement goes first, since on a cluster it may win the race for the room.
        """
        self._engine.remove_pods(np.array([pod], np.int32))
        if self._owner_kind(pod) is None or self._catalog.pods.array["terminating"][pod]:
            return True
        claims = self._claims.pack(pod)
        new = self._catalog.copy_pod(pod, node=NONE, nominated=NONE, started=LARGEST, claims=claims)
        decisions = self._schedule([new])
        return bool(decisions.status[0] == Status.Scheduled) and not len(decisions.evictions)

    def _members_edited_like(self, edited: int) -> list[int]:
        """Add a copy of each other member of the gang, with the pod's edit if it had that part in common."""
        catalog = self._catalog
        old, new = catalog.pods.array[[self._cycle.pod, edited]]
        copies = []
        for member, row in zip(self._members.tolist(), catalog.pods.array[self._members], strict=True):
            fields = {field: int(new[field]) for field in _EDITED_FIELDS if row[field] == old[field]}
            copies.append(catalog.copy_pod(member, None, nominated=NONE, **fields))
        return copies

    def _owner_kind(self, pod: int) -> str | None:
        return self._catalog.eviction_infos.values[self._catalog.pod_eviction_infos[pod]].kind

    def _may_evict(self, victims: Ids) -> bool:
        """Return False if a victim is a static pod, which goes on running, or of the pod's own workload."""
        if not len(victims):
            return True
        own, *theirs = pod_origins(self._catalog, self._store, np.append(self._cycle.pod, victims))[
            "workload"
        ]
        return (own is None or own not in theirs) and "Node" not in map(self._owner_kind, victims.tolist())

    def _higher_priority(self) -> Change | None:
        """Return the change to the lowest PriorityClass with which the pod preempts its way in, or None."""
        least = self._least_priority()
        if least is None:
            return None
        priority, change = least
        for value, name in self._usable_classes():
            if value >= priority:
                if found := self._try_priority(value):
                    return replace(found, description=f"{found.description}, with the PriorityClass {name}")
                break
        return replace(change, description=f"{change.description}, with a new PriorityClass")

    def _least_priority(self) -> tuple[int, Change] | None:
        """Return the lowest priority at which the pod can preempt its way in, and what it then does.

        More priority only adds to the pods that it may evict, so a binary search finds the least that does.
        """
        rules = self._cycle.rules
        held = self._engine.placed_priorities()
        priorities = [] if rules.may_preempt else [rules.priority]
        priorities += [each + 1 for each in held if rules.priority <= each < _HIGHEST_USER_PRIORITY]
        best = None
        while priorities:
            middle = len(priorities) // 2
            if found := self._try_priority(priorities[middle]):
                best = priorities[middle], found
                priorities = priorities[:middle]
            else:
                priorities = priorities[middle + 1 :]
        # Without a victim, what helped was the trial's order of the pods, and not preemption.
        return best if best and best[1].victims else None

    def _try_priority(self, priority: int) -> Change | None:
        rules = self._cycle.rules
        policy = "" if rules.may_preempt else " and let it preempt"
        description = f"raise its priority to {priority}{policy}"
        if priority == rules.priority:
            description = f"let it preempt at priority {priority}"
        make_pod = partial(edited_shape, self._cycle, priority=priority, may_preempt=True)
        return self._try(Suggestion(description, Target.RULES, make_pod))

    def _usable_classes(self) -> list[tuple[int, str]]:
        """Return the value and name of each class that preempts, the lowest first.

        The system's classes are left out, and those that a quota of the pod's namespace rations.
        """
        rationed = {
            name
            for (namespace, _), quota in self._store[ResourceQuota].items()
            if namespace == self._catalog.pod_namespaces[self._cycle.pod] and quota.spec.scope_selector
            for scope in quota.spec.scope_selector.match_expressions or ()
            if scope.operator == "In"
            for name in scope.values or ()
        }
        return sorted(
            (each.value, name)
            for (_, name), each in self._store[PriorityClass].items()
            if each.value <= _HIGHEST_USER_PRIORITY
            and each.preemption_policy != "Never"
            and name not in rationed
        )
