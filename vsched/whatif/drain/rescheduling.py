"""Plays the controllers and the scheduler after pods are evicted, until nothing moves any more.

A replacement may preempt other pods, whose controllers replace them in turn.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vsched.controlplane import job_failure
from vsched.controlplane.eviction import Readiness
from vsched.controlplane.job_failure import Action
from vsched.controlplane.quota import Charge, Quotas, object_count
from vsched.engine.batch import Decisions, Status
from vsched.objects.store import Key
from vsched.whatif.drain.pods import PodRecords, PodTraits
from vsched.whatif.drain.replacements import PackedReplacements
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE

_UNREADY_ASSUMED = "The replacement of a pod that is not ready is assumed not to become ready either"
_PENDING_OF_FAILED_JOB = "A Job that fails also deletes its pending pods, which the answer leaves out"


class Withheld(NamedTuple):
    """Why a replacement that is wanted is never created."""

    status: Status  # Rejected by admission, or Gated while its StatefulSet waits for another pod
    message: str


class Rescheduling:
    """One sequence of evictions and replacements. A replacement has the row of the pod that it replaces."""

    def __init__(
        self,
        simulator: Simulator,
        records: PodRecords,
        replacements: PackedReplacements,
        recreate: bool,
        after: "Rescheduling | None" = None,
        explained: bool = True,
    ) -> None:
        """Start from the quotas and the Jobs as they were loaded, or as another sequence has left them.

        Without `explained`, the batches have no messages and no claims.
        """
        self._simulator = simulator
        self._engine = simulator.engine
        self._records = records
        self._replacements = replacements
        self._recreate = recreate
        self._explained = explained
        quotas = after._quotas if after else simulator.cluster.packer.admission.quotas
        self._quotas: Quotas = quotas.fork() if quotas.by_namespace else quotas

        # By Job: each evicted pod and what it counts as, in the earlier sequences too.
        self.job_failures: dict[Key, list[tuple[int, Action]]] = dict(after.job_failures) if after else {}
        self.batches: list[Decisions] = []
        self.evicted_from: dict[int, int] = {}  # by pod: the slot of the node that it first had to leave
        self.placed: dict[int, int] = {}  # by pod: the slot of its replacement's node
        self.unplaced: list[int] = []  # the pods whose replacements exist and get no node
        self.withheld: dict[int, Withheld] = {}
        self.lost: dict[int, str] = {}  # by pod: why nothing replaces it
        self.charges: dict[int, Charge] = {}  # by pod: what its replacement uses of the quotas
        self.assumptions: dict[str, list[int]] = defaultdict(list)  # with the pods that each is about
        self._wanted: list[int] = []  # the pods whose replacements have yet to be created

    def replace(self, pods: list[int], hosts: list[int], has_exit_codes: bool = True) -> None:
        """Tell the controllers that these pods, which are off their nodes now, were evicted from those."""
        traits, new_pods = self._records.traits, self._replacements.new_pods
        for pod, host in zip(pods, hosts, strict=True):
            self.evicted_from.setdefault(pod, host)
            self.placed.pop(pod, None)
        owned = pods
        if new := [pod for pod in pods if pod not in new_pods]:
            self._records.read(new)
            if not self._recreate:
                self.lost |= {pod: "no controller" for pod in new if traits[pod].info.kind is None}
                new = [pod for pod in new if pod not in self.lost]
                owned = [pod for pod in pods if pod not in self.lost]
            self._replacements.prepare(new, [self.evicted_from[pod] for pod in new])
        for pod in owned:
            if reason := new_pods[pod].reason:
                self.lost[pod] = reason
        if of_jobs := [pod for pod in owned if traits[pod].job and not new_pods[pod].reason]:
            self._count_job_failures(of_jobs, has_exit_codes)
        self._wanted += [pod for pod in owned if pod not in self.lost]

    def release_quota(self, pods: list[int], objects_remain: bool = False) -> None:
        """Give back what some pods use of the quotas. A pod stuck terminating still counts as an object."""
        if not self._quotas.by_namespace:
            return
        self._records.read(pods)
        for pod in pods:
            charge = self.charges.pop(pod, self._records.traits[pod].charge)
            self._quotas.count(charge, -1)
            if objects_remain:
                self._quotas.count(object_count(charge))

    def release_objects(self, pods: list[int]) -> None:
        """Give back the rest, for pods that `release_quota` has left as objects and that are now gone."""
        for pod in pods if self._quotas.by_namespace else ():
            self._quotas.count(object_count(self._records.traits[pod].charge), -1)

    def run(self) -> None:
        """Create and schedule replacements, and replace their victims, until no more can be created."""
        queue = self._create() + self.unplaced
        while queue:
            decisions = self._simulator.schedule(concat_ids(queue), self._explained)
            self.batches.append(decisions)
            self.unplaced = []
            for pod, node in zip(decisions.pods.tolist(), decisions.node.tolist(), strict=True):
                if node == NONE:
                    self.unplaced.append(pod)
                else:
                    self.placed[pod] = node
            has_victims = len(decisions.evictions) > 0
            if has_victims:
                self.replace_victims(decisions)
            created = self._create()
            queue = self.unplaced + created if created or has_victims else []

    def take_over(self, *earlier: "Rescheduling") -> None:
        """Go on with the replacements that other sequences have left without a node, or not created."""
        for each in earlier:
            self.unplaced += each.unplaced
            self._wanted += each._wanted
            self.charges |= {pod: each.charges[pod] for pod in each.unplaced if pod in each.charges}

    def replace_victims(self, decisions: Decisions) -> None:
        """Tell the controllers of the pods that a batch has preempted."""
        victims = decisions.evictions["victim"]
        node_of = dict(zip(decisions.pods.tolist(), decisions.node.tolist(), strict=True))
        hosts = [node_of[preemptor] for preemptor in decisions.evictions["preemptor"].tolist()]
        self.release_quota(victims.tolist())
        # One that was being deleted has been replaced already.
        is_running = ~self._simulator.catalog.pods.array["terminating"][victims]
        self.replace(victims[is_running].tolist(), np.array(hosts)[is_running].tolist())

    def _create(self) -> list[int]:
        """Create the wanted replacements that admission and their StatefulSets allow now, and return them."""
        if not self._wanted:
            return []
        traits, new_pods = self._records.traits, self._replacements.new_pods
        created = []
        self.withheld = {}
        for pod in self._wanted:
            new = new_pods[pod]
            rejection = new.rejection
            if traits[pod].is_ordered and (awaited := self._awaited(pod)) != NONE:
                name = self._simulator.catalog.pod_names[awaited]
                self.withheld[pod] = Withheld(
                    Status.Gated, f"its StatefulSet makes it only once {name} is ready"
                )
            elif rejection or (new.charge and (rejection := self._quotas.admit(new.charge)[1])):
                self.withheld[pod] = Withheld(Status.Rejected, rejection)
            else:
                self.charges[pod] = new.charge
                created.append(pod)
        self._wanted = list(self.withheld)
        if created:
            self._engine.rewrite_pods(concat_ids(created), self._replacements.rows)
        return created

    def _awaited(self, pod: int) -> int:
        """Return the first pod before this one in its StatefulSet that is not ready, or NONE."""
        earlier = self._records.predecessors(pod)
        if not len(earlier):
            return NONE
        is_off = self._engine.node_of(earlier) == NONE
        is_off |= self._simulator.catalog.pods.array["terminating"][earlier]
        for other, off in zip(earlier.tolist(), is_off.tolist(), strict=True):
            readiness = self._records.traits[other].readiness
            if readiness is Readiness.NOT_READY and other in self.placed:
                self.assumptions[_UNREADY_ASSUMED].append(other)
            is_ready = readiness is Readiness.READY or (
                readiness is Readiness.STARTING and other in self.placed
            )
            if off or not is_ready:
                return int(other)
        return NONE

    def _count_job_failures(self, pods: list[int], has_exit_codes: bool) -> None:
        """Count evicted pods against their Jobs, and end each Job that has then failed."""
        jobs: dict[Key, PodTraits] = {}
        for pod in pods:
            traits = jobs[self._records.traits[pod].owner] = self._records.traits[pod]
            assert traits.job is not None
            earlier = self.job_failures.get(traits.owner, [])
            retried = earlier.count((pod, Action.Count)) if traits.job.spec.backoff_limit_per_index else 0
            failure = job_failure.failure_on_eviction(traits.job, traits.pod, has_exit_codes, retried)
            self.job_failures[traits.owner] = [*earlier, (pod, failure.action)]
            if failure.assumption:
                self.assumptions[failure.assumption].append(pod)
            if reason := job_failure.why_not_retried(traits.job, failure.action):
                self.lost[pod] = reason
        for key, traits in jobs.items():
            assert traits.job is not None
            if reason := job_failure.why_job_fails(
                traits.job, [action for _, action in self.job_failures[key]]
            ):
                self._end_job(traits, reason)

    def _end_job(self, traits: PodTraits, reason: str) -> None:
        """Lose all pods of a Job that has failed, since its controller deletes those that still run."""
        members = self._records.members(traits)
        members = members[~self._simulator.catalog.pods.array["terminating"][members]]
        hosts = dict(zip(members.tolist(), self._engine.node_of(members).tolist(), strict=True))
        running = [pod for pod, host in hosts.items() if host != NONE]
        self._engine.remove_pods(concat_ids(running))
        self.release_quota(running + [pod for pod in self.unplaced if pod in hosts])
        for pod in running:
            self.evicted_from.setdefault(pod, hosts[pod])
            self.placed.pop(pod, None)
        self.lost |= {pod: reason for pod in hosts if pod in self.evicted_from}
        if pending := [pod for pod in hosts if pod not in self.evicted_from]:
            self._records.read(pending)
            self.assumptions[_PENDING_OF_FAILED_JOB] += pending
        self.unplaced = [pod for pod in self.unplaced if pod not in hosts]
        self._wanted = [pod for pod in self._wanted if pod not in hosts]
        self.withheld = {pod: why for pod, why in self.withheld.items() if pod not in hosts}
