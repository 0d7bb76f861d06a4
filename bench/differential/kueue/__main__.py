"""Compare vsched's quotas with what Kueue does in random scenarios.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if an answer differs.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from bench.differential.command import Command
from bench.differential.kueue import recording
from bench.differential.kueue.compare import compare
from bench.differential.kueue.record import add_kueue_flags, record

_SCENARIOS_PER_CLUSTER = 25


def main() -> int:
    """Record or compare, and return the exit status."""
    command = Command(__package__, __doc__)
    add_kueue_flags(command.recorder, _SCENARIOS_PER_CLUSTER)
    return command.run(_record, _compare)


def _record(options: argparse.Namespace) -> int:
    """Write a recording for each clusterful of seeds."""
    end = options.seed + options.scenarios
    for first in range(options.seed, end, _SCENARIOS_PER_CLUSTER):
        seeds = range(first, min(first + _SCENARIOS_PER_CLUSTER, end))
        path = options.folder / f"seeds-{seeds[0]}-{seeds[-1]}.jsonl.gz"
        recording.write(path, record(options.binaries, options.manager, options.crds, seeds))
        print(f"{path}: recorded", flush=True)
    return 0


def _compare(paths: list[Path]) -> int:
    """Print each difference and then the totals, and return 1 if an answer differs."""
    totals: dict[str, Counter[str]] = {"one at a time": Counter(), "all at once": Counter()}
    for path in paths:
        for trial in recording.read(path):
            order = "all at once" if trial.all_at_once else "one at a time"
            counts, differences, wordings = compare(trial)
            totals[order].update({"scenarios": 1, "scenarios agree": not differences, **counts})
            if differences or wordings:
                print(f"seed {trial.seed}, {order}:", *differences or wordings, sep="\n    ")
    for order, counts in totals.items():
        print(f"{order}:", ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    return int(any(counts["agree"] < counts["jobs"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
