"""`vsched.rollout`, and its answer."""

import contextlib
import itertools
import time
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.config.profile import Config
from vsched.controlplane.autoscaling import Bound
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.engine.result import Seconds
from vsched.errors import InputError
from vsched.objects.findings import listing, warn
from vsched.objects.kinds import KINDS
from vsched.objects.store import Store
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import Outcome
from vsched.whatif.rollout import caveats
from vsched.whatif.rollout.applying import apply_release
from vsched.whatif.rollout.bystanders import recount_quotas, settle_backlog
from vsched.whatif.rollout.changes import resulting_cluster
from vsched.whatif.rollout.messages import accounts
from vsched.whatif.rollout.plan import Plan
from vsched.whatif.rollout.planning import make_plan
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.pods import final_decisions, victim_frame
from vsched.whatif.rollout.remedies import OutOfWork, Remedies
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.rollout.timings import Ending, Survey
from vsched.whatif.rollout.trials import Trials
from vsched.whatif.rollout.verdicts import Verdicts
from vsched.whatif.simulator import Simulator
from vsched_kernels.gc_pause import collector_paused

_KEY_SCHEMA = dict.fromkeys(("kind", "namespace", "name"), pl.String)
_REMEDY_SCHEMA = {**_KEY_SCHEMA, "change": pl.String, "fewest_available": pl.Int64}
_WORKLOAD_SCHEMA = {
    **_KEY_SCHEMA,
    "status": pl.String,
    **dict.fromkeys(("desired", "updated", "available"), pl.Int64),
    "message": pl.String,
    **dict.fromkeys(("replicas", "fewest_available"), pl.Int64),
    "pod": pl.String,
    **dict.fromkeys(("depends_on_timing", "counts_depend_on_timing"), pl.Boolean),
}
_COMPETED = "Pods competed for room or quota, so a workload may get stuck under another timing."
_NONE_WAITED = "No pod had to wait for room or quota, and the other timings are assumed to end alike."
_VICTIMS_BY_TIMING = "Whether every victim is replaced depends on timing."


@dataclass(frozen=True, eq=False)
class Rollout(Outcome):
    """What `rollout` found.

    `placements` has a row for each new pod that is left at the end, for each that admission refuses, and for
    each replacement of a victim. It, `victims` and `cluster` describe the worst timing that was played.
    """

    workloads: pl.DataFrame  # a row for each workload of the release, with its status and its counts
    remedies: pl.DataFrame  # changes with which a stuck workload finishes, each tested by itself
    victims: pl.DataFrame  # the pods that were preempted, and what became of their replacements
    assumptions: list[str]  # what the answer takes on trust
    passes: bool  # for --check: under each timing no workload is stuck, and all victims are replaced
    resulting: ResultingCluster

    @property
    def cluster(self) -> Cluster:
        """The cluster that results, for any further question."""
        return self.resulting.cluster


def rollout(
    cluster: Cluster,
    config: Config | None = None,
    *,
    release: ManifestSources,
    hpa: Bound | None = None,
    namespace: str | None = None,
    strict: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
    all_timings: bool = False,
) -> Rollout:
    """Apply a release, once the backlog has been placed, and play the controllers until nothing moves.

    `release` is manifests: files, folders or dicts. `namespace` is for those that name none, and is by
    default the cluster's. With `hpa`, the release's autoscaled workloads are at their "min" or their "max".
    `all_timings` plays every timing even of a large release. `progress` is called with how many pods are up
    to date, and how many are wanted; it starts again for each long replay.
    """
    check_arguments(cluster, config)
    if hpa not in (None, *get_args(Bound)):
        raise InputError(f"hpa is min or max, not {hpa!r}")
    with collector_paused():
        started = time.perf_counter()
        given = read_manifests(
            release, "release", namespace or cluster.namespace, strict, cluster.catalog.features
        )
        if not (given.unread or given.unmodelled or any(given[kind.type] for kind in KINDS.values())):
            raise InputError("the release is empty; did the command that renders it fail?")
        read = time.perf_counter()
        with contextlib.closing(Simulator(cluster.copy(), config, seed)) as simulator:
            found = _roll_out(cluster, simulator, given, hpa, all_timings, progress)
    seconds = Seconds(cluster.load_seconds + read - started, time.perf_counter() - read)
    return replace(found, summary=replace(found.summary, seconds=seconds))


