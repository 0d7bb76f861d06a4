"""Finds how much more nominal quota would admit a job, by putting it through the queues again."""

import math
import warnings
from bisect import bisect_left
from collections import Counter, defaultdict

from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.queues import admit
from vsched.controlplane.queues.routing import Router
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

    The admitted jobs keep their quota, and those that wait ahead of this one get their turn first. The
    cluster must be a private copy. Return None if no more quota helps.
    """
    store = cluster.packer.store
    name = Router(store).route(job)[0]
    queue = store[ClusterQueue]["", name]
    in_order = store.jobs[: store.jobs.index(job) + 1]
    waiting = [
        each
        for each in in_order
        if each.admission is Admission.OVER_QUOTA and _shares_quota(store, each, queue, name)
    ]
    requests_of = Templates(cluster.packer.admission).requests

    def admitted_with(extra: _Extra) -> BatchJob | None:
        copies = {each: each.copy() for each in waiting}
        store[ClusterQueue]["", name] = _raised(queue, extra)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # loading has given them
            admit(store, [copies.get(each, each) for each in store.jobs], list(copies.values()), requests_of)
        store[ClusterQueue]["", name] = queue
        return copies[job] if copies[job].admission is Admission.ADMITTED else None

    demand: Counter[str] = Counter()
    steps: dict[str, int] = defaultdict(int)  # by resource: what every request is a multiple of
    for each in store.jobs:
        for pod_set in each.pod_sets:
            requests = requests_of(each.namespace, pod_set.template) if pod_set.template else {}
            for resource, amount in (requests | {"pods": 1000}).items():
                demand[resource] += amount * pod_set.count
                steps[resource] = math.gcd(steps[resource], amount)
    extra = {
        (flavor.name, quota.name): demand[quota.name]
        for group in queue.spec.resource_groups or ()
        for flavor in group.flavors or ()
        for quota in flavor.resources or ()
    }
    if not (ample := admitted_with(extra)):
        return None
    used = {(flavor, resource) for each in ample.pod_sets for resource, flavor in each.flavors.items()}
    # Do without the quotas that it does not use first, and then lower each other as far as it goes.
    for key in sorted(extra, key=used.__contains__):
        if extra[key] and admitted_with(extra | {key: 0}):
            extra[key] = 0
    for key in [key for key in extra if extra[key]]:
        step = steps[key[1]] * math.ceil(extra[key] / steps[key[1]] / _MOST_STEPS)
        amounts = range(step, extra[key], step)
        at = bisect_left(amounts, True, key=lambda amount: bool(admitted_with(extra | {key: amount})))
        extra[key] = amounts[at] if at < len(amounts) else extra[key]
    lacks = [
        f"{format_quantity(resource, amount)} {resource} in flavor {flavor}"
        for (flavor, resource), amount in extra.items()
        if amount
    ]
    admitted = admitted_with(extra)
    if not lacks or not admitted:
        return None
    return f"raise the nominalQuota of ClusterQueue {name} by {' and '.join(lacks)}", admitted


def _shares_quota(store: Store, job: BatchJob, queue: ClusterQueue, name: str) -> bool:
    """Tell whether a job could use the quota of a ClusterQueue: it is that one's, or both have a cohort."""
    own = Router(store).charged_queue(job)
    return own == name or bool(own and queue.parent and store[ClusterQueue]["", own].parent)


def _raised(queue: ClusterQueue, extra: _Extra) -> ClusterQueue:
    """Return a ClusterQueue with more nominal quota."""

    def raised(flavor: str, quota: FlavorResourceQuota) -> FlavorResourceQuota:
        return replace(
            quota, nominal_quota=f"{millis(quota.nominal_quota or 0) + extra[flavor, quota.name]}m"
        )

    groups = []
    for group in queue.spec.resource_groups or ():
        flavors = [
            replace(flavor, resources=tuple(raised(flavor.name, each) for each in flavor.resources or ()))
            for flavor in group.flavors or ()
        ]
        groups.append(replace(group, flavors=tuple(flavors)))
    return replace(queue, spec=replace(queue.spec, resource_groups=tuple(groups)))
