import copy
import gzip
import json
import random

import pytest
import yaml

from tests.objects.manifests import decisions, load, manifest, node, owned, pending, placed, pod, workload
from vsched import InputError, synthetic
from vsched.io import sources

OBJECTS = [node("a", {"disk": "hdd"}), node("b", {"disk": "ssd"}), pod("p", nodeSelector={"disk": "ssd"})]


def bare(kind):
    items = [
        {key: value for key, value in each.items() if key not in ("kind", "apiVersion")}
        for each in OBJECTS
        if each["kind"] == kind
    ]
    return json.dumps({"kind": f"{kind}List", "items": items}, indent=2) + "\n"


LOGS = '==== START logs for container main ====\n{"a": [\n==== END logs for container main ====\n'


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"kind": "List", "items": OBJECTS}),
        json.dumps([None, {}, *OBJECTS]),
        "".join(map(json.dumps, OBJECTS)),
        bare("Node") + bare("Pod"),
        bare("Node") + LOGS + bare("Pod") + LOGS,
        "---\n# nothing\n---\n" + yaml.safe_dump_all(OBJECTS).replace("\n", "\r\n") + "---\n",
        yaml.safe_dump_all(OBJECTS).encode("utf-16"),
        json.dumps(OBJECTS).encode("utf-8-sig"),
    ],
    ids=["list", "array", "in a row", "typed lists", "logs", "crlf", "utf-16", "bom"],
)
def test_every_form_gives_the_same_cluster(save, text):
    assert placed(save("dump", text)) == {"p": "b"}


def test_a_cluster_info_folder(save, tmp_path):
    save("nodes.json", bare("Node"))
    save("default/pods.json", bare("Pod"))
    save("default/events.json", '{"kind": "EventList", "items": [{"metadata": {"name": "e"}}]}')
    save("default/jobs.json", '{"kind": "JobList", "items": null}')
    save("default/p/logs.txt", LOGS)
    assert placed(tmp_path) == {"p": "b"}
    assert load(tmp_path)[1] == ["not read: 1 Event"]


def test_nulls_anchors_and_plain_numbers(save):
    text = """
        kind: Pod
        metadata: {name: p, labels: {empty: }, annotations: }
        status:
        spec:
          nodeSelector:
          volumes: [{name: v, emptyDir: }]
          containers:
          - {name: a, resources: &size {requests: {cpu: 1.5, memory: 1e9}, limits: }}
          - {name: b, resources: *size}
          -
    """
    path = save("pod.yaml", text)
    assert placed(node("a", cpu="2999m"), node("b", cpu=3), path) == {"p": "b"}


def test_the_namespace_is_for_objects_that_name_none():
    objects = [pod("p"), pod("q", {"namespace": "own"}), workload("Job", "job")]
    assert decisions(objects, namespace="shop")["namespace"].to_list() == ["shop", "own", "shop"]


def test_other_kinds_are_counted_in_one_line():
    others = [manifest("ConfigMap", name) for name in "ab"] + [
        manifest("Service", "s", "serving.knative.dev/v1")
    ]
    assert load(node("a"), others)[1] == ["not read: 1 Service (serving.knative.dev/v1), 2 ConfigMap"]


TERM = {"topologyKey": "k", "labelSelector": {"matchExpression": []}}


