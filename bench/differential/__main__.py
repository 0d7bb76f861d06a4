"""Compare vsched with the real kube-scheduler on random clusters.

Exits with 1 if they differ on any, and with 2 if it could not run.
"""

import argparse
import itertools
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.differential.compare import first_difference
from bench.differential.generator import random_cluster, random_device_cluster
from bench.differential.oracle import APISERVER_FLAGS, UnrecordableError, record
from bench.differential.recording import Recording, find_recordings
from bench.differential.totals import Totals
from bench.plane import ReusableControlPlane
from vsched.errors import InputError, VschedError
from vsched.features import features_of


def main() -> int:
    """Record or replay clusters, print each result and the totals, and return the exit status."""
    options = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the control plane is stopped too
    totals = Totals()
    try:
        with closing(_replay(options.replay) if options.replay else _record(options, totals)) as folders:
            for folder in folders:
                recording = Recording.read(folder)
                result, detail = ("recorded", "") if options.no_compare else _compare(folder, recording)
                totals.add(recording, result)
                if result != "same" or not options.replay:
                    print(
                        f"{folder.name}: {len(recording.decisions)} decisions, {result}{detail}", flush=True
                    )
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    except VschedError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(totals.report())
    return 1 if totals.clusters["different"] else 0


def _parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.differential", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--seconds", type=float, default=math.inf, help="record clusters for this long")
    source.add_argument(
        "--decisions", type=int, default=sys.maxsize, help="record at least this many decisions"
    )
    source.add_argument(
        "--replay",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="use the recordings in these folders, not the binaries",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first cluster; the others count up from it"
    )
    parser.add_argument(
        "--devices", action="store_true", help="make clusters with devices and claims; needs 1.34 or later"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each recording, as DIR/seed-N")
    parser.add_argument("--no-compare", action="store_true", help="only record and count; do not run vsched")
    parser.add_argument(
        "--binaries",
        type=Path,
        metavar="DIR",
        default=os.environ.get("VSCHED_KUBERNETES_BIN") or ".kubernetes/bin",
        help="the folder of etcd, kube-apiserver and kube-scheduler, whose release vsched then follows "
        "(default: $VSCHED_KUBERNETES_BIN, or else .kubernetes/bin, where the tests install them)",
    )
    return parser.parse_args()


def _replay(folders: list[Path]) -> Generator[Path, None, None]:
    """Yield the folder of each recording in or below the given folders."""
    for folder in folders:
        if not (found := find_recordings(folder)):
            raise InputError(f"{folder} holds no recording")
        yield from found


def _record(options: argparse.Namespace, totals: Totals) -> Generator[Path, None, None]:
    """Record one seed after another until the run is long enough, and yield each recording's folder."""
    with (
        ReusableControlPlane(options.binaries, apiserver_flags=APISERVER_FLAGS) as plane,
        tempfile.TemporaryDirectory() as scratch,
    ):
        from_1_36 = features_of(plane.version).has_device_backed_resources
        generate = partial(random_device_cluster, from_1_36=from_1_36) if options.devices else random_cluster
        deadline = time.monotonic() + options.seconds
        for seed in itertools.count(options.seed):
            if time.monotonic() >= deadline or totals.decisions >= options.decisions:
                return
            try:
                recording = record(plane, *generate(seed), as_stored=seed % 2 == 0)
            except UnrecordableError as error:
                totals.clusters["not recordable"] += 1
                print(f"seed-{seed}: not recordable: {error}", flush=True)
                continue
            folder = (options.keep or Path(scratch)) / f"seed-{seed}"
            recording.write(folder)
            yield folder


def _compare(folder: Path, recording: Recording) -> tuple[str, str]:
    """Return "same" or "different", and the text that describes the difference."""
    try:
        difference = first_difference(folder, recording.decisions)
    except Exception as error:  # a crash on one cluster is a finding, and no reason to end a long run
        difference = f"vsched raised {error!r}"
    return ("different", f": {difference}") if difference else ("same", "")


if __name__ == "__main__":
    sys.exit(main())
