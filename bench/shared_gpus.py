"""Repeats the experiment of Weng et al., USENIX ATC 2023, Fig. 9(a), with the plugin SharedGpus.

    python -m bench.shared_gpus openb_node_list_gpu_node.csv openb_pod_list_default.csv

The files are in data/csv of github.com/hkust-adsl/kubernetes-scheduler-simulator. The exit status is 1 if a
policy's mean is further from the published one than the tolerance.
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
import polars as pl

import vsched

# The share of the GPUs that is allocated in the end, in percent.
PUBLISHED = {"FGD": 95.39, "BestFit": 93.08, "GpuPacking": 92.00, "Random": 87.47}
TOLERANCE = 0.3
DEMAND = 1.3  # what the pods ask for, as a multiple of the GPUs


def workload(nodes: pl.DataFrame, pods: pl.DataFrame, seed: int) -> vsched.Cluster:
    """Shuffle the pods, draw more of them until they ask for DEMAND, and name the nodes in a random order."""
    random = np.random.default_rng(seed)
    asked = (pods["num_gpu"] * pods["gpu_milli"]).to_numpy()
    lacking = DEMAND * 1000 * nodes["gpu"].sum() - asked.sum()
    drawn = random.integers(len(pods), size=max(int(2 * lacking / asked.mean()), 0))
    order = np.concatenate([random.permutation(len(pods)), drawn[asked[drawn].cumsum() <= lacking]])
    pods = pods[order].select("cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec")
    names = [f"node-{number:05}" for number in random.permutation(len(nodes))]
    return vsched.load(
        nodes=nodes.with_columns(sn=pl.Series(names)),
        pods=pods.with_columns(name=pl.format("pod-{}", pl.int_range(pl.len()))),
        plugin_columns=["gpu_milli"],
    )


def configuration(policy: str) -> vsched.Config:
    """Return a profile in which the policy alone scores, and nothing is preempted."""
    plugins = {
        "multiPoint": {"enabled": [{"name": "SharedGpus"}]},
        "score": {"disabled": [{"name": "*"}], "enabled": [{"name": "SharedGpus"}]},
    }
    args = [{"name": "SharedGpus", "args": {"policy": policy}}]
    return vsched.load_config({"profiles": [{"plugins": plugins, "pluginConfig": args}]})


def run(cluster: vsched.Cluster, policy: str, seed: int) -> tuple[float, float]:
    """Return the percentage of the GPUs that is allocated, and the seconds of deciding."""
    # As in the paper's simulator, a tie goes to the smallest name. For Random, all nodes tie.
    result = vsched.schedule(cluster, configuration(policy), seed=seed if policy == "Random" else None)
    gpus = result.fragmentation.totals.row(0, named=True)
    return 100 * (1 - gpus["free"] / gpus["allocatable"]), result.summary.seconds.schedule


def main(arguments: list[str] | None = None) -> int:
    """Print a row for each policy, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("nodes", type=Path)
    parser.add_argument("pods", type=Path)
    parser.add_argument("--seeds", type=int, default=10, help="how many runs to average")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args(arguments)
    nodes, pods = pl.read_csv(options.nodes), pl.read_csv(options.pods)
    runs: dict[str, list[tuple[float, float]]] = {policy: [] for policy in PUBLISHED}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        cluster = workload(nodes, pods, seed)
        for policy, found in runs.items():
            found.append(run(cluster, policy, seed))

    print(f"| Policy | Published, % | Mean of {options.seeds} runs, % | Deviation | Seconds of deciding |")
    print("|---|---|---|---|---|")
    agrees = True
    for policy, found in runs.items():
        shares, seconds = zip(*found, strict=True)
        mean = statistics.mean(shares)
        agrees &= abs(mean - PUBLISHED[policy]) <= TOLERANCE
        cells = PUBLISHED[policy], mean, statistics.pstdev(shares), statistics.median(seconds)
        print(f"| {policy} | {' | '.join(f'{each:.2f}' for each in cells)} |")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
