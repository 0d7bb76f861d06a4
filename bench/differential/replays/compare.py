"""Replays a recording's sequence with vsched."""

import warnings

import numpy as np

import vsched
from bench.differential.replays.recording import Recording, Run
from vsched.config.loader import default_config
from vsched.engine.replay import clock
from vsched.engine.replay.times import Trace
from vsched.objects.times import NEVER


def replayed(recording: Recording) -> tuple[list[Run], list[Run]]:
    """Return vsched's runs that finish, and those that are lost, both sorted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        cluster = vsched.load(recording.objects, kubernetes_version="1.34")
        config = vsched.load_config(recording.config) if recording.config else default_config()
    catalog = cluster.catalog
    names = list(map(catalog.pod_name, range(catalog.pods.count)))
    arrival, duration = np.array([recording.times[name] for name in names]).T
    timeline = clock.run(cluster, config, Trace(0, arrival, duration, arrival))
    runs = [
        Run(
            names[pod],
            int(timeline.start[pod]),
            int(timeline.end[pod]),
            catalog.tags.texts[timeline.node[pod]],
        )
        for pod in np.flatnonzero(timeline.start != NEVER)
    ]
    nodes = [catalog.tags.texts[tag] for tag in catalog.nodes.array["name"][cluster.nodes]]
    lost = timeline.lost_runs[["pod", "start", "end", "node"]].tolist()
    return sorted(runs), sorted(Run(names[pod], start, end, nodes[slot]) for pod, start, end, slot in lost)
