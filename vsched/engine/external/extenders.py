"""Asks extenders to filter, score and preempt for a pod, and applies their answers."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from vsched.columns.arrays import Ints
from vsched.engine.engine import Engine
from vsched.engine.external.columns import NodeColumns, Object
from vsched.engine.external.errors import CycleError
from vsched.framework.extender import Extender, ExtenderError, Victims
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE

# An extender scores from 0 to 10, and a plugin from 0 to 100.
_SCALE = 10
# An extender's weighted score is capped at this, so that no total overflows.
_LARGEST_SCORE = 2**50

# By the name of each node that a pod could preempt on: the victims, and how many of them violate a budget.
_Candidates = dict[str, tuple[list[int], int]]


class ExtenderRunner:
    """Calls a configuration's extenders. The failure of one that is not ignorable raises CycleError.

    A pod is given as its manifest, and a node as its index in the order of names.
    """

    def __init__(self, engine: Engine, columns: NodeColumns) -> None:
        self._state = engine.state
        self._columns = columns
        # As upstream, the ignorable ones come last.
        self._extenders = sorted(engine.config.extenders, key=lambda each: each.ignorable)
        # These two are about the latest call of `filter`.
        self.reasons: Counter[str] = Counter()  # how many nodes were refused for each reason
        self.resolvable: list[int] = []  # the refused nodes on which preemption might help

    def filter(self, pod: Object, nodes: Ints) -> list[int]:
        """Return the nodes that pass every extender. Each is offered those that passed the one before."""
        index = self._columns.index
        names = self._columns.names[nodes].tolist()
        self.reasons = Counter()
        self.resolvable = []
        for extender in self._interested("filter", pod):
            if not names:
                break
            try:
                answer = extender.filter(pod, names, self._node_manifest)
                if not_offered := set(answer.passed).difference(names):
                    raise ExtenderError(f"it passed the node {min(not_offered)}, which it was not offered")
            except ExtenderError as error:
                _raise_unless_ignorable(extender, error)
                continue
            for name, reason in (answer.failed | answer.unresolvable).items():
                if name in index:
                    self.reasons[reason] += 1
                    if name not in answer.unresolvable:
                        self.resolvable.append(index[name])
            names = answer.passed
        return [index[name] for name in names]

    def prioritize(self, pod: Object, nodes: Ints) -> dict[str, Ints]:
        """Have these nodes scored. Return each extender's weighted scores, with an item for every node."""
        index = self._columns.index
        names = self._columns.names[nodes].tolist()
        weighted: dict[str, Ints] = {}
        for extender in self._interested("prioritize", pod):
            try:
                scores = extender.prioritize(pod, names, self._node_manifest)
            except ExtenderError:
                continue  # as upstream, whether or not it is ignorable
            totals = weighted.setdefault(f"extender {extender.name}", np.zeros(len(index), np.int64))
            for name in scores.keys() & index.keys():
                score = scores[name] * extender.weight * _SCALE
                totals[index[name]] += max(min(score, _LARGEST_SCORE), -_LARGEST_SCORE)
        return weighted

    def preempt(self, pod: Object, nodes: Ints) -> int:
        """Find victims on these nodes, let extenders revise them, and return the best node's slot or NONE.

        That node's victims are left in the state, for the loop to evict.
        """
        candidates = self._find_candidates(nodes)
        for extender in self._interested("preempt", pod):
            if not candidates:
                break
            candidates = self._revise(extender, pod, candidates)
        return self._choose(candidates)

    def _find_candidates(self, nodes: Ints) -> _Candidates:
        """Do a dry run on each node. Victims are listed as upstream does: by priority, and then by age."""
        s = self._state
        candidates = {}
        for node in nodes.tolist():
            violations = entries.find_victims(s, int(self._columns.slots[node]))
            victims = s.preemption.victims[: s.preemption.victim_count].tolist()
            if victims:
                victims.sort(key=lambda pod: (-s.placements["priority"][pod], s.tables.pods["started"][pod]))
                candidates[str(self._columns.names[node])] = victims, violations
        return candidates

    def _revise(self, extender: Extender, pod: Object, candidates: _Candidates) -> _Candidates:
        """Return the candidates that an extender keeps, with the victims that it names."""
        offered = {
            name: Victims(list(map(self._columns.pod_columns.manifest, victims)), violations)
            for name, (victims, violations) in candidates.items()
        }
        try:
            kept = {
                name: (self._pods_by_uid(name, uids), violations)
                for name, (uids, violations) in extender.preempt(pod, offered).items()
            }
            without_victims = [name for name, (victims, _) in kept.items() if not victims]
            if without_victims and not extender.ignorable:
                raise ExtenderError(f"it names no victim on node {min(without_victims)}")
            return {name: entry for name, entry in kept.items() if entry[0]}
        except ExtenderError as error:
            _raise_unless_ignorable(extender, error)
            return candidates

    def _choose(self, candidates: _Candidates) -> int:
        """Have the kernels rank the candidates. Return the best one's slot or NONE, and set its victims."""
        s = self._state
        s.preemption.best_node = NONE
        for name, (victims, violations) in candidates.items():
            self._set_victims(victims)
            entries.offer_candidate(s, self._columns.slot_of(name), violations)
        best = s.preemption.best_node
        if best != NONE:
            victims, _ = candidates[self._columns.name_of(best)]
            self._set_victims(victims)
        return best

    def _set_victims(self, victims: list[int]) -> None:
        self._state.preemption.victims[: len(victims)] = victims
        self._state.preemption.victim_count = len(victims)

    def _pods_by_uid(self, node: str, uids: list[str]) -> list[int]:
        """Return the pods with these UIDs, once each. Raises ExtenderError if one is not on the node."""
        s, columns = self._state, self._columns
        if node not in columns.index:
            raise ExtenderError(f"it names the node {node}, which does not exist")
        on_node = {}
        pod = s.nodes.first_pod[columns.slot_of(node)]
        while pod != NONE:
            on_node[columns.pod_columns.uid(pod)] = int(pod)
            pod = s.placements["next"][pod]
        for uid in uids:
            if uid not in on_node:
                raise ExtenderError(f"it names the pod {uid}, which is not on node {node}")
        return [on_node[uid] for uid in dict.fromkeys(uids)]

    def _interested(self, verb: str, pod: Object) -> Iterator[Extender]:
        return (each for each in self._extenders if verb in each.verbs and each.is_interested(pod))

    def _node_manifest(self, name: str) -> Object:
        return self._columns.manifest(self._columns.index[name])


def _raise_unless_ignorable(extender: Extender, error: ExtenderError) -> None:
    if not extender.ignorable:
        raise CycleError(f"extender {extender.name}: {error}")
