"""Measure a rollout of every Deployment of a running cluster, beside one `schedule` of as many pods.

python -m bench.rollout [--nodes 5000] [--pods 150000] [--repeats 3]
"""

import argparse
import statistics
import time
from collections import Counter

import vsched
from bench.drain import running_objects
from vsched import synthetic
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.table import machine_lines


def cluster_and_release(workload, nodes, pods):
    """Return a running cluster with a Deployment for each app, and a release that changes every image."""
    objects = list(running_objects(workload, nodes, pods))
    running = [obj for obj in objects if obj["kind"] == "Pod"]
    replicas = Counter(pod["metadata"]["labels"]["app"] for pod in running)
    specs = {pod["metadata"]["labels"]["app"]: pod["spec"] for pod in running}
    for pod in running:
        meta = pod["metadata"]
        meta["labels"] = meta["labels"] | {"pod-template-hash": "1"}
        meta["ownerReferences"] = [_owner("ReplicaSet", f"{meta['labels']['app']}-1")]
    release = []
    for app, own in specs.items():
        spec = {name: value for name, value in own.items() if name != "nodeName"}
        hashed = {"app": app, "pod-template-hash": "1"}
        replica_set = _workload("ReplicaSet", f"{app}-1", hashed, replicas[app], spec)
        replica_set["metadata"]["ownerReferences"] = [_owner("Deployment", app)]
        objects += replica_set, _workload("Deployment", app, {"app": app}, replicas[app], spec)
        containers = [each | {"image": f"{app}:next"} for each in spec["containers"]]
        release.append(
            _workload("Deployment", app, {"app": app}, replicas[app], spec | {"containers": containers})
        )
    return objects, release


def _workload(kind, name, labels, replicas, spec):
    template = {"metadata": {"labels": labels}, "spec": spec}
    own = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": own}


def _owner(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}


def _cpu_seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def main():
    """Time `schedule` and `rollout` in turn, each on a loaded cluster, and print the ratio."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workload", default="mixed")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    vsched.warmup()
    shape = args.workload, args.nodes, args.pods
    backlog = vsched.load(synthetic.generate(*shape))
    objects, release = cluster_and_release(*shape)
    cluster = vsched.load(objects)
    del objects
    statuses = Counter(vsched.rollout(cluster, release=release).workloads["status"])
    calls = lambda: vsched.schedule(backlog), lambda: vsched.rollout(cluster, release=release)
    runs = [list(map(_cpu_seconds, calls)) for _ in range(args.repeats)]
    schedule, rollout = map(statistics.median, zip(*runs, strict=True))
    print(f"{args.workload}, {args.nodes:,} nodes, CPU seconds, median of {args.repeats}")
    print(f"schedule: {len(backlog.pending):,} pods in {schedule:.2f} s")
    print(f"rollout: {len(cluster.placed):,} pods in {rollout:.2f} s, {rollout / schedule:.1f} times that")
    print(", ".join(f"{count:,} {status}" for status, count in statuses.items()))
    print("\n".join(machine_lines(describe_machine())))


if __name__ == "__main__":
    main()
