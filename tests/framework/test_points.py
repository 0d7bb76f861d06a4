"""Each extension point is called in upstream's order, and a failure at any of them leaks nothing."""

import ctypes
import signal
import threading

import numpy as np
import pytest

import vsched
from tests.engine.builders import node, pod
from tests.engine.test_gangs import group, members
from tests.framework.helpers import hosts, schedule
from vsched.framework import Plugin, Skip, Unschedulable, Wait, compiled

NODES = [node("a"), node("b")]
BEFORE_RESERVE = {
    "pre_filter": "PreFilter",
    "filter": "Filter",
    "pre_score": "PreScore",
    "score": "Score",
    "normalize_score": "NormalizeScore",
}
FROM_RESERVE = {"reserve": "Reserve", "permit": "Permit", "pre_bind": "PreBind"}


class Recorder(Plugin):
    """Logs each call. `faults` has an exception to raise, by method and pod."""

    def __init__(self, log, name="Recorder", faults=None):
        self.log = log
        self.name = name
        self.faults = faults or {}

    def note(self, method, pod, answer=None):
        self.log.append((method, self.name, pod.name))
        if fault := self.faults.get((method, pod.name)):
            raise fault
        return answer

    def pre_filter(self, pod, nodes):
        self.note("pre_filter", pod)

    def filter(self, pod, nodes):
        return self.note("filter", pod, np.ones(len(nodes), bool))

    def post_filter(self, pod, nodes):
        self.note("post_filter", pod)

    def pre_score(self, pod, nodes):
        self.note("pre_score", pod)

    def score(self, pod, nodes):
        return self.note("score", pod, np.zeros(len(nodes)))

    def normalize_score(self, pod, scores):
        return self.note("normalize_score", pod, scores)

    def reserve(self, pod, node):
        self.note("reserve", pod)

    def unreserve(self, pod, node):
        self.note("unreserve", pod)

    def permit(self, pod, node):
        self.note("permit", pod)

    def pre_bind(self, pod, node):
        self.note("pre_bind", pod)

    def bind(self, pod, node):
        self.note("bind", pod)

    def post_bind(self, pod, node):
        self.note("post_bind", pod)


class Ledger(Plugin):
    """Keeps account of the pods that are reserved, and of those that were unreserved."""

    def __init__(self):
        self.held = {}
        self.released = []

    def reserve(self, pod, node):
        assert pod.name not in self.held
        self.held[pod.name] = node

    def unreserve(self, pod, node):
        assert self.held.pop(pod.name, node) == node
        self.released.append(pod.name)


def placed(rows):
    return {name: row["node"] for name, row in rows.items() if row["node"]}


def test_a_pod_that_fits_passes_every_point_but_bind_in_order():
    log = []
    assert hosts([*NODES, pod("p")], Recorder(log, "A"), Recorder(log, "B")) == {"p": "a"}
    assert log == [
        (method, name, "p") for method in (*BEFORE_RESERVE, *FROM_RESERVE, "post_bind") for name in "AB"
    ]


def test_a_pod_that_does_not_fit_goes_from_filter_to_post_filter():
    log = []
    assert hosts([*NODES, pod("p", "9")], Recorder(log, "A"), Recorder(log, "B")) == {"p": None}
    assert log == [(method, name, "p") for method in ("pre_filter", "filter", "post_filter") for name in "AB"]


def test_a_lone_feasible_node_is_not_scored():
    log = []
    assert hosts([node("a"), pod("p")], Recorder(log)) == {"p": "a"}
    assert not {"pre_score", "score"} & {method for method, *_ in log}


def test_queue_sort_decides_who_goes_first():
    class LargestFirst(Plugin):
        def queue_sort(self, pod):
            return -pod.requests["cpu"]

    found = hosts([node("a"), pod("s", "1"), pod("m", "2"), pod("n", "2"), pod("l", "3")], LargestFirst())
    assert list(found.items()) == [("l", "a"), ("m", None), ("n", None), ("s", "a")]


def test_a_queue_sort_that_raises_stops_the_run():
    class Broken(Plugin):
        def queue_sort(self, pod):
            return pod.labels["absent"]

    with pytest.raises(vsched.ConfigError, match='QueueSort plugin "Broken": KeyError'):
        hosts([*NODES, pod("p")], Broken())


