"""Names and sizes on the command line select the cases to measure."""

from vsched.benchmark.cases import GROUPS, Case, select_cases


def test_a_workload_has_its_own_size_unless_one_is_given():
    assert select_cases(["basic", "perf-daemonset"], pods=[7], seed=3) == [
        Case("basic", 5000, 7, 3),
        Case("perf-daemonset", 15_001, 7, 3),
    ]


def test_sizes_combine():
    sizes = [(case.nodes, case.pods) for case in select_cases(["mixed"], [1, 2], [10, 20])]
    assert sizes == [(1, 10), (1, 20), (2, 10), (2, 20)]


def test_a_workload_named_twice_runs_once():
    names = [case.workload for case in select_cases(["chain", "cliffs"])]
    assert names[0] == "chain"
    assert sorted(names) == sorted(GROUPS["cliffs"])


def test_no_group_hides_a_workload():
    assert not GROUPS.keys() & set(GROUPS["all"])


def test_no_two_groups_have_a_workload_of_one_name():
    names = [name for group, members in GROUPS.items() if group != "all" for name in members]
    assert len(names) == len(set(names))
