"""Controllers match tolerations and selectors without the kernels, and must agree with them."""

import itertools

from tests.objects.manifests import decisions, node, pod, read_objects
from vsched.controlplane.daemonset import DaemonHosts
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Store


def assert_both_allow_the_same(nodes, specs):
    """Each pair of a node and a spec is tried alone, through a label that only the two have."""
    own_nodes, pods = [], []
    for number, ((labels, taints), spec) in enumerate(itertools.product(nodes, specs)):
        own_nodes.append(node(f"n{number}", labels | {"pair": str(number)}, taints))
        pods.append(pod(f"p{number}", nodeSelector={"pair": str(number)}, **spec))
    read_objects(own_nodes + pods, store := Store())
    hosts = DaemonHosts(store[Node])
    eligible = {name: hosts.eligible(each.spec, set()) for (_, name), each in store[Pod].items()}
    placed = decisions(own_nodes + pods).select("name", "node").rows()
    assert eligible == {name: [host] if host else [] for name, host in placed}
    assert 0 < sum(map(len, eligible.values())) < len(pods)


def test_tolerations():
    effects = ("NoSchedule", "NoExecute")
    taints = [
        {"key": "a", "value": value, "effect": effect} for value in (None, "", "x") for effect in effects
    ]
    matches = [{"operator": "Exists"}, {}, {"value": ""}, {"value": "x"}, {"operator": "Equal", "value": "y"}]
    keyed = [{"key": key} | match for key in "ab" for match in matches] + [{"operator": "Exists"}]
    specs = [
        {"tolerations": [each | {"effect": effect}]} for each in keyed for effect in (None, "", *effects)
    ]
    assert_both_allow_the_same([({}, [taint]) for taint in taints], specs)


def test_selectors():
    tests = [
        ("In", ["1", "x"]),
        ("NotIn", ["1"]),
        ("Exists", []),
        ("DoesNotExist", []),
        ("Gt", ["1"]),
        ("Lt", ["2"]),
    ]
    single = [{"key": "k", "operator": operator, "values": values} for operator, values in tests]
    terms = [[[each]] for each in single] + [[[]]]
    for pair in itertools.combinations(single, 2):
        terms += [[list(pair)], [[each] for each in pair]]
    required = [{"nodeSelectorTerms": [{"matchExpressions": term} for term in each]} for each in terms]
    specs = [
        {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": each}}}
        for each in required
    ]
    assert_both_allow_the_same([({}, []), *(({"k": value}, []) for value in ("", "1", "2", "x"))], specs)
