"""`vsched run` in a cluster where nothing fails."""

import json
import signal

from tests.live.harness import DEADLINE, claim, mounting, node, pod, storage_class, until, volume
from vsched.synthetic import parts

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def test_it_binds_its_own_pods_and_counts_the_others(cluster, start):
    cluster.add(node("a"), node("b"), pod("resident", 4, nodeName="a", schedulerName="default-scheduler"))
    cluster.add(pod("foreign", schedulerName="default-scheduler"), pod("early", 3))
    replica = start()
    assert cluster.host("early") == "b"
    cluster.add(pod("late", 1), pod("large", 2))
    condition = cluster.refused("large", "Insufficient")
    message = (
        "0/2 nodes are available: 2 Insufficient cpu. "
        "preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
    )
    assert (condition["status"], condition["reason"], condition["message"]) == (
        "False",
        "Unschedulable",
        message,
    )
    assert cluster.bound(3) == {"resident": "a", "early": "b", "late": "b"}
    assert cluster.condition("foreign") == {}

    scheduled, failed = cluster.event("late", "Scheduled"), cluster.event("large", "FailedScheduling")
    assert (scheduled["note"], scheduled["reportingController"]) == (
        "Successfully assigned default/late to b",
        "vsched",
    )
    assert (failed["type"], failed["note"]) == ("Warning", message)
    assert replica.logged("connected")["server"] == f"https://127.0.0.1:{cluster.api.port}"
    assert (replica.page("/healthz"), replica.page("/readyz")) == ("ok", "ok")
    until(
        lambda: replica.metric('scheduler_schedule_attempts_total{profile="vsched",result="scheduled"}') == 2
    )
    assert replica.metric('scheduler_pending_pods{queue="unschedulable"}') == 1
    replica.process.send_signal(signal.SIGINT)
    assert replica.process.wait(DEADLINE) == 0


def test_a_waiting_pod_wakes_on_each_change_that_helps(cluster, start):
    tainted = node("tainted", role="tainted") | {"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}]}}
    resident = pod("resident", 4, nodeName="full")
    cluster.add(node("plain"), tainted, node("full", role="full"), resident)
    roles = "added", "labelled", "tainted", "full"
    cluster.add(*(pod(role, nodeSelector={"role": role}) for role in roles))
    gated = cluster.add(pod("gated", 0, schedulingGates=[{"name": "example.com/hold"}]))
    cluster.add(pod("follower", 0, affinity=parts.together("leader", parts.HOSTNAME)))
    cluster.add(pod("mounting", 0, volumes=mounting("data")))
    start()
    for name in (*roles, "follower"):
        cluster.refused(name, "0/3 nodes are available")
    cluster.refused("mounting", 'persistentvolumeclaim "data" not found')
    assert cluster.condition("gated")["reason"] == "SchedulingGated"

    cluster.add(node("added", role="added"))
    assert cluster.host("added") == "added"
    cluster.patch(node("plain"), metadata={"labels": {"role": "labelled"}})
    assert cluster.host("labelled") == "plain"
    cluster.patch(tainted, spec={"taints": None})
    assert cluster.host("tainted") == "tainted"
    cluster.api.delete(resident)
    assert cluster.host("full") == "full"
    cluster.patch(gated, spec={"schedulingGates": None})
    assert cluster.host("gated")
    cluster.add(pod("leader", app="leader", nodeSelector={"role": "tainted"}))
    assert cluster.host("follower") == "tainted"
    cluster.add(claim("data", ""), volume("disk", "", "full"))
    cluster.refused("mounting", "unbound immediate")
    cluster.complete_binding("data", "disk")
    assert cluster.host("mounting") == "full"


def test_volumes_are_bound_before_their_pods(cluster, start):
    cluster.add(node("a"), node("b"), storage_class("local"), storage_class("made", "disks.example"))
    replica = start()
    replica.logged("scheduling")
    disk, made = volume("disk", "local", "b"), claim("made", "made")
    first = cluster.add(disk, claim("first", "local"))
    cluster.add(pod("first", volumes=mounting("first")))
    reference = until(lambda: cluster.get(disk)["spec"].get("claimRef"))
    assert (reference["name"], reference["uid"]) == ("first", first["metadata"]["uid"])
    assert cluster.get(disk)["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}
    cluster.add(claim("second", "local"), pod("second", volumes=mounting("second")))
    cluster.refused("second", "didn't find available persistent volumes")

    def selected():
        return cluster.get(made)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    cluster.add(made, pod("made", volumes=mounting("made")))
    assert until(selected) == "a"
    cluster.patch(made, metadata={"annotations": {SELECTED_NODE: None}})
    assert "provisioning failed" in replica.logged("cannot bind", pod="default/made")["error"]
    assert until(selected) == "a"
    assert cluster.hosts() == {}

    cluster.complete_binding("first", "disk")
    assert cluster.host("first") == "b"
    # The provisioner makes the volume where the chosen node does not reach it.
    cluster.add(volume("astray", "made", "b", claimRef={"namespace": "default", "name": "made"}))
    cluster.complete_binding("made", "astray")
    assert cluster.host("made") == "b"


def test_a_preemptor_is_bound_only_when_its_victims_are_gone(cluster, start):
    victims = [pod(name, 2, nodeName="a", terminationGracePeriodSeconds=600) for name in ("old-0", "old-1")]
    cluster.add(parts.priority_class("high", 10), node("a"), *victims)
    start()
    urgent = cluster.add(pod("urgent", 4, priorityClassName="high"))
    until(lambda: all("deletionTimestamp" in cluster.get(each)["metadata"] for each in victims))
    mark = cluster.condition("old-0", "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert mark["message"] == "vsched: preempting to accommodate a higher priority pod"
    assert (
        cluster.event("old-1", "Preempted")["note"]
        == f"Preempted by pod {urgent['metadata']['uid']} on node a"
    )
    cluster.refused("urgent", "0/1 nodes are available: 1 Insufficient cpu.")
    assert cluster.get(urgent)["status"]["nominatedNodeName"] == "a"

    # Half of the room is free now, and it is held for the preemptor.
    cluster.api.delete(victims[0])
    cluster.add(pod("small"))
    cluster.refused("small", "Insufficient cpu")
    assert cluster.hosts() == {"old-1": "a"}
    cluster.api.delete(victims[1])
    cluster.host("urgent")
    assert cluster.hosts() == {"urgent": "a"}


def test_partitions_work_side_by_side(cluster, start, tmp_path):
    cluster.add(node("a", 2, pool="left"), node("b", 2, pool="right"), node("c", 64))
    cluster.add(
        *(pod(f"{side}-{index}", schedulerName=side) for side in ("left", "right") for index in range(3))
    )
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"profiles": [{"schedulerName": "right"}]}))
    start("--scheduler-name", "left", "--node-selector", "pool=left")
    start("--config", tmp_path / "config.json", "--node-selector", "pool,pool notin (left, other)")
    for name in ("left-2", "right-2"):
        cluster.refused(name, "2 node(s) didn't match scheduler-enforced node affinity")
    assert cluster.bound(4) == {"left-0": "a", "left-1": "a", "right-0": "b", "right-1": "b"}


