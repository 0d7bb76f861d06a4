"""Measure `drain --each node` and `size` on clusters with a backlog, beside scheduling that once.

python -m bench.sweeps overfull hard-hosts [FILE...] [--nodes 5000] [--pods 20000] [--threads N]

To measure another release on the same clusters, write them with `vsched generate` and name the files.
"""

import argparse
import statistics
import time
import warnings
from functools import partial
from pathlib import Path

import vsched
from vsched import synthetic
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.table import machine_lines

LARGE_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "large"},
    "status": {"allocatable": {"cpu": "31890m", "memory": "128Gi", "pods": "110"}},
}


def questions(cluster, threads):
    """Return the calls to time, by the command that each stands for."""
    first_node = vsched.schedule(cluster).utilisation["node"][0]
    return {
        "schedule": partial(vsched.schedule, cluster),
        "drain --each node": partial(vsched.drain_each, cluster, threads=threads),
        "drain --each node --recreate": partial(vsched.drain_each, cluster, recreate=True, threads=threads),
        "size --like its first node": partial(vsched.size, cluster, like=first_node, threads=threads),
        "size --node-type of 32 cores": partial(vsched.size, cluster, types=LARGE_NODE, threads=threads),
    }


def timed(call):
    """Return the seconds that a call takes by the clock, and those of CPU that it uses in this process."""
    started = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - started[0], time.process_time() - started[1]


def main():
    """Time each question on each cluster, and print the medians."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clusters", nargs="+", help="names of workloads, or files")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore", vsched.InputWarning)
    vsched.warmup()
    for name in args.clusters:
        is_file = Path(name).is_file()
        cluster = vsched.load(name if is_file else synthetic.generate(name, args.nodes, args.pods, args.seed))
        sizes = f"{len(cluster.nodes):,} nodes, {len(cluster.pending):,} pending pods"
        print(f"{name}: {sizes}, median of {args.repeats}")
        for command, call in questions(cluster, args.threads).items():
            runs = [timed(call) for _ in range(args.repeats)]
            seconds, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"  {command:30}{seconds:8.2f} s{cpu:8.2f} s of CPU", flush=True)
    print("\n".join(machine_lines(describe_machine())))


if __name__ == "__main__":
    main()
