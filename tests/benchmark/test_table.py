"""A report is printed as tables."""

from vsched.benchmark.results import Relative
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


def test_the_slowest_ratio_stands_beside_the_best(report):
    assert "slowest" not in render_benchmark(report)
    report.results[1].workload, report.results[1].ratio = "tenants", 87
    assert "The best ratio is 250.0x on mixed, and the slowest is 87.0x on tenants." in render_benchmark(
        report
    )


def test_figures_against_mixed_have_a_table(report):
    report.results[0].relative = Relative(0.004, 2.5, 2**29, growth=4, multiple_with_load=1.5)
    report.results[1].relative = Relative(0.02, 0.5, None)
    table = render_benchmark(report).split("\n\n")[1]
    assert [line.split() for line in table.splitlines()[2:4]] == [
        ["mixed", "100", "1,000", "0.0100", "0.0040", "2.5x", "1.5x", "0.50", "4.0x"],
        ["mixed", "10", "1,000", "0.0100", "0.0200", "0.5x", "-", "-", "-"],
    ]
