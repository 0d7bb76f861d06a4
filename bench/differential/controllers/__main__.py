"""Compare vsched's whole answers with what the real controllers do in random scenarios.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if an answer differs.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from bench.differential.command import Command
from bench.differential.controllers.compare import Verdict, compare
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.controllers.real.record import record
from bench.differential.controllers.recording import Recording
from bench.differential.controllers.scenario import loss_scenario, random_scenario
from bench.differential.oracle import UnrecordableError
from vsched.errors import InputError


def main() -> int:
    """Record or compare, and return the exit status."""
    command = Command(__package__, __doc__)
    recorder = command.recorder
    recorder.add_argument("--scenarios", type=int, default=10, help="how many to record")
    recorder.add_argument("--lose", action="store_true", help="lose nodes, which takes a minute or two each")
    recorder.add_argument("--kubectl", type=Path, metavar="FILE", help="do each first drain with this")
    return command.run(_record, _compare)


def _record(options: argparse.Namespace) -> int:
    """Record one seed after another."""
    with FullControlPlane(options.binaries) as plane:
        for seed in range(options.seed, options.seed + options.scenarios):
            name = f"{'loss' if options.lose else 'seed'}-{seed}"
            scenario = loss_scenario(seed) if options.lose else random_scenario(seed)
            try:
                record(plane, scenario, options.kubectl).write(options.folder / f"{name}.json.gz")
                print(f"{name}: recorded", flush=True)
            except UnrecordableError as error:
                print(f"{name}: not recordable: {error}", flush=True)
    return 0


def _compare(paths: list[Path]) -> int:
    """Print each difference and then the totals, and return 1 if an answer differs."""
    files = [file for path in paths for file in _find_recordings(path)]
    totals: Counter[tuple[str, str]] = Counter()
    for file in files:
        recording = Recording.read(file)
        for question in recording.trials:
            try:
                comparison = compare(recording, question)
            except Exception as error:  # a crash on one scenario is a finding, and no reason to end the run
                totals[question, Verdict.DIFFERENT] += 1
                print(f"{file} {question}: vsched raised {error!r}")
                continue
            totals[question, comparison.verdict] += 1
            totals[question, "false all-clear"] += comparison.false_all_clear
            if comparison.differences:
                print(f"{file} {question}: {comparison.verdict}", *comparison.differences, sep="\n    ")
    print(f"{len(files)} scenarios")
    for (question, verdict), count in sorted((+totals).items()):
        print(f"{count:6}  {question}: {verdict}")
    return int(any(verdict == Verdict.DIFFERENT for _, verdict in totals))


def _find_recordings(path: Path) -> list[Path]:
    """Return a recording, or those in or below a folder, with seed-2 before seed-10."""
    found = [path] if path.is_file() else list(path.rglob("*.json.gz"))
    if not found:
        raise InputError(f"{path} holds no recording")
    return sorted(found, key=lambda file: (file.parent, len(file.name), file.name))


if __name__ == "__main__":
    sys.exit(main())
