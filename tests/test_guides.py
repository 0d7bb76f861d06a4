"""Each guide's commands run in order, and print what it shows. A line of `...` stands for any lines."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from vsched.cli.main import main

ROOT = Path(__file__).parent.parent
IN_A_CLUSTER = ROOT / "docs" / "guides" / "in-a-cluster.md"
OFFLINE = [ROOT / "README.md", *sorted(set((ROOT / "docs" / "guides").glob("*.md")) - {IN_A_CLUSTER})]


def commands(page):
    """Yield each command of a page's console blocks, with the lines that are shown below it."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
        for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = part.splitlines()
            yield command, shown


class Shell:
    """Runs commands one after another. vsched runs in this process, which is far quicker."""

    def __init__(self, stack):
        self.stack = stack
        self.status = 0

    def run(self, command):
        """Return what a command writes to both streams."""
        if command == "echo $?":
            return f"{self.status}\n"
        if command.endswith("&"):
            process = self.stack.enter_context(subprocess.Popen(f"exec {command[:-1]}", shell=True))
            self.stack.callback(process.terminate)
            return ""
        if not command.startswith("vsched "):
            return subprocess.check_output(command, shell=True, stderr=subprocess.STDOUT, text=True)
        output = io.TextIOWrapper(io.BytesIO(), write_through=True)
        with (
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
            pytest.raises(SystemExit) as ended,
        ):
            main(shlex.split(command)[1:])
        self.status = ended.value.code
        assert self.status in (0, 1)
        return output.buffer.getvalue().decode()


def without_timings(text):
    return re.sub(r"[\d.]+\ss\b", "_ s", text)


def follow(page):
    steps = list(commands(page))
    assert steps
    with contextlib.ExitStack() as stack:
        shell = Shell(stack)
        for command, shown in steps:
            printed = without_timings(shell.run(command))
            lines = [
                r"(?:.*\n)*?" if line == "..." else re.escape(without_timings(line)) + "\n" for line in shown
            ]
            assert re.fullmatch("".join(lines), printed), f"{command} printed:\n{printed}"


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "110")


@pytest.mark.parametrize("page", OFFLINE, ids=lambda page: page.name)
def test_a_guide_shows_what_its_commands_print(page):
    follow(page)


def test_the_guide_to_a_real_cluster(control_plane, kubectl_path, monkeypatch):
    for node in next(yaml.safe_load_all((ROOT / "data" / "shop" / "cluster.yaml").read_text()))["items"]:
        control_plane.create(node)
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(kubectl_path.parent), str(Path(sys.executable).parent)]), ":"
    )
    follow(IN_A_CLUSTER)
