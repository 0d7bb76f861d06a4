"""Finds changes to a stuck workload's manifest with which its rollout finishes, by playing them."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from vsched.controlplane.rolling.state import Strategy
from vsched.controlplane.rolling.strategies import limits_of
from vsched.objects.owners import DaemonSet, Deployment
from vsched.objects.pod import Container, Pod, PodSpec, Resources
from vsched.objects.quantity import millis
from vsched.whatif.bisection import bisect_count
from vsched.whatif.rollout.plan import Plan
from vsched.whatif.rollout.play import Play, Timing
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.rollout.timings import Survey
from vsched.whatif.rollout.trials import Trials
from vsched.whatif.rollout.verdicts import judge

_SHARE_FOR_TIMINGS = 0.25  # of the work that is left, for trying one change with other timings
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


class OutOfWork(Exception):
    """Another replay would take too long."""


class Remedies:
    """Tries changes to the plan of a release whose timings have been surveyed."""

    def __init__(self, trials: Trials, supply: Supply, plan: Plan, survey: Survey) -> None:
        self._trials, self._supply, self._plan, self._survey = trials, supply, plan, survey

    def of(self, workload: int) -> Iterator[Remedy]:
        """Yield the changes that let a stuck workload finish, and stop no other. Raises OutOfWork."""
        for change, fields in self._other_strategies(workload):
            play = self._finishing(workload, self._with_fields(workload, fields))
            if play and self._holds_under_other_timings(workload, play):
                yield Remedy(change, int(play.fewest_available[workload]))
                break
        message = self._survey.ending_of(workload).accounts[workload].message or ""
        for resource in _REQUESTS:
            if resource in message and (remedy := self._largest_request(workload, resource)):
                yield remedy

    def _largest_request(self, workload: int, resource: str) -> Remedy | None:
        """Return the largest of the smaller requests with which a workload finishes."""
        smaller = list(self._smaller_requests(workload, resource))

        @functools.cache
        def finishing(at: int) -> Play | None:
            return self._finishing(workload, self._with_maker(workload, smaller[at][1]))

        if not smaller or not finishing(len(smaller) - 1):
            return None
        for at in range(bisect_count(lambda at: bool(finishing(at)), -1, len(smaller) - 1), len(smaller)):
            if (play := finishing(at)) and self._holds_under_other_timings(workload, play):
                return Remedy(smaller[at][0], int(play.fewest_available[workload]))
        return None

    def _finishing(self, workload: int, plan: Plan) -> Play | None:
        """Return a plan's play under the timing in which a workload was stuck, if the plan helps it."""
        if not self._trials.affordable(1):
            raise OutOfWork
        play = self._trials.replay(plan, self._survey.ending_of(workload).play.timing)
        return play if self._helps(workload, play) else None

    def _holds_under_other_timings(self, workload: int, play: Play) -> bool:
        """Tell whether a plan that helped under one timing does under the usual one and the others too."""
        if play.timing != Timing():
            play = self._trials.replay(play.plan, Timing())
        others = self._trials.vary_timing(play, self._trials.affordable(_SHARE_FOR_TIMINGS))
        return self._helps(workload, play) and all(self._helps(workload, each) for each in others)

    def _helps(self, workload: int, play: Play) -> bool:
        """Tell whether a workload has finished, with no other workload or victim faring worse."""
        verdicts, survey = judge(play), self._survey
        is_worse = (
            verdicts.is_stuck & ~survey.is_stuck
        ).any() or verdicts.unreplaced > survey.most_unreplaced
        return not (verdicts.is_stuck[workload] or is_worse)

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


def _request(container: Container, resource: str) -> int:
    """Return what a container requests of a resource, in thousandths. A limit stands in for a request."""
    resources = container.resources or Resources()
    return millis(((resources.limits or {}) | (resources.requests or {})).get(resource) or 0)
