"""Gathers what the answer to a drain takes on trust, and the flags that could change it."""

from collections import defaultdict
from collections.abc import Iterable

from vsched.controlplane.eviction import SEVERAL_BUDGETS, Readiness
from vsched.controlplane.job_failure import INDEX_FAILS
from vsched.controlplane.quota import is_exceeded
from vsched.controlplane.zone_health import MOSTLY_DOWN
from vsched.engine.batch import Status
from vsched.objects.findings import listing
from vsched.whatif.drain.claims import sharing_claims
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import NONE

# By the text of an assumption: the workloads or nodes that it is about, as an ordered set.
Assumptions = dict[str, dict[str, None]]

_HAS_SCALE = "A budget without a status is assumed to find a scale subresource in the controller"
_STARTS = "The replacement of a pod that is still starting is assumed to become ready"
_QUOTA_RACE = "Replacements are assumed to get their quota back before the pods that it already refuses"
_POD_SECURITY = "Replacements are assumed to meet the Pod Security level that their namespace enforces"
_STAYS_UNREADY = "The replacement of a pod that is not ready is assumed not to give its budget a disruption"
_QUOTA_ORDER = "Replacements are assumed to ask a full quota in order, though timing decides which it refuses"
_STAYS_PENDING = "Pods that were pending are assumed to stay so, though the pods that leave may let them in"
_NEXT_INDEX = "Where an index fails, any pod that its Job starts for a later one is assumed to take no room"
_JOB_DELETES = "A budget is assumed to keep the pods of a Job that fails, though the Job can delete them"
_STATUS_IS_CURRENT = (
    "Budgets' statuses are assumed to be current, though they can lag where a pod has several"
)
_BRAKES_IN_TIME = "The node controller is assumed to stop in time, though it may first empty one of the nodes"
_LIKE_OLD_CLAIMS = "The input has no ResourceClaimTemplate, so new claims are assumed to be like the old ones"
_CLAIM_QUOTA = "New ResourceClaims are assumed to fit their quota, which old ones on a lost node still use"
_LEAVE_TOGETHER = (
    "Pods that share a ResourceClaim are assumed to leave together, though their budget makes some wait; "
    "until the last has gone, the claim holds the replacements to its devices, which can block the drain"
)
_SLOW = "The node controller is assumed to be given time: it empties these nodes at one in 100 seconds"


def assumptions_of(simulation: DrainSimulation, effects: DrainEffects) -> Assumptions:
    """Return the assumptions that bear on the pods of one disruption."""
    rescheduling, traits = effects.rescheduling, simulation.records.traits
    new_pods = simulation.replacements.new_pods
    claims = simulation.replacements.rows["claims"]
    pods_by_text = defaultdict(list, rescheduling.assumptions)
    for pod in (*rescheduling.placed, *effects.stranded):
        new = new_pods[pod]
        for text in new.assumptions:
            pods_by_text[text].append(pod)
        if pod in simulation.replacements.claims.guessed:
            pods_by_text[_LIKE_OLD_CLAIMS].append(pod)
        if traits[pod].owner[0] in simulation.namespaces_limiting_claims and claims[pod] != NONE:
            pods_by_text[_CLAIM_QUOTA].append(pod)
        if traits[pod].owner[0] in simulation.namespaces_with_pod_security:
            pods_by_text[_POD_SECURITY].append(pod)
        if new.charge and traits[pod].owner[0] in simulation.namespaces_over_quota:
            pods_by_text[_QUOTA_RACE].append(pod)
    if simulation.disruption.kind == "drain":
        pods_by_text[_HAS_SCALE] = simulation.budgets.assuming_scale(effects.evicted)
    if effects.budgets:
        pods_by_text[_STARTS] = [
            pod for pod in effects.evicted if traits[pod].readiness is Readiness.STARTING
        ]
        pods_by_text[_STAYS_UNREADY] = _unready_under_blocking_budgets(simulation, effects)
        budgeted = {pod for budget in effects.budgets for pod in budget.pods}
        sharing = sharing_claims(simulation.simulator.catalog, concat_ids(effects.evicted))
        pods_by_text[_LEAVE_TOGETHER] = [pod for pod in sharing if pod in budgeted]
        refused = [(pod, budget.reason) for budget in effects.budgets for pod in budget.refused]
        pods_by_text[_JOB_DELETES] = [
            pod for pod, _ in refused if traits[pod].job and pod in rescheduling.lost
        ]
        pods_by_text[_STATUS_IS_CURRENT] = [pod for pod, reason in refused if reason == SEVERAL_BUDGETS]
    if rescheduling.withheld:
        pods_by_text[_QUOTA_ORDER] = _refused_after_others(simulation, effects)
    pods_by_text[_NEXT_INDEX] = [pod for pod, reason in rescheduling.lost.items() if reason == INDEX_FAILS]
    pods_by_text[_BRAKES_IN_TIME] = [pod for pod, reason in effects.waiting.items() if reason == MOSTLY_DOWN]

    found: Assumptions = {
        text: {traits[pod].workload: None for pod in pods} for text, pods in pods_by_text.items() if pods
    }
    if effects.evicted and simulation.workloads_left_pending:
        found[_STAYS_PENDING] = simulation.workloads_left_pending
    if effects.slowed:
        found[_SLOW] = dict.fromkeys(effects.slowed)
    return found


