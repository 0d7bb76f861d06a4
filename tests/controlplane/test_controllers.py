"""vsched against the real kube-controller-manager and the API server's schema."""

import copy
import time
import typing
from collections import Counter
from pathlib import Path

import msgspec
import pytest
import yaml

from bench.plane import ReusableControlPlane
from tests.objects.manifests import (
    autoscaler,
    claim_template,
    load,
    manifest,
    node,
    owned,
    pending,
    pod,
    read_objects,
    workload,
)
from vsched import InputWarning
from vsched.controlplane.expansion import expand_workloads
from vsched.controlplane.templates import template_hash
from vsched.objects.findings import Findings
from vsched.objects.kinds import BUILT_IN_KINDS, DEVICE_KINDS, KINDS
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.rules import RAW_TYPES, read_rules
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Store
from vsched.validation import spelling
from vsched.validation.fields import is_model, without_none

CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,ephemeral-volume,disruption,"
    "horizontalpodautoscaling"
)
OPAQUE = (
    "pod-template-hash",
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
)


@pytest.fixture(scope="module")
def plane(kubernetes_bin):
    """Run a control plane of its own, since clearing the shared one leaves Deployments and Jobs behind."""
    with ReusableControlPlane(kubernetes_bin) as plane:
        flags = f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"
        plane.spawn("kube-controller-manager", *flags, f"--controllers={CONTROLLERS}")
        yield plane


def path(version, kind, namespace):
    return f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{namespace}/{kind.lower()}s"


def listed(plane, namespace, version, kind):
    items = plane.api.request("GET", path(version, kind, namespace))["items"]
    return [item | {"apiVersion": version, "kind": kind} for item in items]


def eventually(observe, expected):
    """Observe until the result is the expected one, for a minute at most, and return the last."""
    deadline = time.monotonic() + 60
    while (found := observe()) != expected and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


def store_of(objects):
    store = Store()
    read_objects(objects, store)
    return store


def outline(name, made):
    """Describe what a controller sets in a pod and scheduling reads, without random names and hashes."""
    rules, owner = read_rules(made.spec), made.metadata.controller
    return msgspec.json.encode(
        [
            (owner.api_version, owner.kind, owner.name.partition("-")[0]),
            {key: key in OPAQUE or value for key, value in made.metadata.labels.items()},
            sorted(repr(each) for each in rules.tolerations if each.toleration_seconds is None),
            rules.affinity,
            made.spec.node_name,
            sorted(
                each.persistent_volume_claim.claim_name
                for each in made.spec.volumes or ()
                if each.persistent_volume_claim
            ),
            name if owner.kind == "StatefulSet" else None,
        ],
        order="sorted",
    ).decode()


