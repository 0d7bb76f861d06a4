"""Compare `vsched rollout` with what the real controllers make of random releases.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if an answer differs
and does not say that it depends on timing.
"""

import argparse
import os
import signal
import sys
from collections import Counter
from pathlib import Path

from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.rollouts.compare import Verdict, compare
from bench.differential.rollouts.record import record
from bench.differential.rollouts.recording import read_recordings, write_recordings
from bench.differential.rollouts.releases import random_scenario
from vsched.errors import VschedError


def main() -> int:
    """Record or compare, and return the exit status."""
    options = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the control plane is stopped too
    try:
        return _record(options) if options.command == "record" else _compare(options.recordings)
    except KeyboardInterrupt:
        return 130
    except VschedError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.differential.rollouts", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    recorder = commands.add_parser("record", help="record releases on the real control plane")
    recorder.add_argument("folder", type=Path, help="where to write the recordings")
    recorder.add_argument("--seed", type=int, default=0, help="of the first release; the others count up")
    recorder.add_argument("--releases", type=int, default=20, help="how many to record")
    recorder.add_argument("--together", type=int, default=20, help="how many run side by side")
    recorder.add_argument(
        "--binaries",
        type=Path,
        metavar="DIR",
        default=os.environ.get("VSCHED_KUBERNETES_BIN") or ".kubernetes/bin",
        help="the folder of etcd and the Kubernetes servers",
    )
    comparer = commands.add_parser("compare", help="compare vsched's answers with recordings")
    comparer.add_argument("recordings", type=Path, nargs="+", help="files of recordings")
    return parser.parse_args()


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
                "--check passes, and a workload is not done": found.false_all_clear,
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
