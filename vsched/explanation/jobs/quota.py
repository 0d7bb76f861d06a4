"""Finds how much more nominal quota would admit a job, by putting it through the queues again."""

import math
import warnings
from bisect import bisect_left
from collections import Counter, defaultdict

from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.queues import admit
from vsched.controlplane.queues.routing import Router, cohorts_above
from vsched.errors import InputWarning
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.quantity import format_quantity, millis
from vsched.objects.queues import ClusterQueue, FlavorResourceQuota
from vsched.objects.store import Store

# By a flavor and a resource: thousandths to add to the nominal quota.
_Extra = dict[tuple[str, str], int]
_MOST_STEPS = 1 << 20  # into which the search divides a resource's demand


def lacking_quota(cluster: Cluster, job: BatchJob) -> tuple[str, BatchJob] | None:
    """Word the quota that an OverQuota job lacks, and return a copy of the job as that admits it.

    The cluster must be a private copy. Return None if no more quota helps.
    """
    search = _Search(cluster, job)
    extra = search.run()
    if not extra:
        return None
    lacks = [
        f"{format_quantity(resource, amount)} {resource} in flavor {flavor}"
        for (flavor, resource), amount in extra.items()
    ]
    text = f"raise the nominalQuota of ClusterQueue {search.queue_name} by {' and '.join(lacks)}"
    *ahead, own = search.decide(extra)
    if count := sum(each.admission is Admission.ADMITTED for each in ahead):
        text += f", which first admits {count:,} job{'s' * (count != 1)} ahead of it"
    return text, own


class _Search:
    """Tries a job with more quota. Admitted jobs keep theirs, and those that wait ahead of it go first."""

    def __init__(self, cluster: Cluster, job: BatchJob) -> None:
        self._store = store = cluster.packer.store
        self._requests_of = Templates(cluster.packer.admission).requests
        router = Router(store)
        self.queue_name = router.route(job)[0]
        self._queue = store[ClusterQueue]["", self.queue_name]
        sharing = _queues_sharing(store, self.queue_name)
        self._jobs = [each for each in store.jobs if router.charged_queue(each) in sharing]
        in_order = self._jobs[: self._jobs.index(job) + 1]
        self._waiting = [each for each in in_order if each.admission is Admission.OVER_QUOTA]

    def run(self) -> _Extra:
        """Return extra quotas that admit the job, of which none can be one step lower."""
        demand, steps = self._demand()
        extra = {
            (flavor.name, quota.name): demand[quota.name]
            for group in self._queue.spec.resource_groups or ()
            for flavor in group.flavors or ()
            for quota in flavor.resources or ()
            if demand[quota.name]
        }
        ample = self.decide(extra)[-1]
        if ample.admission is not Admission.ADMITTED:
            return {}
        used = {(flavor, resource) for each in ample.pod_sets for resource, flavor in each.flavors.items()}
        for key in sorted(extra, key=used.__contains__):
            if self._admits(extra | {key: 0}):
                del extra[key]
        for key, most in extra.items():
            step = steps[key[1]] * math.ceil(most / steps[key[1]] / _MOST_STEPS)
            amounts = range(step, most, step)
            at = bisect_left(amounts, True, key=lambda amount: self._admits(extra | {key: amount}))
            extra[key] = amounts[at] if at < len(amounts) else most
        return extra

    def decide(self, extra: _Extra) -> list[BatchJob]:
        """Return copies of the waiting jobs, decided with extra quota. The job itself is the last."""
        copies = {each: each.copy() for each in self._waiting}
        jobs = [copies.get(each, each) for each in self._jobs]
        queues, key = self._store[ClusterQueue], ("", self.queue_name)
        queues[key] = _raised(self._queue, extra)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # loading has given them
            admit(self._store, jobs, list(copies.values()), self._requests_of)
        queues[key] = self._queue
        return list(copies.values())

    def _admits(self, extra: _Extra) -> bool:
        return self.decide(extra)[-1].admission is Admission.ADMITTED

    def _demand(self) -> tuple[Counter[str], dict[str, int]]:
        """Return, by resource, what all the jobs request, and what each pod's request is a multiple of."""
        demand: Counter[str] = Counter()
        steps: dict[str, int] = defaultdict(int)
        for job in self._jobs:
            for pod_set in job.pod_sets:
                requests = self._requests_of(job.namespace, pod_set.template) if pod_set.template else {}
                for resource, amount in (requests | {"pods": 1000}).items():
                    demand[resource] += amount * pod_set.count
                    steps[resource] = math.gcd(steps[resource], amount)
        return demand, steps


def _queues_sharing(store: Store, name: str) -> set[str]:
    """Return the ClusterQueues that could use the quota of one: itself, and all below its root cohort."""
    roots = {key[1]: (cohorts_above(store, queue) or [])[-1:] for key, queue in store[ClusterQueue].items()}
    return {name} | {other for other, root in roots.items() if root and root == roots[name]}


def _raised(queue: ClusterQueue, extra: _Extra) -> ClusterQueue:
    """Return a ClusterQueue with more nominal quota."""

    def raised(flavor: str, quota: FlavorResourceQuota) -> FlavorResourceQuota:
        amount = millis(quota.nominal_quota or 0) + extra.get((flavor, quota.name), 0)
        return replace(quota, nominal_quota=f"{amount}m")

    groups = []
    for group in queue.spec.resource_groups or ():
        flavors = [
            replace(flavor, resources=tuple(raised(flavor.name, each) for each in flavor.resources or ()))
            for flavor in group.flavors or ()
        ]
        groups.append(replace(group, flavors=tuple(flavors)))
    return replace(queue, spec=replace(queue.spec, resource_groups=tuple(groups)))
