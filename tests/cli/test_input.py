import csv
import io
import json

import pytest
import yaml

from tests.objects.manifests import manifest, node, pod, workload
from vsched.cli.main import main


@pytest.fixture
def run(tmp_path, capsys):
    def run(objects, *flags):
        (tmp_path / "in.json").write_text(json.dumps(objects))
        with pytest.raises(SystemExit) as caught:
            main(["schedule", str(tmp_path / "in.json"), *map(str, flags)])
        out, err = capsys.readouterr()
        return caught.value.code, out, [line for line in err.splitlines() if not line.startswith("compiling")]

    return run


def test_strict_makes_a_misspelling_an_error(run):
    objects = [node("a"), pod("p", nodeselector={}), pod("q", schedulername="x")]
    for flags, status, prefix in (((), 0, "warning: "), (("--strict",), 2, "error: ")):
        code, _, lines = run(objects, *flags)
        assert (code, [line.startswith(prefix) for line in lines]) == (status, [True, True])


def test_the_flag_for_another_scheduler_is_named_and_works(run):
    objects = [node("a"), pod("p", schedulerName="volcano")]
    assert run(objects)[2][0].endswith("take them with --scheduler-name volcano")
    _, out, lines = run(objects, "--scheduler-name", "volcano", "-o", "json")
    assert (json.loads(out)["pods"][0]["node"], lines) == ("a", [])


def test_a_configuration_in_a_bundle_takes_effect(run, tmp_path):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "packer", "pluginConfig": [fit]}],
    }
    held = manifest("ConfigMap", "config", data={"notes": "a: [", "config.yaml": yaml.safe_dump(config)})
    (tmp_path / "bundle.yaml").write_text(yaml.safe_dump_all([manifest("ServiceAccount", "s"), held]))
    objects = [node("a"), node("b"), workload("Job", "job", {"cpu": "1"}, parallelism=2)]
    flags = "--config", tmp_path / "bundle.yaml", "--scheduler-name", "default-scheduler"
    for given, nodes in (((), ["a", "b"]), (flags, ["a", "a"])):
        assert [row["node"] for row in json.loads(run(objects, "-o", "json", *given)[1])["pods"]] == nodes
    assert "takes effect only through --config" in run([*objects, held])[2][0]


def test_text_stays_text(run):
    name = "[bold red]x[/]\x1b[2J\n\u202e"
    _, out, lines = run([node(name), pod(name, nodeselector={})])
    for text in (out, *lines):
        assert "[bold red]x[/]\\x1b[2J\\n\\u202e" in text
        assert "\x1b" not in text


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "-2", "@SUM(A1)", "\t=1", "=\n1+1"])
def test_a_csv_cell_is_no_formula(run, name):
    _, out, _ = run([node(name), pod(name)], "-o", "csv")
    (row,) = csv.DictReader(io.StringIO(out))
    assert row["name"] == row["node"] == f"'{name}"
