"""Measure `shrink`, a drain in waves and saving, on a running cluster whose pods are in Deployments.

python -m bench.shrink [--nodes 5000] [--pods 150000] [--seed 0] [--exhaustive]
"""

import argparse
import time
from collections import Counter

import vsched
from vsched import synthetic
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.table import machine_lines


def as_deployments(objects):
    """Return a workload's objects with a Deployment in place of the pods of each app."""
    kept, replicas, templates = [], Counter(), {}
    for obj in objects:
        if obj["kind"] != "Pod":
            kept.append(obj)
            continue
        labels = obj["metadata"]["labels"]
        replicas[labels["app"]] += 1
        templates[labels["app"]] = {"metadata": {"labels": labels}, "spec": obj["spec"]}
    for app, template in templates.items():
        spec = {"replicas": replicas[app], "selector": {"matchLabels": {"app": app}}, "template": template}
        kept.append({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app}, "spec": spec})
    return kept


def timed(title, question):
    """Print the wall and CPU time of a function, and return its result."""
    wall, cpu = time.perf_counter(), time.process_time()
    answer = question()
    print(f"{title}: {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)")
    return answer


def main():
    """Schedule the Deployments, and ask the questions of the cluster that results."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workload", default="mixed")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exhaustive", action="store_true", help="as for `vsched shrink`")
    args = parser.parse_args()
    vsched.warmup()
    objects = as_deployments(synthetic.generate(args.workload, args.nodes, args.pods, args.seed))
    result = vsched.schedule(vsched.load(objects))
    cluster = timed("saving and loading the scheduled cluster", lambda: result.cluster)
    print(cluster)
    found = timed("shrink", lambda: vsched.shrink(cluster, exhaustive=args.exhaustive))
    print(
        f"{len(found.removed):,} nodes go, {len(found.placements):,} pods move; "
        f"exhaustive: {found.exhaustive}, limit reached: {found.limit_reached}"
    )
    timed("drain --each node --waves", lambda: vsched.drain_each(cluster, waves=True))
    print("\n".join(machine_lines(describe_machine())))


if __name__ == "__main__":
    main()
