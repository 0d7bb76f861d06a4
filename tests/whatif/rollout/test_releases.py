"""Whole releases: refusals, autoscalers, victims, timing, devices, and the command."""

import json

import pytest

import vsched
from tests.engine.builders import node, pod
from tests.whatif import device_builders as dra
from tests.whatif.builders import (
    claim_spec,
    deployment,
    priority_class,
    storage_class,
    volume,
    workload,
    write,
)
from tests.whatif.rollout.parts import changes, ending, nodes, roll, rolling, updated, with_spec

WEB = deployment("web", 2)
DB = workload("StatefulSet", "db", spec={"replicas": 1})
AGENT = workload("DaemonSet", "agent", "100m")


@pytest.mark.parametrize(
    ("release", "field"),
    [
        (
            with_spec(WEB, selector={"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
            "selector: field is immutable",
        ),
        (with_spec(WEB, selector={"matchLabels": {"app": "other"}}), "selector: does not match"),
        (with_spec(WEB, strategy=rolling(maxSurge="0%", maxUnavailable=0)), "cannot be 0"),
        (with_spec(WEB, strategy=rolling(maxSurge="two")), "neither a count nor a percentage"),
        (with_spec(WEB, strategy={"type": "Recreate", **rolling(maxSurge=1)}), "only for the type"),
        (with_spec(DB, podManagementPolicy="Parallel"), "podManagementPolicy: field is immutable"),
        (with_spec(AGENT, updateStrategy=rolling(maxSurge=1)), "needs maxUnavailable: 0"),
    ],
)
def test_what_the_api_server_would_refuse_is_stuck_and_says_so(release, field):
    found = roll([*nodes(3), WEB, DB, AGENT], release)
    status, message = found.workloads["status", "message"].row(0)
    assert (status, found.passes) == ("Stuck", False)
    assert message.startswith("the API server would refuse it")
    assert field in message
    assert found.placements.is_empty()


@pytest.mark.parametrize(
    ("hpa", "desired", "status"), [(None, 2, "Complete"), ("min", 1, "Complete"), ("max", 9, "Stuck")]
)
def test_autoscalers(hpa, desired, status):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 9}
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": spec,
    }
    release = updated(WEB)
    del release["spec"]["replicas"]
    found = roll([*nodes(2), WEB, autoscaler], release, hpa=hpa)
    assert found.workloads["desired", "status"].row(0) == (desired, status)
    assert not found.assumptions


def test_an_autoscaler_that_changes_the_replicas_is_assumed_to_act_first():
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3, "maxReplicas": 9}
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    found = roll([*nodes(2), WEB], updated(WEB), kind | {"metadata": {"name": "web"}, "spec": spec})
    assert found.workloads["desired"].to_list() == [3]
    assert "before the rollout starts" in found.assumptions[0]


def test_an_empty_release_does_not_pass(run, tmp_path):
    (tmp_path / "release.yaml").write_text("")
    cluster = write(tmp_path / "in.json", nodes(1))
    status, _, errors = run("rollout", cluster, "--release", tmp_path / "release.yaml", "--check")
    assert (status, "the release is empty" in errors) == (2, True)


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
def test_the_answer_names_a_workload_of_a_kind_that_is_not_read():
    found = roll(nodes(1), WEB | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"})
    assert found.assumptions == ["These are not read, so the answer says nothing of their pods: 1 Rollout."]


def test_the_answer_says_when_a_chart_may_be_in_the_wrong_namespace():
    running = [*nodes(3), WEB | {"metadata": {"name": "web", "namespace": "shop"}}]
    assert "(see --namespace): Deployment default/web" in roll(running, updated(WEB)).assumptions[0]
    assert roll(running, updated(WEB), namespace="shop").assumptions == []


def test_bad_arguments():
    with pytest.raises(vsched.InputError, match="min or max"):
        roll(nodes(1), WEB, hpa="most")
    with pytest.raises(vsched.InputError, match="may make 1,000,000"):
        roll(nodes(1), with_spec(WEB, replicas=2_000_000))
    with pytest.raises(vsched.InputError, match="Deployment default/web"):
        roll(nodes(1), updated(WEB, "lots"))


@pytest.mark.parametrize(
    ("spare", "replacement"), [([], "Unschedulable"), ([node("spare", "1")], "Scheduled")]
)
def test_a_victim_must_be_replaced(spare, replacement):
    low = deployment("low", 1, affinity=_prefers("n0"))
    urgent = deployment("urgent", 1, "2", priorityClassName="high")
    found = roll([*nodes(1), *spare, low], urgent, priority_class("high", 10))
    assert ending(found) == ("Complete", 1, 1, 0)
    assert found.victims["replacement"].to_list() == [replacement]
    assert found.passes == bool(spare)
    assert (len(found.cluster.placed), len(found.cluster.pending)) == (1 + len(spare), 1 - len(spare))


def _prefers(name):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]
        }
    }


