"""Folders with other files among the manifests, objects that are given twice, and kinds that are not read."""

import gzip
import io
import json

import polars as pl
import pytest
import yaml

from tests.objects.manifests import converted, load, manifest, node, placed, pod, pod_spec, workload
from vsched import InputError


def parquet(**columns):
    data = io.BytesIO()
    pl.DataFrame(columns).write_parquet(data)
    return data.getvalue()


@pytest.fixture
def folder(save, tmp_path):
    save("cluster.json", json.dumps([node("a"), pod("p")]))
    return tmp_path


SIDE_FILES = {
    "health.json": '[{"endpoint": "etcd-0", "health": true}]',
    "errors.json": '["forbidden"]',
    "version.json": '{"major": "1", "kind": 5}',
    "empty.yaml": "",
    "comments.yaml": "# nothing here\n",
    "null.json": "null",
    "Chart.yaml": "apiVersion: v2\nname: shop\n",
    "values.yaml": "kind: DaemonSet\nreplicas: 2\nresources: {}\n",
    "app.jsonl": '{"level": "info"}\npanic: {{ no\n',
    "latin.json": '{"city": "Zürich"}'.encode("latin-1"),
    "binary.json": b"\x7fELF\0\0",
    "redacted.yaml": "- apiVersion: example.com/v1\n  kind: Engine\n  spec:\n    ip: ***HIDDEN***\n",
    "usage.csv": "time,cpu,memory\n1,2,3\n",
    "costs.csv": "name,namespace,dollars\nweb,shop,3\n",
    "metrics.parquet": parquet(time=[1], value=[2]),
}


@pytest.mark.parametrize("name", SIDE_FILES)
def test_a_file_without_objects_is_passed_over_and_counted(folder, save, name):
    save(name, SIDE_FILES[name])
    cluster, notes = load(folder, strict=True)
    assert len(cluster.pending) == 1
    assert notes == [f"{folder}: passed over 1 file that holds no Kubernetes object: {name}"]


@pytest.mark.parametrize("name", ["health.json", "app.jsonl", "redacted.yaml", "usage.csv", "Chart.yaml"])
def test_such_a_file_is_an_error_if_it_is_named_or_alone(save, tmp_path, name):
    with pytest.raises(InputError, match=name):
        load(save(name, SIDE_FILES[name]))
    with pytest.raises(InputError, match="no file holds a Kubernetes object"):
        load(tmp_path)


