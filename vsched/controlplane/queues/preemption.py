"""Finds the jobs whose answer Kueue's preemption could change.

It asks only who may evict whom, and not whether that would free enough.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from vsched.controlplane.queues.backlog import COULD_CHANGE, Backlog, Notes
from vsched.controlplane.queues.hierarchy import Queue, Quota
from vsched.controlplane.queues.outcomes import Outcome
from vsched.objects.jobs import BatchJob

# A job's priority, and then its age. Of two jobs, the one with the lower standing is evicted first.
Standing = tuple[float, float]

_NOTE = f"Kueue's preemption, {COULD_CHANGE}"
_ABOVE_ALL = math.inf, math.inf


def preemption_notes(backlog: Backlog) -> Notes:
    """Note the jobs that may preempt, those that they may evict, and later ones that need the same quota."""
    if not any(map(preemption_policies, backlog.hierarchy.queues.values())):
        return {}
    candidates = _Candidates(backlog)
    preemptors: Notes = {}
    first: dict[tuple[Quota, bool, str], int] = {}  # the first preemptor for a quota, by policy
    for outcome, positions in backlog.decided.items():
        for quota in _wanted(outcome):
            for is_reclaim, policy in preemption_policies(outcome.queue):
                lowest = candidates.lowest(quota, is_reclaim, policy)
                for position in positions:
                    if lowest >= _reach(backlog.jobs[position], policy):
                        break  # the later ones stand no higher
                    preemptors[position] = f"{_NOTE}: it may evict other jobs"
                    first[quota, is_reclaim, policy] = min(
                        first.get((quota, is_reclaim, policy), position), position
                    )
    notes: Notes = {}
    for outcome, positions, cause in backlog.competitors(preemptors):
        if not outcome.is_stuck:
            notes |= dict.fromkeys(positions, f"{_NOTE}: {backlog.name(cause)} may evict other jobs")
    threats: dict[Quota, list[tuple[Standing, int]]] = defaultdict(list)
    for (quota, is_reclaim, policy), position in first.items():
        for used in candidates.quotas(quota, is_reclaim):
            threats[used].append((_reach(backlog.jobs[position], policy), position))
    worst = {quota: max(found) for quota, found in threats.items()}
    for outcome, positions in (*backlog.running.items(), *backlog.decided.items()):
        found = [worst[quota] for quota in outcome.quotas if quota in worst]
        if found and outcome.flavors is not None:
            reach, cause = max(found)
            victims = [each for each in positions if _standing(backlog.jobs[each]) < reach]
            notes |= dict.fromkeys(victims, f"{_NOTE}: {backlog.name(cause)} may evict it")
    return notes | preemptors


def preemption_policies(queue: Queue) -> list[tuple[bool, str]]:
    """Return a queue's policies for preempting, each with whether it is for the jobs of other queues."""
    given = (False, queue.preemption.within_cluster_queue), (True, queue.preemption.reclaim_within_cohort)
    return [(is_reclaim, policy) for is_reclaim, policy in given if policy and policy != "Never"]


def _wanted(outcome: Outcome) -> list[Quota]:
    """Return the quotas that jobs would preempt for. An admitted one may prefer that to a later flavor."""
    if outcome.flavors is None:
        return [] if outcome.is_stuck else outcome.claims
    fungibility = outcome.queue.fungibility
    if not outcome.queue.preempts_before_next_flavor:
        return []
    wanted = []
    for used in outcome.quotas:
        others = [quota for quota in outcome.queue.quotas.values() if quota.resource == used.resource]
        wanted += [
            quota
            for quota in others
            if quota.row < used.row or (quota is not used and fungibility.preference)
        ]
    return wanted


def _standing(job: BatchJob) -> Standing:
    return job.priority, -job.created.timestamp() if job.created else -math.inf


def _reach(job: BatchJob, policy: str) -> Standing:
    """Return the standing below which a job may evict others under a policy."""
    if policy == "Any":
        return math.inf, 0
    return _standing(job) if policy == "LowerOrNewerEqualPriority" else (job.priority, -math.inf)


class _Candidates:
    """Knows the lowest standing among the jobs that could be evicted for each quota."""

    def __init__(self, backlog: Backlog) -> None:
        self._lowest_running: dict[Quota, Standing] = {}
        for outcome, positions in backlog.running.items():
            lowest = min(_standing(backlog.jobs[each]) for each in positions)
            for quota in outcome.quotas:
                self._lowest_running[quota] = min(self._lowest_running.get(quota, lowest), lowest)
        self._borrowers: dict[Quota, list[Quota]] = defaultdict(list)  # by root
        for queue in backlog.hierarchy.queues.values():
            for quota in filter(backlog.borrowing.__contains__, queue.quotas.values()):
                self._borrowers[quota.root].append(quota)
        self._lowest: dict[tuple[Quota, bool], Standing] = {}

    def quotas(self, wanted: Quota, is_reclaim: bool) -> Iterator[Quota]:
        """Yield the quotas whose jobs could make room in one: itself, or other queues' that borrow."""
        if is_reclaim:
            yield from (quota for quota in self._borrowers[wanted.root] if quota is not wanted)
        else:
            yield wanted

    def lowest(self, wanted: Quota, is_reclaim: bool, policy: str) -> Standing:
        """Return the lowest standing of those jobs.

        One that was admitted ahead of a job stands no lower than it, and so counts only under the policy Any.
        """
        if policy == "Any":
            return (-math.inf, 0) if any(self.quotas(wanted, is_reclaim)) else _ABOVE_ALL
        if (wanted, is_reclaim) not in self._lowest:
            standings = (
                self._lowest_running.get(quota, _ABOVE_ALL) for quota in self.quotas(wanted, is_reclaim)
            )
            self._lowest[wanted, is_reclaim] = min(standings, default=_ABOVE_ALL)
        return self._lowest[wanted, is_reclaim]
