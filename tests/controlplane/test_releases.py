"""A release's manifests over a dump: Helm's hooks, the fields that stay, and the warning of a rollout."""

import pytest

from tests.objects.manifests import autoscaler, converted, load, node, owned, pending, pod, workload
from vsched import InputError

STORED = {"resourceVersion": "7"}
NODE = node("a")


def hook(events):
    return {"annotations": {"helm.sh/hook": events}}


def running(kind, name="web"):
    """Return a workload as a dump has it, followed by its ReplicaSet if it has one, and by its pod."""
    own = workload(kind, name, meta=STORED)
    if kind != "Deployment":
        return [own, pod(f"{name}-0", owned(kind, name, app=name) | STORED, nodeName="a")]
    labels = {"app": name, "pod-template-hash": "abc"}
    replica_set = workload("ReplicaSet", f"{name}-abc", meta=owned(kind, name) | STORED)
    replica_set["spec"]["template"]["metadata"]["labels"] = labels
    replica_set["spec"]["selector"] = {"matchLabels": labels}
    return [
        own,
        replica_set,
        pod(f"{name}-abc-x", owned("ReplicaSet", f"{name}-abc", **labels) | STORED, nodeName="a"),
    ]


def rollouts(*sources):
    return [note for note in load(NODE, *sources)[1] if "template" in note and "rollout" in note]


CHANGES = {
    "request": lambda template: template["spec"]["containers"][0].update(resources={"requests": {"cpu": 9}}),
    "env": lambda template: template["spec"]["containers"][0].update(env=[{"name": "A", "value": "b"}]),
    "annotation": lambda template: template["metadata"].update(annotations={"checksum/config": "1"}),
    "user": lambda template: template["spec"].update(securityContext={"runAsUser": 0}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_changed_template_is_named_whatever_the_dump_has(kind, change):
    dump, release = running(kind), workload(kind, "web")
    CHANGES[change](release["spec"]["template"])
    for start in range(len(dump)):
        assert rollouts(dump[start:], workload(kind, "web")) == []
        (note,) = rollouts(dump[start:], release)
        assert f"{kind} default/web" in note


def test_a_parquet_snapshot_shows_a_changed_template_too(tmp_path):
    dump = converted(tmp_path, running("Deployment"))
    assert rollouts(dump, workload("Deployment", "web")) == []
    assert len(rollouts(dump, workload("Deployment", "web", {"cpu": "2"}))) == 1


def test_an_edited_copy_of_a_stored_deployment_starts_a_rollout():
    edited = workload("Deployment", "web", {"cpu": "2"}, STORED)
    assert len(rollouts(running("Deployment")[1:], edited)) == 1
    assert rollouts(running("Deployment")) == []


def test_a_workload_that_does_not_run_has_no_rollout():
    assert rollouts(workload("Deployment", "web"), workload("Deployment", "web", {"cpu": "2"})) == []


def test_a_manifest_need_not_have_the_annotation_of_a_restart():
    dump, restarted = running("StatefulSet"), workload("StatefulSet", "web")
    for each, day in ((dump[0], "2025-01-01"), (restarted, "2025-01-02")):
        each["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": day}
    assert rollouts(dump, workload("StatefulSet", "web")) == []
    assert len(rollouts(dump, restarted)) == 1


@pytest.mark.parametrize("start", [0, 1], ids=["deployment", "replica set"])
def test_a_manifest_without_replicas_keeps_those_of_the_dump(start, tmp_path):
    dump = running("Deployment")
    for each in dump[:2]:
        each["spec"]["replicas"] = 4
    sources = [NODE, dump[start:], workload("Deployment", "web"), autoscaler("web", 2, 9)]
    assert len(pending(*sources)) == len(pending(converted(tmp_path, *sources))) == 3
    assert pending(NODE, dump[start:], workload("Deployment", "web", replicas=1)) == []


def test_a_job_that_has_run_runs_again_only_as_a_hook():
    done = {"conditions": [{"type": "Complete", "status": "True"}], "succeeded": 1}
    dump = [
        workload("Job", "migrate", meta=STORED) | {"status": done},
        pod("migrate-x", owned("Job", "migrate") | STORED, {"phase": "Succeeded"}, nodeName="a"),
    ]
    assert pending(NODE, dump[:1], workload("Job", "migrate")) == []
    assert pending(NODE, dump, workload("Job", "migrate", meta=hook("pre-upgrade"))) == ["migrate-0"]


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        ("test", False),
        ("test-success", False),
        ("pre-delete, post-delete", False),
        ("pre-rollback", False),
        ("pre-install", True),
        ("pre-rollback, Post-Upgrade", True),
    ],
)
def test_only_the_hooks_of_an_install_or_an_upgrade_make_pods(events, runs):
    objects = [NODE, pod("p", hook(events)), workload("Job", "job", meta=hook(events))]
    assert pending(objects) == ["p", "job-0"] * runs
    assert any("Helm hooks" in note for note in load(objects)[1]) != runs


def test_a_hook_in_a_dump_exists():
    assert pending(NODE, pod("p", hook("test") | STORED)) == ["p"]


def test_two_hooks_may_have_one_name():
    def job(events, parallelism=1):
        return workload("Job", "job", meta=hook(events) if events else None, parallelism=parallelism)

    assert load([NODE, job("pre-install"), job("pre-upgrade")])[1] == []
    assert pending([NODE, job("pre-install"), job("pre-delete", 2)]) == ["job-0"]
    cluster, (note,) = load([NODE, job("pre-install"), job("pre-upgrade", 2)])
    assert (len(cluster.pending), "only the last is tried" in note) == (2, True)
    with pytest.raises(InputError, match="appears twice"):
        load([job(None), job(None, 2)])
