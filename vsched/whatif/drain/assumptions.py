"""Gathers what the answer to a drain takes on trust, and words it."""

from collections import defaultdict
from collections.abc import Iterable

from vsched.controlplane.eviction import Readiness
from vsched.objects.findings import listing
from vsched.objects.store import describe
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation

# By the text of an assumption: the workloads or nodes that it is about, as an ordered set.
Assumptions = dict[str, dict[str, None]]

_HAS_SCALE = "A budget without a status is assumed to find a scale subresource in the controller"
_STARTS = "The replacement of a pod that is still starting is assumed to become ready"
_QUOTA_RACE = "Replacements are assumed to get their quota back before the pods that it already refuses"
_POD_SECURITY = "Replacements are assumed to meet the Pod Security level that their namespace enforces"
_SLOW = "The node controller is assumed to be given time: it empties these nodes at one in 100 seconds"


def assumptions_of(simulation: DrainSimulation, effects: DrainEffects) -> Assumptions:
    """Return the assumptions that bear on the pods of one disruption."""
    rescheduling, traits = effects.rescheduling, simulation.records.traits
    new_pods = simulation.replacements.new_pods
    pods_by_text = defaultdict(list, rescheduling.assumptions)
    for pod in (*rescheduling.placed, *effects.stranded):
        new = new_pods[pod]
        for text in new.assumptions:
            pods_by_text[text].append(pod)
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

    found: Assumptions = {}
    for text, pods in pods_by_text.items():
        for each in dict.fromkeys(map(traits.__getitem__, pods)):
            subject = describe(each.info.kind, each.owner) if each.info.kind else f"pods in {each.owner[0]}"
            found.setdefault(text, {})[subject] = None
    if effects.slowed:
        found[_SLOW] = dict.fromkeys(effects.slowed)
    return found


def merged(parts: Iterable[Assumptions]) -> Assumptions:
    """Join the assumptions of several disruptions."""
    found: Assumptions = defaultdict(dict)
    for part in parts:
        for text, subjects in part.items():
            found[text] |= subjects
    return dict(found)


def sentences(assumptions: Assumptions) -> list[str]:
    """Return a sentence for each assumption, which names the first few that it is about."""
    return [f"{text}: {listing(sorted(subjects), most=5)}." for text, subjects in sorted(assumptions.items())]
