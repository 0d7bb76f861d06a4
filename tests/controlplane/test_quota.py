"""Which new pods a ResourceQuota refuses, and in what words."""

import polars as pl
import pytest

import vsched
from tests.engine.builders import load, node, pod, schedule
from tests.whatif.builders import (
    claim_spec,
    deployment,
    dumped,
    limit_range,
    priority_class,
    quota,
    storage_class,
    workload,
)
from vsched.synthetic.parts import HOSTNAME, REQUIRED

NODE = node("n1", "64", "256Gi", resources={"nvidia.com/gpu": "8"})


def messages(*objects):
    return [row["message"] for row in schedule([NODE, *objects]).values()]


def resources(**sides):
    return {"container": {"resources": sides}}


@pytest.mark.parametrize(
    ("hard", "template", "admitted", "amounts"),
    [
        ({"cpu": "2500m"}, {}, 2, "requested: cpu=1, used: cpu=2, limited: cpu=2500m"),
        ({"pods": "3"}, {}, 3, "requested: pods=1, used: pods=3, limited: pods=3"),
        ({"count/pods": 0}, {}, 0, "requested: count/pods=1, used: count/pods=0, limited: count/pods=0"),
        (
            {"memory": "1536Mi", "pods": 1, "cpu": 9},
            {},
            1,
            "requested: memory=1Gi,pods=1, used: memory=1Gi,pods=1, limited: memory=1536Mi,pods=1",
        ),
        (
            {"limits.memory": "5G"},
            resources(requests={"memory": "1M"}, limits={"memory": "2G"}),
            2,
            "requested: limits.memory=2G, used: limits.memory=4G, limited: limits.memory=5G",
        ),
        (
            {"requests.nvidia.com/gpu": 1},
            resources(limits={"nvidia.com/gpu": 1}),
            1,
            "requested: requests.nvidia.com/gpu=1, used: requests.nvidia.com/gpu=1, "
            "limited: requests.nvidia.com/gpu=1",
        ),
    ],
)
def test_replicas_are_admitted_until_the_quota_is_full(hard, template, admitted, amounts):
    expected = [None] * admitted + [f"exceeded quota: team, {amounts}"] * (4 - admitted)
    assert messages(quota(hard), deployment("web", 4, **template)) == expected


def test_a_rejected_pod_fails_the_check_and_a_smaller_one_still_fits():
    rows = schedule([NODE, quota({"cpu": 3}), pod("a", "2"), pod("b", "2"), pod("c", "1")])
    assert [row["status"] for row in rows.values()] == ["Scheduled", "Rejected", "Scheduled"]


@pytest.mark.parametrize(
    ("existing", "used", "admitted"),
    [
        ([dumped("old-0", on="n1"), dumped("old-1", on="gone")], None, 1),
        ([pod("typed", on="n1"), pod("done", on="n1", status={"phase": "Succeeded"})], None, 2),
        ([dumped("old-0", on="n1")], "2", 1),
        ([dumped("old-0", on="n1", metadata={"namespace": "other"})], None, 3),
    ],
    ids=["stored", "typed", "the status knows more", "another namespace"],
)
def test_what_exists_counts_first(existing, used, admitted):
    own = quota({"cpu": 3}) | {"status": {"used": {"cpu": used} if used else {}}}
    assert messages(deployment("web", 4), own, *existing).count(None) == admitted


def test_a_pod_that_exists_is_never_refused():
    assert messages(quota({"pods": 0}), dumped("old-0", phase="Pending")) == [None]


def test_each_container_must_state_what_a_quota_counts_unless_a_limit_range_does():
    objects = [
        quota({"limits.cpu": 9, "requests.memory": "9Gi"}),
        pod("a", initContainers=[{"name": "init"}]),
    ]
    assert messages(*objects) == [
        "failed quota: team: must specify limits.cpu for: init,main; requests.memory for: init"
    ]
    assert messages(*objects, limit_range(default={"cpu": 2, "memory": "1Gi"})) == [None]


