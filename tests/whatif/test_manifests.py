"""The files of --pod and --node-type are read as a cluster's are."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.objects.manifests import autoscaler
from tests.whatif.builders import deployment, write


def test_a_folder_may_have_other_files(tmp_path):
    write(tmp_path / "pod.json", [pod("copy")])
    (tmp_path / "values.yaml").write_text("replicas: 3\n")
    (tmp_path / "costs.csv").write_text("month,dollars\nMay,3\n")
    with pytest.warns(vsched.InputWarning, match="passed over 2 files"):
        assert vsched.capacity(load([node("n1")]), pod=tmp_path).copies == 4


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("pods.csv", "name,cpu,memory\np,1,1Gi\n", "not a table"),
        ("broken.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {\n", "broken.yaml"),
    ],
)
def test_a_table_of_pods_or_a_damaged_manifest_is_an_error(tmp_path, name, text, words):
    write(tmp_path / "pod.json", [pod("copy")])
    (tmp_path / name).write_text(text)
    with pytest.raises(vsched.InputError, match=words):
        vsched.capacity(load([node("n1")]), pod=tmp_path)


def test_an_autoscaler_sets_the_replicas_of_a_copy():
    mix = [deployment("web", 1), autoscaler("web", 3, 9), pod("helper")]
    found = vsched.capacity(load([node("n1", "8")]), pod=mix)
    assert (found.copies, found.templates["pods"].to_list()) == (2, [3, 1])


def test_a_workload_that_is_not_copied_is_named():
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    with pytest.warns(vsched.InputWarning, match="not read: 1 CronJob"):
        vsched.capacity(load([node("n1")]), pod=[pod("copy"), nightly])


def test_pod_security_is_named_where_it_could_refuse_the_copies():
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster = load([node("n1"), {"kind": "Namespace", "metadata": {"name": "default", "labels": labels}}])
    with pytest.warns(vsched.InputWarning, match="Pod Security"):
        vsched.capacity(cluster, pod=pod("copy"))
