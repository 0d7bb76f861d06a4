"""The rules by which vsched settles what kube-scheduler leaves to chance or to timing."""

from collections import Counter

import pytest

from tests.engine.builders import hosts, load, node, plugin_args, pod, profiles, run, schedule
from vsched.engine.engine import Engine
from vsched.synthetic import volumes
from vsched.synthetic.parts import HOSTNAME, ZONE, manifest, spread, timestamp, together

LEAVING = {"deletionTimestamp": timestamp(0)}


def test_pending_means_no_node_and_neither_finished_nor_being_deleted():
    others = [
        pod("placed", on="n"),
        pod("done", status={"phase": "Succeeded"}),
        pod("leaving", metadata=LEAVING),
    ]
    assert list(schedule([node("n"), *others, pod("new")])) == ["new"]


def test_the_queue_goes_by_priority_then_age_then_input():
    def aged(name, created, **spec):
        return pod(name, metadata={"creationTimestamp": created and timestamp(created)}, **spec)

    pods = [
        aged("z", None),
        aged("a", None),
        aged("new", 9),
        aged("old", 1),
        aged("urgent", None, priority=1),
    ]
    assert list(schedule([node("n"), *pods])) == ["urgent", "old", "new", "z", "a"]


def test_a_tie_goes_to_the_smallest_name_bytewise():
    assert hosts([node("n9"), node("n10"), node("n-a"), pod("a"), pod("b")]) == {"a": "n-a", "b": "n10"}


def test_a_seed_picks_evenly_among_the_tied_and_no_others():
    objects = [node("a"), node("b"), node("c"), node("small", cpu="2"), pod("p")]
    picks = Counter(hosts(objects, seed=seed)["p"] for seed in range(90))
    assert set(picks) == {"a", "b", "c"}
    assert min(picks.values()) > 15
    assert hosts(objects, seed=7) == hosts(objects, seed=7)


def test_sampling_goes_round_the_zones_and_on_from_where_it_stopped():
    nodes = [node(f"n{index:03}", labels={ZONE: "a" if index < 150 else "b"}) for index in range(300)]
    for index in (50, 199, 299):
        nodes[index] = node(f"n{index:03}", cpu=str(1000 + index), labels=nodes[index]["metadata"]["labels"])
    found = hosts([*nodes, pod("first"), pod("second"), pod("third")], {"percentageOfNodesToScore": 1})
    assert found == {"first": "n199", "second": "n050", "third": "n299"}


def full(name, *pods):
    return [
        node(name, cpu=str(len(pods))),
        *({**each, "spec": {**each["spec"], "nodeName": name}} for each in pods),
    ]


def test_equal_candidates_for_preemption_go_by_node_name():
    row = schedule([*full("b", pod("x")), *full("a", pod("y")), pod("p", priority=1)])["p"]
    assert (row["node"], row["victims"]) == ("a", ["default/y"])


def test_of_equal_pods_the_smallest_namespace_and_name_is_spared():
    pods = [pod("a", metadata={"namespace": "n-z"}), pod("z", metadata={"namespace": "n"})]
    assert schedule([*full("n", *pods), pod("p", priority=1)])["p"]["victims"] == ["n-z/a"]


def test_a_pod_without_a_start_time_started_last():
    assert schedule([*full("n", pod("a"), pod("b", started=5)), pod("p", priority=1)])["p"]["victims"] == [
        "default/a"
    ]


def test_a_candidate_count_takes_nodes_in_name_order():
    objects = [
        *full("c", pod("x", priority=1)),
        *full("b", pod("y", priority=2)),
        *full("a", pod("z", priority=3)),
    ]
    two = plugin_args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=2)
    assert hosts([*objects, pod("p", priority=9)]) == {"p": "c"}
    assert hosts([*objects, pod("p", priority=9)], two) == {"p": "b"}


def budget(app, allowed):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", {"name": app}, spec=spec, status=status)


def test_a_victim_uses_up_an_allowed_disruption():
    objects = [
        *full("a", pod("db-0")),
        *full("b", pod("db-1")),
        *full("c", pod("web", priority=1)),
        budget("db", 1),
    ]
    assert hosts([*objects, pod("p", priority=5), pod("q", priority=5)]) == {"p": "a", "q": "c"}


def test_a_pod_displaced_within_the_batch_is_requeued_and_is_no_victim():
    # The follower has to wait for the leader, and by then the filler has taken its room.
    rows = schedule(
        [
            node("a", cpu="16", memory="64Gi"),
            node("b", cpu="8"),
            pod("follower", "12", priority=9, affinity=together("leader", HOSTNAME)),
            pod("leader", priority=9),
            pod("filler", "7"),
        ]
    )
    assert [(row["node"], row["step"], row["victims"]) for row in rows.values()] == [
        ("a", 1, []),
        ("a", 0, []),
        ("b", 2, []),
    ]


def test_a_message_describes_the_final_state():
    rows = schedule([node("n", cpu="2", memory="2Gi"), pod("big", "3", "2Gi"), pod("small")])
    assert rows["big"]["message"].startswith(
        "0/1 nodes are available: 1 Insufficient cpu, 1 Insufficient memory."
    )


