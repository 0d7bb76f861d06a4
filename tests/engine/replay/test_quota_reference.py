"""Quotas over time, against the decision of one instant, which is repeated whenever anything happens."""

import random

import numpy as np
import pytest

import vsched
from bench.differential.kueue.over_time import flavors_of_node, scenario_with_nodes
from tests.engine.builders import node, pod
from tests.whatif.builders import quota
from vsched.config.loader import default_config
from vsched.controlplane import queues
from vsched.controlplane.jobs.templates import Templates
from vsched.engine.replay import clock
from vsched.engine.replay.backlog import with_waiting_jobs
from vsched.engine.replay.times import Trace
from vsched.objects.jobs import Admission
from vsched.objects.times import NEVER

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

DURATIONS = [1, 2, 5, 9, 9, 20, NEVER]


def replay(cluster, owner_of, arrivals, durations):
    """Return the timeline and the catalog of a replay, given the times by the name of each pod's owner."""
    cluster = with_waiting_jobs(cluster)
    owners = list(map(owner_of, cluster.catalog.pod_names))
    arrival, duration = (np.array([times[each] for each in owners]) for times in (arrivals, durations))
    return clock.run(cluster, default_config(), Trace(0, arrival, duration, arrival * 0)), cluster.catalog


def instants(arrivals, starts, durations):
    """Yield each time at which a job arrives or ends, with the jobs that have arrived and not ended."""
    now = -1
    while True:
        ends = {name: start + durations[name] for name, start in starts.items()}
        now = min((time for time in (*arrivals.values(), *ends.values()) if time > now), default=NEVER)
        if now >= NEVER:
            return
        yield now, {name for name, time in arrivals.items() if time <= now < ends.get(name, NEVER)}


def decide_at_each_instant(cluster, arrivals, durations):
    """Return the start of each job that gets quota, and all jobs as they are last decided."""
    store, requests_of = cluster.packer.store, Templates(cluster.packer.admission).requests
    jobs = sorted((job.copy() for job in store.jobs), key=lambda job: (-job.priority, arrivals[job.name]))
    starts = {job.name: 0 for job in jobs if job.admission is Admission.ADMITTED}
    possible = []
    for job in jobs:
        alone = job.copy()
        if job.name not in starts:
            queues.admit(store, [alone], [alone], requests_of)
            job.message = alone.message
        if alone.admission is Admission.ADMITTED:
            possible.append(job)
    for now, present in instants(arrivals, starts, durations):
        live = [job for job in possible if job.name in present]
        waiting = [job for job in live if job.name not in starts]
        queues.admit(store, live, waiting, requests_of)
        starts |= {job.name: now for job in waiting if job.admission is Admission.ADMITTED}
    return starts, {job.name: job for job in jobs}


@pytest.mark.parametrize("seed", range(20))
def test_jobs_get_kueues_quota_when_and_where_one_instant_would_give_it(seed):
    rng = random.Random(seed)
    (setup, gate, running, waiting), nodes = scenario_with_nodes(seed, "s", copies=3)
    arrivals = {job["metadata"]["name"]: rng.randrange(25) * (job in waiting) for job in running + waiting}
    durations = {name: rng.choice(DURATIONS) for name in arrivals}
    cluster = vsched.load([*setup, gate, *nodes, *running, *waiting])
    starts, jobs = decide_at_each_instant(cluster, arrivals, durations)

    timeline, catalog = replay(cluster, lambda name: name.split("-")[0], arrivals, durations)
    messages = dict(timeline.unstarted.select("pod", "message").rows())
    for row, name in enumerate(catalog.pod_names):
        job, pod_set, _ = name.split("-")
        assert timeline.start[row] == starts.get(job, NEVER), name
        if job in starts:
            (flavors,) = (each.flavors for each in jobs[job].pod_sets if each.name == pod_set)
            assert set(flavors.values()) <= flavors_of_node(catalog.tags.texts[timeline.node[row]]), name
        else:
            assert jobs[job].message.startswith(messages[row])


@pytest.mark.parametrize("seed", range(5))
def test_pods_whose_requests_all_differ_get_a_resource_quota_as_a_plain_scan_gives_it(seed):
    rng = random.Random(seed)
    limits = np.array([3000, 5000, 6])
    uses = {f"p{at}": np.array([rng.randint(1, 1600), rng.randint(1, 2600), 1]) for at in range(300)}
    priorities = {name: rng.choice([0, 0, 5]) for name in uses}
    arrivals = {name: rng.randrange(100) for name in uses}
    durations = {name: rng.randint(1, 9) for name in uses}
    starts = {}
    for now, present in instants(arrivals, starts, durations):
        used = sum(uses[name] for name in present & starts.keys())
        for name in sorted(uses, key=lambda name: (-priorities[name], arrivals[name])):
            if name in present and name not in starts and (used + uses[name] <= limits).all():
                starts[name], used = now, used + uses[name]

    pods = [
        pod(name, f"{cpu}m", f"{mib}Mi", priority=priorities[name]) for name, (cpu, mib, _) in uses.items()
    ]
    cluster = vsched.load([node("n"), quota({"cpu": 3, "memory": "5000Mi", "pods": 6}), *pods])
    timeline, catalog = replay(cluster, str, arrivals, durations)
    assert dict(zip(catalog.pod_names, timeline.start.tolist(), strict=True)) == starts
