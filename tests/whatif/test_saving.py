"""The cluster that an answer leaves, and the questions that start from it."""

import json
import pickle

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.controlplane.jobs import builders as jobs
from tests.engine.builders import load, node, pod, profiles
from tests.whatif import device_builders as dra
from tests.whatif.builders import (
    ZONE,
    budget,
    claim_spec,
    deployment,
    dumped,
    owned,
    priority_class,
    quota,
    storage_class,
    volume,
    workload,
    write,
    zoned,
)
from tests.whatif.rollout.parts import rolling, updated

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

SCRATCH = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
ZONES = [zoned("a1", "a"), zoned("a2", "a"), zoned("b1", "b"), deployment("web", 5, "2")]


def saved(answer, kind):
    """Return the objects of a kind in the dump that an answer leaves, by name."""
    items = json.loads(answer.resulting.dump())["items"]
    return {each["metadata"]["name"]: each for each in items if each["kind"] == kind}


def hosts(answer):
    return {name: each["spec"].get("nodeName") for name, each in saved(answer, "Pod").items()}


def usage(frame, column):
    return {(name, resource): amount for name, resource, amount in frame["node", "resource", column].rows()}


def assert_is_loaded_as_left(answer, config=None):
    """Check that loading the cluster gives the nodes the requests and devices that the answer left."""
    loaded = usage(vsched.schedule(answer.cluster, config).utilisation, "before")
    left = usage(answer.utilisation, "after")
    assert {key: loaded.get(key, 0) for key in left} == left


@pytest.mark.parametrize("seed", range(12))
def test_a_scheduled_cluster_has_its_pods_where_they_were_put(seed):
    objects, config = random_cluster(seed, features=set(FEATURES))
    config = profiles(config)
    result = vsched.schedule(load(objects), config)
    assert_is_loaded_as_left(result, config)
    if not result.summary.preempted:
        unplaced = result.placements
        unplaced = unplaced.filter(unplaced["node"].is_null())["name", "status", "message"].rows()
        assert (
            vsched.schedule(result.cluster, config).placements["name", "status", "message"].rows() == unplaced
        )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("event", [{}, {"lose": True}, {"lose": True, "delete_nodes": True}])
def test_a_drained_cluster_has_its_pods_where_they_were_put(seed, event):
    objects, config = random_cluster(seed, features=set(FEATURES))
    names = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
    found = vsched.drain(load(objects), profiles(config), nodes=names[:2], recreate=True, **event)
    assert_is_loaded_as_left(found, profiles(config))


@pytest.mark.parametrize("seed", range(6))
def test_a_drain_after_a_schedule_is_a_drain_of_the_backlog_with_devices(seed):
    cluster = load(dra.random_cluster(seed))
    result = vsched.schedule(cluster)
    assert_is_loaded_as_left(result)
    direct, chained = (vsched.drain(each, nodes="n0") for each in (cluster, result.cluster))
    assert dra.given(chained.placements) == dra.given(direct.placements)
    assert_is_loaded_as_left(chained)
    assert_is_loaded_as_left(vsched.drain(result.cluster, nodes="n0", lose=True))


@pytest.mark.parametrize("suffix", ["json", "json.gz", "yaml", "parquet"])
def test_a_saved_file_loads_as_the_cluster_of_the_answer(run, tmp_path, suffix):
    source, path = write(tmp_path / "in.json", ZONES), tmp_path / f"after.{suffix}"
    assert run("drain", source, "--node", "b1", "--save", path)[0] == 0
    expected = vsched.drain(load(ZONES), nodes="b1").cluster
    dumps = [vsched.schedule(each).resulting.dump() for each in (vsched.load(path), expected)]
    first, second = (
        sorted(json.dumps(each, sort_keys=True) for each in json.loads(dump)["items"]) for dump in dumps
    )
    assert first == second


def test_losing_a_zone_and_sizing_is_sizing_without_the_zone(run, tmp_path):
    source, lost, sized = write(tmp_path / "in.json", ZONES), tmp_path / "lost.json", tmp_path / "sized.json"
    run("drain", source, "-l", f"{ZONE}=a", "--lose", "--save", lost)
    answer = json.loads(run("size", lost, "--like", "b1", "--zone", "b", "-o", "json", "--save", sized)[1])
    slow = vsched.size(load(ZONES[2:]), like="b1")
    assert answer["types"][0]["nodes"] == slow.types["nodes"][0] == 2
    assert repr(vsched.load(sized)) == "<Cluster: 5 nodes, 8 placed pods, 0 pending>"  # 3 are terminating


