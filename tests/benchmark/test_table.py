"""A report is printed as tables."""

from vsched.benchmark.table import render_benchmark


def test_rates_in_memory_and_end_to_end_are_in_separate_tables(report):
    own, decisions, end_to_end, machine = (
        [line.split() for line in section.splitlines()] for section in render_benchmark(report).split("\n\n")
    )
    assert own[2] == ["mixed", "100", "1,000", "990", "3", "2.0", "0.500", "0.0100", "100,000"]
    assert decisions[2:4] == [
        ["mixed", "100", "100,000", "400", "500", "250.0x"],
        ["mixed", "10", "100,000", "-", "500", "-"],
    ]
    assert end_to_end[2:] == [["mixed", "100", "500", "-", "150"], ["mixed", "10", "500", "20", "-"]]
    assert " ".join(machine[0]) == "Some CPU, 4 cores, 8 GiB, Linux"
