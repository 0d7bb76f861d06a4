"""Plays a rollout again and again from its start: with other timings, and with changes that may help."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from vsched.controlplane.rolling.state import Flags, Strategy
from vsched.controlplane.rolling.strategies import limits_of
from vsched.engine.batch import Progress
from vsched.objects.owners import DaemonSet, Deployment
from vsched.objects.pod import Container, Pod, PodSpec, Resources
from vsched.objects.quantity import millis
from vsched.whatif.bisection import bisect_count
from vsched.whatif.rollout.bystanders import Victims, replacing
from vsched.whatif.rollout.plan import Plan
from vsched.whatif.rollout.play import Play, Timing
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.rollout.verdicts import Verdicts, judge
from vsched.whatif.simulator import Simulator

# Replays stop at this much work, counted in attempts to schedule a pod, and none may be a fifth of it.
_MOST_WORK = 600_000
_STEP_WORK = 100  # what a step costs beside its attempts
_MOST_TURNS = 8
_RANDOM_TIMINGS = 16
# The requests that are tried, from the largest down.
_REQUESTS = {
    "cpu": [
        *map(str, (96, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2)),
        *(f"{size}m" for size in (1500, 1000, 750, 500, 250, 100, 50, 10)),
    ],
    "memory": [
        *(f"{size}Gi" for size in (512, 384, 256, 192, 128, 96, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2)),
        *(f"{size}Mi" for size in (1536, 1024, 768, 512, 256, 128, 64, 16)),
    ],
}


class Remedy(NamedTuple):
    """A change to a workload's manifest with which its rollout finishes."""

    change: str
    fewest_available: int


class Variation(NamedTuple):
    """What some other timing changes."""

    status: Flags  # by workload: whether it is stuck
    counts: Flags  # by workload: that, or its final counts of pods
    victims: bool  # whether all are replaced


class OutOfWork(Exception):
    """Another replay would take too long."""


