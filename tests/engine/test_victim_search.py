"""The bounds on what a preemption costs, and the summaries of nominees, give the plain scan's answer."""

import random

import pytest

from tests.engine.builders import assert_as_plain, hosts, node, plugin_args, pod, schedule
from vsched.synthetic import volumes
from vsched.synthetic.parts import HOSTNAME, ZONE
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES, MOST_LEVELS

DEVICES = [f"example.com/d{index}" for index in range(MOST_FREEABLE_RESOURCES + 2)]
RUNNING = [f"old{index}" for index in range(5)]
PENDING = [f"new{index}" for index in range(7)]
NODES = 70


def amounts(dice, millicores, devices):
    requests = {"cpu": f"{millicores}m", "memory": f"{dice.randrange(2 * millicores + 1)}Mi"}
    requests |= {name: str(dice.randint(1, 2)) for name in devices}
    return {"resources": {"requests": requests, "limits": {name: requests[name] for name in devices}}}


def rules(dice):
    """A rule by which other pods bear on this one, or none."""
    selector = {"matchLabels": {"app": dice.choice(RUNNING + PENDING)}}
    term = {"labelSelector": selector, "topologyKey": dice.choice((HOSTNAME, HOSTNAME, ZONE))}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    spread = term | {"maxSkew": dice.choice((1, 5)), "whenUnsatisfiable": "DoNotSchedule"}
    choices = [
        {"affinity": {"podAntiAffinity": required}},
        {"affinity": {"podAffinity": required}},
        {"topologySpreadConstraints": [spread]},
        {
            "initContainers": [
                {
                    "name": "port",
                    "image": "x",
                    "restartPolicy": "Always",
                    "ports": [{"containerPort": 80, "hostPort": 80}],
                }
            ]
        },
        {},
    ]
    return dice.choices(choices, (3, 1, 1, 1, 6))[0]


def budget(app, allowed):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed},
    }


