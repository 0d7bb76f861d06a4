"""Compare `vsched rollout` with what the real controllers make of random releases.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if an answer differs
and does not say that it depends on timing.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from bench.differential.command import Command
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.rollouts.compare import Verdict, compare
from bench.differential.rollouts.record import record
from bench.differential.rollouts.recording import read_recordings, write_recordings
from bench.differential.rollouts.releases import random_scenario


def main() -> int:
    """Record or compare, and return the exit status."""
    command = Command(__package__, __doc__)
    recorder = command.recorder
    recorder.add_argument("--releases", type=int, default=20, help="how many to record")
    recorder.add_argument("--together", type=int, default=20, help="how many run side by side")
    return command.run(_record, _compare)


def _record(options: argparse.Namespace) -> int:
    """Record one group of seeds after another."""
    end = options.seed + options.releases
    with FullControlPlane(options.binaries) as plane:
        for first in range(options.seed, end, options.together):
            seeds = range(first, min(first + options.together, end))
            path = options.folder / f"seeds-{seeds[0]}-{seeds[-1]}.json.xz"
            write_recordings(record(plane, list(map(random_scenario, seeds))), path)
            print(f"{path}: recorded", flush=True)
    return 0


def _compare(paths: list[Path]) -> int:
    """Print each difference and then the totals, and return 1 if an answer differs without saying so."""
    totals: Counter[str] = Counter()
    for recording in (each for path in paths for each in read_recordings(path)):
        found = compare(recording)
        totals.update(
            {
                "releases": 1,
                "workloads": found.workloads,
                "workloads that are really not done": found.stuck,
                "every verdict the same": found.same_verdicts,
                "a Complete workload is not done": found.false_all_clear,
                "a workload is Stuck, and the release really finished": found.false_alarm,
                "a verdict is said to depend on timing": found.warns_of_timing,
                found.verdict: 1,
            }
        )
        if found.differences:
            print(f"seed {recording.seed}: {found.verdict}", *found.differences, sep="\n    ")
    for name, count in totals.items():
        print(f"{count:6}  {name}")
    return int(totals[Verdict.DIFFERENT] > 0)


if __name__ == "__main__":
    sys.exit(main())
