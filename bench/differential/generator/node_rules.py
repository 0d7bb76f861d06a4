"""A pod's rules about nodes: tolerations, node selectors and node affinity."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import NODE_LABELS, TAINTS, ZONE, ZONES, requirement
from vsched.benchmark.client import Object

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def random_tolerations(dice: Dice) -> list[Object]:
    """Return tolerations of some of the cluster's taints, or of all."""
    if dice.chance(0.12):
        return [{"operator": "Exists", **_effect(dice)}]
    tolerations = []
    for key, value in dice.some((*TAINTS, ("node.kubernetes.io/unschedulable", "")), 1, 3):
        match = dice.choice(({"operator": "Exists"}, {"operator": "Equal", "value": value}, {"value": value}))
        tolerations.append({"key": key, **match, **_effect(dice)})
    return tolerations


def random_node_selector(dice: Dice) -> Object:
    """Return a nodeSelector on one label."""
    key = dice.choice(("disk", "pool"))
    return {key: dice.choice(NODE_LABELS[key])}


def random_node_affinity(dice: Dice, node_names: list[str]) -> Object:
    """Return node affinity that is required, preferred or both."""
    affinity: Object = {}
    if dice.chance(0.6):
        by_name = dice.chance(0.2)  # every term names nodes, which narrows the search
        terms = [
            _name_term(dice, node_names, "In") if by_name else _term(dice, node_names)
            for _ in range(dice.randint(1, 3))
        ]
        affinity[REQUIRED] = {"nodeSelectorTerms": terms}
    if not affinity or dice.chance(0.5):
        affinity[PREFERRED] = [
            {"weight": dice.randint(1, 100), "preference": _term(dice, node_names)}
            for _ in range(dice.randint(1, 3))
        ]
    return affinity


def _effect(dice: Dice) -> Object:
    """Return a toleration's `effect` field, or nothing so that it tolerates every effect."""
    return (
        {"effect": dice.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))} if dice.chance(0.45) else {}
    )


def _term(dice: Dice, node_names: list[str]) -> Object:
    """Return a node selector term: mostly on labels, but at times on names, or empty."""
    if dice.chance(0.04):
        return {}
    if dice.chance(0.12):
        return _name_term(dice, node_names, dice.choice(("In", "NotIn")))
    return {"matchExpressions": [_expression(dice) for _ in dice.few()]}


def _name_term(dice: Dice, node_names: list[str], operator: str) -> Object:
    """Return a term on the names of nodes, one of which may not exist."""
    names = ["n-gone" if dice.chance(0.08) else dice.choice(node_names) for _ in dice.few()]
    term: Object = {"matchFields": [requirement("metadata.name", operator, name) for name in names]}
    if dice.chance(0.25):
        term["matchExpressions"] = [_expression(dice)]
    return term


def _expression(dice: Dice) -> Object:
    """Return a requirement on a node label, with any operator."""
    operator = dice.weighted({"In": 4, "NotIn": 3, "Exists": 1, "DoesNotExist": 0.6, "Gt": 1, "Lt": 1})
    if operator in ("Gt", "Lt"):
        return requirement("generation", operator, dice.choice(("3", "4", "5", "11")))
    key, values = dice.choice([*NODE_LABELS.items(), (ZONE, ZONES)])
    if operator in ("In", "NotIn"):
        return requirement(key, operator, *dice.some(values, 1, 2))
    return requirement(key, operator)
