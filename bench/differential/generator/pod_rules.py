"""A pod's rules about other pods: topology spread and inter-pod affinity."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import (
    HOSTNAME,
    NAMESPACES,
    POD_LABELS,
    RACK,
    REGION,
    ZONE,
    requirement,
)
from bench.differential.generator.node_rules import PREFERRED, REQUIRED
from vsched.benchmark.client import Object

_TOPOLOGY_KEYS = {HOSTNAME: 4, ZONE: 4, RACK: 2, REGION: 0.5}


def random_selector(dice: Dice, own_labels: Object) -> Object:
    """Return a selector of pods, which often matches the given labels.

    It is never on `revision`, which is kept for matchLabelKeys: a key may not be in both.
    """
    key = dice.choice(("app", "app", "tier"))
    form = dice.weighted({"own": 6, "other": 2, "expressions": 2.5, "empty": 0.5})
    if form == "own" and key in own_labels:
        return {"matchLabels": {key: own_labels[key]}}
    if form == "expressions":
        operator = dice.weighted({"In": 4, "NotIn": 2, "Exists": 1, "DoesNotExist": 1.0})
        values = dice.some(POD_LABELS[key], 1, 2) if operator in ("In", "NotIn") else []
        also = {"matchLabels": {"tier": dice.choice(POD_LABELS["tier"])}} if dice.chance(0.2) else {}
        return {"matchExpressions": [requirement(key, operator, *values)], **also}
    return {} if form == "empty" else {"matchLabels": {key: dice.choice(POD_LABELS[key])}}


def random_spread(dice: Dice, own_labels: Object | None) -> list[Object]:
    """Return spread constraints. If `own_labels` is None they are a configuration's, with no selector."""
    # A pair of key and action may appear only once.
    pairs = dict.fromkeys(
        (dice.weighted(_TOPOLOGY_KEYS), dice.choice(("DoNotSchedule", "ScheduleAnyway")))
        for _ in range(dice.randint(1, 3))
    )
    constraints = []
    for key, action in pairs:
        constraint: Object = {
            "maxSkew": dice.choice((1, 1, 2, 3)),
            "topologyKey": key,
            "whenUnsatisfiable": action,
        }
        if action == "DoNotSchedule" and dice.chance(0.25):
            constraint["minDomains"] = dice.randint(2, 5)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if dice.chance(0.3):
                constraint[policy] = dice.choice(("Honor", "Ignore"))
        if own_labels is not None and dice.chance(0.95):
            constraint["labelSelector"] = random_selector(dice, own_labels)
            if dice.chance(0.2):
                constraint["matchLabelKeys"] = dice.some(("revision", "absent"), 1, 2)
        constraints.append(constraint)
    return constraints


def random_pod_affinity(dice: Dice, own_labels: Object) -> Object:
    """Return an affinity with `podAffinity`, `podAntiAffinity` or both."""
    affinity: Object = {}
    kinds = [(field, when) for field in ("podAffinity", "podAntiAffinity") for when in (REQUIRED, PREFERRED)]
    for field, when in dice.some(kinds, 1, 2):
        # Required anti-affinity over whole zones soon shuts out everything.
        keys = (
            {**_TOPOLOGY_KEYS, HOSTNAME: 20}
            if (field, when) == ("podAntiAffinity", REQUIRED)
            else _TOPOLOGY_KEYS
        )
        terms = [_term(dice, own_labels, dice.weighted(keys)) for _ in dice.few()]
        if when == PREFERRED:
            terms = [{"weight": dice.randint(1, 100), "podAffinityTerm": term} for term in terms]
        affinity.setdefault(field, {})[when] = terms
    return affinity


def _term(dice: Dice, own_labels: Object, topology_key: str) -> Object:
    """Return a pod affinity term, which may reach into other namespaces."""
    term: Object = {"topologyKey": topology_key}
    if dice.chance(0.96):
        term["labelSelector"] = random_selector(dice, own_labels)
        if dice.chance(0.2):
            term[dice.choice(("matchLabelKeys", "mismatchLabelKeys"))] = dice.some(
                ("revision", "absent"), 1, 2
            )
    if dice.chance(0.2):
        term["namespaces"] = dice.some(list(NAMESPACES), 1, 2)
    if dice.chance(0.25):
        term["namespaceSelector"] = _namespace_selector(dice)
    return term


def _namespace_selector(dice: Dice) -> Object:
    """Return a selector of the cluster's namespaces."""
    # None is made of negative requirements alone: v1.34 wrongly takes such a one to match every namespace.
    selectors: list[Object] = [
        {},
        {"matchLabels": {"team": "sales"}},
        {"matchLabels": {"kubernetes.io/metadata.name": dice.choice(list(NAMESPACES))}},
        {"matchExpressions": [requirement("team", "In", "sales", "research")]},
        {"matchExpressions": [requirement("team", "Exists"), requirement("env", "NotIn", "prod")]},
    ]
    return dice.choice(selectors)
