"""Scores with many terms or odd weights, and rules that leave some pods out, give the plain answer."""

import random

import pytest

import vsched
from tests.engine.builders import assert_as_plain, load, node, pod, schedule, weights
from vsched.synthetic.parts import HOSTNAME, RACK, ZONE

KEYS = ZONE, RACK, HOSTNAME
APPS = [f"app{index}" for index in range(6)]
IMAGES = [f"image{index}:1" for index in range(8)]


def varied_nodes(dice, count):
    """Nodes out of the order of their names, some of which lack a topology key."""
    zones, lacking = dice.choice((2, 8, 9)), dice.choice((0, 0, 0.1, 0.9))
    sizes = {image: dice.choice((10**7, 3 * 10**8, 4 * 10**9, 2**50)) for image in IMAGES}
    order = range(count) if dice.random() < 0.5 else dice.sample(range(count), count)
    for index in order:
        labels = {ZONE: f"z{index % zones}", RACK: f"r{index // 7}"}
        labels = {key: value for key, value in labels.items() if dice.random() >= lacking}
        labels |= {f"l{each}": "yes" for each in range(8) if dice.random() < 0.4}
        taints = [
            {"key": f"t{each}", "effect": "PreferNoSchedule"} for each in range(5) if dice.random() < 0.3
        ]
        images = [{"names": [image], "sizeBytes": sizes[image]} for image in IMAGES if dice.random() < 0.5]
        yield node(f"n-{index:03}", dice.choice(("8", "16")), "64Gi", labels, images=images, taints=taints)


def preferences(dice):
    def of_pods():
        selector = {"matchLabels": {"app": dice.choice(APPS)}}
        term = {"labelSelector": selector, "topologyKey": dice.choice(KEYS)}
        return {"weight": dice.choice((1, 37, 100)), "podAffinityTerm": term}

    def of_nodes():
        wanted = {"key": f"l{dice.randrange(8)}", "operator": "Exists"}
        return {"weight": dice.randint(1, 100), "preference": {"matchExpressions": [wanted]}}

    return {
        side: {"preferredDuringSchedulingIgnoredDuringExecution": [make() for _ in range(count)]}
        for side, make in (("podAffinity", of_pods), ("podAntiAffinity", of_pods), ("nodeAffinity", of_nodes))
        if (count := dice.choice((0, 0, 2, 7)))
    }


def scored_app(dice, app):
    spread = [
        {
            "maxSkew": dice.choice((1, 1, 4, 30_000)),
            "topologyKey": key,
            "whenUnsatisfiable": dice.choice(("ScheduleAnyway",) * 4 + ("DoNotSchedule",)),
            "labelSelector": {"matchLabels": {"app": app}},
        }
        for key in dice.sample(KEYS, dice.randrange(4))
    ]
    return {
        "cpu": dice.choice(("50m", "250m")),
        "memory": dice.choice(("128Mi", "1Gi")),
        "affinity": preferences(dice),
        "topologySpreadConstraints": spread,
        "tolerations": [{"key": f"t{dice.randrange(5)}", "operator": "Exists"}],
        "initContainers": [
            {"name": f"c{at}", "image": image}
            for at, image in enumerate(dice.sample(IMAGES, dice.randrange(8)))
        ],
    }


@pytest.mark.parametrize("seed", range(30))
def test_scores_with_many_terms(seed):
    dice = random.Random(seed)
    apps = {app: scored_app(dice, app) for app in APPS}
    objects = list(varied_nodes(dice, dice.choice((20, 140))))
    objects += [pod(f"{app}-{index}", **apps[app]) for index, app in enumerate(dice.choices(APPS, k=700))]
    names = "NodeResourcesFit NodeResourcesBalancedAllocation ImageLocality PodTopologySpread NodeAffinity"
    chosen = {name: dice.choice((2, 7, 500, 10**5)) for name in dice.sample(names.split(), dice.randrange(3))}
    assert_as_plain(objects, weights(**chosen), seed=dice.choice((None, None, seed)))


@pytest.mark.parametrize(
    ("fit", "balanced"),
    [(320, 1), (1, 320), (319, 318), (1001, 20), (5201, 100), (333, 1000), (2**31 - 1, 2**30)],
)
def test_resource_weights_too_large_for_a_bound(fit, balanced):
    dice = random.Random(fit)
    objects = list(varied_nodes(dice, 100))
    objects += [
        pod(f"p-{index}", f"{dice.randrange(3000)}m", f"{dice.randrange(9000)}Mi") for index in range(700)
    ]
    assert_as_plain(objects, weights(NodeResourcesFit=fit, NodeResourcesBalancedAllocation=balanced))


def apart_from_others(seed, operator):
    """Apps that keep away from some others, which they name with In or, to the same effect, with NotIn."""
    dice = random.Random(seed)
    objects = list(varied_nodes(dice, 70))

    def term():
        spared = dice.sample(APPS, dice.randint(1, 5))
        values = spared if operator == "NotIn" else [app for app in APPS if app not in spared]
        made = {"topologyKey": dice.choice((RACK, HOSTNAME, HOSTNAME, ZONE))}
        if dice.random() < 0.3:
            by_name = {"key": "kubernetes.io/metadata.name", "operator": operator, "values": values}
            return made | {"labelSelector": {}, "namespaceSelector": {"matchExpressions": [by_name]}}
        by_label = {"key": "app", "operator": operator, "values": values}
        return made | {"labelSelector": {"matchExpressions": [by_label]}, "namespaces": APPS}

    apps = {}
    for app in APPS:
        rules = {
            "requiredDuringSchedulingIgnoredDuringExecution": [term() for _ in range(dice.randrange(3))],
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": dice.randint(1, 100), "podAffinityTerm": term()} for _ in range(dice.randrange(5))
            ],
        }
        metadata = {"namespace": app}
        apps[app] = {
            "affinity": {"podAntiAffinity": rules},
            "priority": dice.randrange(3),
            "metadata": metadata,
        }
    for index, app in enumerate(dice.choices(APPS, k=400)):
        on = f"n-{dice.randrange(70):03}" if index < 60 else None
        objects.append(pod(f"{app}-{index}", "2", on=on, **apps[app]))
    return objects


@pytest.mark.parametrize("seed", range(12))
def test_not_in_decides_as_the_same_rule_with_in(seed):
    """The plain scan subtracts counts too, so it alone would not show a fault in that."""
    objects = apart_from_others(seed, "NotIn")
    assert schedule(objects) == schedule(apart_from_others(seed, "In"))
    assert_as_plain(objects, None, nominate=seed % 2 == 1)


def test_explain_names_only_the_pods_that_not_in_selects():
    others = {"labelSelector": {}, "mismatchLabelKeys": ["app"], "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [others]}}
    objects = [node("n"), pod("mine-0", affinity=affinity), pod("mine-1", on="n"), pod("other-1", on="n")]
    text = str(vsched.explain(load(objects), "default/mine-0").nodes.to_dicts())
    assert "it repels default/other-1 in" in text
    assert "mine-1" not in text