def test_workloads_make_the_pods_that_their_controllers_make(plane):
    nodes = [
        node("plain", {"rank": "3"}),
        node("low", {"rank": "1"}),
        node("bare"),
        node("gpu", {"rank": "5"}, [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
        node("soft", {"rank": "5"}, [{"key": "spot", "effect": "PreferNoSchedule"}]),
        node("pressed", None, [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]),
        node("offline", None, [{"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}]),
    ]
    terms = [{"matchExpressions": [{"key": "rank", "operator": "Gt", "values": ["2"]}]}]
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    }
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_template("")["spec"]}}}
    workloads = [
        workload("Deployment", "web", replicas=3),
        workload("Deployment", "paused", paused=True),
        workload("ReplicaSet", "cache", {"nodeName": "plain"}, replicas=2),
        workload("ReplicationController", "old"),
        workload(
            "StatefulSet",
            "db",
            {"volumes": [scratch]},
            replicas=2,
            ordinals={"start": 4},
            podManagementPolicy="Parallel",
            volumeClaimTemplates=[claim_template("data")],
        ),
        workload("DaemonSet", "logs"),
        workload("DaemonSet", "net", {"hostNetwork": True}),
        workload(
            "DaemonSet", "ranked", {"affinity": affinity, "tolerations": [{"key": "gpu", "value": "yes"}]}
        ),
        workload("Job", "once"),
        workload("Job", "few", parallelism=5, completions=2),
        workload("Job", "indexed", parallelism=2, completions=9, completionMode="Indexed"),
        workload("Job", "held", suspend=True),
    ]
    store = store_of(nodes + workloads)
    expand_workloads(store, Findings())
    expected = sorted(outline(key[1], each) for made in store.made.values() for key, each in made.items())

    plane.create_all(nodes)
    for each in workloads:
        plane.api.request("POST", path(each["apiVersion"], each["kind"], "default"), each)

    def real_pods():
        pods = store_of(listed(plane, "default", "v1", "Pod"))[Pod]
        return sorted(outline(key[1], each) for key, each in pods.items())

    def real_claims():
        return set(store_of(listed(plane, "default", "v1", "PersistentVolumeClaim"))[PersistentVolumeClaim])

    assert len(expected) == 27
    assert eventually(real_pods, expected) == expected
    assert eventually(real_claims, set(store[PersistentVolumeClaim])) == set(store[PersistentVolumeClaim])

    # A dump of the result lacks no pod.
    kinds = {(each["apiVersion"], each["kind"]) for each in workloads} | {("v1", "Pod")}
    dump = store_of(nodes + [item for kind in kinds for item in listed(plane, "default", *kind)])
    expand_workloads(dump, Findings())
    assert dump.made == {}


def test_budgets_allow_what_their_controller_allows(plane):
    plane.create(manifest("Namespace", "budgets"))
    here = {"namespace": "budgets"}
    # One at a time, and its first pod never becomes ready: so the controller leaves the others alone.
    database = workload("StatefulSet", "db", meta=here, replicas=5, updateStrategy={"type": "OnDelete"})
    uid = plane.create(database)["metadata"]["uid"]
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for ordinal in (1, 2, 3):
        meta = owned("StatefulSet", "db", app="db") | here
        meta["ownerReferences"][0]["uid"] = uid
        plane.create(pod(f"db-{ordinal}", meta, ready, nodeName="plain"))
    specs = [{"minAvailable": value} for value in (1, 4, "30%")]
    specs += [{"maxUnavailable": value} for value in (1, 3, "70%", 9)]
    budgets = [
        manifest(
            "PodDisruptionBudget",
            f"b{n}",
            "policy/v1",
            here,
            spec=spec | {"selector": {"matchLabels": {"app": "db"}}},
        )
        for n, spec in enumerate(specs)
    ]
    plane.create_all(budgets)
    cluster, _ = load(database, budgets, listed(plane, "budgets", "v1", "Pod"))
    expected = cluster.catalog.budgets.array["allowed"].tolist()

    def real():
        found = listed(plane, "budgets", "policy/v1", "PodDisruptionBudget")
        return [each["status"]["disruptionsAllowed"] for each in found]

    assert len(set(expected)) == 4
    assert eventually(real, expected) == expected


def apply(plane, namespace, objects):
    plane.create(manifest("Namespace", namespace))
    return [
        plane.api.request("POST", path(each["apiVersion"], each["kind"], namespace), each) for each in objects
    ]


def count_by_app(names):
    return Counter(name.partition("-")[0] for name in names)


def real_counts(plane, namespace):
    return count_by_app(each["metadata"]["name"] for each in listed(plane, namespace, "v1", "Pod"))


def test_autoscalers_and_jobs_make_as_many_pods_as_their_controllers(plane):
    objects = [
        autoscaler("few", 3, 5),
        autoscaler("many", 1, 2, version="v1"),
        autoscaler("off", 2, 4),
        autoscaler("db", 2, 4, kind="StatefulSet"),
        workload("Job", "remote", managedBy="example.com/other"),
        workload("Job", "local", managedBy="kubernetes.io/job-controller"),
        workload("Job", "indexed", completionMode="Indexed"),
    ]
    targets = [
        workload("Deployment", "few"),
        workload("Deployment", "many", replicas=4),
        workload("Deployment", "off", replicas=0),
        workload("StatefulSet", "db", podManagementPolicy="Parallel"),
    ]
    expected = count_by_app(pending(targets, objects))
    assert expected == {"few": 3, "many": 2, "db": 2, "local": 1, "indexed": 1}
    apply(plane, "counts", targets + objects)
    assert eventually(lambda: real_counts(plane, "counts"), expected) == expected


def test_a_dump_of_stalled_workloads_lacks_no_pod(plane):
    shards = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 0}
    workloads = [
        workload("StatefulSet", "db", replicas=3),
        workload("Job", "shards", **shards),
        workload("Job", "spent", backoffLimit=0),
    ]
    apply(plane, "stalled", workloads)
    expected = {"db": 1, "shards": 2, "spent": 1}
    assert eventually(lambda: real_counts(plane, "stalled"), expected) == expected
    for each in listed(plane, "stalled", "v1", "Pod"):
        if each["metadata"]["name"].startswith(("shards-0", "spent")):
            plane.api.patch_status(each, {"phase": "Failed"})

    def failures():
        return [each["status"].get("failed") for each in listed(plane, "stalled", "batch/v1", "Job")]

    assert eventually(failures, [1, 1]) == [1, 1]
    kinds = ("apps/v1", "StatefulSet"), ("batch/v1", "Job"), ("v1", "Pod")
    dump = store_of([item for kind in kinds for item in listed(plane, "stalled", *kind)])
    with pytest.warns(InputWarning, match="2 of StatefulSet stalled/db after db-0"):
        expand_workloads(dump, Findings())
    assert dump.made == {}
    assert real_counts(plane, "stalled") == expected


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_template_is_unchanged_by_what_the_api_server_fills_in(plane, kind):
    namespace = kind.lower()
    typed = workload(kind, "web", meta={"namespace": namespace})
    typed["spec"]["template"] = yaml.safe_load(
        (Path(__file__).parent / "defaulted_template.yaml").read_text()
    )
    (stored,) = apply(plane, namespace, [typed])
    assert eventually(lambda: real_counts(plane, namespace), {"web": 1}) == {"web": 1}
    hashes = {
        template_hash(store_of([each])[KINDS[kind].type][namespace, "web"].spec.template)
        for each in (typed, stored)
    }
    assert len(hashes) == 1

    changed = copy.deepcopy(typed)
    changed["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "other"
    pods, sets = listed(plane, namespace, "v1", "Pod"), listed(plane, namespace, "apps/v1", "ReplicaSet")
    for dump in ([stored, *sets, *pods], [*sets, *pods], pods):
        warned = [any("rollout" in note for note in load(dump, each)[1]) for each in (typed, changed)]
        assert warned == [False, True]


def test_no_field_of_kubernetes_is_taken_for_a_mistake(plane):
    schemas = plane.api.request("GET", "/openapi/v2")["definitions"]
    suspected, seen = set(), set()

    def compare(annotation, schema):
        annotation = without_none(annotation)
        if typing.get_origin(annotation) is tuple:
            return compare(annotation.__args__[0], schema["items"])
        if not is_model(annotation) or annotation in spelling.UNCHECKED:
            return None
        seen.add(annotation)
        raw = RAW_TYPES if annotation is PodSpec else {}
        fields = {
            each.encode_name: raw.get(each.name, each.type) for each in msgspec.structs.fields(annotation)
        }
        for name, inner in schemas[schema["$ref"].rpartition("/")[2]].get("properties", {}).items():
            if name in fields:
                compare(fields[name], inner)
            elif spelling.suspect(annotation, name):
                suspected.add(f"{annotation.__name__}.{name}")
        return None

    # The server has no schema for custom resources, nor for the kinds of later releases.
    for name in [*BUILT_IN_KINDS, *(kind.__name__ for kind in DEVICE_KINDS)]:
        version = KINDS[name].api_versions[0].rpartition("/")[2]
        # The entries of a container's `claims` have a schema named ResourceClaim too, without a kind.
        named = [each for each in schemas if each.endswith(f".{version}.{name}")]
        schema = next(each for each in named if "kind" in schemas[each]["properties"])
        compare(KINDS[name].type, {"$ref": schema})
    assert len(seen) > 60
    assert suspected == set()
