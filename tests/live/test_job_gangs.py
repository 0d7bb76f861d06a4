"""The gangs of `vsched run` with more than a minMember: racks, roles and succeeded members."""

import json

from tests.controlplane.jobs.builders import VOLCANO_JOB, answer, manifest, template, workload
from tests.live.harness import node, pod
from tests.live.offline import put, synced_cache
from tests.live.podgroups import VOLCANO, member
from vsched.engine.batch import Batch
from vsched.live.binding.gangs import is_begun, why_below_minimum
from vsched.objects.gangs import NativePodGroup, PodGroup

GATE = [{"name": "kueue.x-k8s.io/admission"}]
IN_RACK = {"kueue.x-k8s.io/podset-required-topology": "rack"}


def marked(obj, annotations, labels=None, **meta):
    metadata = obj["metadata"]
    metadata["annotations"] = metadata.get("annotations", {}) | annotations
    metadata["labels"] = metadata["labels"] | (labels or {})
    metadata |= meta
    return obj


def grouped(name, total, **spec):
    """Make a pod of the Kueue pod group whose name comes before the dash, which asks for one rack."""
    annotations = IN_RACK | {"kueue.x-k8s.io/pod-group-total-count": str(total)}
    return marked(pod(name, **spec), annotations, {"kueue.x-k8s.io/pod-group-name": name.partition("-")[0]})


def of_task(name, task, cores=1, **spec):
    return marked(member(name, cores, VOLCANO, **spec), {"volcano.sh/task-spec": task})


def test_a_pod_group_is_bound_in_one_rack_once_kueue_lets_it_go(cluster, start):
    held = grouped("g-2", 3, schedulingGates=GATE)
    cluster.add(node("a", 2, rack="r1"), node("b", 1, rack="r2"), node("c", 1, rack="r2"))
    cluster.add(grouped("g-0", 3), grouped("g-1", 3), held, marked(pod("half"), {"gpu-fraction": "0.5"}))
    start()
    cluster.refused("half", "the annotation gpu-fraction")
    cluster.refused("g-0", "needs 3 members, and 2 would fit")
    assert cluster.condition("g-2")["reason"] == "SchedulingGated"
    cluster.patch(held, spec={"schedulingGates": None})
    cluster.refused("g-2", "needs 3 members, and 2 would fit within one rack")
    assert cluster.hosts() == {}
    cluster.add(node("d", 1, rack="r2"))
    assert sorted(cluster.bound(3).values()) == ["b", "c", "d"]


def test_volcanos_tasks_and_succeeded_members(cluster, groups, start, call, kubeconfig, tmp_path):
    groups.serve(VOLCANO)
    groups.put(VOLCANO, "v", 2, minTaskMember={"master": 1, "worker": 1})
    master = of_task("v-m", "master", nodeName="m")
    cluster.add(node("a", 2), of_task("v-0", "worker"), of_task("v-1", "worker"))
    start()
    cluster.refused("v-0", "needs 1 of its master members")
    cluster.add(node("m", 1), master)
    cluster.bound(3)
    groups.put(VOLCANO, "v", 4)
    cluster.api.request(
        "PATCH", "/api/v1/namespaces/default/pods/v-m/status", {"status": {"phase": "Succeeded"}}
    )
    cluster.add(of_task("v-2", "worker"))
    assert cluster.host("v-2") == "m"

    path = tmp_path / "snapshot.json"
    call("snapshot", kubeconfig, "--out", path)
    pods = [each for each in json.loads(path.read_text())["items"] if each["kind"] == "Pod"]
    assert [each["metadata"]["name"] for each in pods if each["status"]["phase"] == "Succeeded"] == ["v-m"]


def test_a_snapshot_has_the_jobs_that_the_cluster_serves(cluster, groups, call, kubeconfig, tmp_path):
    secret = template()
    secret["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    volcano = manifest("Job", version=VOLCANO_JOB, tasks=[{"replicas": 1, "template": secret}])
    older = workload() | {"apiVersion": "kueue.x-k8s.io/v1beta1"}
    for obj, plural in ((volcano, "jobs"), (older, "workloads")):
        resource = VOLCANO._replace(api_version=obj["apiVersion"], plural=plural)
        groups.serve(resource, obj["kind"])
        cluster.api.request("POST", resource.path(("default", "")), obj)
    path = tmp_path / "snapshot.json"
    assert call("snapshot", kubeconfig, "--out", path).returncode == 0
    assert "hunter2" not in path.read_text()
    assert sorted(answer(path).summary) == [
        ("Job", "j", {"default0": 1}, 1, "ADMITTED"),
        ("Workload", "wl", {"main": 2}, 2, "QUEUED"),
    ]


def decide(sync, *names):
    """Return the node of each of these pods, as a batch would choose it."""
    sync.catch_up()
    rows = sync.rows_to_schedule([("default", name) for name in names])
    Batch(sync.engine, rows).run()
    slots = sync.engine.state.placements["node"][rows].tolist()
    return [None if slot < 0 else sync.packer.catalog.tags.texts[sync.engine.names[slot]] for slot in slots]


def test_kubernetes_own_pod_group_keeps_to_one_domain():
    policy = {
        "schedulingPolicy": {"gang": {"minCount": 2}},
        "schedulingConstraints": {"topology": [{"key": "rack"}]},
    }
    members = [pod(name, schedulingGroup={"podGroupName": "g"}) for name in ("g-0", "g-1")]
    cache, sync = synced_cache(node("a", 1.5, rack="r1"), node("b", 2, rack="r2"), *members)
    assert decide(sync, "g-0", "g-1") == [None, None]
    put(cache, {"kind": "NativePodGroup", "metadata": {"name": "g"}, "spec": policy})
    assert decide(sync, "g-0", "g-1") == ["b", "b"]
    assert "needs 2 members" in why_below_minimum(cache, (NativePodGroup, ("default", "g")))


def test_the_pods_of_one_owner_share_the_domain_that_they_ask_for():
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "controller": True}]
    members = [marked(pod(f"j-{at}"), IN_RACK, ownerReferences=owners) for at in range(3)]
    cache, sync = synced_cache(node("a", 1, rack="r1"), node("b", 2, rack="r2"), *members)
    assert decide(sync, "j-0", "j-1", "j-2") == [None] * 3
    put(cache, members[2], present=False)
    assert decide(sync, "j-0", "j-1") == ["b", "b"]
    for each in members[:2]:
        put(cache, each, present=False)
    sync.catch_up()
    assert cache.store.gangs == {}


def test_a_gang_is_begun_while_a_task_lacks_its_minimum():
    spec = {"minMember": 2, "minTaskMember": {"master": 1, "worker": 1}}
    group = {"apiVersion": VOLCANO.api_version, "kind": "PodGroup", "metadata": {"name": "v"}, "spec": spec}
    cache, _ = synced_cache(
        node("a"), group, *(of_task(f"v-{at}", "worker", nodeName="a") for at in range(2))
    )
    gang = PodGroup, ("default", "v")
    assert is_begun(cache, gang)
    put(cache, of_task("v-m", "master", nodeName="a"))
    assert not is_begun(cache, gang)
