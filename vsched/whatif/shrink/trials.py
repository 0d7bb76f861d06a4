"""Ways to learn whether a node can go that cost far less than a drain of a whole set."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from vsched.controlplane.eviction import Readiness
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.simulator import concat_ids


def can_go(effects: DrainEffects) -> bool:
    """Tell whether a drain leaves its nodes with no pod that has to run on."""
    return effects.passes and not effects.returned


class ShrinkSimulation(DrainSimulation):
    """A simulation that answers for one node at a time."""

    def can_never_go(self, name: str) -> bool:
        """Tell whether every drain that includes a node fails, wherever the scheduler puts the pods.

        That is so if nothing replaces one of its pods, or if a budget refuses one even in the best case:
        every pod is replaced, and so are all that are still starting, which makes them healthy.
        """
        effects = self._sort_pods([name], explained=False)
        if len(effects.movable) < len(effects.displaced) or any(map(self._is_unwanted, effects.movable)):
            return True
        return self._is_refused(effects.evicted, set()) and self._is_refused(effects.evicted, self._starting)

    def _is_refused(self, pods: list[int], others: set[int]) -> bool:
        """Tell whether a budget refuses one of some pods, if they and others are evicted and all replaced."""
        evicted = others.union(pods)
        conflicts = self.budgets.conflicts(sorted(evicted), evicted)
        return not set(pods).isdisjoint(pod for each in conflicts for pod in each.refused)

    @cached_property
    def _starting(self) -> set[int]:
        """The pods on the prepared nodes that are still starting."""
        return {pod for pod, traits in self.records.traits.items() if traits.readiness is Readiness.STARTING}

    def drain_after(self, removed: list[str], names: list[str], in_a_row: bool) -> Iterator[DrainEffects]:
        """Drain a set of nodes, and then yield the effects of draining each of some others.

        With `in_a_row`, a node that can go stays drained for those after it. Budgets, quotas and Jobs are
        as before the set was drained, so this only suggests which nodes can go with it.
        """
        engine = self.simulator.engine
        with self.disrupt(removed, explained=False) as effects:
            arrived = defaultdict(list)  # by slot: the pods that have moved there, and may have left again
            for pod, slot in effects.rescheduling.placed.items():
                arrived[slot].append(pod)
            for name in names:
                slot = self._slots[name]
                pods = sorted({*self.pods_on([slot]), *arrived[slot]})
                hosts = engine.node_of(pods).tolist()
                pods = [pod for pod, host in zip(pods, hosts, strict=True) if host == slot]
                further = self._sort_pods([name], explained=False, pods=pods)
                self._retaint(slot, self._disrupted_rows[slot])
                start = engine.mark()
                self._play([name], further)
                if in_a_row and can_go(further):
                    self._still_disrupted.append(slot)
                    for pod, host in further.rescheduling.placed.items():
                        arrived[host].append(pod)
                else:
                    engine.undo(start)
                    self._retaint(slot, self._node_rows[slot])
                yield further

    def _retaint(self, slot: int, row: int) -> None:
        self.simulator.engine.retaint(concat_ids([slot]), concat_ids([row]))
