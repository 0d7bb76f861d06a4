"""Which pods a drain, a loss or a taint evicts, and which of those are replaced."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    owned,
)
from vsched.loading import snapshot

ASSORTED = [
    node("n1", "16", "64Gi"),
    node("n2"),
    owned("web-0", on="n1"),
    owned("old-0", on="n1", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
    owned("logs-0", kind="DaemonSet", on="n1"),
    owned("etcd-0", kind="Node", on="n1"),
    pod("proxy", on="n1", metadata={"annotations": {"kubernetes.io/config.mirror": "abc", "other": "x"}}),
    pod("bare", on="n1"),
]


@pytest.mark.parametrize("lose", [False, True])
@pytest.mark.parametrize("parquet", [False, True])
def test_daemons_and_mirrors_stay_and_bare_pods_are_lost(lose, parquet, tmp_path):
    (path := tmp_path / "cluster.parquet").write_bytes(snapshot([ASSORTED], "default", False)[0])
    found = vsched.drain(load(path if parquet else ASSORTED), nodes="n1", lose=lose)
    assert found.placements["name", "from", "node"].rows() == [("web-0", "n1", "n2")]
    assert found.lost["name", "reason"].rows() == [("bare", "no controller")]
    assert found.staying["name", "reason"].rows() == [
        ("logs-0", "DaemonSet pod"),
        ("etcd-0", "mirror pod"),
        ("proxy", "mirror pod"),
    ]


def test_no_execute_evicts_by_tolerations():
    def tolerating(**fields):
        return [{"key": "repair", "operator": "Exists", "effect": "NoExecute", **fields}]

    objects = [
        node("n1", "16", "64Gi"),
        node("n2", "32", "128Gi"),
        owned("web-now", on="n1"),
        owned("web-soon", on="n1", tolerations=tolerating(tolerationSeconds=30)),
        owned("web-later", on="n1", tolerations=tolerating(tolerationSeconds=600)),
        owned("web-never", on="n1", tolerations=tolerating()),
        owned("logs-0", kind="DaemonSet", on="n1"),
    ]
    found = vsched.drain(load(objects), nodes="n1", taints="repair:NoExecute")
    seconds = dict(found.placements["name", "toleration_seconds"].rows())
    assert seconds == {"web-now": None, "web-soon": 30, "web-later": 600}
    assert found.staying["name"].to_list() == ["web-never"]
    assert found.lost["name"].to_list() == ["logs-0"]
    soft = vsched.drain(load(objects), nodes="n1", taints="repair:NoSchedule")
    assert (len(soft.placements), len(soft.staying)) == (0, 5)


def test_a_pod_that_tolerates_the_cordon_comes_back():
    objects = [node("n1"), owned("web-0", on="n1", tolerations=[{"operator": "Exists"}])]
    assert vsched.drain_each(load(objects)).ranking["moved", "returned"].rows() == [(1, 1)]


@pytest.mark.parametrize("parquet", [False, True])
def test_pods_with_an_empty_dir_are_named(parquet, tmp_path):
    scratch = [{"name": "config", "configMap": {"name": "x"}}, {"name": "tmp", "emptyDir": {}}]
    objects = [node("n1"), node("n2"), owned("web-0", on="n1", volumes=scratch)]
    objects += [
        owned("web-1", on="n1", volumes=scratch[:1]),
        owned("logs-0", kind="DaemonSet", on="n1", volumes=scratch),
    ]
    (path := tmp_path / "cluster.parquet").write_bytes(snapshot([objects], "default", False)[0])
    cluster = load(path if parquet else objects)
    found = vsched.drain(cluster, nodes="n1")
    assert (found.empty_dir["name"].to_list(), found.passes) == (["web-0"], True)
    assert vsched.drain_each(cluster, nodes="n1").ranking["empty_dir_pods"].to_list() == [["default/web-0"]]