def test_a_stranded_pod_is_explained_under_its_name(run, tmp_path):
    source, path = write(tmp_path / "in.json", ZONES), tmp_path / "after.json"
    (row,) = (
        each
        for each in json.loads(run("drain", source, "--node", "a1", "--save", path, "-o", "json")[1])["pods"]
        if not each["node"]
    )
    assert json.loads(run("explain", row["name"], path, "-o", "json")[1])["message"] == row["message"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("schedule in.json --save in.json", "that is also an input"),
        ("shrink in.json --save a.json --out a.json", "name the same file"),
        ("size in.json --like a1 --save a.html.json --report a.html.json", "name the same file"),
        ("schedule in.json --save a.csv", "JSON, YAML or Parquet"),
        ("drain in.json --each node --save a.json", "needs --waves"),
        ("drain in.json --node absent --save a.json", "no node named"),
    ],
)
def test_a_refused_command_writes_nothing(run, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    before = write(tmp_path / "in.json", ZONES).read_text()
    status, _, errors = run(*args.split())
    assert (status, message in errors) == (2, True)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"in.json": before}


def test_controllers_do_not_make_their_saved_pods_again():
    kinds = [workload(kind, kind.lower(), "100m") for kind in ("StatefulSet", "DaemonSet", "Job")]
    result = vsched.schedule(load([node("n1"), deployment("web", 2, "100m"), *kinds], namespace="shop"))
    assert repr(result.cluster) == "<Cluster: 1 nodes, 5 placed pods, 0 pending>"
    assert {each["metadata"]["namespace"] for each in saved(result, "Pod").values()} == {"shop"}


def test_a_victim_is_gone_and_its_controller_asks_for_another():
    running = vsched.schedule(load([node("n1"), priority_class("high", 9), deployment("web", 1, "3")]))
    urgent = pod("urgent", "3", priorityClassName="high")
    result = vsched.schedule(load([*json.loads(running.resulting.dump())["items"], urgent]))
    assert hosts(result) == {"urgent": "n1"}
    assert len(result.cluster.pending) == 1


def test_fields_that_scheduling_does_not_read_are_kept():
    env = {"env": [{"name": "MODE", "value": "fast"}]}
    done = pod("done", on="n1", status={"phase": "Succeeded"})
    objects = [node("n1"), node("n2"), dumped("web-0", on="n1", container=env), done, pod("far", on="n9")]
    found = vsched.drain(load([*objects, deployment("api", 1, container=env)]), nodes="n1")
    containers = [each["spec"]["containers"][0] for each in saved(found, "Pod").values()]
    assert [each.get("env") for each in containers].count(env["env"]) == 2
    (replica_set,) = saved(found, "ReplicaSet").values()
    assert replica_set["spec"]["template"]["spec"]["containers"][0]["env"] == env["env"]
    assert hosts(found).items() >= {"web-0": "n2", "done": "n1", "far": "n9"}.items()
    assert saved(found, "Node")["n1"]["spec"]["unschedulable"] is True