def full_cluster(dice):
    """Full nodes with pods of mixed sizes and priorities, and preemptors of which some are nominated."""
    sizes = dice.choice(((1000,), (250, 500, 2000), range(50, 3000), (8000 // (MOST_LEVELS + 40), 110)))
    devices = dice.choice(([], [], DEVICES[:1], DEVICES))
    priorities = {app: dice.choice((-(2**31), 0, 0, 3, 6)) for app in RUNNING}
    for index in dice.sample(range(NODES), NODES):
        offered = dict.fromkeys(devices, "12") if index % 5 else {}
        yield node(f"n-{index}", "8", "10Gi", {ZONE: f"z{index % 12}"}, offered)
        used = 0
        while (used := used + (size := dice.choice(sizes))) <= 8000:
            app = dice.choice(RUNNING)
            yield pod(
                f"{app}-{index}-{used}",
                on=f"n-{index}",
                started=dice.randrange(50),
                priority=priorities[app],
                container=amounts(dice, size, devices if size > 400 and dice.random() < 0.3 else []),
            )
    yield from (budget(app, dice.choice((0, 1, 3, 30))) for app in RUNNING if dice.random() < 0.5)
    apps = {}
    for app in PENDING:
        wanted = dice.sample(devices, dice.choice((0, min(2, len(devices)), len(devices))))
        container = amounts(dice, dice.randrange(200, 7000), wanted)
        apps[app] = {"container": container, "priority": dice.randint(1, 8), **rules(dice)}
    nominated = dice.choice((0, 0.05, 0.4))
    for index, app in enumerate(dice.choices(PENDING, k=150)):
        status = {"nominatedNodeName": f"n-{dice.randrange(NODES)}"} if dice.random() < nominated else {}
        yield pod(f"{app}-{index}", status=status, **apps[app])


@pytest.mark.parametrize("seed", range(48))
def test_full_clusters(seed):
    dice = random.Random(seed)
    limited = plugin_args(
        "DefaultPreemption",
        minCandidateNodesPercentage=dice.choice((1, 20)),
        minCandidateNodesAbsolute=dice.choice((0, 3)),
    )
    assert_as_plain(list(full_cluster(dice)), limited if seed % 3 == 0 else None, nominate=seed % 4 == 0)


def with_volumes(dice, objects):
    """Give many pods volumes and a label of their own, and the nodes limits that those mostly reach."""
    sharing, attached = dice.choice((0, 0.15)), dice.choice((0, 0.3))
    claims = []
    for each in objects:
        name = each["metadata"]["name"]
        if each["kind"] == "Node":
            yield volumes.csi_node(name, dice.choice((1, 2, 4)))
        elif each["kind"] == "Pod" and dice.random() < 0.6:
            each["metadata"]["labels"]["own"] = name
            each["spec"]["volumes"] = []
            for index in range(dice.choice((1, 1, 2))):
                if not claims or dice.random() >= sharing:
                    claims.append(f"c-{len(claims)}")
                    source = volumes.csi_source(len(claims))
                    yield from volumes.bind(
                        volumes.claim(claims[-1], "any", 1), volumes.volume(claims[-1], "any", 1, **source)
                    )
                    if each["spec"]["nodeName"] and dice.random() < attached:
                        yield attachment(claims[-1], each["spec"]["nodeName"])
                each["spec"]["volumes"].append(volumes.mount(claims[-1]) | {"name": f"v{index}"})
        yield each


def attachment(volume, node_name):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": volume},
        "spec": {
            "attacher": volumes.DRIVER,
            "nodeName": node_name,
            "source": {"persistentVolumeName": volume},
        },
    }


@pytest.mark.parametrize("seed", range(16))
def test_nodes_at_their_limit_of_volumes(seed):
    dice = random.Random(seed)
    limited = plugin_args("DefaultPreemption", minCandidateNodesPercentage=10, minCandidateNodesAbsolute=0)
    objects = list(with_volumes(dice, full_cluster(dice)))
    assert_as_plain(objects, limited if seed % 3 == 0 else None, nominate=seed % 4 == 0)


@pytest.mark.parametrize("wanted", [1, 4, 5])
@pytest.mark.parametrize("spare", [0, -1])
def test_a_nominees_volumes_count_against_its_nodes_limit(wanted, spare):
    objects = [node("n"), volumes.csi_node("n", 2 + wanted + spare)]
    for index in range(2 + wanted):
        source = volumes.volume(f"c-{index}", "any", 1, **volumes.csi_source(index))
        objects += volumes.bind(volumes.claim(f"c-{index}", "any", 1), source)
    mounts = [volumes.mount(f"c-{index}") | {"name": f"v{index}"} for index in range(2 + wanted)]
    objects += [
        pod("new", volumes=mounts[2:]),
        pod("nominee", volumes=mounts[:2], status={"nominatedNodeName": "n"}),
    ]
    assert hosts(objects) == {"new": None if spare else "n", "nominee": "n"}


def test_pods_under_several_budgets():
    dice = random.Random(5)
    overall = budget("all", 2)
    overall["spec"]["selector"] = {
        "matchExpressions": [{"key": "app", "operator": "In", "values": RUNNING[:3]}]
    }
    objects = [each for each in full_cluster(dice) if each["kind"] != "PodDisruptionBudget"]
    assert_as_plain([*objects, overall, budget(RUNNING[0], 1), budget(RUNNING[4], 1)], None)


@pytest.mark.parametrize("allowed", [0, 1000])
@pytest.mark.parametrize("priority", [-(2**31), 10**9 - 1])
def test_costs_with_more_victims_than_the_bounds_can_count(priority, allowed):
    dice = random.Random(0)
    objects = [budget("old", allowed)]
    for index in range(12):
        objects.append(node(f"n-{index}", "8", "10Gi"))
        size = dice.randrange(80, 130)
        objects += [
            pod(
                f"old-{index}-{at}",
                f"{size}m",
                "1Mi",
                on=f"n-{index}",
                started=dice.randrange(9),
                priority=priority,
            )
            for at in range(8000 // size)
        ]
    objects += [pod(f"new-{index}", f"{dice.randrange(5500, 8000)}m", priority=10**9) for index in range(12)]
    assert_as_plain(objects, None)


def test_those_clusters_do_preempt():
    rows = schedule(list(full_cluster(random.Random(1)))).values()
    assert sum(len(row["victims"]) > 1 for row in rows) > 10


@pytest.mark.parametrize("seed", range(16))
def test_nominees_on_nodes_with_room(seed):
    dice = random.Random(seed)
    objects = [node(f"n-{i}", "8", "32Gi", {ZONE: f"z{i % 12}"}, {DEVICES[0]: "4"}) for i in range(NODES)]
    apps = {
        app: {"container": amounts(dice, dice.randrange(2500), DEVICES[: dice.randrange(2)]), **rules(dice)}
        for app in RUNNING + PENDING
    }
    for index, app in enumerate(dice.choices(list(apps), k=400)):
        status = {"nominatedNodeName": f"n-{dice.randrange(NODES)}"} if dice.random() < index / 500 else {}
        objects.append(pod(f"{app}-{index}", status=status, priority=dice.choice((0, 0, 0, 1)), **apps[app]))
    assert_as_plain(objects, None)
