"""The help lists every command once, and the commands that answer about a cluster read it alike."""

import re

import pytest

from vsched.cli.main import app, main

ANSWERING = ["schedule", "explain", "rollout", "drain", "capacity", "size", "shrink", "replay", "compare"]
SHARED_FLAGS = [
    "--config",
    "--plugin",
    "--output",
    "--out",
    "--all",
    "--namespace",
    "--strict",
    "--columns",
    "--scheduler-name",
    "--seed",
    "--enable-admission-plugins",
    "--kubernetes-version",
    "--live",
    "--kubeconfig",
    "--context",
]


def help_of(capsys, *words):
    with pytest.raises(SystemExit):
        main([*words, "--help"])
    return capsys.readouterr().out


def test_each_command_is_under_one_heading(capsys):
    text = help_of(capsys)
    assert "Place pending pods:\n  schedule " in text
    listed = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    assert sorted(listed) == sorted(each.name for each in app.registered_commands)


@pytest.mark.parametrize("command", ANSWERING)
def test_the_same_thing_has_the_same_flag(capsys, command):
    flags = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", help_of(capsys, command), re.MULTILINE)
    assert [flag for flag in SHARED_FLAGS if flag not in flags] == []


def test_a_question_reads_a_table_with_other_headers(capsys, tmp_path):
    (tmp_path / "nodes.csv").write_text("host,cores,memory\na,4,8Gi\nb,4,8Gi\n")
    with pytest.raises(SystemExit):
        main(["drain", str(tmp_path / "nodes.csv"), "--columns", "name=host,cpu=cores", "--node", "a"])
    assert capsys.readouterr().out.startswith("Draining a displaces 0 pods")