def test_tables_are_saved_with_each_pod_s_own_values(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu,memory\nn1,4,8Gi\n")
    (tmp_path / "pods.csv").write_text("name,cpu,node,created\nold,1,n1,5\nlate,2,,20\nearly,2,,10\n")
    result = vsched.schedule(vsched.load(tmp_path))
    assert hosts(result) == {"old": "n1", "late": None, "early": "n1"}
    assert saved(result, "Pod")["late"]["metadata"]["creationTimestamp"] == "1970-01-01T00:00:20Z"


def test_the_release_and_the_admission_plugins_are_kept():
    cluster = load([node("n1")], kubernetes_version="1.34.1", admission_plugins="PodNodeSelector")
    after = vsched.schedule(cluster).cluster
    assert after.catalog.features == cluster.catalog.features
    assert after.packer.store.admission_plugins == {"PodNodeSelector"}


def test_a_claim_keeps_its_volume_and_an_ephemeral_one_is_made_anew():
    volumes = [volume("v1", "n1"), volume("v2", "n2")]
    objects = [node("n1"), node("n2"), storage_class(), *volumes, owned("web-0", volumes=SCRATCH)]
    result = vsched.schedule(load(objects))
    assert saved(result, "PersistentVolumeClaim")["web-0-tmp"]["spec"]["volumeName"] == "v1"
    found = vsched.drain(result.cluster, nodes="n1")
    assert saved(found, "PersistentVolumeClaim")["web-0-tmp"]["spec"]["volumeName"] == "v2"
    assert saved(found, "PersistentVolume")["v1"]["status"]["phase"] == "Released"
    lost = vsched.drain(result.cluster, nodes="n1", lose=True)
    bound = {name: each["spec"]["volumeName"] for name, each in saved(lost, "PersistentVolumeClaim").items()}
    assert bound == {"web-0-lost-tmp": "v1", "web-0-tmp": "v2"}


def test_a_budget_s_status_counts_a_stranded_pod():
    web = budget("web", {"matchLabels": {"app": "web"}}, 1, minAvailable=1)
    objects = [node("n1"), node("n2"), dumped("web-0", "3", on="n1"), dumped("web-1", "3", on="n2"), web]
    found = vsched.drain(load(objects), nodes="n1")
    status = saved(found, "PodDisruptionBudget")["web"]["status"]
    assert (status["disruptionsAllowed"], status["currentHealthy"]) == (0, 1)
    assert vsched.drain(found.cluster, nodes="n2").budgets["blocks"].to_list() == [True]


@pytest.mark.parametrize("lose", [False, True])
def test_a_full_quota_admits_a_stranded_replacement_again(lose):
    full = quota({"requests.cpu": "4"}) | {"status": {"used": {"requests.cpu": "4"}}}  # 1 is not in the input
    objects = [node("n1"), node("n2", "1"), dumped("web-0", "3", on="n1"), full]
    found = vsched.drain(load(objects), nodes="n1", lose=lose)
    assert saved(found, "ResourceQuota")["team"]["status"]["used"] == {"requests.cpu": "1"}
    assert vsched.schedule(found.cluster).placements["status"].to_list() == ["Unschedulable"]


def test_a_job_s_retries_are_used_up_from_one_answer_to_the_next():
    objects = [node("n1"), node("n2"), node("n3"), workload("Job", "report", spec={"backoffLimit": 1})]
    first = vsched.drain(load(objects), nodes="n1")
    second = vsched.drain(first.cluster, nodes="n2")
    assert (first.passes, second.passes) == (True, False)
    assert repr(second.cluster) == "<Cluster: 3 nodes, 0 placed pods, 0 pending>"


def test_all_pods_of_an_ordered_stateful_set_are_sized_for():
    db = workload("StatefulSet", "db", "3", spec={"replicas": 2})
    found = vsched.drain(load([node("n1"), node("n2"), db]), nodes=["n1", "n2"])
    assert vsched.size(found.cluster, like="n1").types["nodes"][0] == 2


@pytest.mark.parametrize(("partition", "pending"), [(0, 3), (3, 1)])
def test_no_pod_is_made_behind_an_ordered_one_that_a_rollout_leaves_pending(partition, pending):
    db = workload("StatefulSet", "db", "3")
    release = updated(db, replicas=4, updateStrategy=rolling(partition=partition))
    running = vsched.schedule(load([node("n1"), db])).cluster
    found = vsched.rollout(running, release=[release])
    assert len(found.cluster.pending) == pending
    again = vsched.rollout(found.cluster, release=[release])
    assert again.workloads["replicas"].to_list() == found.workloads["replicas"].to_list() == [2]


def test_a_replacement_does_not_keep_the_amounts_of_a_resize_under_way():
    shrinking = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}
    running = {"phase": "Running"}
    pods = owned("web-0", on="n1", status=running), owned("web-1", on="n1", status=running | shrinking)
    found = vsched.drain(load([node("n1"), node("n2", "2"), *pods]), nodes="n1")
    assert found.passes
    assert_is_loaded_as_left(found)


def test_a_nomination_that_was_cleared_is_not_saved():
    nominee = pod("big", "9", status={"nominatedNodeName": "n1"})
    result = vsched.schedule(load([node("n1"), nominee]))
    assert "nominatedNodeName" not in saved(result, "Pod")["big"]["status"]


def test_new_nodes_come_with_their_devices_and_daemon_pods():
    pods = [owned(f"train-{at}", **dra.made_from("one")) for at in range(3)]
    objects = [
        dra.device_class(),
        dra.template("one"),
        *dra.host("n1", 1),
        workload("DaemonSet", "logs"),
        *pods,
    ]
    found = vsched.size(load(objects), like="n1")
    assert repr(found.cluster) == "<Cluster: 3 nodes, 6 placed pods, 0 pending>"
    assert len(saved(found, "ResourceSlice")) == len(saved(found, "ResourceClaim")) == 3
    assert vsched.capacity(found.cluster, pod=[pod("more", **dra.made_from("one"))]).copies == 0


