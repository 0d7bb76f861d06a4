"""A replay's quotas against recordings of Kueue's own controller, as jobs arrive and end."""

from pathlib import Path

import msgspec

from bench.differential.kueue.over_time import compare, read

SEQUENCES = read(Path(__file__).parent / "kueue_over_time" / "seeds-0-49.jsonl.gz")


def test_jobs_start_when_and_where_kueue_admits_them_unless_a_caveat_says_otherwise():
    waits = 0
    for sequence in SEQUENCES:
        differences, caveats = compare(sequence)
        assert caveats or not differences, sequence.seed
        waits += sum((run.start or 0) > run.arrival for run in sequence.runs.values() if not caveats)
    assert waits > 50


def test_a_recording_with_another_start_is_a_difference():
    sequence = next(
        each for each in SEQUENCES if any(run.start for run in each.runs.values()) and not compare(each)[0]
    )
    runs = {name: msgspec.structs.replace(run, start=None) for name, run in sequence.runs.items()}
    assert compare(msgspec.structs.replace(sequence, runs=runs))[0]
