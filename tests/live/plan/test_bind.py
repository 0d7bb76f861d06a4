"""`vsched bind`, with a plan that was made from a snapshot."""

import json

from tests.live.harness import bind_results, claim, mounting, node, pod, storage_class, volume
from vsched.synthetic import parts


def plain(name, cores=1, **spec):
    """Make a pod for the default scheduler."""
    return pod(name, cores, schedulerName="default-scheduler", **spec)


def test_stale_placements_are_skipped_and_a_second_run_writes_nothing(cluster, call, proxy, make_plan):
    names = "fine", "crowded", "cordoned", "vanished", "deleted", "reborn", "moved"
    cluster.add(*map(node, names), *(plain(name, 3, nodeSelector={parts.HOSTNAME: name}) for name in names))
    plan = make_plan()
    cluster.add(plain("intruder", 2, nodeName="crowded"))
    cluster.patch(node("cordoned"), spec={"unschedulable": True})
    cluster.api.request("DELETE", "/api/v1/nodes/vanished")
    for name in ("deleted", "reborn"):
        cluster.api.delete(plain(name))
    cluster.add(plain("reborn"))
    binding = {"metadata": {"name": "moved"}, "target": {"name": "deleted"}}
    cluster.api.request("POST", "/api/v1/namespaces/default/pods/moved/binding", binding)

    assert bind_results(call("bind", proxy.kubeconfig, plan, "--dry-run"))["fine"] == "fine: would bind"
    assert proxy.writes() == []
    done = call("bind", proxy.kubeconfig, plan)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "1 bound, 6 skipped")
    assert bind_results(done) == {
        "fine": "fine: bound",
        "crowded": "crowded: skipped: Insufficient cpu",
        "cordoned": "cordoned: skipped: node(s) were unschedulable",
        "vanished": "vanished: skipped: node vanished is gone",
        "deleted": "deleted: skipped: the pod is gone, or has finished",
        "reborn": "reborn: skipped: another pod has its name now",
        "moved": "moved: skipped: it is on node deleted",
    }
    assert cluster.hosts() == {"fine": "fine", "intruder": "crowded", "moved": "deleted"}
    written = proxy.writes()
    assert bind_results(call("bind", proxy.kubeconfig, plan)) == bind_results(done) | {
        "fine": "fine: already bound"
    }
    assert proxy.writes() == written


def test_placements_are_checked_on_top_of_each_other(cluster, call, kubeconfig, make_plan):
    cluster.add(node("a", 2), plain("first"), plain("second"))
    plan = make_plan()
    cluster.add(plain("intruder", nodeName="a"))
    assert bind_results(call("bind", kubeconfig, plan)) == {
        "first": "a: bound",
        "second": "a: skipped: Insufficient cpu",
    }


def test_it_evicts_only_when_told_to_and_binds_once_the_victim_is_gone(cluster, call, kubeconfig, make_plan):
    old = plain("old", 4, nodeName="a", terminationGracePeriodSeconds=600)
    cluster.add(parts.priority_class("high", 10), node("a"), node("b"), old, plain("quick", 4, nodeName="b"))
    for host in "ab":
        cluster.add(plain(f"for-{host}", 2, priorityClassName="high", nodeSelector={parts.HOSTNAME: host}))
    plan = make_plan()
    assert bind_results(call("bind", kubeconfig, plan))["for-a"].endswith(
        "needs the room of default/old: pass --evict"
    )
    assert "deletionTimestamp" not in cluster.get(old)["metadata"]
    assert bind_results(call("bind", kubeconfig, plan, "--evict", "--timeout", 1))["for-a"].endswith(
        "have not left"
    )
    assert cluster.condition("old", "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert "for-a" not in cluster.hosts()
    cluster.api.delete(old)
    assert call("bind", kubeconfig, plan).returncode == 0
    assert cluster.hosts() == {"for-a": "a", "for-b": "b"}


def test_the_volumes_of_a_plan(cluster, call, kubeconfig, make_plan):
    disks = {name: volume(name, "local", name) for name in "ab"}
    cluster.add(storage_class("local"), node("a"), node("b"), *disks.values())
    for name in "ab":
        cluster.add(
            claim(name, "local"), plain(name, volumes=mounting(name), nodeSelector={parts.HOSTNAME: name})
        )
    plan = make_plan()
    cluster.patch(disks["b"], spec={"claimRef": {"namespace": "default", "name": "another"}})
    assert bind_results(call("bind", kubeconfig, plan, "--timeout", 3)) == {
        "a": "a: failed: timed out waiting for its volumes",
        "b": "b: skipped: volume b is no longer available",
    }
    assert cluster.get(disks["a"])["spec"]["claimRef"]["name"] == "a"
    cluster.complete_binding("a", "a")
    assert bind_results(call("bind", kubeconfig, plan))["a"] == "a: bound"


def test_a_file_that_is_no_plan(call, kubeconfig, tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps(plain("web")))
    done = call("bind", kubeconfig, tmp_path / "pod.json")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "not a plan" in done.stderr


def test_the_wait_for_volumes_ends_after_bind_timeout_seconds(cluster, call, kubeconfig, make_plan, tmp_path):
    cluster.add(storage_class("local"), node("a"), volume("a", "local", "a"), claim("a", "local"))
    cluster.add(plain("web", volumes=mounting("a")))
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}]}
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"profiles": [profile]}))
    done = call("bind", kubeconfig, make_plan(), "--config", tmp_path / "config.json", "--timeout", 30)
    assert bind_results(done)["web"].endswith("binding volumes: timed out waiting for the claims to be bound")