def test_a_pickled_answer_leaves_its_cluster_behind():
    copy = pickle.loads(pickle.dumps(vsched.drain(load(ZONES), nodes="b1")))
    with pytest.raises(vsched.VschedError, match="pickled"):
        _ = copy.cluster


@pytest.mark.parametrize(
    "waiting",
    [
        [jobs.job(meta={"labels": jobs.QUEUE}, suspend=True)],
        [jobs.job(meta={"labels": jobs.QUEUE}, suspend=True), jobs.workload(meta=jobs.owned_by("Job"))],
        [jobs.job_set({"labels": jobs.QUEUE}, size=1, suspend=True)],
        [jobs.workload()],
        [jobs.pod(name, {"labels": jobs.QUEUE}, schedulingGates=jobs.GATE) for name in "ab"],
    ],
)
def test_an_admitted_job_keeps_its_pods_and_its_quota(waiting):
    later = jobs.job("later", meta={"labels": jobs.QUEUE}, suspend=True)
    result = vsched.schedule(load([*jobs.racks(8), *jobs.queues(3, rack="r0"), *waiting, later], queued=True))
    assert repr(result.cluster) == "<Cluster: 1 nodes, 2 placed pods, 0 pending>"
    assert vsched.schedule(result.cluster).jobs["name", "status"].row(-1) == ("later", "Queued")
    again = load(json.loads(result.resulting.dump())["items"], queued=True)
    assert vsched.schedule(again).jobs["name", "status"].row(-1) == ("later", "OverQuota")


def test_a_replacement_from_a_changed_template_comes_with_its_replica_set():
    running = vsched.schedule(load([node("n1"), node("n2"), deployment("web", 2)]))
    items = json.loads(running.resulting.dump())["items"]
    found = vsched.drain(vsched.load(items, [deployment("web", 2, "2")]), nodes="n1")
    assert_is_loaded_as_left(found)
    assert (len(saved(found, "ReplicaSet")), len(found.cluster.pending)) == (2, 0)


def test_shares_of_a_device_and_extended_resources_stay_allocated():
    nic = dra.device("nic-0", allowMultipleAllocations=True, capacity={"speed": {"value": "10"}})
    wanted = dra.request(of="nic", capacity={"requests": {"speed": "4"}})
    gpu = {"container": {"resources": {"limits": {"example.com/gpu": "1"}}}}
    objects = [
        *dra.host("n1", 1),
        dra.devices("n1", [nic], "nic"),
        dra.device_class(extendedResourceName="example.com/gpu"),
        dra.device_class("nic"),
        dra.template("link", wanted),
        *(pod(f"net-{at}", **dra.made_from("link")) for at in range(3)),
        *(pod(f"train-{at}", **gpu) for at in range(2)),
    ]
    result = vsched.schedule(load(objects, kubernetes_version="1.36"))
    assert result.summary.scheduled == 3
    assert dra.given(vsched.schedule(result.cluster).placements) == {
        "net-2": (None, []),
        "train-1": (None, []),
    }


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_a_saved_cluster_has_no_rollout_under_way(run, tmp_path, suffix):
    unread = {
        "container": {"env": [{"name": "A", "value": "b"}]},
        "volumes": [{"name": "c", "configMap": {}}],
    }
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}]}
    chart = [
        deployment("web", 1, **unread),
        workload("StatefulSet", "db", spec=claims, **unread),
        workload("DaemonSet", "logs", **unread),
    ]
    cluster = write(tmp_path / "in.json", [node("n1"), storage_class(), volume("v", "n1")])
    release, path = write(tmp_path / "chart.json", chart), tmp_path / f"after.{suffix}"
    run("schedule", cluster, release, "--save", path)
    for files in ([path], [path, release]):
        assert "template changes" not in run("schedule", *files)[2]


def test_size_adds_no_node_to_a_zone_that_was_lost():
    zone = "topology.kubernetes.io/zone"
    nodes = [node(name, labels={zone: name[0]}) for name in ("a1", "a2", "b1")]
    pods = [dumped(f"web-{at}", "3", on=each["metadata"]["name"]) for at, each in enumerate(nodes)]
    after = vsched.drain(load(nodes + pods), selector=f"{zone}=a", lose=True).cluster
    with pytest.warns(
        vsched.InputWarning, match="a zone whose nodes are all down, unless --zone names it: a"
    ):
        assert vsched.size(after, like="b1").added["zone"].to_list() == ["b", "b"]
    assert vsched.size(after, like="b1", zones="a").added["zone"].to_list() == ["a", "a"]
