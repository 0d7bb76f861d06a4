"""Check the order fifo against the mean bounded slowdown that RLScheduler publishes for it.

python -m bench.rlscheduler PATH

PATH is data/lublin_256.swf of https://github.com/DIR-LAB/deep-batch-scheduler, whose README has the figure
for first come, first served. The file has no licence, so it is not included here. The exit status is 1 if
the figures differ.
"""

import argparse
import statistics
import sys
import tempfile
import warnings
from pathlib import Path

import vsched

PUBLISHED = 7273.77
# The figure is the mean over ten windows of jobs, each on an empty pool. These are their first jobs, from 0.
FIRST_JOBS = 1981, 2756, 4299, 8850, 3316, 2714, 5228, 7762, 4022, 7085
WINDOW = 1024


def windows(path):
    """Yield a cluster for each window of a log."""
    lines = path.read_text().splitlines()
    header = [line for line in lines if line.startswith(";")]
    jobs = [line for line in lines if line.strip() and not line.startswith(";")]
    if len(jobs) < max(FIRST_JOBS) + WINDOW:
        sys.exit(f"{path} has only {len(jobs):,} jobs")
    with tempfile.TemporaryDirectory() as folder:
        for first in FIRST_JOBS:
            window = Path(folder, f"{first}.swf")
            window.write_text("\n".join([*header, *jobs[first : first + WINDOW]]))
            yield vsched.load(window)


def main():
    """Print the figure of each order, and the published one."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    warnings.filterwarnings("ignore", ".*no quota applies")
    clusters = list(windows(parser.parse_args().path))
    means = {}
    for order in ("fifo", "backfill", "greedy"):
        summaries = [vsched.replay(cluster, order=order).summary for cluster in clusters]
        means[order] = statistics.mean(each.mean_bounded_slowdown for each in summaries)
        print(f"{order}: {means[order]:.2f}")
    print(f"published for fifo: {PUBLISHED}")
    sys.exit(round(means["fifo"], 2) != PUBLISHED)


if __name__ == "__main__":
    main()
