"""The inputs that the benchmarks share."""

import os
import subprocess
import sys
from pathlib import Path

from vsched.benchmark.cases import GROUPS
from vsched.synthetic import WORKLOADS

SCALE = float(os.environ.get("VSCHED_BENCH_SCALE", "1"))


def run_vsched(*args):
    """Run a vsched command in another process, and discard its output."""
    subprocess.run([sys.executable, "-m", "vsched", *map(str, args)], check=True, stdout=subprocess.DEVNULL)


def cluster_file(workload, scale, suffix="json"):
    """Return the path of a workload's file, which is written on first use.

    Another process writes it, so that this does not count towards peak memory.
    """
    path = Path(f"{workload}-{scale}.{suffix}")
    if not path.exists():
        usual = WORKLOADS[workload]
        nodes, pods = (max(1, round(count * scale)) for count in (usual.nodes, usual.pods))
        run_vsched("generate", workload, "--nodes", nodes, "--pods", pods, "--out", path)
    return path


class Suite:
    """The settings of a benchmark that runs on each workload."""

    # The scale is a parameter so that results at different sizes are never compared.
    params = (
        ["realistic", "dra", *GROUPS["standard"], *GROUPS["jobs"], *GROUPS["cliffs"], *GROUPS["plausible"]],
        [SCALE],
    )
    param_names = ("workload", "scale")
    number = 1
    rounds = 1
    repeat = (3, 10, 10.0)
    warmup_time = 0

    def setup_cache(self):
        # Having this also gives every benchmark the same temporary working folder.
        subprocess.run([sys.executable, "-c", "import vsched; vsched.warmup()"], check=True)
