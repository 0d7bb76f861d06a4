"""The scripts in bench/ keep working. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from bench import charts, process, sweeps

ROOT = Path(__file__).parent.parent.parent


def test_the_charts_that_have_data_are_drawn(report, tmp_path):
    (tmp_path / "report.json").write_bytes(msgspec.json.encode(report))
    assert charts.main([str(tmp_path / "report.json"), "--out", str(tmp_path / "charts")]) == 0
    assert {path.name for path in (tmp_path / "charts").iterdir()} == {"kube-scheduler.svg", "nodes.svg"}
    assert "100,000 (250x)" in (tmp_path / "charts" / "kube-scheduler.svg").read_text()


def test_charts_refuse_another_file(tmp_path, capsys):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        charts.main([str(tmp_path / "other.json")])
    assert "other.json: not a report of vsched bench" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("measured", "yardstick", "at_most", "met"),
    [(5, 4, 1.25, True), (6, 4, 1.25, False), (1.5, None, 1, False), (1.5, None, None, None)],
)
def test_a_target_is_for_the_ratio_if_there_is_a_yardstick(measured, yardstick, at_most, met):
    assert process.Figure("", "s", measured, yardstick, at_most).met is met


def test_whole_processes_are_measured():
    arguments = "startup", "yaml", "--scale=0.002", "--repeats=1", "--output=json"
    output = subprocess.check_output([sys.executable, "-m", "bench.process", *arguments], cwd=ROOT)
    figures = json.loads(output)["figures"]
    assert [figure["at_most"] for figure in figures] == [3, 0.1, 0.1]
    assert all(figure["value"] == figure["measured"] / figure["yardstick"] for figure in figures)


def test_sweeps_are_measured(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sweeps", "overfull", "--nodes=9", "--pods=40", "--repeats=1"])
    sweeps.main()
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("overfull: 9 nodes, 40 pending pods")
    assert [each.split()[0] for each in lines[1:6]] == ["schedule", "drain", "drain", "size", "size"]


def test_the_asv_suite_is_well_formed(tmp_path):
    command = sys.executable, "-m", "asv", "check", "--python=same"
    subprocess.run(command, cwd=ROOT / "bench", env={**os.environ, "HOME": str(tmp_path)}, check=True)
