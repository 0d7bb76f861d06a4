"""Measure `drain --each node` on a running cluster, beside the rate at which its pods were first decided.

python -m bench.drain [--nodes 5000] [--pods 150000] [--threads N] [--dask ADDRESS]
"""

import argparse
import statistics

import vsched
from vsched import synthetic
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.table import machine_lines


def running_objects(workload, nodes, pods):
    """Yield a workload's objects with its pods scheduled, each owned by its app's ReplicaSet."""
    objects = list(synthetic.generate(workload, nodes, pods))
    placed = vsched.schedule(vsched.load(objects)).placements
    hosts = {(namespace, name): node for namespace, name, node in placed["namespace", "name", "node"].rows()}
    for obj in objects:
        meta = obj["metadata"]
        if obj["kind"] != "Pod" or obj["spec"].get("nodeName"):
            yield obj
        elif host := hosts[meta.get("namespace", "default"), meta["name"]]:
            app = meta.get("labels", {}).get("app", "app")
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": True}
            yield obj | {
                "metadata": {"ownerReferences": [owner], **meta},
                "spec": obj["spec"] | {"nodeName": host},
            }


def main():
    """Time `schedule` and then the sweep, and print their rates."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workload", default="mixed")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, None])
    parser.add_argument("--dask")
    args = parser.parse_args()
    vsched.warmup()
    shape = args.workload, args.nodes, args.pods
    backlog = vsched.load(synthetic.generate(*shape))
    cluster = vsched.load(running_objects(*shape))
    seconds = [vsched.schedule(backlog).summary.seconds.schedule for _ in range(args.repeats)]
    rate = len(backlog.pending) / statistics.median(seconds)
    print(f"{args.workload}, {args.nodes:,} nodes, median of {args.repeats}")
    print(f"schedule: {rate:,.0f} pods/s")
    thread_counts = [None] if args.dask else args.threads
    for threads in thread_counts:
        runs = [vsched.drain_each(cluster, threads=threads, dask=args.dask) for _ in range(args.repeats)]
        taken = statistics.median(run.seconds for run in runs)
        pods = runs[0].ranking["displaced"].sum()
        where = "Dask" if args.dask else f"threads {threads or 'for all cores'}"
        print(
            f"drain --each node, {where}: {pods:,} pods in {taken:.2f} s, {pods / taken:,.0f} pods/s, "
            f"{pods / taken / rate:.0%} of that rate"
        )
    print("\n".join(machine_lines(describe_machine())))


if __name__ == "__main__":
    main()
