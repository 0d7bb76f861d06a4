"""Recording one cluster on a control plane that is used again for the next."""

from contextlib import closing

from bench.differential.oracle.batch import Batch
from bench.differential.oracle.controllers import MARKER
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.settings import SCHEDULER_FLAGS, deterministic_config, scheduler_names
from bench.differential.oracle.stage import Stage
from bench.differential.oracle.ties import TieBreaker
from bench.differential.recording import Recording
from vsched.benchmark.client import Object
from vsched.benchmark.plane import ControlPlane

# Only for speed: kube-scheduler would write an Event for each attempt.
APISERVER_FLAGS = (
    "--runtime-config=events.k8s.io/v1=false,/v1/events=false",
    "--enable-priority-and-fairness=false",
)


def record(
    plane: ControlPlane, objects: list[Object], config: Object, *, as_stored: bool = False
) -> Recording:
    """What kube-scheduler decides for a cluster. The control plane is cleared first.

    With `as_stored`, the recording holds the objects as the API server stores them, not as they were given.
    """
    plane.clear()
    stage = Stage(plane, objects, scheduler_names(config))
    marker = plane.create(MARKER)
    # kube-scheduler's first lists must be whole: they are in name order, which sampling depends on.
    for last in {obj["kind"]: obj for obj in [*stage.stored, marker]}.values():
        plane.api.wait_until_cached(last)
    ties = TieBreaker(stage.standings)
    with ties.serve() as extender:
        settings = deterministic_config(plane, config, extender, len(stage.of_kind("Node")))
        with (
            plane.scheduler(settings, *SCHEDULER_FLAGS) as scheduler,
            closing(plane.api.watch("Pod", marker["metadata"]["resourceVersion"])) as events,
        ):
            decisions = Batch(plane.api, stage, SchedulerLog(scheduler.process), ties, events).run()
    if as_stored:
        return Recording(stage.stored, config, [each for each in decisions if each.status != "Rejected"])
    return Recording(objects, config, decisions)
