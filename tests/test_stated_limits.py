"""The manual's table of limits has the code's figures, and input past a limit fares as the table says."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import vsched
from tests.engine.builders import hosts, load, node, pod, schedule
from tests.whatif.builders import apart, claim_spec, spread, storage_class, workload
from vsched.engine import limits
from vsched.objects.rules import MOST_TOPOLOGY_KEYS, MOST_TOPOLOGY_RULES
from vsched.synthetic.parts import HOSTNAME, REQUIRED

MANUAL = (Path(__file__).parent.parent / "docs" / "input.md").read_text().partition("## Limits")[2]
UNITS = {"MiB": 20, "GiB": 30, "Pi": 50, "Ei": 60}
# The start of a row, and a constant that it states.
CONSTANTS = [
    ("A file", "vsched.io.sources.MAX_FILE_BYTES"),
    ("A file", "vsched.io.sources.MAX_DECOMPRESSED_BYTES"),
    ("gzip", "vsched.io.sources.MAX_EXPANSION"),
    ("Nesting", "vsched.io.yaml.exact.MAX_DEPTH"),
    ("Text added", "vsched.io.yaml.exact.MAX_ALIAS_BYTES"),
    ("A table", "vsched.io.tables.sheet.MOST_ROWS"),
    ("A table", "vsched.io.tables.text._MOST_COLUMNS"),
    ("A job's choices", "vsched.engine.replay.admission.flavors.MOST_CHOICES"),
    ("Choices of flavors", "vsched.engine.replay.admission.flavors.MOST_VARIANTS"),
    ("Errors", "vsched.objects.findings.MOST_ERRORS"),
    ("A quantity's text", "vsched.objects.quantity._LONGEST"),
    ("Pods made", "vsched.controlplane.workloads.MOST_PODS"),
    ("The claims and disks", "vsched.controlplane.expansion.MOST_VOLUMES"),
    ("Topology keys", "vsched.objects.rules.MOST_TOPOLOGY_KEYS"),
    ("CSI drivers", "vsched.engine.limits.MOST_DRIVERS"),
    ("Storage classes", "vsched.engine.limits.MOST_CAPACITY_CLASSES"),
    ("A node's allocatable", "vsched.cluster.amounts.MOST_ALLOCATABLE"),
    ("An image", "vsched.plugins.imagelocality.LARGEST_IMAGE"),
    ("A pod's extended", "vsched_kernels.columns.tables.MOST_SCALARS"),
    ("A pod's spread", "vsched.objects.rules.MOST_TOPOLOGY_RULES"),
    ("A pod's terms", "vsched.objects.rules.MOST_TOPOLOGY_RULES"),
    ("The cost of a selector", "vsched.cel.program._MOST_COST"),
    ("The cost of a selector", "vsched.cel.device_list._MOST_COST"),
    ("Starts of one gang", "vsched_kernels.scheduler.gangs.trial._MOST_STARTS"),
    ("Copies", "vsched.controlplane.workloads.MOST_PODS"),
    ("Distinct pods", "vsched.whatif.size.reasons.MOST_EXPLAINED"),
    ("A plugin's weight", "vsched.config.schema.LARGEST_WEIGHT"),
    ("An extender's reply", "vsched.framework.http.transport._LARGEST_REPLY"),
    ("An extender's score", "vsched.engine.external.extenders._LARGEST_SCORE"),
    ("An extender's timeout", "vsched.framework.http.extender._LONGEST_SECONDS"),
    ("Events", "vsched.live.api.events._MOST_QUEUED"),
]


def figures(row):
    """Return the numbers in the limit of the row that starts so."""
    (cell,) = re.findall(rf"^\| {row}[^|]*\|([^|]*)\|", MANUAL, re.MULTILINE)
    found = re.findall(r"(2\^)?(\d[\d,]*) ?(MiB|GiB|Pi|Ei)?", cell)
    return [
        2 ** int(digits.rstrip(",")) if power else int(digits.replace(",", "")) << UNITS.get(unit, 0)
        for power, digits, unit in found
    ]


@pytest.mark.parametrize(("row", "constant"), CONSTANTS)
def test_the_table_has_the_figure(row, constant):
    module, _, name = constant.rpartition(".")
    assert getattr(importlib.import_module(module), name) in figures(row)


def test_the_table_has_the_default_limit_of_size():
    assert figures("New nodes") == [inspect.signature(vsched.size).parameters["limit"].default]


def constraints(count):
    return [each for number in range(count) for each in spread("web", f"k{number}")]


def anti_affinity(count):
    terms = [apart(f"app{number}", HOSTNAME)["podAntiAffinity"][REQUIRED][0] for number in range(count)]
    return {"podAntiAffinity": {REQUIRED: terms}}


@pytest.mark.parametrize(
    "wide",
    [lambda n: {"topologySpreadConstraints": constraints(n)}, lambda n: {"affinity": anti_affinity(n)}],
)
def test_a_pod_with_too_many_rules_fails_alone(wide):
    model = node("n1", labels={f"k{number}": "x" for number in range(MOST_TOPOLOGY_RULES + 1)})
    pods = [pod("at", **wide(MOST_TOPOLOGY_RULES)), pod("past", **wide(MOST_TOPOLOGY_RULES + 1))]
    rows = schedule([model, *pods])
    assert [rows[name]["status"] for name in ("at", "past")] == ["Scheduled", "Unsupported"]
    assert "more than 256" in rows["past"]["message"]


def test_a_running_pod_with_too_many_terms_is_named():
    cluster = load([node("n1"), pod("wide", on="n1", affinity=anti_affinity(MOST_TOPOLOGY_RULES + 1))])
    with pytest.warns(vsched.InputWarning, match="running Pod default/wide: it has more than 256 terms"):
        vsched.schedule(cluster)


def test_too_many_topology_keys():
    every = constraints(MOST_TOPOLOGY_KEYS + 1)
    with pytest.raises(vsched.InputError, match="Pod default/web: spec: names 1,001 topology keys"):
        load([pod("web", topologySpreadConstraints=every)])
    pods = [pod(f"web-{number}", topologySpreadConstraints=[each]) for number, each in enumerate(every)]
    assert len(schedule([node("n1"), *pods[:-1]])) == MOST_TOPOLOGY_KEYS
    with pytest.raises(vsched.InputError, match="names 1,001 topology keys; the limit is 1,000"):
        schedule([node("n1"), *pods])


@pytest.mark.parametrize("inline", [False, True])
def test_too_many_claims_are_refused_before_any_is_made(inline):
    names = [f"v{number}" for number in range(100)]
    claims = [{"metadata": {"name": name}, "spec": claim_spec()} for name in names]
    volumes = [{"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}} for name in names]
    spec = {"replicas": 100_000, "volumeClaimTemplates": [] if inline else claims}
    with pytest.raises(vsched.InputError, match="its new pods have 10,000,000 claims and disks"):
        load([workload("StatefulSet", "db", spec=spec, volumes=volumes if inline else [])])


def test_too_many_csi_drivers(monkeypatch):
    monkeypatch.setattr(limits, "MOST_DRIVERS", 1)
    objects = []
    for name in "ab":
        claim = {"metadata": {"name": name}, "spec": claim_spec(storageClassName=name)}
        objects += [storage_class(name, name), {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim}]
        objects.append(pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]))
    with pytest.raises(vsched.InputError, match="names 2 CSI drivers; the limit is 1"):
        schedule(objects)


@pytest.mark.parametrize("size", [2**50 + 1, 2**63 - 1])
def test_a_huge_image_draws_its_pods_like_any_large_one(size):
    holder = node("n2", images=[{"names": ["app:latest"], "sizeBytes": size}])
    assert hosts([node("n1"), holder, pod("web")]) == {"web": "n2"}
