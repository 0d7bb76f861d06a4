"""A replacement is what the controller would make, admitted anew."""

import copy
import pickle

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    deployment,
    dumped,
    limit_range,
    owned,
    priority_class,
    quota,
    workload,
)
from vsched.loading import snapshot
from vsched.whatif.pickling import pickle_cluster

NODES = [node("n1", "8", labels={"pool": "old"}), node("n2", "2", labels={"pool": "new"})]
STORED = {"resourceVersion": "1", "generation": 1}


def drain(*objects, **options):
    """Drain n1, and check that a snapshot, a pickled cluster and a sweep give the same answer."""
    cluster = load([*NODES, *objects])
    found = vsched.drain(cluster, nodes="n1", **options)
    again = vsched.drain(pickle.loads(pickle_cluster(cluster, False)), nodes="n1", **options)
    assert again.placements.equals(found.placements)
    ranking = vsched.drain_each(cluster, **options).ranking.filter(domain="n1")
    assert ranking["moved", "lost", "passes"].row(0) == (
        found.summary.scheduled,
        len(found.lost),
        found.passes,
    )
    return found


def nodes(found):
    return dict(found.placements["name", "node"].rows())


def stored(kind, name, *args, metadata=STORED, status=None, **options):
    found = workload(kind, name, *args, **options)
    return found | {"metadata": found["metadata"] | metadata, "status": status or {}}


def with_sidecar(running, cpu):
    changed = copy.deepcopy(running)
    changed["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": cpu}}})
    return changed


@pytest.mark.parametrize(("template", "running", "host"), [("3", "1", None), ("1", "3", "n2")])
@pytest.mark.parametrize("generation", [2, None])
def test_a_resize_is_not_inherited(template, running, host, generation):
    resized = dumped("web-0", running, on="n1", metadata={"generation": generation})
    assert nodes(drain(stored("ReplicaSet", "web", template), resized)) == {"web-0": host}


def test_amounts_that_a_webhook_set_are_kept():
    running = dumped("web-0", "3", on="n1", metadata={"generation": 1})
    assert nodes(drain(stored("ReplicaSet", "web", "1"), running)) == {"web-0": None}


@pytest.mark.parametrize("owners", [[stored("ReplicaSet", "web", "1")], []], ids=["unchanged", "absent"])
@pytest.mark.parametrize(("cpu", "host"), [("1", "n2"), ("2", None)])
def test_a_sidecar_is_kept(owners, cpu, host, tmp_path):
    objects = [*owners, with_sidecar(dumped("web-0", "1", on="n1"), cpu)]
    found = drain(*objects)
    assert nodes(found) == {"web-0": host}
    assert bool(found.assumptions) == (not owners)
    (path := tmp_path / "cluster.parquet").write_bytes(snapshot([[*NODES, *objects]], "default", False)[0])
    assert nodes(vsched.drain(load(path), nodes="n1")) == {"web-0": host}


def stateful(strategy, revision="new"):
    """Return a StatefulSet whose template has dropped the selector that its two pods have."""
    status = {"observedGeneration": 2, "updateRevision": revision}
    spec = {"replicas": 2, "updateStrategy": strategy, "podManagementPolicy": "Parallel"}
    labels = {"labels": {"app": "db", "controller-revision-hash": "old"}}
    pods = [
        dumped(f"db-{number}", kind="StatefulSet", on="n1", metadata=labels, nodeSelector={"pool": "old"})
        for number in range(2)
    ]
    return stored("StatefulSet", "db", spec=spec, metadata=STORED | {"generation": 2}, status=status), *pods


def test_a_stateful_set_follows_its_revisions_and_its_partition():
    found = drain(*stateful({"type": "OnDelete"}))
    assert nodes(found) == {"db-0": "n2", "db-1": "n2"}
    assert "webhooks are assumed to add nothing: StatefulSet default/db." in found.assumptions[0]
    assert nodes(drain(*stateful({"rollingUpdate": {"partition": 1}}))) == {"db-0": None, "db-1": "n2"}
    assert nodes(drain(*stateful({"type": "OnDelete"}, revision="old"))) == {"db-0": None, "db-1": None}


def test_a_later_manifest_gives_the_template():
    owner = {"ownerReferences": [{"kind": "Deployment", "name": "shop", "controller": True}], **STORED}
    objects = [stored("ReplicaSet", "web", metadata=owner), dumped("web-0", on="n1")]
    assert nodes(drain(*objects, deployment("shop", 1))) == {"web-0": "n2"}
    assert nodes(drain(*objects, deployment("shop", 1, "3"))) == {"web-0": None}


@pytest.mark.parametrize(("options", "host"), [({}, "n1"), ({"lose": True}, None)])
def test_a_template_with_a_node_name_cannot_leave_the_node(options, host):
    found = drain(stored("ReplicaSet", "web", on="n1"), dumped("web-0", on="n1"), **options)
    assert (nodes(found), found.passes) == ({"web-0": host}, False)


def test_a_template_that_names_another_node_needs_room_there():
    for cpu, host in (("1", "n2"), ("3", None)):
        assert nodes(drain(stored("ReplicaSet", "web", cpu, on="n2"), dumped("web-0", cpu, on="n1"))) == {
            "web-0": host
        }


def test_a_priority_class_is_looked_up_again():
    spec = {"priorityClassName": "gold"}
    objects = [stored("ReplicaSet", "web", "2", **spec), dumped("web-0", "2", on="n1", priority=9, **spec)]
    objects += [dumped("low-0", "2", on="n2", priority=5)]
    gone = drain(*objects, priority_class("other", 1))
    assert gone.placements["status", "message"].rows() == [
        ("Rejected", "no PriorityClass with name gold was found")
    ]
    assert nodes(drain(*objects, priority_class("gold", 1))) == {"web-0": None}
    not_dumped = drain(*objects)
    assert nodes(not_dumped) == {"web-0": "n2", "low-0": None}
    assert any("no PriorityClass" in each for each in not_dumped.assumptions)


