"""The taints and labels that loading gives to nodes."""

import pytest

from tests.objects.manifests import load, node, placed, pod


@pytest.mark.parametrize(
    ("condition", "status", "taint"),
    [
        ("Ready", "False", "not-ready"),
        ("Ready", False, "not-ready"),
        ("Ready", "Unknown", "unreachable"),
        ("MemoryPressure", "True", "memory-pressure"),
        ("PIDPressure", "True", "pid-pressure"),
    ],
)
def test_a_condition_taints_its_node(condition, status, taint):
    tolerant = pod("tolerant", tolerations=[{"key": f"node.kubernetes.io/{taint}", "operator": "Exists"}])
    sick = node("a", conditions=[{"type": condition, "status": status}])
    assert placed(sick, pod("plain"), tolerant) == {"plain": None, "tolerant": "a"}


@pytest.mark.parametrize(("kubelet", "host"), [("v1.14.10-gke.27", "a"), ("v1.30.1", None)])
def test_only_an_old_node_has_its_beta_labels_renamed(kubelet, host):
    old = node("a", {"failure-domain.beta.kubernetes.io/zone": "z"}, nodeInfo={"kubeletVersion": kubelet})
    assert placed(old, pod("p", nodeSelector={"topology.kubernetes.io/zone": "z"})) == {"p": host}
    assert any("beta" in warning for warning in load(old)[1])
