"""`vsched snapshot`."""

import gzip

import vsched
from tests.live.harness import claim, mounting, node, pod, storage_class, volume
from vsched.synthetic import parts


def test_a_snapshot_schedules_as_the_cluster_and_holds_no_secret(cluster, call, kubeconfig, tmp_path):
    volumes = [*mounting("data"), {"name": "keys", "secret": {"secretName": "hunter2"}}]
    leaky = pod("leaky", schedulerName="default-scheduler", volumes=volumes)
    leaky["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    data = claim("data", "local")
    for obj in (leaky, data):
        obj["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    cluster.add(
        storage_class("local") | {"parameters": {"password": "hunter2"}}, volume("disk", "local", "n7")
    )
    cluster.add(data, leaky, *(node(f"n{index}") for index in range(510)))
    template = {"metadata": {"labels": {"app": "db"}}, "spec": leaky["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    spec["volumeClaimTemplates"] = [data]
    cluster.add(parts.manifest("apps/v1", "StatefulSet", {"name": "db"}, spec=spec))
    cluster.complete_binding("data", "disk")
    done = call("snapshot", kubeconfig, "--out", tmp_path / "now.json.gz")
    assert done.returncode == 0
    assert "warning" not in done.stderr
    assert b"hunter2" not in gzip.decompress((tmp_path / "now.json.gz").read_bytes())
    result = vsched.schedule(vsched.load(tmp_path / "now.json.gz"))
    assert (result.summary.nodes, result.placements["node"].to_list()) == (510, ["n7"])
