"""The pods that are no part of a release: the backlog, and victims of preemption with their replacements."""

from typing import NamedTuple

import numpy as np

from vsched.cluster.admitting import count_existing
from vsched.cluster.cluster import Ids
from vsched.controlplane.quota import Quotas
from vsched.engine.batch import Decisions, Status
from vsched.engine.ordered_ready import left_out
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.pods import PodRecords
from vsched.whatif.drain.replacements import PackedReplacements
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE


class Victims(Rescheduling):
    """Replaces victims as a drain does, but leaves it to the rollout to schedule the replacements."""

    def __init__(self, simulator: Simulator, records: PodRecords, replacements: PackedReplacements) -> None:
        super().__init__(simulator, records, replacements, recreate=False)
        self.records, self.replacements = records, replacements

    @property
    def quotas(self) -> Quotas:
        """The quotas, which the release's own pods draw on too."""
        return self._quotas

    def create(self) -> bool:
        """Add the replacements that can be created now to `unplaced`. Return whether there were any."""
        created = self._create()
        self.unplaced += created
        return bool(created)

    def note_decisions(self, decisions: Decisions) -> None:
        """Take in where a batch has put replacements."""
        if self.unplaced:
            placed = np.isin(decisions.pods, self.unplaced) & (decisions.node != NONE)
            self.placed.update(
                zip(decisions.pods[placed].tolist(), decisions.node[placed].tolist(), strict=True)
            )
            self.unplaced = [pod for pod in self.unplaced if pod not in self.placed]


def replacing(simulator: Simulator) -> tuple[PodRecords, PackedReplacements]:
    """Return what `Victims` needs of a cluster as it is now."""
    records = PodRecords(simulator.cluster, NodeDisruption.of(False, (), False))
    return records, PackedReplacements(simulator, records)


class Settled(NamedTuple):
    """A cluster once its backlog has been placed."""

    pods: Ids  # those that exist
    is_miscounted: bool = False  # they are not those that count against the quotas
    victims: Victims | None = None


def settle_backlog(simulator: Simulator) -> Settled:
    """Place the cluster's pending pods, and replace their victims."""
    cluster, engine = simulator.cluster, simulator.engine
    pods = concat_ids(cluster.placed, cluster.pending)
    if not len(cluster.pending):
        return Settled(pods)
    decisions = simulator.schedule_backlog()
    absent = [decisions.pods[decisions.status == Status.Rejected], left_out(decisions)]
    victims = None
    if len(decisions.evictions):
        victims = Victims(simulator, *replacing(simulator))
        victims.replace_victims(decisions)
        victims.run()
        evicted = concat_ids(*(each.evictions["victim"] for each in (decisions, *victims.batches)))
        absent.append(np.setdiff1d(evicted, [*victims.placed, *victims.unplaced]))
    for made in cluster.made_in_order.values():  # none is created behind one without a node
        is_unplaced = engine.node_of(made) == NONE
        absent.append(made[is_unplaced][1:])
    simulator.reset_baseline()
    is_absent = np.isin(pods, concat_ids(*absent))
    return Settled(pods[~is_absent], bool(is_absent.any() or victims), victims)


def recount_quotas(simulator: Simulator, pods: Ids) -> None:
    """Have admission read the store again, and count these pods against its quotas."""
    simulator.cluster.packer.update_policies()
    count_existing(simulator.cluster.packer, pods)
