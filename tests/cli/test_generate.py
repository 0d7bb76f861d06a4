"""`vsched generate` writes a workload and its configuration."""

import json

import pytest
import typer
from typer.testing import CliRunner

from vsched import synthetic
from vsched.cli.generate import generate
from vsched.config.loader import load_config
from vsched.errors import InputError
from vsched.io.sources import read_sources


def run(*args):
    app = typer.Typer()
    app.command()(generate)
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def test_json_goes_to_standard_output():
    document = json.loads(run("mixed", "--nodes", 3, "--pods", 5, "--seed", 7).stdout)
    assert document == {
        "apiVersion": "v1",
        "kind": "List",
        "items": list(synthetic.generate("mixed", 3, 5, 7)),
    }


@pytest.mark.parametrize(("name", "flags"), [("out.yaml", []), ("out", ["-o", "yaml"])])
def test_yaml_holds_the_same_objects(tmp_path, name, flags):
    run("--nodes", 5, "--pods", 50, "--out", tmp_path / name, *flags)
    assert (tmp_path / name).read_text().startswith("apiVersion: v1\nitems:\n- ")
    (source,) = read_sources(tmp_path / name)
    assert json.loads(source.data)["items"] == list(synthetic.generate("realistic", 5, 50))


def test_a_workloads_configuration_is_written_or_pointed_out(tmp_path):
    assert "--config-out" in run("most-allocated", "--pods", 1).stderr
    assert run("most-allocated", "--pods", 1, "--config-out", tmp_path / "config").stderr == ""
    assert load_config(tmp_path / "config").profiles[0].fit.strategy == "MostAllocated"


def test_every_workload_is_listed(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert [line.split()[0] for line in run("--list").stdout.splitlines()] == list(synthetic.WORKLOADS)


def test_an_unknown_workload_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="unknown workload 'nope'; the known ones are realistic, basic"):
        run("nope", "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