@pytest.mark.parametrize(("method", "skipped"), [("pre_filter", "filter"), ("pre_score", "score")])
def test_skip_leaves_out_that_plugins_next_step(method, skipped):
    log = []
    hosts([*NODES, pod("p")], Recorder(log, "A", {(method, "p"): Skip()}), Recorder(log, "B"))
    assert [name for called, name, _ in log if called == skipped] == ["B"]


def test_pre_filter_turns_a_pod_down_with_its_reason():
    log = []
    rows = schedule(
        [*NODES, pod("p")], Recorder(log, faults={("pre_filter", "p"): Unschedulable("no quota")})
    )
    assert rows["p"]["message"].startswith("0/2 nodes are available: no quota.")
    assert [method for method, *_ in log] == ["pre_filter", "post_filter"]


def test_post_filter_runs_after_preemption_and_may_name_a_node():
    class Relents(Plugin):
        def __init__(self):
            self.excused = set()

        def filter(self, pod, nodes):
            return np.full(len(nodes), pod.name in self.excused or pod.priority > 0)

        def post_filter(self, pod, nodes):
            self.excused.add(pod.name)
            return "b"

    plugin = Relents()
    objects = [
        *NODES,
        pod("x", "4", on="a"),
        pod("y", "3", on="b", priority=9),
        pod("high", "4", priority=5),
        pod("p"),
    ]
    assert hosts(objects, plugin) == {"high": "a", "p": "b"}
    assert plugin.excused == {"p"}


@pytest.mark.parametrize(("method", "point"), [*BEFORE_RESERVE.items(), *FROM_RESERVE.items()])
def test_a_plugin_that_raises_fails_that_pod_and_frees_its_room(method, point):
    ledger, faulty = Ledger(), Recorder([], faults={(method, "bad"): ValueError("boom")})
    rows = schedule([*NODES, pod("bad", "4"), pod("p", "4"), pod("q", "4")], ledger, faulty)
    assert rows["bad"]["status"] == "Unschedulable"
    assert sorted(placed(rows).values()) == ["a", "b"]
    assert ledger.held == placed(rows)
    alone = schedule([*NODES, pod("bad")], faulty)["bad"]
    assert alone["message"] == f'running {point} plugin "Recorder": ValueError: boom'


def test_a_post_filter_that_raises_is_named():
    rows = schedule([*NODES, pod("p", "9")], Recorder([], faults={("post_filter", "p"): ValueError("boom")}))
    assert rows["p"]["message"] == 'running PostFilter plugin "Recorder": ValueError: boom'


@pytest.mark.parametrize("method", FROM_RESERVE)
def test_unreserve_runs_for_all_in_reverse(method):
    log = []
    hosts([*NODES, pod("p")], Recorder(log, "A", {(method, "p"): Unschedulable("no")}), Recorder(log, "B"))
    start = log.index((method, "A", "p"))
    assert log[start + 1 : start + 3] == [("unreserve", "B", "p"), ("unreserve", "A", "p")]


def test_post_bind_is_too_late_to_fail_a_pod():
    with pytest.warns(RuntimeWarning, match='PostBind plugin "Recorder"'):
        assert hosts([*NODES, pod("p")], Recorder([], faults={("post_bind", "p"): ValueError()})) == {
            "p": "a"
        }


@pytest.mark.parametrize("reads", [None, ()])
@pytest.mark.parametrize(
    ("method", "answer", "problem"),
    [
        ("filter", [True], "it must give 2 booleans, not bool of shape (1,)"),
        ("filter", [1, 0], "it must give 2 booleans"),
        ("filter", None, "it must give 2 booleans"),
        ("filter", [[True], []], "ValueError"),
        ("score", ["a", "b"], "it must give 2 numbers"),
        ("score", [0, 101], "it gave the score 101"),
        ("score", [-1, 0], "it gave the score -1"),
        ("score", [np.nan, 0], "it gave the score nan"),
        ("permit", True, "it must return None or a Wait"),
    ],
)
def test_a_malformed_answer_fails_the_pod(method, answer, problem, reads):
    plugin = type("Odd", (Plugin,), {"reads": reads, method: lambda *_: answer})
    row = schedule([*NODES, pod("p")], plugin)["p"]
    assert row["node"] is None
    assert row["message"].startswith(f'running {method.title()} plugin "Odd": {problem}')


def test_a_gang_that_falls_short_is_unreserved():
    ledger = Ledger()
    assert (
        placed(schedule([node("n"), group("g", 5), *members("g", 5), pod("other")], ledger))
        == ledger.held
        == {"other": "n"}
    )
    assert set(ledger.released) == {"g-0", "g-1", "g-2", "g-3"}