class Trials:
    """Runs plays that all start from the state in which the simulator is now."""

    def __init__(self, simulator: Simulator, supply: Supply, plan: Plan) -> None:
        self._simulator, self._supply, self._plan = simulator, supply, plan
        self._replacing = replacing(simulator)
        self._start = simulator.engine.mark()
        self._work = 0  # of the first play
        self._work_left = _MOST_WORK

    def first(self, progress: Progress | None) -> Play:
        """Run the play that the answer describes. The engine stays as it leaves it, until another is run."""
        play = self._run(self._plan, Timing(), progress)
        self._work = _work_of(play)
        return play

    def vary_timing(self, first: Play, verdicts: Verdicts) -> Variation:
        """Play with other timings, and return what they change. Raises OutOfWork."""
        timings = [Timing(backwards=True), Timing(ends_at_once=True), Timing(True, True)]
        if (turns := min(len(self._plan.subjects), _MOST_TURNS)) > 1:
            timings += [Timing(turns=turns), Timing(backwards=True, turns=turns)]
        if self._work * len(timings) > self._work_left // 2:  # the rest is for remedies
            raise OutOfWork
        fixed = len(timings)
        affordable = self._work_left // 2 // self._work
        timings += [Timing(seed=seed) for seed in range(min(_RANDOM_TIMINGS, affordable - fixed))]
        size, is_contested = len(verdicts.is_stuck), first.is_contested
        status, counts, victims = np.zeros(size, bool), np.zeros(size, bool), False
        for at, timing in enumerate(timings):
            if at == fixed and not is_contested:  # no pod has had to wait in any order so far
                break
            play = self._replay(self._plan, timing)
            other = judge(play)
            is_contested |= play.is_contested
            status |= other.is_stuck != verdicts.is_stuck
            for field in ("replicas", "updated", "available"):
                counts |= getattr(other, field) != getattr(verdicts, field)
            victims |= bool(other.unreplaced) != bool(verdicts.unreplaced)
        return Variation(status, counts | status, victims)

    def remedies(self, workload: int, verdicts: Verdicts, message: str) -> Iterator[Remedy]:
        """Yield the changes that let a stuck workload finish, and stop no other. Raises OutOfWork."""

        def attempt(change: str, plan: Plan) -> Remedy | None:
            play = self._replay(plan, Timing())
            other = judge(play)
            is_worse = (other.is_stuck & ~verdicts.is_stuck).any() or other.unreplaced > verdicts.unreplaced
            if other.is_stuck[workload] or is_worse:
                return None
            return Remedy(change, int(play.fewest_available[workload]))

        for change, fields in self._other_strategies(workload):
            if remedy := attempt(change, self._with_fields(workload, fields)):
                yield remedy
                break
        for resource in (each for each in _REQUESTS if each in message):
            smaller = list(self._smaller_requests(workload, resource))
            found: dict[int, Remedy | None] = {}

            def helps(at: int, smaller: Any = smaller, found: Any = found) -> bool:
                change, maker = smaller[at]
                found[at] = attempt(change, self._with_maker(workload, maker))
                return found[at] is not None

            if (
                smaller
                and helps(len(smaller) - 1)
                and (remedy := found[bisect_count(helps, -1, len(smaller) - 1)])
            ):
                yield remedy

    def _other_strategies(self, workload: int) -> Iterator[tuple[str, dict[str, int]]]:
        """Yield changes of strategy, the mildest first, each with the fields of `Workloads` that it sets."""
        obj, workloads = self._plan.subjects[workload].obj, self._plan.workloads
        rolls = workloads.strategy[workload] == Strategy.ROLLING
        if isinstance(obj, DaemonSet) and workloads.max_surge[workload]:
            yield "maxSurge: 0, maxUnavailable: 1", {"max_surge": 0, "max_unavailable": 1}
        elif isinstance(obj, Deployment) and obj.spec.paused:
            yield "paused: false", {"strategy": limits_of(obj, 0).strategy}
        elif isinstance(obj, Deployment) and rolls:
            more = int(workloads.max_unavailable[workload]) + 1
            if more <= workloads.desired[workload]:
                yield f"maxUnavailable: {more}", {"max_unavailable": more}
                yield f"maxSurge: 0, maxUnavailable: {more}", {"max_surge": 0, "max_unavailable": more}
            yield "strategy: Recreate", {"strategy": Strategy.RECREATE}

    def _smaller_requests(self, workload: int, resource: str) -> Iterator[tuple[str, Any]]:
        """Yield the new pods' maker with less and less for the container that requests most of a resource."""
        plan = self._plan
        maker: Any = self._supply.sources[plan.source[plan.workloads.new[workload]]].maker
        spec: PodSpec = maker.spec if isinstance(maker, Pod) else maker.spec.template.spec
        largest = max(spec.containers or (), key=lambda each: _request(each, resource))
        resources = largest.resources or Resources()
        for amount in _REQUESTS[resource]:
            if millis(amount) < _request(largest, resource):
                requests = (resources.requests or {}) | {resource: amount}
                changed = replace(largest, resources=replace(resources, requests=requests))
                own = replace(
                    spec,
                    containers=tuple(changed if each is largest else each for each in spec.containers or ()),
                )
                if not isinstance(maker, Pod):
                    own = replace(maker.spec, template=replace(maker.spec.template, spec=own))
                yield f"requests.{resource}: {amount} for container {largest.name}", replace(maker, spec=own)

    def _with_fields(self, workload: int, fields: dict[str, int]) -> Plan:
        arrays = {name: getattr(self._plan.workloads, name).copy() for name in fields}
        for name, value in fields.items():
            arrays[name][workload] = value
        return self._plan._replace(workloads=self._plan.workloads._replace(**arrays))

    def _with_maker(self, workload: int, maker: Any) -> Plan:
        """Return the plan with another template for a workload. Pods of the release's are then outdated."""
        plan = self._plan
        new = plan.workloads.new[workload]
        source = self._supply.add_source(self._supply.sources[plan.source[new]]._replace(maker=maker))
        at = int(np.searchsorted(plan.owner, workload, side="right"))
        workloads = plan.workloads._replace(
            new=plan.workloads.new + (plan.workloads.new >= at),
            current=plan.workloads.current + (plan.workloads.current >= at),
        )
        workloads.new[workload] = at
        replicas = np.insert(plan.replicas, at, 0)
        if not any((each.revision == new).any() for each in plan.pods.values()):
            replicas[at], replicas[new] = replicas[new], 0
        return plan._replace(
            workloads=workloads,
            owner=np.insert(plan.owner, at, workload),
            replicas=replicas,
            source=np.insert(plan.source, at, source),
            pods={
                key: pods._replace(revision=pods.revision + (pods.revision >= at))
                for key, pods in plan.pods.items()
            },
        )

    def _replay(self, plan: Plan, timing: Timing) -> Play:
        if self._work > min(self._work_left, _MOST_WORK // 5):
            raise OutOfWork
        self._simulator.engine.undo(self._start)
        play = self._run(plan, timing)
        self._work_left -= _work_of(play)
        return play

    def _run(self, plan: Plan, timing: Timing, progress: Progress | None = None) -> Play:
        play = Play(self._simulator, self._supply, plan, Victims(self._simulator, *self._replacing), timing)
        play.run(progress)
        return play


def _work_of(play: Play) -> int:
    """Return about how long a play has taken. Each step also goes through all pods of the release."""
    per_step = _STEP_WORK + sum(len(each.row) for each in play.pods.values()) // 10
    return sum(len(each.pods) + per_step for each in play.batches) + per_step


def _request(container: Container, resource: str) -> int:
    """Return what a container requests of a resource, in thousandths. A limit stands in for a request."""
    resources = container.resources or Resources()
    return millis(((resources.limits or {}) | (resources.requests or {})).get(resource) or 0)
