"""Each synthetic workload is repeatable, has the size asked for, and is a consistent cluster."""

import gzip
import io
import itertools
import json
from collections import Counter
from pathlib import Path

import pytest

from vsched.errors import InputError
from vsched.io.lists import write_yaml_list
from vsched.io.yaml import exact, fast, yaml_to_json
from vsched.synthetic import WORKLOADS, generate

UNITS = {"m": 1, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30, "": 1000}


def of_kind(objects, kind):
    return [obj for obj in objects if obj["kind"] == kind]


def pending(objects):
    pods = of_kind(objects, "Pod")
    return [
        pod for pod in pods if "nodeName" not in pod["spec"] and "deletionTimestamp" not in pod["metadata"]
    ]


def amount(quantity):
    number = quantity.rstrip("mKMGi")
    return int(number) * UNITS[quantity[len(number) :]]


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize(("nodes", "pods"), [(1, 0), (2, 3), (21, 400)])
def test_a_workload_has_the_size_asked_for_and_is_repeatable(name, nodes, pods):
    objects = list(generate(name, nodes, pods, 1))
    assert objects == list(generate(name, nodes, pods, 1))
    assert len(of_kind(objects, "Node")) == nodes
    counted = of_kind(objects, "Pod") if name == "realistic" else pending(objects)
    if name in ("gangs-topology", "queued"):
        counted = range(sum(each["spec"]["parallelism"] for each in of_kind(objects, "Job")))
    assert len(counted) == {"preemption": min(nodes, pods), "busy": pods // 5}.get(name, pods)
    keys = {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]) for obj in objects}
    assert len(keys) == len(objects)


@pytest.mark.parametrize("name", WORKLOADS)
def test_references_resolve_and_running_pods_fit(name):
    objects = list(generate(name, 21, 1500))
    known = {(obj["kind"], obj["metadata"]["name"]) for obj in objects}
    known |= {("Namespace", "default"), ("PriorityClass", "system-node-critical"), ("PriorityClass", None)}
    used = Counter()
    for pod in of_kind(objects, "Pod"):
        spec = pod["spec"]
        assert ("Namespace", pod["metadata"]["namespace"]) in known
        assert ("PriorityClass", spec.get("priorityClassName")) in known
        for volume in spec.get("volumes", ()):
            if claim := volume.get("persistentVolumeClaim"):
                assert ("PersistentVolumeClaim", claim["claimName"]) in known
        if "nodeName" in spec:
            for resource, quantity in {**spec["containers"][0]["resources"]["requests"], "pods": "1"}.items():
                used[spec["nodeName"], resource] += amount(quantity)
    sizes = {node["metadata"]["name"]: node["status"]["allocatable"] for node in of_kind(objects, "Node")}
    assert all(total <= amount(sizes[node][resource]) for (node, resource), total in used.items())


def test_the_seed_matters():
    assert list(generate("mixed", 5, 5, 1)) != list(generate("mixed", 5, 5, 2))


def test_objects_are_streamed():
    assert [obj["kind"] for obj in itertools.islice(generate("unique", 1, 10**12), 2)] == ["Node", "Pod"]


def test_a_cluster_needs_a_node():
    with pytest.raises(InputError, match="nodes must be at least 1"):
        generate("basic", 0, 1)


@pytest.mark.parametrize(("name", "shapes"), [("basic", 1), ("selectors", 2000), ("preemptors", 100)])
def test_number_of_shapes(name, shapes):
    assert len({json.dumps(pod["spec"]) for pod in pending(generate(name, 10, 2000))}) == shapes


def test_realistic_pods_are_fat_and_mostly_running():
    pods = of_kind(generate("realistic", 30, 900), "Pod")
    assert 5000 < len(json.dumps(pods, separators=(",", ":"))) / len(pods) < 10_000
    assert 0.05 < len(pending(pods)) / len(pods) < 0.5
    owners = {pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods}
    assert owners == {"ReplicaSet", "StatefulSet", "DaemonSet"}


def test_a_realistic_dump_needs_only_the_fast_yaml_reader(monkeypatch):
    objects = list(generate("realistic", 10, 200))
    stream = io.BytesIO()
    write_yaml_list(objects, stream)
    assert stream.tell() > 3 * fast.PIECE_BYTES
    monkeypatch.delattr(exact, "convert")
    assert json.loads(yaml_to_json(stream.getvalue(), "dump"))["items"] == objects


def test_the_sample_is_what_its_readme_says():
    sample = json.loads(gzip.decompress((Path(__file__).parents[2] / "data/sample.json.gz").read_bytes()))
    assert sample["items"] == list(generate("realistic", 30, 600))
