"""Write the small trace that the manual replays: two days of three teams' jobs on 12 nodes with GPUs.

python -m bench.sample_trace data/trace
"""

import argparse
import math
import random
from pathlib import Path

NODES = 12
GPUS = 8  # of a node
DAY = 86_400
# Each team's jobs: how many a day, their median run time, and the GPUs and members that they choose from.
TEAMS = {
    "notebooks": (150, 3000, [(1, 1), (1, 1), (2, 1)]),
    "finetuning": (60, 7000, [(2, 1), (4, 1), (4, 1), (8, 1)]),
    "pretraining": (8, 11_000, [(8, 2), (8, 4), (8, 8)]),
}


def tables(seed=0):
    """Return the text of each file, by its name."""
    nodes = [f"gpu-{number:02d},96,768Gi,{GPUS}" for number in range(NODES)]
    # Of the module's functions, only `random` gives the same numbers in every release of Python.
    uniform = random.Random(seed).random
    jobs = []
    for team, (daily, median, shapes) in TEAMS.items():
        for number in range(2 * daily):
            # Most jobs arrive around noon.
            created = int(DAY * (number % 2 + (uniform() + uniform()) / 2))
            duration = int(median * math.exp(3 * (uniform() - uniform()) / 2))
            gpus, members = shapes[int(uniform() * len(shapes))]
            cells = f"{team},{8 * gpus},{64 * gpus}Gi,{gpus},{members},{created},{duration}"
            jobs.append((created, cells))
    rows = [f"job-{number},{cells}" for number, (_, cells) in enumerate(sorted(jobs))]
    return {
        "nodes.csv": "\n".join(["name,cpu,memory,gpu", *nodes, ""]),
        "jobs.csv": "\n".join(["name,queue,cpu,memory,gpu,members,created,duration", *rows, ""]),
    }


def main():
    """Write the files into a folder."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    for name, text in tables().items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    main()
