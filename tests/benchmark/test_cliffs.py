"""`python -m bench.cliffs` times large random clusters, here at a small size."""

import vsched
from bench.cliffs import main

SMALL = ["--nodes", "60", "--pods", "240", "--repeats", "1"]


def test_it_times_clusters_that_mostly_fit_and_writes_one_again(capsys, tmp_path):
    assert main([*SMALL, "--seed", "5", "--count", "10", "--limit", "inf"]) == 0
    _, *rows, verdict = (line.split() for line in capsys.readouterr().out.splitlines())
    placed = {int(row[0]): int(row[3]) for row in rows}
    assert list(placed) == list(range(5, 15))
    assert sum(count > 120 for count in placed.values()) > 5
    assert verdict[-1] == "none"

    assert main([*SMALL, "--seed", "5", "--count", "1", "--limit", "0"]) == 1
    assert capsys.readouterr().out.endswith("the slowest first: 5\n")

    assert main([*SMALL, "--seed", "5", "--write", str(tmp_path)]) == 0
    config = vsched.load_config(tmp_path / "config.yaml")
    summary = vsched.schedule(vsched.load(tmp_path / "cluster.json"), config).summary
    assert (summary.nodes, summary.pending, summary.scheduled) == (60, 240, placed[5])
