"""Compare `vsched replay` with kube-scheduler on random sequences of arrivals and finishes.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if any run differs.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from bench.differential.command import Command
from bench.differential.oracle import APISERVER_FLAGS, UnrecordableError
from bench.differential.replays.compare import replayed
from bench.differential.replays.record import record
from bench.differential.replays.recording import read_recordings, write_recordings
from bench.differential.replays.sequences import random_sequence
from bench.plane import ReusableControlPlane


def main() -> int:
    """Record or compare, and return the exit status."""
    command = Command(__package__, __doc__)
    command.recorder.add_argument("--sequences", type=int, default=10, help="how many to record")
    return command.run(_record, _compare)


def _record(options: argparse.Namespace) -> int:
    """Record one seed after another, into one file."""
    seeds = range(options.seed, options.seed + options.sequences)
    recordings = []
    with ReusableControlPlane(options.binaries, apiserver_flags=APISERVER_FLAGS) as plane:
        for seed in seeds:
            try:
                recordings.append(record(plane, random_sequence(seed)))
            except UnrecordableError as error:
                print(f"seed {seed}: not recordable: {error}", flush=True)
                continue
            write_recordings(recordings, options.folder / f"seeds-{seeds[0]}-{seeds[-1]}.json.xz")
            print(f"seed {seed}: {len(recordings[-1].runs)} runs", flush=True)
    return 0


def _compare(paths: list[Path]) -> int:
    """Print the first run that differs in each sequence, and then the totals."""
    totals: Counter[str] = Counter()
    for recording in (each for path in paths for each in read_recordings(path)):
        runs, lost_runs = replayed(recording)
        ours, theirs = runs + lost_runs, recording.runs + recording.lost_runs
        different = [run for run in ours + theirs if run not in ours or run not in theirs]
        if different:
            first = min(different, key=lambda run: run.start)
            print(
                f"seed {recording.seed}: only {'vsched' if first in ours else 'kube-scheduler'} has {first}"
            )
        totals.update(
            {
                "sequences": 1,
                "sequences that differ": bool(different),
                "attempts of kube-scheduler": recording.attempts,
                "runs": len(theirs),
                "runs that were preempted": len(recording.lost_runs),
                "runs that began after a wait": sum(
                    run.start > recording.times[run.pod][0] for run in theirs
                ),
            }
        )
    for name, count in totals.items():
        print(f"{count:6}  {name}")
    return int(totals["sequences that differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