def test_a_dry_run_logs_its_decisions_and_writes_nothing(cluster, start, proxy):
    cluster.add(parts.priority_class("high", 10), node("a"), node("b", 1), pod("old", 4, nodeName="a"))
    cluster.add(storage_class("made", "disks.example"), claim("data", "made"))
    cluster.add(
        pod("urgent", 4, priorityClassName="high"), pod("small", volumes=mounting("data")), pod("vast", 99)
    )
    replica = start("--dry-run", "--leader-elect", via=proxy.kubeconfig)
    assert replica.logged("would bind", pod="default/small")["node"] == "b"
    assert replica.logged("would preempt", pod="default/urgent")["victims"] == ["default/old"]
    assert "2 Insufficient cpu" in replica.logged("would not bind", pod="default/vast")["reason"]
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert proxy.writes() == []


def test_what_cannot_be_read_is_set_aside(cluster, start, proxy):
    # As a later API server might: a protocol and an operator that do not exist today.
    proxy.rewrite = lambda body: body.replace(b'"SCTP"', b'"QUIC"').replace(b'"Equal"', b'"Near"')
    ports, env = [{"containerPort": 1, "protocol": "SCTP"}], [{"name": "KEY", "value": "hunter2"}]
    novel = [{"name": "main", "image": "x", "ports": ports, "env": env}]
    compares = [{"key": "tier", "operator": "Equal", "value": "1"}]
    cluster.add(node("a", 64), node("b"), node("odd", "1e30"), pod("fine"), pod("large", 2))
    cluster.add(pod("resident", nodeName="a", containers=novel), pod("novel", containers=novel))
    cluster.add(pod("counted", 3, nodeName="b", tolerations=compares), pod("compares", tolerations=compares))
    replica = start("--verbose", via=proxy.kubeconfig)
    assert cluster.host("fine") == "b"
    cluster.refused("large", "1 Insufficient cpu, 1 Too many pods")
    assert cluster.refused("novel", "cannot read this pod")["reason"] == "SchedulerError"
    cluster.refused("compares", "cannot read this pod: spec.tolerations[0].operator")
    named = {each["object"].removeprefix("default/") for each in replica.records("cannot read an object")}
    assert named == {"odd", "resident", "novel", "counted", "compares"}
    cluster.api.delete(pod("resident"))
    assert cluster.host("large") == "a"
    assert "hunter2" not in replica.log.read_text()


def test_beside_kube_scheduler(cluster, start):
    cluster.add(*(node(f"n{index}", 10) for index in range(4)))
    with cluster.plane.scheduler({}):
        replica = start()
        cluster.add(*(pod(f"theirs-{index}", schedulerName="default-scheduler") for index in range(15)))
        cluster.bound(15)
        until(lambda: replica.metric('scheduler_cache_size{type="pods"}') == 15)
        for index in range(25):
            cluster.add(pod(f"ours-{index}"), pod(f"free-{index}", 0, schedulerName="default-scheduler"))
        cluster.add(pod("surplus"))
        cluster.refused("surplus", "4 Insufficient cpu")
        hosts = [host for name, host in cluster.bound(65).items() if not name.startswith("free")]
    assert [hosts.count(f"n{index}") for index in range(4)] == [10] * 4
    assert cluster.event("ours-0", "Scheduled")["reportingController"] == "vsched"


def test_it_decides_as_the_servers_release_unless_told_otherwise(cluster, start):
    cluster.add(node("a"), pod("huge", 99))
    assert start("--dry-run").logged("scheduling")["kubernetesVersion"] == "1.34"
    assert start("--kubernetes-version", "1.33").logged("scheduling")["kubernetesVersion"] == "1.33"
    assert cluster.refused("huge", "Insufficient")["message"].endswith(
        "No preemption victims found for incoming pod."
    )