POD = yaml.safe_dump(pod("q"))
DAMAGED = {
    "cut.json": json.dumps(pod("q"))[:70],
    "barely.json": '{"apiVersion": "v1", "it',
    "tabs.yaml": POD.replace("  ", "\t"),
    "no-kind.yaml": POD.replace("kind: Pod\n", ""),
    "mixed.yaml": POD + "---\nstray: true\n",
    "unrendered.yaml": POD.replace("name: q", "name: {{ .Release.Name }}-{{ x }}"),
    "redacted.yaml": POD.replace("image: app", "image: ***HIDDEN***"),
    "latin.yaml": POD.replace("app", "é").encode("latin-1"),
    "unmarked.yaml": POD.encode("utf-16le"),
    "cut.json.gz": gzip.compress(b"{}" * 99)[:-12],
    "backup.json": json.dumps([{"metadata": {"name": "w", "resourceVersion": "1"}, "spec": pod_spec()}]),
    "pool.csv": "name,cpu,memory,zone\nb,lots,1Gi,z\n",
    "nul.csv": "name,cpu,memory,zone\nb,1,1Gi\0,z\n",
    "nodes.csv": "nmae,cpu,memory\nb,1,1Gi\n",
    "cut.parquet": parquet(name=["b"])[:40],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_manifest_is_an_error_and_hides_no_other(folder, save, name):
    save(name, DAMAGED[name])
    save("z.yaml", yaml.safe_dump(pod("z", cpu="-1")))
    with pytest.raises(InputError, match=rf"(?s){name}.*z\.yaml"):
        load(folder)


def test_the_path_tells_the_kind_of_stored_objects_that_have_none(folder, save):
    def stored(obj):
        return json.dumps([{"metadata": obj["metadata"] | {"resourceVersion": "1"}, "spec": obj["spec"]}])

    save("jobs/default.json", stored(workload("Job", "job")))
    save("custom-resource-definitions.json", stored(manifest("", "d", spec={})))
    assert placed(folder) == {"p": "a", "job-0": "a"}
    assert load(folder)[1] == ["not read: 1 without a kind"]


def test_equal_duplicates_are_silent(folder, save):
    item = {key: value for key, value in pod("p", {"namespace": "default"}).items() if key != "kind"}
    save("pods.yaml", yaml.safe_dump({"kind": "PodList", "items": [item, item]}))
    cluster, notes = load(folder, node("a"))
    assert (len(cluster.pending), notes) == (1, [])


def test_a_folder_has_one_warning_for_what_it_changes_with_workloads_first(folder, save):
    for version in "12":
        meta = {"labels": {"version": version}}
        for name in "wxyz":
            save(f"{version}/{name}.json", json.dumps(manifest("Service", name, meta=meta)))
        save(f"{version}/zz.json", json.dumps(workload("Job", "job", meta=meta)))
    named = "Job default/job, Service default/w, Service default/x and 2 more (2 Service)"
    assert load(folder)[1] == [f"{folder}: replaces the earlier {named}"]


def webhooks(resource):
    hooks = [{"name": "hook", "rules": [{"resources": [resource]}]}]
    return manifest("MutatingWebhookConfiguration", "w", "admissionregistration.k8s.io/v1", webhooks=hooks)


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (webhooks("pods"), "admission webhooks"),
        (manifest("ClusterPolicy", "x", "kyverno.io/v1"), "admission webhooks and policies"),
        (manifest("VerticalPodAutoscaler", "x", "autoscaling.k8s.io/v1"), "the requests"),
        (manifest("ScaledObject", "x", "keda.sh/v1alpha1"), "KEDA"),
        (manifest("CronJob", "x", "batch/v1"), "the Jobs"),
        (manifest("ClusterResourceQuota", "x", "quota.openshift.io/v1"), "quotas"),
        (manifest("CloneSet", "x", "apps.kruise.io/v1", spec={"template": {"spec": pod_spec()}}), "custom"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["kind"],
)
def test_a_kind_that_bears_on_pods_has_its_own_warning(obj, words, tmp_path):
    objects = [node("a"), manifest("ConfigMap", "c"), obj]
    others, own = load(objects)[1]
    assert others == "not read: 1 ConfigMap"
    assert own.startswith(f"not read: 1 {obj['kind']}; vsched does not model ")
    assert words in own
    assert load(converted(tmp_path, objects))[1] == [own]


def test_a_webhook_for_other_kinds_is_only_counted():
    assert load(node("a"), webhooks("ingresses"))[1] == ["not read: 1 MutatingWebhookConfiguration"]


@pytest.mark.parametrize(
    ("level", "obj", "warns"),
    [
        ("restricted", workload("Job", "job"), True),
        ("baseline", pod("p"), True),
        ("restricted", pod("p", {"resourceVersion": "1"}), False),
        ("privileged", pod("p"), False),
    ],
)
def test_pod_security_is_named_where_new_pods_meet_it(level, obj, warns):
    namespace = manifest(
        "Namespace", "default", meta={"labels": {"pod-security.kubernetes.io/enforce": level}}
    )
    assert ["Pod Security" in note for note in load(node("a"), namespace, obj)[1]] == [True] * warns


@pytest.mark.parametrize("version", ["v1", None])
def test_a_kind_in_capitals_gets_its_likely_spelling(version):
    with pytest.raises(InputError, match="NODE is unknown; did you mean Node"):
        load(node("a") | {"kind": "NODE", "apiVersion": version}, strict=True)
