"""Extenders' part in a pod's cycle: what they are asked, and what their answers do."""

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
_LARGEST_SCORE = 2**50


class Extending:
    """Nodes are indices in the order of names. Methods raise CycleError."""

    def __init__(self, engine: Engine, columns: NodeColumns) -> None:
        self._state, self._columns = engine.state, columns
        self._extenders = sorted(engine.config.extenders, key=lambda each: each.ignorable)
        # Of the last filtering.
        self.reasons: Counter[str] = Counter()
        self.resolvable: list[int] = []

    def filter(self, pod: Object, nodes: Ints) -> list[int]:
        names, index = self._columns.names[nodes].tolist(), self._columns.index
        self.reasons, self.resolvable = Counter(), []
        for extender in self._asked("filter", pod):
            if not names:
                break
            try:
                found = extender.filter(pod, names, self._node)
                if strangers := set(found.passed).difference(names):
                    raise ExtenderError(f"it passed the node {min(strangers)}, which it was not offered")
            except ExtenderError as error:
                self._give_up(extender, error)
                continue
            failed = {
                name: text for name, text in (found.failed | found.unresolvable).items() if name in index
            }
            self.reasons.update(failed.values())
            self.resolvable += [index[name] for name in failed if name not in found.unresolvable]
            names = found.passed
        return [index[name] for name in names]

    def prioritize(self, pod: Object, nodes: Ints) -> dict[str, Ints]:
        """The weighted scores of each extender."""
        names, index = self._columns.names[nodes].tolist(), self._columns.index
        weighted: dict[str, Ints] = {}
        for extender in self._asked("prioritize", pod):
            try:
                scores = extender.prioritize(pod, names, self._node)
            except ExtenderError:
                continue  # as upstream, whether or not it is ignorable
            own = weighted.setdefault(f"extender {extender.name}", np.zeros(len(index), np.int64))
            for name in scores.keys() & index.keys():
                score = scores[name] * extender.weight * _SCALE
                own[index[name]] += max(min(score, _LARGEST_SCORE), -_LARGEST_SCORE)
        return weighted

    def preempt(self, pod: Object, nodes: Ints) -> int:
        """The best of these nodes, as a slot, or NONE. Its victims are left in the state."""
        s, columns = self._state, self._columns
        candidates: dict[str, tuple[list[int], int]] = {}
        for node in nodes.tolist():
            violations = entries.find_victims(s, int(columns.slots[node]))
            if victims := s.preemption.victims[: s.preemption.victim_count].tolist():
                victims.sort(
                    key=lambda each: (-s.placements["priority"][each], s.tables.pods["started"][each])
                )
                candidates[str(columns.names[node])] = victims, violations
        for extender in self._asked("preempt", pod):
            if not candidates:
                break
            offered = {
                name: Victims(list(map(columns.pod_columns.manifest, victims)), violations)
                for name, (victims, violations) in candidates.items()
            }
            try:
                kept = extender.preempt(pod, offered)
                candidates = {
                    name: (self._pods(name, uids), count) for name, (uids, count) in kept.items() if uids
                }
            except ExtenderError as error:
                self._give_up(extender, error)
        s.preemption.best_node = NONE
        for name, (victims, violations) in candidates.items():
            self._leave(victims)
            entries.offer_candidate(s, int(columns.slots[columns.index[name]]), violations)
        if s.preemption.best_node != NONE:
            self._leave(candidates[str(columns.names[s.nodes.rank[s.preemption.best_node]])][0])
        return s.preemption.best_node

    def _leave(self, victims: list[int]) -> None:
        self._state.preemption.victims[: len(victims)], self._state.preemption.victim_count = (
            victims,
            len(victims),
        )

    def _pods(self, name: str, uids: list[str]) -> list[int]:
        s, columns, held = self._state, self._columns, {}
        pod = s.nodes.first_pod[columns.slots[columns.index[name]]] if name in columns.index else NONE
        while pod != NONE:
            held[columns.pod_columns.uid(pod)] = int(pod)
            pod = s.placements["next"][pod]
        if unknown := [uid for uid in uids if uid not in held]:
            raise ExtenderError(f"it names the pod {unknown[0]}, which is not on node {name}")
        return [held[uid] for uid in dict.fromkeys(uids)]

    def _asked(self, verb: str, pod: Object) -> Iterator[Extender]:
        return (each for each in self._extenders if verb in each.verbs and each.is_interested(pod))

    def _node(self, name: str) -> Object:
        return self._columns.manifest(self._columns.index[name])

    def _give_up(self, extender: Extender, error: ExtenderError) -> None:
        if not extender.ignorable:
            raise CycleError(f"extender {extender.name}: {error}")
