"""Makes the pods of jobs, as their operators would, within the limits that hold for all workloads."""

import itertools
from collections import Counter, defaultdict, deque
from functools import partial

from msgspec.structs import replace

from vsched.controlplane.expansion import (
    Maker,
    count_missing,
    count_volumes,
    make_missing,
    unless_live,
    workload_maker,
)
from vsched.controlplane.jobs.members import made_members
from vsched.controlplane.jobs.reading import Reading
from vsched.controlplane.workloads import MOST_PODS, Controllers, Shortfall
from vsched.objects.findings import Findings
from vsched.objects.jobs import PodSet
from vsched.objects.kinds import KINDS
from vsched.objects.meta import ObjectMeta, OwnerReference
from vsched.objects.owners import Job
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Reference, Store

_Lack = tuple[Reading, PodSet, int]  # how many pods a set of a job lacks


def make_pods(
    store: Store, findings: Findings, controllers: Controllers, readings: list[Reading], also_live: bool
) -> None:
    """Resume those of some jobs that are Jobs, and make the pods that all lack. Add those to their members.

    A snapshot by itself gets none, unless `also_live`.
    """
    resumed: dict[Reference, Reading] = {}
    lacks: dict[Reference, list[_Lack]] = defaultdict(list)
    makers = []
    for reading in readings:
        if reading.source is None:
            continue
        if reading.source[0] is Job and reading.suspended:
            resumed[reading.source] = reading
            makers.append(workload_maker(controllers, reading.source, _resume(store, reading)))
        elif missing := missing_pods(reading):
            lacks[reading.source] += missing
    for source, own in lacks.items():
        volumes = max(count_volumes(each.template.spec) for _, each, _ in own if each.template)
        make = partial(_operator_pods, store, controllers, source, own)
        makers.append(Maker(source, partial(Shortfall, sum(count for _, _, count in own), make), volumes))

    shortfalls = count_missing(store, findings, makers)
    make_missing(store, findings, shortfalls if also_live else unless_live(store, shortfalls))
    for source, reading in resumed.items():
        made = made_members(store.made.get(source, {}), reading.position)
        reading.members += [(each, reading.job.pod_sets[0]) for each in made]


def missing_pods(reading: Reading) -> list[_Lack]:
    """Return how many pods a job's operator would add to each set.

    A Workload does not say how its job's pods are told apart, and a job's children make their own.
    """
    if reading.new_pods is None or reading.has_children or (reading.stands_in and reading.members):
        return []
    has: Counter[str] = Counter()
    for each, pod_set in reading.members:
        has[pod_set.name] += len(each.names) * each.is_active
    sets = reading.job.pod_sets
    return [(reading, each, each.count - has[each.name]) for each in sets if each.count > has[each.name]]


def _resume(store: Store, reading: Reading) -> Job:
    """Start a suspended Job with its pod set's template, as Kueue does, and return it."""
    key = reading.job.namespace, reading.job.name
    job = store[Job][key]
    spec = replace(job.spec, suspend=False, template=reading.job.pod_sets[0].template)
    store[Job][key] = job = replace(job, spec=spec)
    return job


def _operator_pods(
    store: Store, controllers: Controllers, source: Reference, lacks: list[_Lack]
) -> dict[Key, Pod]:
    """Make the pods that an object's jobs lack. Where names do not say which those are, they are the last."""
    model, key = source
    kind = KINDS[model.__name__]
    owners = (OwnerReference(kind.api_versions[0], kind.name, key[1], store[model][key].metadata.uid, True),)
    made: dict[Key, Pod] = {}
    for reading, pod_set, count in lacks:
        template = pod_set.template
        assert template is not None
        assert reading.new_pods is not None
        taken = {
            name for each, _ in reading.members if each.is_active or each.has_succeeded for name in each.names
        }
        free = (each for each in reading.new_pods(pod_set) if f"{key[1]}-{each.suffix}" not in taken)
        base = ObjectMeta(owner_references=owners, annotations=template.annotations)
        pods = {
            suffix: Pod("Pod", "v1", replace(base, labels=template.labels | labels), template.spec)
            for suffix, labels in deque(itertools.islice(free, MOST_PODS), maxlen=count)
        }
        own = controllers.operator_pods(key, pods)
        reading.members += [(each, pod_set) for each in made_members(own, reading.position)]
        made |= own
    return made
