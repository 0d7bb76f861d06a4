"""Pods that share their parts are read and packed just as those that share nothing."""

import json
import random

import msgspec
import pytest

from tests.objects.manifests import load, manifest, node, owned, pod, pod_spec, read_objects
from vsched import InputError, synthetic
from vsched.cluster import pods as packing
from vsched.columns.table import span_rows
from vsched.io import sharing
from vsched.io.decoders import Decoders
from vsched.objects.kinds import KINDS
from vsched.objects.pod import Pod
from vsched.objects.store import Store
from vsched.whatif.pickling import picklable


def reporting(cpu, *conditions):
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    return {"containerStatuses": containers, "conditions": [{"type": "Ready", "status": "True"}, *conditions]}


INFEASIBLE = {"type": "PodResizePending", "reason": "Infeasible"}
# Each pod takes one choice of each of these, so that many differ from another in just one way.
METAS = (
    [{}, {"namespace": "other"}],
    [{}, {"labels": {"app": "a"}}, owned("ReplicaSet", "a", app="a"), owned("ReplicaSet", "b", app="a")],
    [{}, {}, {"annotations": {"kubernetes.io/config.mirror": "x"}}],
    [{}, {"resourceVersion": "1"}],
)
SPECS = (
    [{}, {"cpu": "2"}],
    [{}, {"nodeName": "a"}, {"nodeName": "b"}],
    [{}, {}, {"priority": 5}, {"tolerations": [{"operator": "Exists"}]}, {"overhead": {"cpu": "1"}}],
    [{}, {}, {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}],
)
STATUSES = [{}, {"phase": "Failed"}, reporting("1"), reporting("3"), reporting("1", INFEASIBLE)]


def similar_pods(count):
    rng = random.Random(0)

    def merged(choices):
        return {key: value for each in choices for key, value in rng.choice(each).items()}

    return [pod(f"p{n}", merged(METAS), rng.choice(STATUSES), **merged(SPECS)) for n in range(count)]


@pytest.mark.parametrize("trial_share", [0, 0.05, 1])
def test_pods_equal_those_that_are_decoded_alone(monkeypatch, trial_share):
    monkeypatch.setattr(sharing, "_TRIAL_SHARE", trial_share)
    written, store = similar_pods(1500), Store()
    read_objects(written, store)
    alone = [msgspec.json.decode(json.dumps(each, separators=(",", ":")), type=Pod) for each in written]
    assert list(map(picklable, store[Pod].values())) == alone
    assert list(store.manifests.all("Pod").values()) == written


def test_replicas_share_their_parts_wherever_they_are():
    store = Store()
    read_objects([pod(f"p{n}", cpu=str(n % 3), nodeName=f"n{n}") for n in range(300)], store)
    assert len({id(each.spec.containers) for each in store[Pod].values()}) == 3


def packed(cluster):
    """Return what each pod was packed to, without the rows' numbers, which depend on the order of packing."""
    catalog = cluster.catalog
    return [
        (
            catalog.pod_name(number),
            catalog.shape_rules[row["shape"]],
            catalog.requests_of(row["requests"]),
            catalog.containers.array[row["containers"]]["image_count"],
            len(catalog.ids.array[span_rows(catalog.label_sets.array[row["labels"]])]),
            catalog.labels_of(row["labels"]),
            catalog.eviction_infos.values[catalog.pod_eviction_infos[number]],
            row["volumes"] >= 0,
            row["default_spread"] >= 0,
        )
        for number, row in enumerate(catalog.pods.array)
    ]


@pytest.mark.parametrize(("is_dump", "trial_share"), [(False, 0), (False, 1), (True, 0)])
def test_replicas_are_packed_as_other_pods_are(monkeypatch, is_dump, trial_share):
    monkeypatch.setattr(sharing, "_TRIAL_SHARE", trial_share)
    status = {"disruptedPods": {f"p{n}": "2026-01-01T00:00:00Z" for n in range(0, 3000, 7)}}
    budget = manifest(
        "PodDisruptionBudget", "b", "policy/v1", spec={"selector": {}, "minAvailable": 1}, status=status
    )
    objects = [node("a"), node("b"), budget, *similar_pods(3000)]
    if is_dump:
        objects = list(synthetic.generate("realistic", 10, 300, 0))
    found = packed(load(objects)[0])
    monkeypatch.setattr(packing, "has_replicas", lambda specs: False)
    assert found == packed(load(objects)[0])


@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        (pod("odd", nodeName=1), "Pod default/odd: spec.nodeName: expected str"),
        (pod("p3"), None),
        (pod("p3", cpu="1"), "Pod default/p3: metadata.name: appears twice"),
        (pod("p199", cpu="1"), "Pod default/p199: metadata.name: appears twice"),
        (pod(""), "Pod (object 201): metadata.name: missing"),
        (manifest("Pod", "odd"), "Pod default/odd: spec.containers: a pod needs at least one container"),
        (manifest("Pod", "odd", meta={"annotations": {"helm.sh/hook": "test"}}, spec=pod_spec()), None),
    ],
)
def test_an_odd_pod_among_replicas(odd, problem):
    objects = [pod(f"p{n}") for n in range(400)]
    objects.insert(200, odd)
    if problem is None:
        assert load(objects)[0].catalog.pod_names == [f"p{n}" for n in range(400)]
    else:
        with pytest.raises(InputError) as caught:
            load(objects)
        (line,) = str(caught.value).splitlines()
        assert problem in line


def test_the_rules_of_replicas_are_checked_in_each_source(monkeypatch):
    monkeypatch.setattr(sharing, "_TRIAL_SHARE", 1)
    sources = [[pod(f"{name}{n}", tolerations=[{"operator": "In"}]) for n in range(2)] for name in "pq"]
    with pytest.raises(InputError) as caught:
        load(*sources)
    subjects = [line.split(": ")[1] for line in str(caught.value).splitlines()]
    assert subjects == [f"Pod default/{name}" for name in ("p0", "p1", "q0", "q1")]


@pytest.mark.parametrize("model", [kind.type for kind in KINDS.values()])
def test_strict_decoders_keep_the_order_and_the_defaults_of_fields(model):
    def declared(info):
        """Return the fields of all structs within a type, depth first."""
        if isinstance(info, msgspec.inspect.StructType):
            return [
                (each.name, each.default, each.default_factory, declared(each.type)) for each in info.fields
            ]
        parts = [*getattr(info, "types", ()), getattr(info, "item_type", None)]
        return [each for part in filter(None, parts) for each in declared(part)]

    strict = Decoders().of(model).type
    assert declared(msgspec.inspect.type_info(strict)) == declared(msgspec.inspect.type_info(model))
