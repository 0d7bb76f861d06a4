"""Every command ends quietly on a closed pipe and on Ctrl-C, and need not free its objects first."""

import gc
import os
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest

from vsched.cli.ending import leave_to_collector
from vsched_kernels.gc_pause import collector_paused

SAMPLE = Path(__file__).parents[2] / "data" / "sample.json.gz"


def start(*arguments, **streams):
    command = [sys.executable, "-m", "vsched", *map(str, arguments)]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    "arguments",
    [["schedule", SAMPLE], ["generate"], ["generate", "--list"], ["--help"]],
    ids=lambda words: words[0],
)
def test_a_closed_pipe(closed_pipe, arguments):
    with start(*arguments, stdout=closed_pipe) as process:
        assert [line for line in process.stderr if not line.startswith(b"compiling")] == []
    assert process.returncode == 141


def test_an_error_into_a_closed_pipe(closed_pipe):
    with start("nonsense", stderr=closed_pipe) as process:
        assert process.wait() == 141


def test_an_interrupt_while_reading(tmp_path):
    os.mkfifo(tmp_path / "in")
    # Opening returns once the command has started to read.
    with start("schedule", tmp_path / "in") as process, open(tmp_path / "in", "wb"):
        time.sleep(0.3)  # for it to block, which is the harder case; it passes either way
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1].strip() == b""
    assert process.returncode == 130


def test_what_is_left_to_the_collector_lasts_until_a_collection():
    class Large:
        pass

    with collector_paused():
        large = Large()
        reference = weakref.ref(large)
        leave_to_collector(large)
        del large
        assert reference() is not None
    gc.collect()
    assert reference() is None