def _roll_out(
    cluster: Cluster,
    simulator: Simulator,
    release: Store,
    hpa: Bound | None,
    all_timings: bool,
    progress: Progress | None,
) -> Rollout:
    pods, is_miscounted, earlier_victims = settle_backlog(simulator)
    applied = apply_release(simulator.cluster.packer, release)
    if is_miscounted or applied.changes_policies:
        recount_quotas(simulator, pods)
    supply = Supply(simulator, release)
    plan = make_plan(simulator, supply, release, applied, pods, hpa)
    if not plan.subjects:
        warn("the release has no workload")

    def describe(play: Play, verdicts: Verdicts) -> Ending:
        resulting = resulting_cluster(cluster, release, simulator, supply, play, earlier_victims)
        decisions, owners = final_decisions(simulator, supply, play)
        result = simulator.result(decisions)
        victims = victim_frame(simulator.catalog, play, decisions.pods, result.placements)
        said = accounts(simulator.catalog, play, verdicts, result.placements, owners)
        summary = replace(result.summary, preempted=len(victims))
        return Ending(
            play, verdicts, said, summary, result.placements, result.utilisation, victims, resulting
        )

    trials = Trials(simulator, supply, plan)
    survey = Survey(trials, describe, all_timings, progress)
    worst = survey.worst
    moved = list(itertools.compress(plan.subjects, worst.play.has_moved))
    assumptions = caveats.assumptions(simulator.store, moved)
    if applied.passed_over:
        warn(
            f"rollout does not apply {listing(applied.passed_over, 5)}; give such objects with the cluster's "
            "files, and try operators' jobs with `vsched schedule`"
        )
        assumptions.append(f"These are not applied, and make no pods: {listing(applied.passed_over, 3)}.")
    assumptions += caveats.of_unmodelled(release)
    assumptions += _report_timings(plan, survey)
    return Rollout(
        summary=worst.summary,
        placements=worst.placements,
        utilisation=worst.utilisation,
        workloads=_workload_frame(plan, survey),
        remedies=_try_remedies(Remedies(trials, supply, plan, survey), plan, survey, assumptions),
        victims=worst.victims,
        assumptions=assumptions,
        resulting=worst.resulting,
        passes=not survey.is_stuck.any() and not survey.most_unreplaced,
    )


def _report_timings(plan: Plan, survey: Survey) -> list[str]:
    """Warn where timing may decide a verdict, and return the assumptions about timing."""
    if names := [each.name for each in itertools.compress(plan.subjects, survey.status_varies)]:
        warn(f"whether the rollout finishes depends on timing for {listing(names, 5)}")
    found = [_VICTIMS_BY_TIMING] if survey.victims_vary else []
    if survey.played < survey.wanted:
        played = (
            f"too large to play more than {survey.played} of {survey.wanted} timings without --all-timings"
        )
        if survey.is_contested:
            warn(f"pods competed for room or quota, and the release is {played}")
        found.append(f"The release is {played}. {_COMPETED if survey.is_contested else _NONE_WAITED}")
    return found


def _try_remedies(remedies: Remedies, plan: Plan, survey: Survey, assumptions: list[str]) -> pl.DataFrame:
    """Return the changes that let stuck workloads finish."""
    subjects = plan.subjects
    stuck = [each for each in np.flatnonzero(survey.is_stuck).tolist() if not subjects[each].refusal]
    rows = []
    for at, workload in enumerate(stuck):
        subject = subjects[workload]
        try:
            for remedy in remedies.of(workload):
                rows.append((subject.kind, *subject.key, *remedy))
        except OutOfWork:
            names = listing([subjects[each].name for each in stuck[at:]], 3)
            assumptions.append(f"The release is too large to try every change for these: {names}.")
            break
    return pl.DataFrame(rows, _REMEDY_SCHEMA, orient="row")


def _workload_frame(plan: Plan, survey: Survey) -> pl.DataFrame:
    """Return a row for each workload, from a timing under which it is stuck if there is one."""
    otherwise = False if survey.played == survey.wanted else None  # where no timing made a difference
    rows = []
    for at, subject in enumerate(plan.subjects):
        ending = survey.ending_of(at)
        verdicts, (pod, message) = ending.verdicts, ending.accounts[at]
        if survey.status_varies[at]:
            message = f"it finishes under some timings, but under others {message}"
        row = {
            "kind": subject.kind,
            "namespace": subject.key[0],
            "name": subject.key[1],
            "status": verdicts.status(at),
            "desired": plan.workloads.desired.item(at),
            "updated": verdicts.updated.item(at),
            "available": verdicts.available.item(at),
            "message": message,
            "replicas": verdicts.replicas.item(at),
            "fewest_available": ending.play.fewest_available.item(at),
            "pod": pod,
            "depends_on_timing": survey.status_varies.item(at) or otherwise,
            "counts_depend_on_timing": survey.counts_vary.item(at) or otherwise,
        }
        rows.append(row)
    return pl.DataFrame(rows, _WORKLOAD_SCHEMA)