def _unready_under_blocking_budgets(simulation: DrainSimulation, effects: DrainEffects) -> list[int]:
    """Return the unready pods whose replacements, if they became ready, could let a blocked drain go on."""
    traits = simulation.records.traits
    placed = effects.rescheduling.placed
    return [
        pod
        for budget in effects.budgets
        if budget.blocks
        for pod in budget.pods
        if traits[pod].readiness is Readiness.NOT_READY and pod in placed and pod not in budget.refused
    ]


def _refused_after_others(simulation: DrainSimulation, effects: DrainEffects) -> list[int]:
    """Return the pods whose replacements find a quota full that another controller's have had a share of."""
    rescheduling, traits = effects.rescheduling, simulation.records.traits
    refused = [pod for pod, why in rescheduling.withheld.items() if is_exceeded(why.message)]
    if not refused:
        return []
    owners = defaultdict(set)  # by quota
    for pod, charge in rescheduling.charges.items():
        for quota, _ in charge:
            owners[quota].add(traits[pod].owner)
    new_pods = simulation.replacements.new_pods
    return [
        pod
        for pod in refused
        if any(owners[quota] - {traits[pod].owner} for quota, _ in new_pods[pod].charge)
    ]


def merged(parts: Iterable[Assumptions]) -> Assumptions:
    """Join the assumptions of several disruptions."""
    found: Assumptions = defaultdict(dict)
    latest: Assumptions = {}
    for part in parts:
        for text, subjects in part.items():
            if subjects is not latest.get(text):  # all share the workloads left pending, which can be many
                found[text] |= subjects
                latest[text] = subjects
    return dict(found)


def sentences(assumptions: Assumptions) -> list[str]:
    """Return a sentence for each assumption, which names the first few that it is about."""
    return [f"{text}: {listing(sorted(subjects), most=5)}." for text, subjects in sorted(assumptions.items())]


def hints_of(simulation: DrainSimulation, effects: DrainEffects) -> list[str]:
    """Name the flags that could change the answer: those for other schedulers and for admission plugins."""
    catalog, rescheduling = simulation.simulator.catalog, effects.rescheduling
    hints = simulation.simulator.cluster.packer.admission.optional.take_hints()
    if rescheduling.unplaced and Status.OtherScheduler in (last := rescheduling.batches[-1]).status.tolist():
        shapes = catalog.pods.array["shape"][last.pods[last.status == Status.OtherScheduler]]
        for name in sorted({catalog.shape_rules[shape].scheduler_name for shape in set(shapes.tolist())}):
            hints.append(
                f"pods of another scheduler count as stranded; move them with --scheduler-name {name}"
            )
    return list(dict.fromkeys(hints))