def test_a_victim_without_a_controller_fails_and_a_pod_that_was_pending_does_not():
    urgent = deployment("urgent", 1, "2", priorityClassName="high")
    found = roll([*nodes(1), priority_class("high", 10), pod("bare", on="n0")], urgent)
    assert (found.victims["name", "replacement"].rows(), found.passes) == ([("bare", "Lost")], False)
    assert roll([*nodes(1), pod("huge", "64")], WEB).passes


def test_jobs_and_bare_pods_start_beside_the_rollout():
    found = roll(nodes(1), workload("Job", "migrate", restartPolicy="Never"), pod("check", "64"))
    assert found.workloads["kind", "status"].rows() == [("Job", "Complete"), ("Pod", "Stuck")]
    assert "Job default/migrate" in found.assumptions[0]


def test_a_new_pod_gets_the_device_of_an_old_one_only_once_that_is_gone():
    train = deployment("train", 1, **dra.made_from("one"))
    objects = [*dra.host("a", 1), dra.device_class(), dra.template("one", dra.request()), train]
    found = roll(objects, updated(train))
    assert ending(found) == ("Stuck", 1, 1, 1)
    assert changes(found) == ["maxUnavailable: 1"]
    found = roll(objects, updated(train, strategy=rolling(maxUnavailable=1)))
    assert found.passes
    assert len(found.placements["devices"][0]) == 1


def test_each_new_pod_needs_an_ephemeral_volume_of_its_own():
    scratch = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
    found = roll([*nodes(1), storage_class(), volume("disk", "n0")], deployment("web", 2, volumes=scratch))
    assert ending(found) == ("Stuck", 2, 1, 0)


def test_a_gang_starts_whole_or_not_at_all():
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    gang = deployment("gang", 3)
    gang["spec"]["template"]["metadata"]["labels"] = {"app": "gang", "scheduling.x-k8s.io/pod-group": "g"}
    release = gang, group | {"spec": {"minMember": 3}}
    assert ending(roll(nodes(1), *release)) == ("Stuck", 3, 0, 0)
    assert ending(roll(nodes(2), *release)) == ("Complete", 3, 3, 0)


def test_a_kind_that_is_not_applied_is_named():
    with pytest.warns(vsched.InputWarning, match="does not apply Node extra"):
        found = roll(nodes(1), node("extra"), WEB)
    assert "Node extra" in found.assumptions[0]


def test_the_cluster_is_left_as_it_was():
    cluster = vsched.load([*nodes(2), WEB])
    first, second = (vsched.rollout(cluster, release=updated(WEB)) for _ in range(2))
    assert first.placements.equals(second.placements)
    assert cluster.catalog.pods.count == 2


@pytest.mark.filterwarnings("error")
def test_the_resulting_cluster_has_the_release_and_takes_the_next():
    release = updated(WEB, replicas=3), updated(DB), updated(AGENT)
    after = roll([*nodes(4, "8"), WEB, DB, AGENT], *release).cluster
    assert (len(after.placed), len(after.pending)) == (3 + 1 + 4, 0)
    assert set(vsched.rollout(after, release=release).workloads["status"]) == {"Unchanged"}
    back = vsched.rollout(after, release=[WEB, DB, AGENT])
    assert back.workloads["status", "updated"].rows() == [("Complete", 2), ("Complete", 1), ("Complete", 4)]
    assert len(back.cluster.placed) == 2 + 1 + 4


def test_a_stuck_release_is_saved_with_its_pending_pod_and_can_be_rolled_back():
    after = roll([*nodes(2), WEB], updated(WEB, "64")).cluster
    assert (len(after.placed), len(after.pending)) == (2, 1)
    assert ending(vsched.rollout(after, release=updated(WEB, "64"))) == ("Stuck", 1, 2, 2)
    back = vsched.rollout(after, release=WEB)
    assert ending(back) == ("Complete", 2, 2, 2)
    assert back.placements.is_empty()


def test_the_command(run, tmp_path):
    cluster = write(tmp_path / "cluster.json", [*nodes(2), WEB])
    good, bad = (write(tmp_path / f"{cpu}.json", [updated(WEB, cpu)]) for cpu in ("1", "64"))
    assert run("rollout", cluster, "--release", good, "--check", "--save", tmp_path / "after.json")[0] == 0
    assert "changes no pod" in run("rollout", tmp_path / "after.json", "--release", good)[1]
    status, out, _ = run("rollout", cluster, "--release", bad, "--check", "--report", tmp_path / "page.html")
    assert status == 1
    assert all(each in out for each in ("The release is stuck", "Insufficient cpu", "requests.cpu: "))
    assert "The release is stuck" in (tmp_path / "page.html").read_text()
    status, out, _ = run("rollout", cluster, "--release", good, "--release", bad, "-o", "json")
    found = json.loads(out)
    assert (status, found["passes"], found["pods"][0]["status"]) == (0, False, "Unschedulable")
    expected = {"kind": "Deployment", "namespace": "default", "name": "web", "status": "Stuck"}
    assert found["workloads"][0].items() >= (expected | {"desired": 2, "updated": 1, "available": 2}).items()
    assert run("rollout", cluster, "--release", good, "--out", good)[0] == 2