@pytest.mark.parametrize("meta", [{}, {"resourceVersion": "1"}])
@pytest.mark.parametrize(
    ("spec", "note"),
    [
        ({"schedulername": "x"}, "spec.schedulername: unknown field; did you mean schedulerName?"),
        ({"nodeselector": {}}, "spec.nodeselector: unknown field; did you mean nodeSelector?"),
        (
            {"tolerations": [{"key": "k", "perator": "Exists"}]},
            "tolerations[0].perator: unknown field; did you mean operator?",
        ),
        (
            {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}},
            "did you mean matchExpressions?",
        ),
        (
            {"containers": [{"resources": {"cpu": 1}}]},
            "resources.cpu: unknown field; the fields here are requests, limits",
        ),
        (
            {"containers": [{"nodeSelector": {}}]},
            "containers[0].nodeSelector: not read here; it belongs in a pod's spec",
        ),
        ({"volumes": [{"persistentvolumeclaim": {}}]}, "did you mean persistentVolumeClaim?"),
    ],
)
def test_a_misspelt_field_is_named(meta, spec, note):
    for wrong in (pod("p", meta, **spec), workload("Job", "p", spec, meta)):
        objects = [node("a"), pod("fine", dnsPolicy="Default"), wrong]
        cluster, (text,) = load(objects)
        assert len(cluster.pending) == 2
        assert text.startswith(f"source 1: {wrong['kind']} default/p: spec.")
        assert text.endswith(note)
        with pytest.raises(InputError) as caught:
            load(objects, strict=True)
        assert str(caught.value) == text


def test_one_misspelling_in_many_pods_is_one_warning():
    (text,) = load(node("a"), [pod(f"p{n}", nodeselector={}) for n in range(500)])[1]
    assert text.endswith("(also in 99 or more)")


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"kind": "deployment"}, "did you mean Deployment?"),
        ({"apiVersion": "v1"}, "v1 has no kind Deployment"),
    ],
)
def test_a_misspelt_kind_is_named(change, note):
    with pytest.raises(InputError, match=note.replace("?", r"\?")):
        load(workload("Deployment", "web") | change, strict=True)


def test_fields_that_are_not_read_hide_no_volume():
    claimed = [{"name": "v", "emptyDir": None, "persistentVolumeClaim": {"claimName": "c", "readOnly": True}}]
    pods = [
        pod("p", volumes=[{"name": "v", "emptyDir": {}}]),
        pod("q", volumes=claimed),
        pod("r", volumes=claimed),
    ]
    assert placed(node("a"), pods) == {"p": "a", "q": None, "r": None}


def test_all_errors_are_reported_in_one_run(save):
    spread = [{"maxSkew": 0, "topologyKey": "k", "whenUnsatisfiable": "DoNotSchedule"}]
    objects = [
        node("a", cpu="many"),
        pod("p", cpu="-1", topologySpreadConstraints=spread, tolerations=[{"key": "k", "operator": "In"}]),
        pod("q", cpu="1x"),
        pod("q"),
        pod("r", {"labels": {"version": 1}}),
        workload("Deployment", "web", {"cpu": "-2"}, replicas=0),
        manifest("LimitRange", "l", spec={"limits": [{"type": "Container", "max": {"cpu": "?"}}]}),
    ]
    with pytest.raises(InputError) as caught:
        load(save("cut.json", '{"items": ['), objects)
    lines = str(caught.value).splitlines()
    expected = [
        "cut.json: the JSON ends too early",
        "Node a: status.allocatable.cpu: 'many' is not a quantity",
        "Pod default/p: spec.containers[0].resources.requests.cpu: -1 is negative",
        "Pod default/p: spec.tolerations[0].operator: 'In' is not one of Equal, Exists",
        "Pod default/p: spec.topologySpreadConstraints[0].maxSkew: expected int >= 1",
        "Pod default/q: metadata.name: appears twice",
        "Pod default/q: spec.containers[0].resources.requests.cpu: '1x'",
        "Pod default/r: metadata.labels.version: expected str, got int; put it in quotes",
        "Deployment default/web: spec.template.spec.containers[0].resources.requests.cpu: -2 is negative",
        "LimitRange default/l: spec.limits[0].max.cpu: '?'",
    ]
    assert [sum(part in line for line in lines) for part in expected] == [1] * len(lines)


