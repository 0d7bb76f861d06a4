"""A set of features reaches packing, the kernels and messages."""

import dataclasses

import pytest

from tests.engine.builders import load, node, pod, rows_with
from tests.objects.manifests import read_objects
from vsched.cluster.cluster import pack_cluster
from vsched.features import DEFAULT_FEATURES
from vsched.objects.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def decide(objects, **features):
    """Return the row of the one pending pod, which the shortcuts and the plain scan must agree on."""
    store = Store()
    read_objects(objects, store)
    cluster = pack_cluster(store, features=dataclasses.replace(DEFAULT_FEATURES, **features))
    (row,) = rows_with(cluster, None)
    assert [row] == rows_with(cluster, None, plain=True)
    return row


def test_features_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        DEFAULT_FEATURES.counts_resize_status = False


def test_packing_counts_a_resize_only_with_its_feature():
    status = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "4"}}}]}
    objects = [node("n", "4"), pod("resized", "1", on="n", status=status), pod("new", "1")]
    assert decide(objects)["node"] is None
    assert decide(objects, counts_resize_status=False)["node"] == "n"


def test_balanced_allocation_scores_a_pod_without_requests_only_without_its_feature():
    objects = [
        *(node(name, "8", "8Gi") for name in ("lopsided", "steady")),
        pod("a", "4", "1Gi", on="lopsided"),
        pod("b", "3", "3Gi", on="steady"),
        pod("new", container={"resources": {}}),
    ]
    assert decide(objects)["node"] == "lopsided"
    assert decide(objects, balanced_skips_pods_without_requests=False)["node"] == "steady"


@pytest.mark.parametrize("requests", [{"cpu": "9"}, {"example.com/device": "1"}])
def test_an_oversized_request_is_unresolvable_only_with_its_feature(requests):
    objects = [node("n", "4"), pod("new", container={"resources": {"requests": requests}})]
    assert decide(objects)["message"].endswith("1 Preemption is not helpful for scheduling.")
    older = decide(objects, oversized_request_is_unresolvable=False)
    assert older["message"].endswith("1 No preemption victims found for incoming pod.")


def test_a_message_has_the_words_of_its_features():
    elsewhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "far", "operator": "Exists"}]}]}
    objects = [
        node("n"),
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": "disk"},
            "spec": {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": elsewhere}},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": "disk"},
        },
        pod("new", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    ]
    assert "1 node(s) didn't match PersistentVolume's node affinity." in decide(objects)["message"]
    older = decide(objects, says_volume_node_affinity_conflict=True)
    assert "1 node(s) had volume node affinity conflict." in older["message"]


@pytest.mark.parametrize(("policy", "older"), [("PreemptLowerPriority", "n"), ("Never", None)])
def test_a_pod_that_pre_filter_rejects_loses_its_nomination_only_in_older_releases(policy, older):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    nominee = pod("nominee", "4", volumes=volumes, preemptionPolicy=policy, status={"nominatedNodeName": "n"})
    for version, expected in (("1.33", older), ("1.34", None)):
        cluster = load([node("n", "4"), nominee, pod("new")], kubernetes_version=version)
        assert [row["node"] for row in rows_with(cluster, None)] == [None, expected]
