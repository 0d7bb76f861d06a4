"""Ways to give the pods of a cluster times, and to read what a replay made of them."""

import random

import numpy as np

from vsched.engine.replay import clock
from vsched.engine.replay.times import Trace
from vsched.objects.times import NEVER


def random_trace(cluster, seed, span=60):
    """Give the pending pods arrivals within a span. Most pods end, some at once, and many together."""
    rng = random.Random(seed)
    rows = cluster.catalog.pods.array
    durations = [0, 1, 2, 3, 5, 8, 8, 13, 21, 34, 55, NEVER]
    arrival = np.array([max(0, rng.randint(-10, span)) for _ in rows])
    duration = np.array([rng.choice(durations) for _ in rows])
    started = np.array([-rng.randrange(20) for _ in rows])
    arrival[cluster.placed] = started[cluster.placed]
    duration[rows["terminating"]] = 0
    return Trace(0, arrival, duration, started)


def runs_of(cluster, config, trace, **options):
    """Replay, and return by pod's name the start, end and node of each last run, and the preemptions."""
    cluster = cluster.copy()
    timeline = clock.run(cluster, config, trace, **options)
    catalog = cluster.catalog
    pods = np.concatenate([cluster.placed, cluster.pending]).tolist()
    assert sorted(timeline.unstarted["pod"]) == sorted(pod for pod in pods if timeline.start[pod] == NEVER)
    runs = {
        catalog.pod_name(pod): (
            timeline.start[pod],
            timeline.end[pod],
            catalog.tags.texts[timeline.node[pod]],
        )
        for pod in pods
        if timeline.start[pod] != NEVER
    }
    return runs, {
        catalog.pod_name(pod): timeline.preemptions[pod] for pod in pods if timeline.preemptions[pod]
    }
