"""Measure `vsched replay` in each order, beside kube-scheduler's decision rate on `mixed`.

python -m bench.replay [FOLDER] [--nodes 5000] [--jobs 500000] [--kubernetes-bin DIR]
python -m bench.replay --jobs 200000 --backlog [--distinct] [--priorities]

Without a FOLDER of nodes.csv and jobs.csv, it makes a trace of jobs for nodes with 8 GPUs. With --backlog,
the same jobs arrive once so slowly that few wait, and once so fast that most do.
"""

import argparse
import resource
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import vsched
from vsched.benchmark.cases import Case
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.peer import PeerOptions, measure_peer
from vsched.benchmark.table import machine_lines

DAY = 86_400
GPUS = 8  # of a node
ORDERS = ("greedy", "fifo", "backfill")


def write_trace(folder, args, load):
    """Write a trace whose jobs ask for so many times the nodes' GPUs, more by day than by night."""
    rng = np.random.default_rng(args.seed)
    count = args.jobs
    is_gang = rng.random(count) < 0.1
    gpus = np.where(is_gang, GPUS, 2 ** rng.choice(4, count, p=[0.5, 0.25, 0.125, 0.125]))
    members = np.where(is_gang, 2 ** rng.choice([1, 1, 2, 2, 3, 4], count), 1)
    durations = np.minimum(np.ceil(rng.lognormal(7, 1.5, count)), DAY).astype(int)
    gap = (gpus * members * durations).mean() / (load * GPUS * args.nodes)
    even = np.cumsum(rng.exponential(gap, count))
    millicores = rng.integers(1000, 12_001, count) if args.distinct else 4000 * rng.integers(1, 4, count)
    mebibytes = rng.integers(1, 2**17 + 1, count) if args.distinct else 2 ** rng.integers(15, 18, count)
    jobs = {
        "name": [f"job-{number}" for number in range(count)],
        "cpu_milli": gpus * millicores,
        "memory_mib": gpus * mebibytes,
        "gpu": gpus,
        "members": members,
        "priority": rng.choice([0, 0, 0, 10, 100] if args.priorities else [0], count),
        "created": (even + 0.15 * DAY / (2 * np.pi) * (np.cos(2 * np.pi * even / DAY) - 1)).astype(int),
        "duration": durations,
    }
    names = [f"node-{number:06d}" for number in range(args.nodes)]
    pl.DataFrame({"name": names, "cpu": 96, "memory": "1Ti", "gpu": GPUS}).write_csv(folder / "nodes.csv")
    pl.DataFrame(jobs).write_csv(folder / "jobs.csv")


def measure(folder, peer_rate):
    """Replay a trace in each order, and print a line for each."""
    cluster = vsched.load(folder / "nodes.csv", folder / "jobs.csv")
    print(f"{cluster}, loaded in {cluster.load_seconds:.1f} s")
    for order in ORDERS:
        found = vsched.replay(cluster, order=order)
        summary = found.summary
        rate = summary.jobs / summary.seconds.replay
        ratio = f", {rate / peer_rate:,.0f} times kube-scheduler" if peer_rate else ""
        print(
            f"{order}: {summary.seconds.replay:.2f} s, {rate:,.0f} jobs/s{ratio}; "
            f"{summary.makespan / DAY:.1f} days, {summary.preemptions:,} preemptions, "
            f"up to {found.queue_length['waiting'].max():,.0f} jobs waiting"
        )
        del found


def main():
    """Measure kube-scheduler if its binaries are named, and then the replays."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--jobs", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backlog", action="store_true", help="compare a short queue with a long one")
    parser.add_argument("--distinct", action="store_true", help="give each job requests of its own")
    parser.add_argument("--priorities", action="store_true", help="let two jobs in five preempt")
    parser.add_argument("--kubernetes-bin", type=Path, metavar="DIR")
    args = parser.parse_args()
    warnings.simplefilter("ignore", vsched.InputWarning)
    vsched.warmup()
    peer_rate = None
    if args.kubernetes_bin:
        options = PeerOptions(args.kubernetes_bin, pods=10_000, seconds=30)
        peer_rate = measure_peer(Case("mixed", args.nodes, 150_000), options).decision_rate
        print(f"kube-scheduler decides {peer_rate:,.0f} pods/s of mixed")
    if args.folder:
        measure(args.folder, peer_rate)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for load in (0.8, 20) if args.backlog else (0.9,):
                write_trace(Path(scratch), args, load)
                measure(Path(scratch), peer_rate)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    print("\n".join(machine_lines(describe_machine())))


if __name__ == "__main__":
    main()