def selecting(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [expression]}}


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        ({"scopes": ["Terminating"]}, {"timed"}),
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, {"plain", "gold", "crossing"}),
        ({"scopes": ["BestEffort"]}, {"idle"}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"crossing"}),
        ({"scopes": ["VolumeAttributesClass"]}, set()),
        (selecting("In", "gold"), {"gold"}),
        (selecting("Exists"), {"gold"}),
        (selecting("NotIn", "gold"), {"plain", "timed", "idle", "crossing"}),
        (selecting("DoesNotExist"), {"plain", "timed", "idle", "crossing"}),
    ],
)
def test_scopes(scope, covered):
    term = {"topologyKey": HOSTNAME, "namespaceSelector": {}}
    pods = [
        pod("plain"),
        pod("timed", activeDeadlineSeconds=5),
        pod("idle", **resources()),
        pod("gold", priorityClassName="gold"),
        pod("crossing", affinity={"podAntiAffinity": {REQUIRED: [term]}}),
    ]
    rows = schedule([NODE, priority_class("gold", 5), quota({"pods": 0}, **scope), *pods])
    assert {name for name, row in rows.items() if row["status"] == "Rejected"} == covered


def test_the_default_priority_class_puts_a_pod_in_its_scope():
    objects = [priority_class("gold", 5, globalDefault=True), quota({"pods": 0}, **selecting("In", "gold"))]
    assert messages(*objects, pod("a"))[0].startswith("exceeded quota")


def test_a_stateful_set_makes_no_pod_whose_claim_is_refused():
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    objects = [storage_class(provisioner="csi.example.com"), quota({"requests.storage": "2Gi"})]
    objects += [workload("StatefulSet", "db", spec={"replicas": 3, "volumeClaimTemplates": templates})]
    assert messages(*objects) == [
        None,
        None,
        'persistentvolumeclaims "data-db-2" is forbidden: exceeded quota: team, '
        "requested: requests.storage=1Gi, used: requests.storage=2Gi, limited: requests.storage=2Gi",
    ]


def test_a_stateful_set_whose_pods_are_refused_asks_only_for_the_first_ones_claims():
    logs = {"metadata": {"name": "logs"}, "spec": claim_spec()}
    data = {"metadata": {"name": "data"}, "spec": claim_spec(resources={"requests": {"storage": "5Gi"}})}
    objects = [storage_class(provisioner="csi.example.com"), quota({"requests.storage": "2Gi"})]
    db = {"replicas": 2, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [logs, data]}
    objects += [
        limit_range(min={"cpu": "500m"}),
        workload("StatefulSet", "db", "100m", spec=db),
        workload("StatefulSet", "web", spec={"replicas": 1, "volumeClaimTemplates": [logs]}),
    ]
    rows = schedule([NODE, *objects])
    assert rows["web-0"]["node"] == "n1"
    for name in ("db-0", "db-1"):
        assert rows[name]["message"].startswith('persistentvolumeclaims "data-db-0" is forbidden')


def test_a_refused_pod_of_a_template_with_a_node_name_gets_a_row():
    assert len(messages(quota({"pods": 1}), deployment("web", 3, on="n1"))) == 2


def test_the_rows_of_a_table_count_too():
    table = pl.DataFrame({"name": ["a", "b", "c"], "cpu": "1", "memory": "1Gi"})
    cluster = vsched.load([NODE, quota({"pods": 2})], pods=table)
    assert vsched.schedule(cluster).placements["status"].to_list() == ["Scheduled", "Scheduled", "Rejected"]


def test_workloads_that_compete_for_a_quota_are_warned_of():
    with pytest.warns(vsched.InputWarning, match="depends on timing which are refused"):
        vsched.load([NODE, quota({"pods": 3}), deployment("a", 2), deployment("b", 2)])


@pytest.mark.filterwarnings("error")
def test_the_copies_of_a_mix_do_not_compete_for_a_quota():
    cluster = load([NODE, quota({"pods": 5})])
    assert vsched.capacity(cluster, pod=[deployment("a", 1), deployment("b", 1)]).copies == 2


def test_too_many_workloads_are_warned_of():
    with pytest.warns(vsched.InputWarning, match="allows 1 deployments and there would be 2"):
        vsched.load([NODE, quota({"count/deployments.apps": 1}), deployment("a", 1), deployment("b", 1)])


def test_a_quota_caps_copies_and_nodes_each_time_that_it_is_asked():
    cluster = load([node("n1", "2"), quota({"cpu": 5}), deployment("web", 9)])
    assert vsched.size(cluster, like="n1").types["nodes", "placed"].row(0) == (2, 5)
    roomy = load([NODE, quota({"cpu": 7}), dumped("old-0", on="n1")])
    assert [vsched.capacity(roomy, pod=pod("copy")).copies for _ in range(2)] == [6, 6]
    assert vsched.capacity(roomy, pod=[deployment("web", 2), pod("helper")]).copies == 2


def test_an_invalid_amount_names_the_quota():
    with pytest.raises(vsched.InputError, match=r"ResourceQuota default/team: spec\.hard\.cpu: 'x' is not"):
        load([quota({"cpu": "x"})])
