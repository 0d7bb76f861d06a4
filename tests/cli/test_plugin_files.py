"""--plugin loads the plugins of a file."""

import json
import pickle
import subprocess
import sys

import pytest
import typer

import vsched as package
from tests.cli.test_schedule import vsched as vsched
from tests.engine.builders import node, pod
from tests.framework.helpers import enabling
from vsched.cli.main import _app_for
from vsched.config.schema import API_VERSION, KIND

OBJECTS = [node("a"), node("b"), node("c"), pod("p")]
SOURCE = """
from vsched.framework import Plugin

class _Avoid(Plugin):
    def filter(self, pod, nodes):
        return nodes.names != self.avoided

class NotA(_Avoid):
    def __init__(self, avoided="a"):
        self.avoided = avoided

class NotB(_Avoid):
    avoided = "b"
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "named.json").write_text(
        json.dumps({"apiVersion": API_VERSION, "kind": KIND} | enabling("NotA"))
    )
    return tmp_path


@pytest.mark.parametrize(("flags", "host"), [((), "c"), (("--config", "named.json"), "b")])
def test_a_files_plugins_are_all_enabled_unless_the_configuration_names_any(vsched, files, flags, host):
    code, out, err = vsched("schedule", "--plugin", "mine.py", *flags, "-o", "json", objects=OBJECTS)
    assert (code, err, json.loads(out)["pods"][0]["node"]) == (0, "", host)


@pytest.mark.parametrize(
    ("flags", "names"),
    [((), ["default", "plugins"]), (("--config=default", "--config=named.json"), ["default", "named"])],
)
def test_compare_has_the_default_without_them(vsched, files, flags, names):
    code, out, _ = vsched(
        "compare", "--plugin", "mine.py", *flags, "-o", "json", objects=[node("a"), pod("p")]
    )
    variants = json.loads(out)["variants"]
    assert (code, [(each["variant"], each["placed"]) for each in variants]) == (
        0,
        [(names[0], 1), (names[1], 0)],
    )


def test_a_shipped_plugin_goes_by_its_name_and_its_column_counts_as_read(vsched, files):
    (files / "pods.csv").write_text("name,num_gpu,gpu_milli,qos\np,1,500,LS\nq,1,500,LS\n")
    nodes = [node("n", resources={"nvidia.com/gpu": "1"})]
    code, out, err = vsched("schedule", "--plugin", "SharedGpus", "pods.csv", objects=nodes)
    assert (code, err) == (0, "warning: pods.csv: columns not read: qos\n")
    assert b"2 scheduled" in out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "bad.py: cannot read the plugin: No such file or directory"),
        ("x = 1\ndef f(:\n", "bad.py: line 2: SyntaxError: "),
        (
            "\nimport no_such_module\n",
            "bad.py: line 2: ModuleNotFoundError: No module named 'no_such_module'",
        ),
        ("from vsched.framework import Plugin\nclass Idle(Plugin): pass\n", "bad.py: defines no plugin"),
    ],
)
def test_a_bad_file_is_one_line_of_error(vsched, files, source, message):
    if source:
        (files / "bad.py").write_text(source)
    code, _, err = vsched("schedule", "--plugin", "bad.py")
    assert (code, err.count("\n")) == (2, 1)
    assert err.startswith(f"error: {message}")


def test_a_worker_needs_no_copy_of_the_file(files):
    plugin = package.load_plugins("mine.py")[0]("z")
    pickled = pickle.dumps(plugin)
    (files / "mine.py").unlink()
    script = "import pickle, sys; plugin = pickle.load(sys.stdin.buffer); print(plugin.name, plugin.avoided)"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled) == b"NotA z\n"


def test_every_command_with_a_configuration_takes_plugins():
    commands = typer.main.get_command(_app_for([])).commands
    flags = {
        name: {flag for each in command.params for flag in each.opts} for name, command in commands.items()
    }
    assert "--config" in flags["schedule"]
    assert [name for name, own in flags.items() if ("--config" in own) != ("--plugin" in own)] == []
