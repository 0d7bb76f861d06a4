"""Running out of memory is one line and exit status 2, wherever it happens."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import vsched
from tests.engine.builders import load, node, pod, profiles
from tests.whatif.builders import write
from vsched.cli import memory
from vsched.cli.main import main
from vsched.engine.batch import Batch
from vsched.framework import Plugin

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v binds only there")
# Runs the command line with `schedule` replaced by a statement.
SCRIPT = """
import os, sys, vsched.api
from vsched.cli.main import main
from vsched.engine.batch import Batch
def run(*_):
    import polars as pl
    {}
Batch.run = run
main()
"""


@pytest.fixture
def cluster(tmp_path):
    return str(write(tmp_path / "cluster.json", [node("n1"), node("n2"), pod("big", "9")]))


def limited(*arguments, statement=None):
    """Start the command line under `ulimit -v` of 16 GiB."""
    program = ["-c", SCRIPT.format(statement)] if statement else ["-m", "vsched"]
    command = ["sh", "-c", 'ulimit -v 16777216 && exec "$@"', "sh", sys.executable, *program, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def errors(process):
    lines = process.communicate(timeout=300)[1].splitlines()
    return [line for line in lines if not line.startswith("compiling")]


def no_thread(*_):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("fail", [lambda *_: bytes(2**62), lambda *_: np.zeros(2**58), no_thread])
@pytest.mark.parametrize("command", ["schedule", "size --like n1 --like n2 --threads 2"])
def test_in_python_numpy_and_worker_threads(cluster, monkeypatch, capfd, fail, command):
    monkeypatch.setattr(Batch, "run", fail)
    with pytest.raises(SystemExit) as ended:
        main([*command.split(), cluster])
    out, err = capfd.readouterr()
    assert (ended.value.code, out, err.splitlines()[-1]) == (2, "", memory.MESSAGE)


def test_another_error_is_not_taken_for_it(cluster, monkeypatch):
    monkeypatch.setattr(Batch, "run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["schedule", cluster])


def test_in_a_plugin_it_is_no_verdict_on_the_pod():
    class Greedy(Plugin):
        def filter(self, pod, nodes):
            raise MemoryError

    config = profiles(None).with_plugins(Greedy())
    with pytest.raises(MemoryError):
        vsched.schedule(load([node("n1"), pod("web")]), config)


@on_linux
def test_when_polars_aborts(cluster):
    process = limited("schedule", cluster, statement="pl.int_range(4 * 10**9, eager=True)")
    assert (errors(process), process.returncode) == ([memory.MESSAGE], 2)


@on_linux
def test_a_limit_that_is_not_reached_changes_nothing(cluster):
    process = limited("schedule", cluster, "--check")
    assert (errors(process), process.returncode) == ([], 1)
    process = limited("schedule", cluster, statement="os.write(2, b'native'); os._exit(7)")
    assert (errors(process), process.returncode) == (["native"], 7)


@on_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals_end_the_child_too(tmp_path, number):
    os.mkfifo(tmp_path / "in")
    # Opening returns once the command has started to read, and the pipes close once the child has ended.
    with limited("schedule", tmp_path / "in") as process, open(tmp_path / "in", "wb"):
        process.send_signal(number)
        assert "".join(errors(process)) == ""
    assert process.returncode in (128 + number, -number)
