"""Looks for clusters that vsched is slow on: times large random ones against the workload `mixed`.

Exits with status 1 if any takes more than --limit times as long.
"""

import argparse
import gc
import statistics
import sys
from pathlib import Path

import vsched
from bench.differential.generator.large import LargeCluster, large_cluster
from vsched import synthetic
from vsched.benchmark.relative import BASELINE
from vsched.engine.result import Summary
from vsched.io.atomic import open_output
from vsched.io.lists import write_json_list
from vsched.io.yaml import dump_yaml

_LONG_SECONDS = 3  # a run that takes this long is not repeated
_ROW = "{:>6} {:>8} {:>8} {:>7} {:>7}  {}"


def main(arguments: list[str] | None = None) -> int:
    """Time or write the clusters that the arguments ask for, and return the exit status."""
    options = _parse_arguments(arguments)
    size = options.nodes, options.pods
    if options.write:
        print(_write(large_cluster(options.seed, *size), options.write))
        return 0

    baseline = vsched.load(synthetic.generate(BASELINE, *size))
    vsched.schedule(baseline)  # pays for the imports
    print(_ROW.format("Seed", "Multiple", "Seconds", "Placed", "Evicted", "The cluster"))
    multiples = {}
    for seed in range(options.seed, options.seed + options.count):
        generated = large_cluster(seed, *size)
        multiples[seed], summary = _measure(generated, baseline, options.repeats)
        figures = f"{multiples[seed]:.1f}", f"{summary.seconds.schedule:.3f}", summary.scheduled
        print(_ROW.format(seed, *figures, summary.preempted, ", ".join(generated.traits)), flush=True)
    slowest_first = sorted(multiples, key=multiples.__getitem__, reverse=True)
    slow = [str(seed) for seed in slowest_first if multiples[seed] > options.limit]
    print(f"Over {options.limit:g} times {BASELINE}, the slowest first: {', '.join(slow) or 'none'}")
    return 1 if slow else 0


def _parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=50, help="how many seeds")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=20_000, help="pending pods")
    parser.add_argument("--repeats", type=int, default=3, help="take the median of this many multiples")
    parser.add_argument("--limit", type=float, default=10, help="the largest multiple that passes")
    parser.add_argument(
        "--write", type=Path, metavar="FOLDER", help="only write the first seed's cluster and configuration"
    )
    options = parser.parse_args(arguments)
    if min(options.count, options.nodes, options.pods, options.repeats) < 1:
        parser.error("--count, --nodes, --pods and --repeats must be at least 1")
    return options


def _measure(generated: LargeCluster, baseline: vsched.Cluster, repeats: int) -> tuple[float, Summary]:
    """Schedule a cluster in turns with the baseline. Return the median multiple, and the last summary."""
    cluster = vsched.load(generated.objects)
    config = vsched.load_config(generated.config)
    generated.objects.clear()  # or a garbage collection within a timed run would have to walk them
    gc.collect()
    multiples = []
    for _ in range(repeats):
        summary = vsched.schedule(cluster, config, seed=generated.tie_seed).summary
        multiples.append(summary.seconds.schedule / vsched.schedule(baseline).summary.seconds.schedule)
        if summary.seconds.schedule > _LONG_SECONDS:
            break
    return statistics.median(multiples), summary


def _write(generated: LargeCluster, folder: Path) -> str:
    """Write a cluster and its configuration to a folder, and return the command that schedules them."""
    folder.mkdir(parents=True, exist_ok=True)
    cluster, config = folder / "cluster.json", folder / "config.yaml"
    with open_output(cluster) as stream:
        write_json_list(generated.objects, stream)
    config.write_bytes(dump_yaml(generated.config))
    seed = "" if generated.tie_seed is None else f" --seed {generated.tie_seed}"
    return f"vsched schedule {cluster} --config {config}{seed}"


if __name__ == "__main__":
    sys.exit(main())