def test_a_limit_range_applies_as_it_is_now():
    bare = {"container": {"resources": {}}}
    owner = stored("ReplicaSet", "web", **bare)
    assert nodes(drain(owner, dumped("web-0", on="n1", **bare), limit_range(default={"cpu": 3}))) == {
        "web-0": None
    }
    note = {"kubernetes.io/limit-ranger": "LimitRanger plugin set: cpu, memory request for container main"}
    defaulted = dumped("web-0", "3", on="n1", metadata={"annotations": note, "generation": 1})
    assert nodes(drain(owner, defaulted, limit_range(default={"cpu": 1}))) == {"web-0": "n2"}
    assert nodes(drain(owner, defaulted)) == {"web-0": None}


@pytest.mark.parametrize(("hard", "moved"), [(2, 2), (1, 1)])
def test_an_evicted_pod_gives_its_quota_back(hard, moved):
    found = drain(quota({"pods": hard}), dumped("web-0", on="n1"), dumped("web-1", on="n1"))
    assert (found.summary.scheduled, found.summary.rejected) == (moved, 2 - moved)


def test_a_race_for_a_full_quota_is_said():
    found = drain(quota({"pods": 1}), dumped("web-0", on="n1"), deployment("more", 1))
    assert any("quota" in each for each in found.assumptions)


@pytest.mark.parametrize(("kind", "version"), [("Rollout", "argoproj.io/v1"), ("Job", "batch.volcano.sh/v1")])
def test_replacement_by_an_unknown_controller_is_assumed(kind, version):
    owner = {"apiVersion": version, "kind": kind, "name": "web", "controller": True}
    found = drain(pod("web-0", on="n1", metadata={"ownerReferences": [owner]}))
    assert found.passes
    assert found.assumptions == [
        f"Replacement is assumed where vsched does not know what the controller does: {kind} default/web."
    ]


def test_a_workload_that_is_being_deleted_replaces_nothing():
    owner = stored("ReplicaSet", "web", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    assert drain(owner, dumped("web-0", on="n1")).lost["reason"].to_list() == [
        "its ReplicaSet is being deleted"
    ]


def test_an_invalid_template_is_reported_with_the_pod_that_needs_it():
    pods = [dumped("api-0", on="n1"), dumped("web-0", on="n1")]
    with pytest.raises(vsched.InputError, match=r"Pod default/web-0: its replacement: .*lots"):
        drain(stored("ReplicaSet", "api", "2"), stored("ReplicaSet", "web", "lots"), *pods)


def test_victims_are_replaced_in_turn():
    objects = [owned("api-0", "2", on="n1", priority=9), owned("mid-0", "2", on="n2", priority=5)]
    assert (nodes(found := drain(*objects)), found.passes) == ({"api-0": "n2", "mid-0": None}, False)
    objects[0]["spec"]["nodeSelector"] = {"pool": "new"}
    found = drain(*objects, node("n3", "2"), owned("low-0", "1", on="n3"), node("n4", "1"))
    assert found.placements["name", "from", "node", "victims"].rows() == [
        ("api-0", "n1", "n2", ["default/mid-0"]),
        ("mid-0", "n2", "n3", ["default/low-0"]),
        ("low-0", "n3", "n4", []),
    ]
    assert found.passes


def test_a_victim_without_a_controller_is_lost_and_a_daemon_stays_with_its_node():
    urgent = owned("api-0", "2", on="n1", priority=9)
    found = drain(urgent, pod("bare", on="n2"), owned("logs-0", kind="DaemonSet", on="n2"), node("n3", "1"))
    assert nodes(found) == {"api-0": "n2", "logs-0": None}
    assert found.lost["name", "from"].rows() == [("bare", "n2")]


def test_an_ordered_stateful_set_waits_for_its_earlier_pods():
    owner = stored("StatefulSet", "db", spec={"replicas": 2})
    pods = [dumped(f"db-{number}", kind="StatefulSet", on="n1") for number in (1, 0)]
    assert drain(owner, *pods).placements["name", "step"].rows() == [("db-0", 0), ("db-1", 1)]
    found = drain(owner, pods[0], dumped("db-0", kind="StatefulSet", on="n2", ready=False))
    assert found.placements["status", "message"].rows() == [
        ("Gated", "its StatefulSet makes it only once db-0 is ready")
    ]
    assert found.workloads.rows() == [("StatefulSet default/db", 2, 0, 1, 0, 0)]


def test_another_scheduler_is_named():
    with pytest.warns(vsched.InputWarning, match="--scheduler-name volcano"):
        vsched.drain(load([*NODES, owned("web-0", on="n1", schedulerName="volcano")]), nodes="n1")


def test_pod_security_is_assumed_to_let_a_replacement_in():
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}}
    (assumption,) = drain(namespace, stored("ReplicaSet", "web"), dumped("web-0", on="n1")).assumptions
    assert "Pod Security" in assumption


def test_a_pod_that_its_stateful_set_would_never_make_is_not_drained():
    found = drain(workload("StatefulSet", "db", "9", spec={"replicas": 2}), dumped("web-0", on="n1"))
    assert (nodes(found), found.passes) == ({"web-0": "n2"}, True)


@pytest.mark.parametrize("requests", [("1", "3"), ("3", "1")])
def test_pods_that_differ_only_in_amounts_keep_their_own(requests):
    running = [dumped(f"web-{cpu}", cpu, on="n1") for cpu in requests]
    for each in running:
        each["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Mi"
    assert nodes(drain(*running)) == {"web-1": "n2", "web-3": None}
