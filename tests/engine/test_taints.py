"""The taint that older releases name in a message, and the tolerations Gt and Lt."""

import random
from collections import Counter

import pytest

import vsched
from tests.engine.builders import node, pod, rows_with
from vsched.objects.node import Taint
from vsched.objects.pod import Toleration

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def taint(key, value=None, effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def decide(objects, version="1.34"):
    cluster = vsched.load(objects, kubernetes_version=version)
    rows = rows_with(cluster, None)
    assert rows == rows_with(cluster, None, plain=True)
    return rows


def reasons(row):
    return row["message"].partition(" available: ")[2].partition(". preemption")[0].split(", ")


TAINTED = [
    node("a", taints=[taint("soft", effect="PreferNoSchedule"), taint("gpu", "yes"), taint("spot")]),
    node("b", taints=[taint("spot"), taint("gpu", "yes")]),
    node("c", taints=[taint("ok"), taint("gpu", "yes", "NoExecute")]),
    pod("new", tolerations=[{"key": "ok", "operator": "Exists"}]),
]


@pytest.mark.parametrize("version", ["1.31", "1.33", "1.34.1"])
def test_a_message_names_the_first_untolerated_taint_of_each_node(version):
    assert reasons(decide(TAINTED, version)[0]) == [
        "1 node(s) had untolerated taint {spot: }",
        "2 node(s) had untolerated taint {gpu: yes}",
    ]


def test_later_releases_name_no_taint():
    assert reasons(decide(TAINTED, "1.34.2")[0]) == ["3 node(s) had untolerated taint(s)"]


def test_explain_names_the_same_taint():
    explanation = vsched.explain(vsched.load(TAINTED, kubernetes_version="1.33"), "default/new")
    assert "1 node(s) had untolerated taint {spot: }" in explanation.message


@pytest.mark.parametrize("distinct", [3, 20, 2000])
def test_counts_are_split_among_any_number_of_taints(distinct):
    rng = random.Random(distinct)
    teams = [rng.sample(range(distinct), 2) for _ in range(1500)]
    nodes = [
        node(f"n{i}", taints=[taint(f"team{team}", "x") for team in pair]) for i, pair in enumerate(teams)
    ]
    pods = [pod(f"p{team}", tolerations=[{"key": f"team{team}", "value": "x"}]) for team in range(3)]
    for own, row in enumerate(decide(nodes + pods, "1.33")):
        counts = Counter(second if first == own else first for first, second in teams)
        assert reasons(row) == sorted(
            f"{count} node(s) had untolerated taint {{team{team}: x}}" for team, count in counts.items()
        )


@pytest.mark.parametrize(
    ("operator", "bound", "value", "tolerated"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "950", "950", False),
        ("Gt", "950", "900", False),
        ("Lt", "950", "900", True),
        ("Lt", "950", "950", False),
        ("Lt", "0", "-1", True),
        ("Gt", "-1", "0", True),
        ("Gt", "900", "0950", False),
        ("Gt", "900", "+950", False),
        ("Lt", "1", "-0", False),
        ("Lt", "900", "gold", False),
        ("Lt", "900", None, False),
        ("Gt", "0900", "950", False),
        ("Gt", "gold", "gold", False),
        ("Gt", None, "1", False),
        ("Gt", "0", str(2**63 - 1), True),
        ("Gt", "0", str(2**63), False),
        ("Lt", "0", str(-(2**63)), True),
    ],
)
def test_gt_and_lt_compare_plain_decimal_integers(operator, bound, value, tolerated):
    assert Toleration("sla", operator, bound).tolerates(Taint("sla", "NoSchedule", value)) == tolerated
    tolerations = [{"key": "sla", "operator": operator, "value": bound}]
    (row,) = decide([node("n", taints=[taint("sla", value)]), pod("new", tolerations=tolerations)])
    assert (row["node"] == "n") == tolerated


ABOVE_900 = {"key": "sla", "operator": "Gt", "value": "900"}


@pytest.mark.parametrize("other", [{"key": "tier"}, {"effect": "NoExecute"}])
def test_a_comparison_still_needs_the_key_and_the_effect(other):
    objects = [node("n", taints=[taint("sla", "950")]), pod("new", tolerations=[ABOVE_900 | other])]
    assert decide(objects)[0]["node"] is None


def test_a_comparison_does_not_tolerate_the_cordon():
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Lt", "value": "1"}
    assert decide([node("n", unschedulable=True), pod("new", tolerations=[toleration])])[0]["node"] is None


def test_a_comparison_counts_in_the_score():
    nodes = [node(f"n{sla}", taints=[taint("sla", sla, "PreferNoSchedule")]) for sla in ("800", "950")]
    assert decide([*nodes, pod("new", tolerations=[ABOVE_900])])[0]["node"] == "n950"


@pytest.mark.parametrize(("sla", "host"), [("950", None), ("800", "a")])
def test_a_comparison_counts_in_a_spread_constraints_taints_policy(sla, host):
    constraint = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
        "nodeTaintsPolicy": "Honor",
    }
    objects = [
        node("a"),
        node("small", "100m", taints=[taint("sla", sla)]),
        pod("web-0", on="a"),
        pod("web-1", tolerations=[ABOVE_900], topologySpreadConstraints=[constraint]),
    ]
    assert decide(objects)[0]["node"] == host


def test_a_daemon_set_makes_pods_for_the_nodes_that_a_comparison_tolerates():
    labels = {"app": "agent"}
    template = {"metadata": {"labels": labels}, "spec": pod("agent", tolerations=[ABOVE_900])["spec"]}
    daemon_set = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "agent"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
    nodes = [node(f"n{sla}", taints=[taint("sla", sla)]) for sla in ("800", "950")]
    assert [row["node"] for row in decide([*nodes, daemon_set])] == ["n950"]


@pytest.mark.parametrize(("sla", "moved"), [("950", 0), ("800", 1)])
def test_a_comparison_counts_in_taint_eviction(sla, moved):
    cluster = vsched.load([node("a"), node("b"), pod("web", on="a", tolerations=[ABOVE_900])])
    drained = vsched.drain(cluster, nodes="a", taints=f"sla={sla}:NoExecute", recreate=True)
    assert drained.placements.height == moved
