"""Records one cluster, on a control plane that is used again for the next."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from bench.differential.made import with_made_objects
from bench.differential.oracle.batch import BatchRecorder
from bench.differential.oracle.controllers import MARKER
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.settings import (
    deterministic_config,
    scheduler_flags,
    scheduler_names,
    volume_caches,
)
from bench.differential.oracle.stage import StagedCluster
from bench.differential.oracle.ties import TieBreaker
from bench.differential.recording import Recording
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import Object

# Only for speed: kube-scheduler would write an Event for each attempt.
APISERVER_FLAGS = (
    "--runtime-config=events.k8s.io/v1=false,/v1/events=false",
    "--enable-priority-and-fairness=false",
)


def record(
    plane: ReusableControlPlane, objects: list[Object], config: Object, *, as_stored: bool = False
) -> Recording:
    """Clear the control plane, and record what kube-scheduler decides for a cluster.

    With `as_stored`, the recording holds the objects as the API server stores them, not as they were given.
    """
    with running_scheduler(plane, objects, config) as (stage, log, ties, events):
        decisions = BatchRecorder(plane.api, stage, log, ties, events).run()
    if as_stored:
        objects = stage.stored
        decisions = [each for each in decisions if each.status != "Rejected"]
    return Recording(objects, config, decisions, plane.version)


@contextmanager
def running_scheduler(
    plane: ReusableControlPlane, objects: list[Object], config: Object
) -> Iterator[tuple[StagedCluster, SchedulerLog, TieBreaker, Iterator[tuple[str, Object]]]]:
    """Clear the control plane, stage a cluster, and run kube-scheduler on it. Give what a recorder takes."""
    plane.clear()
    stage = StagedCluster(plane, with_made_objects(objects), scheduler_names(config))
    marker = plane.create(MARKER)
    # kube-scheduler's first lists must be whole: they are in name order, which sampling depends on.
    by_age = sorted([*stage.stored, marker], key=lambda obj: int(obj["metadata"]["resourceVersion"]))
    for last in {obj["kind"]: obj for obj in by_age}.values():
        plane.api.wait_until_cached(last)
    ties = TieBreaker(stage.ranks)
    with ties.serve() as extender:
        settings = deterministic_config(plane, config, extender, len(stage.of_kind("Node")))
        with (
            plane.scheduler(settings, *scheduler_flags(plane, config)) as scheduler,
            closing(plane.api.watch("Pod", marker["metadata"]["resourceVersion"])) as events,
        ):
            log = SchedulerLog(scheduler.process, volume_caches(settings))
            # kube-scheduler starts before those caches are filled, which they are in the order of keys.
            for kind in ("PersistentVolume", "PersistentVolumeClaim"):
                if keys := list(map(_cache_key, stage.of_kind(kind))):
                    log.wait_until_cached(kind, max(keys))
            yield stage, log, ties, events


def _cache_key(obj: Object) -> str:
    """Return the key under which kube-scheduler caches a claim or a volume."""
    return "/".join(filter(None, (obj["metadata"].get("namespace"), obj["metadata"]["name"])))
