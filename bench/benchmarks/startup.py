"""Whole processes that have next to nothing to do."""

import os
import subprocess
import sys
import tempfile

from .common import Suite, run_vsched


class Startup(Suite):
    """Measures starting up with the kernels compiled."""

    params = param_names = ()

    def setup(self):
        run_vsched("generate", "mixed", "--nodes", 10, "--pods", 100, "--out", "small.json")

    def time_help(self):
        run_vsched("--help")

    def time_ten_nodes(self):
        run_vsched("schedule", "small.json")


class FirstRun:
    """Measures compiling the kernels."""

    number = rounds = repeat = 1
    warmup_time = 0

    def time_compile(self):
        with tempfile.TemporaryDirectory() as empty:
            command = [sys.executable, "-c", "import vsched; vsched.warmup()"]
            subprocess.run(command, check=True, env={**os.environ, "VSCHED_CACHE_DIR": empty})