@pytest.mark.parametrize("method", ["filter", *FROM_RESERVE])
def test_a_gang_goes_with_a_member_that_a_plugin_fails(method):
    ledger, faulty = Ledger(), Recorder([], faults={(method, "g-2"): ValueError()})
    rows = schedule([node("n"), group("g", 3), *members("g", 3), pod("other")], ledger, faulty)
    assert placed(rows) == ledger.held == {"other": "n"}
    assert any("Recorder" in rows[f"g-{index}"]["message"] for index in range(3))


class LowestFirst(Plugin):
    def queue_sort(self, pod):
        return pod.priority


def test_a_displaced_pod_is_unreserved():
    ledger = Ledger()
    rows = schedule([node("n"), pod("low", "4"), pod("high", "4", priority=5)], ledger, LowestFirst())
    assert placed(rows) == ledger.held == {"high": "n"}
    assert ledger.released == ["low"]


def test_a_pod_that_a_failed_gang_displaced_is_reserved_again():
    ledger = Ledger()
    objects = [node("n"), pod("low", "4"), group("g", 2), *members("g", 2, "3", priority=5)]
    assert placed(schedule(objects, ledger, LowestFirst())) == ledger.held == {"low": "n"}


class Gate(Plugin):
    """Makes the pod "waits" wait, until the pod "allows" or "rejects" comes."""

    def permit(self, pod, node):
        if pod.labels["app"] == "waits":
            return Wait(60)
        for other in self.waiting_pods():
            if pod.name == "allows":
                self.allow(other)
            elif pod.name == "rejects":
                self.reject(other, "turned away")
        return None


@pytest.mark.parametrize(
    ("second", "problem"), [("allows", None), ("rejects", "turned away"), ("idle", "rejected due to timeout")]
)
def test_a_wait_ends(second, problem):
    ledger = Ledger()
    rows = schedule([*NODES, pod("waits"), pod(second)], Gate(), ledger)
    assert rows["waits"]["message"] == (problem and f'running Permit plugin "Gate": {problem}')
    assert rows[second]["node"] == "b"  # the waiting pod held its room on a
    assert ledger.held == placed(rows)


@pytest.mark.parametrize(
    ("verb", "message"), [("allow", None), ("reject", 'running Permit plugin "Quick": no')]
)
def test_another_thread_can_answer_before_permit_has_returned(verb, message):
    class Quick(Plugin):
        def permit(self, pod, node):
            thread = threading.Thread(target=getattr(self, verb), args=(pod, "no") if message else (pod,))
            thread.start()
            thread.join()
            return Wait(600)

    ledger = Ledger()
    rows = schedule([*NODES, pod("p")], Quick(), ledger)
    assert (rows["p"]["message"], ledger.held) == (message, placed(rows))


def test_the_room_of_an_expired_wait_goes_to_another_pod():
    assert hosts([node("n"), pod("waits", "4"), pod("p", "4")], Gate()) == {"waits": None, "p": "n"}


def test_a_pod_waits_for_every_plugin_that_asked():
    class Never(Plugin):
        def permit(self, pod, node):
            return Wait(1) if pod.name == "waits" else None

    assert (
        '"Never": rejected'
        in schedule([*NODES, pod("waits"), pod("allows")], Gate(), Never())["waits"]["message"]
    )


@pytest.mark.parametrize("method", [*BEFORE_RESERVE, *FROM_RESERVE])
def test_ctrl_c_in_a_plugin_ends_the_run(method):
    log = []
    with pytest.raises(KeyboardInterrupt):
        hosts(
            [*NODES, pod("p"), pod("q"), pod("r")], Recorder(log, faults={(method, "q"): KeyboardInterrupt()})
        )
    assert log[-1] == (method, "Recorder", "q")


def test_ctrl_c_in_the_compiled_loop_is_not_lost_in_the_next_call_of_a_plugin():
    send = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("raise", ctypes.CDLL(None)))
    number = int(signal.SIGINT)

    class Interrupts(Ledger):
        @compiled
        def score_kernel(requests, allocatable, free, values, out):
            send(number)

    plugin = Interrupts()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            hosts([*NODES, pod("p"), pod("q")], plugin)
    finally:
        after = signal.signal(signal.SIGINT, before)
    assert (plugin.held, after) == ({}, signal.default_int_handler)