PEERS = {"topologyKey": "k", "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "a"}}}


@pytest.mark.parametrize(
    ("referring", "kind"),
    [
        (pod("p", volumes=[{"persistentVolumeClaim": {"claimName": "c"}}]), "PersistentVolumeClaims"),
        (pod("p", owned("ReplicaSet", "web")), "ReplicaSets"),
        (
            pod("p", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [PEERS]}}),
            "Namespaces",
        ),
        (pod("p", priorityClassName="high"), "PriorityClasses"),
        (manifest("PersistentVolumeClaim", "c", spec={"volumeName": "v"}), "PersistentVolumes"),
    ],
)
def test_an_incomplete_dump_is_named(referring, kind):
    effect, command = load(node("a"), referring)[1]
    assert effect.startswith(f"the input has no {kind}, so ")
    assert "kubectl get -A -o json nodes,pods," in command


def test_limits(save, monkeypatch):
    with pytest.raises(InputError, match="nested too deeply"):
        load(save("deep.json", "[" * 100_000 + "]" * 100_000))
    with pytest.raises(InputError, match="the limit is 64Pi"):
        load(node("a", cpu="1e30"))
    with pytest.raises(InputError, match="request more than 2Ei"):
        load(node("a"), [pod(f"p{n}", cpu="1e30", nodeName="a") for n in range(200)])
    monkeypatch.setattr(sources, "_ANY_EXPANSION_BYTES", 1000)
    with pytest.raises(InputError, match="expands more than 400 times"):
        load(save("bomb.gz", gzip.compress(b" " * 4_000_000)))
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than"):
        load(save("big.json", json.dumps(OBJECTS)))


def places(value):
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if key != "managedFields":
            yield value, key
            yield from places(item)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_object_is_scheduled_or_refused(seed):
    rng = random.Random(seed)
    base = [
        *synthetic.generate("realistic", 3, 12, seed),
        *(workload(kind, "w") for kind in ("Job", "DaemonSet", "Deployment")),
    ]
    odd = [None, "", "x", -1, 2**31 - 1, 2**70, 1.5, True, [], [None], {}, {"": None}, "9" * 30, "\0"]
    refused = 0
    for _ in range(60):
        objects = json.loads(json.dumps(base))
        for holder, key in rng.sample(list(places(objects)), 3):
            holder[key] = copy.deepcopy(rng.choice(odd))
        try:
            assert decisions(objects)["status"].null_count() == 0
        except InputError:
            refused += 1
    assert 0 < refused < 60


@pytest.mark.parametrize("seed", range(3))
def test_order_of_keys_and_way_of_saving_change_nothing(save, seed):
    rng = random.Random(seed)

    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in rng.sample(list(value), len(value))}
        return list(map(shuffled, value)) if isinstance(value, list) else value

    objects = list(synthetic.generate("realistic", 4, 30, seed))
    assert pending(objects)
    for text in (
        json.dumps(shuffled(objects), indent=1),
        yaml.safe_dump_all(shuffled(objects), sort_keys=False),
    ):
        data = text.replace("\n", rng.choice(("\n", "\r\n"))).encode(
            rng.choice(("utf-8", "utf-8-sig", "utf-16"))
        )
        assert decisions(save("dump", rng.choice((bytes, gzip.compress))(data))).equals(decisions(objects))


def test_repeated_keys_and_empty_files_are_named(save):
    with pytest.raises(InputError, match=r"line 3: kind appears twice in one document; is a --- missing\?"):
        load(save("joined.yaml", "kind: Pod\nmetadata: {name: p}\n" * 2))
    repeated = save("twice.yaml", "kind: Namespace\nmetadata:\n  name: a\n  name: b\n")
    empty = save("empty.json", "")
    assert load(node("a"), repeated, empty)[1] == [
        f"{repeated}: line 4: name appears twice; the last counts",
        f"{empty}: is empty",
    ]


def test_a_whole_float_is_a_count():
    assert len(pending(workload("ReplicaSet", "web", replicas=2.0))) == 2
