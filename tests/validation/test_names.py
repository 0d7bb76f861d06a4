"""What the API server would refuse in names, labels and limits."""

import polars as pl
import pytest

from tests.objects.manifests import load, manifest, node, pod, workload
from vsched import InputError
from vsched.validation import names


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (
            "NAME",
            ["a", "0", "a-b.c--d", "a" * 253],
            ["", "A", "a_b", "-a", "a-", ".a", "a.", "a.-b", "é", "a" * 254],
        ),
        ("NAMESPACE", ["a-1", "a" * 63], ["a.b", "A", "a" * 64]),
        (
            "LABEL_KEY",
            ["A_b.c", "a.b/C", f"{'a' * 253}/{'b' * 63}"],
            ["", "/a", "a/", "A/b", "a/b/c", "a" * 64],
        ),
        ("LABEL_VALUE", ["", "A", "v1.2_3-x", "a" * 63], ["a b", "1+2", "a_", "-a", "a\n", "é", "a" * 64]),
    ],
)
def test_a_rule_picks_out_the_bad_texts(rule, good, bad):
    rule = getattr(names, rule)
    assert rule.allows(good)
    assert rule.allows([])
    assert [rule.refused([*good, each, *good]) for each in bad] == [{each} for each in bad]


def with_template_label(value):
    found = workload("Job", "j")
    found["spec"]["template"]["metadata"]["labels"]["v"] = value
    return found


@pytest.mark.parametrize(
    ("obj", "problem"),
    [
        (pod("Web_1"), "Pod default/Web_1: metadata.name: a name is"),
        (pod("p", {"namespace": "a.b"}), "Pod a.b/p: metadata.namespace: a namespace is"),
        (pod("p", {"labels": {"a b": ""}}), "Pod default/p: metadata.labels: 'a b': a label's key"),
        (pod("p", {"labels": {"v": "1+2"}}), "Pod default/p: metadata.labels: '1+2': a label's value"),
        (node("n", {"v": "a b"}), "Node n: metadata.labels: 'a b': a label's value"),
        (manifest("Namespace", "a.b"), "Namespace a.b: metadata.name: a namespace is"),
        (with_template_label("1+2"), "Job default/j: spec.template.metadata.labels: '1+2'"),
    ],
    ids=["name", "namespace", "key", "value", "node", "a Namespace", "template"],
)
def test_bad_syntax_is_one_warning_unless_strict_or_stored(obj, problem):
    (warning,) = load([node("a"), obj])[1]
    assert warning.startswith(f"source 1: {problem}")
    with pytest.raises(InputError) as refusal:
        load([node("a"), obj], strict=True)
    assert str(refusal.value) == warning
    stored = obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}}
    assert load([node("a"), stored], strict=True)[1] == []


def test_tables_and_the_labels_that_vsched_adds_are_not_held_to_it():
    nodes = pl.DataFrame({"name": ["GPU_1"], "cpu": [1], "memory_gib": [1], "model": ["Tesla T4"]})
    assert load([pod("p"), workload("Job", "j" * 63)], nodes=nodes, strict=True)[1] == []


def limited(limits, **meta):
    resources = {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": limits}
    return pod("p", meta, containers=[{"name": "main", "resources": resources}])


@pytest.mark.parametrize(
    ("obj", "problem"),
    [
        (limited({"cpu": "1999m"}), r"containers\[0\].resources.requests.cpu: more than its limit"),
        (limited({"memory": "1GB"}), r"containers\[0\].resources.limits.memory: '1GB' is not a quantity"),
        (
            pod("p", resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}}),
            "resources.requests.cpu: more than",
        ),
    ],
    ids=["container", "malformed limit", "pod"],
)
def test_a_request_above_its_limit_is_an_error(obj, problem):
    with pytest.raises(InputError, match=f"Pod default/p: spec.{problem}"):
        load(obj)


def test_a_request_may_equal_its_limit_and_a_stored_pod_is_trusted():
    for obj in (limited({"cpu": "2000m", "memory": "1024Mi"}), limited({"cpu": "1"}, resourceVersion="1")):
        assert len(load(obj)[0].pending) == 1