def test_a_preemptor_does_not_take_room_that_its_victims_did_not_make():
    # Spreading does not count the terminating pod, yet upstream's dry run takes one off for it.
    nodes = [node("a", labels={ZONE: "a"}), node("b", labels={ZONE: "b"}, unschedulable=True)]
    placed = [pod("web-kept", on="a", priority=9), pod("web-going", on="a", metadata=LEAVING)]
    row = schedule(
        [
            *nodes,
            *placed,
            pod("web-new", priority=5, topologySpreadConstraints=[spread("web", ZONE, hard=True)]),
        ]
    )
    assert (row["web-new"]["node"], row["web-new"]["victims"]) == (None, ["default/web-going"])


def test_of_equal_volumes_a_claim_takes_the_smallest_name():
    storage = [
        volumes.storage_class("local", "kubernetes.io/no-provisioner"),
        volumes.claim("data", "local", 1),
    ]
    storage += [volumes.volume(name, "local", 5) for name in ("pv-b", "pv-a")]
    row = schedule([node("n"), *storage, pod("p", volumes=[volumes.mount("data")])])["p"]
    assert row["volumes"] == [{"claim": "data", "volume": "pv-a"}]


@pytest.mark.parametrize(("first", "second", "chosen"), [(10**9, 1, "b"), (1, 10**9, "c")])
def test_an_image_has_its_size_on_the_smallest_named_node(first, second, chosen):
    def holding(size):
        return [{"names": ["app:latest"], "sizeBytes": size}]

    nodes = [
        node("b", images=holding(second)),
        node("a", images=holding(first), unschedulable=True),
        node("c", "5", "10Gi"),
    ]
    assert hosts([*nodes, pod("p")]) == {"p": chosen}


@pytest.mark.parametrize(
    ("spec", "status", "message"),
    [
        (
            {"schedulingGates": [{"name": "wait"}]},
            "Gated",
            "Scheduling is blocked due to non-empty scheduling gates",
        ),
        ({"schedulerName": "volcano"}, "OtherScheduler", 'schedulerName "volcano"'),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "absent"}]}, "Gated", "default/absent"),
        ({"workloadRef": {"name": "gang"}}, "Unsupported", "workloadRef"),
        ({"priorityClassName": "gold"}, "Rejected", "no PriorityClass with name gold was found"),
        ({"runtimeClassName": "kata"}, "Rejected", 'RuntimeClass "kata" not found'),
    ],
)
def test_a_pod_that_gets_no_turn_says_why_and_the_rest_go_on(spec, status, message):
    rows = schedule([node("n"), pod("odd", **spec), pod("plain")])
    assert (rows["odd"]["status"], rows["odd"]["node"], rows["plain"]["node"]) == (status, None, "n")
    assert message in rows["odd"]["message"]


def test_an_empty_cluster():
    assert schedule([pod("p")])["p"]["message"] == "no nodes available to schedule pods"
    assert schedule([]) == {}


def test_a_request_beyond_any_node_is_merely_too_much():
    assert "1 Insufficient memory" in schedule([node("n"), pod("p", memory="7Ei")])["p"]["message"]


class TestNominating:
    def start(self, *others):
        cluster = load(
            [node("n", cpu="4"), pod("victim", "3", on="n"), pod("urgent", "4", priority=9), *others]
        )
        return cluster, Engine.of(cluster, profiles(None), nominate=True)

    def test_the_preemptor_waits_and_its_room_is_held(self):
        cluster, engine = self.start(pod("small", "1"))
        rows = run(engine, cluster.pending).placements.select("status", "node", "victims").rows()
        assert rows == [("Nominated", "n", ["default/victim"]), ("Unschedulable", None, [])]

    def test_it_evicts_nobody_else_while_its_victims_leave(self):
        cluster, engine = self.start()
        run(engine, cluster.pending)
        again = run(engine, cluster.pending)
        assert again.summary.preempted == 0
        assert again.placements["message"][0].endswith(
            "not eligible due to a terminating pod on the nominated node."
        )

    def test_it_is_placed_once_they_are_gone(self):
        cluster, engine = self.start()
        run(engine, cluster.pending)
        engine.remove_pods(cluster.placed)
        assert run(engine, cluster.pending).placements.select("status", "node").rows() == [("Scheduled", "n")]
        assert engine.state.nodes.nominee_count == 0


@pytest.mark.parametrize(("others", "host"), [([], None), ([pod("small", "0")], "a")])
def test_a_nomination_that_lapses_frees_its_room_only_if_there_is_another_round(others, host):
    stuck = pod("stuck", "3", nodeSelector={"absent": "label"}, status={"nominatedNodeName": "a"})
    rows = schedule([node("a"), pod("early", "2"), stuck, pod("late", "4", "9Gi"), *others])
    assert rows["early"]["node"] == host
    assert host or "1 Insufficient cpu" in rows["early"]["message"]
    assert host or "Insufficient cpu" not in rows["late"]["message"]
