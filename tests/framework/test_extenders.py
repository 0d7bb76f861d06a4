"""Extenders over HTTP get kube-scheduler's requests, and a faulty one fails only the pod at hand."""

import base64
import json
import pickle
import socket
import ssl
import subprocess
import time

import pytest

import vsched
from tests.certificates import issue
from tests.engine.builders import load, node, pod
from tests.framework.helpers import hosts, schedule
from tests.framework.server import offered, response, serving
from vsched.benchmark.client import object_path
from vsched.framework.extender import ExtenderError
from vsched.loading import snapshot

OBJECTS = [node("a"), node("b"), pod("p")]
VERBS = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")}


def filtering(url, **settings):
    return {"extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, **settings}]}


def only_b(verb, request):
    return {"nodenames": ["b"]}


def opinionated(verb, request):
    """Answer as an extender that refuses n0 (all nodes, for one pod), prefers later names and spares n1."""
    if verb == "preempt":
        whole = request["NodeNameToVictims"] or {}
        victims = request["NodeNameToMetaVictims"] or {
            name: {"Pods": [{"UID": each["metadata"]["uid"]} for each in whole[name]["Pods"]]}
            for name in whole
        }
        return {"NodeNameToMetaVictims": {name: victims[name] for name in victims if name in ("n2", "n3")}}
    names = offered(request)
    if verb == "prioritize":
        return [{"host": name, "score": int(name[1])} for name in names]
    refused = names if request["Pod"]["metadata"]["name"] == "unwanted" else {"n0"} & set(names)
    reply = {"FailedAndUnresolvableNodes": dict.fromkeys(refused, "not licensed")}
    if request["Nodes"]:
        kept = [each for each in request["Nodes"]["items"] if each["metadata"]["name"] not in refused]
        return reply | {"Nodes": {"items": kept}}
    return reply | {"NodeNames": [name for name in names if name not in refused]}


def comparable(value, key=None):
    """Return a request without what the API server changes as time passes, and with nodes in order."""
    if isinstance(value, list):
        items = list(map(comparable, value))
        return sorted(items, key=json.dumps) if key in ("items", "NodeNames") else items
    if isinstance(value, dict) and "spec" in value:
        return [
            value["metadata"]["name"],
            value["metadata"]["uid"],
            value["metadata"]["labels"],
            value["spec"],
        ]
    return {key: comparable(item, key) for key, item in value.items()} if isinstance(value, dict) else value


def distinct(requests):
    """Drop repeated requests, since each scheduler tries a pod again as often as it sees fit."""
    return list(
        dict.fromkeys(json.dumps([verb, comparable(request)], sort_keys=True) for verb, request in requests)
    )


@pytest.mark.parametrize("brief", [True, False])
def test_kube_scheduler_sends_the_same_requests_and_decides_alike(control_plane, brief):
    api = control_plane.api
    bound = {}

    def answer(verb, request):
        if verb != "bind":
            return opinionated(verb, request)
        bound[request["PodName"]] = request["Node"]
        return {}

    def outcome(each):
        if (name := each["metadata"]["name"]) != "unwanted":
            return bound.get(name)
        return api.request("GET", object_path(each))["status"].get("conditions", [{}])[0].get("message")

    classes = [
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": f"p{value}"},
            "value": value,
        }
        for value in (1, 2, 3, 9)
    ]
    running = [
        pod(
            f"old-{index}",
            "2",
            on=f"n{index}",
            started=index,
            priorityClassName=f"p{value}",
            terminationGracePeriodSeconds=0,
        )
        for index, value in enumerate((3, 1, 2, 3))
    ]
    pending = [
        pod("high", "4", priorityClassName="p9"),
        *(pod(f"web-{index}") for index in range(3)),
        pod("unwanted"),
    ]
    stored = control_plane.create_all([*classes, *(node(f"n{index}") for index in range(4)), *running])
    for each in stored:
        api.wait_until_cached(each)
    theirs = {}
    with serving(answer) as server:
        config = {"extenders": [{"urlPrefix": server.url, **VERBS, "weight": 100, "nodeCacheCapable": brief}]}
        with control_plane.scheduler(config) as scheduler:
            for each in pending:
                stored.append(control_plane.create(each | {"status": {}}))
                scheduler.process.wait_until(lambda each=each: outcome(each))
                theirs[each["metadata"]["name"]] = outcome(each)
        their_requests, server.requests = server.requests, []
        rows = schedule(stored, config=config)
        assert distinct(server.requests) == distinct(each for each in their_requests if each[0] != "bind")
        assert {verb for verb, _ in server.requests} == {"filter", "prioritize", "preempt"}
        vsched.load_config(config).extenders[0].bind(stored[-5], "n2")
        assert server.requests[-1] == next(each for each in their_requests if each[0] == "bind")

    message = theirs.pop("unwanted").replace("no new claims to deallocate, ", "").removesuffix(" not found")
    assert rows.pop("unwanted")["message"] == message
    assert {name: row["node"] for name, row in rows.items()} == theirs
    assert (rows["high"]["node"], rows["high"]["victims"]) == ("n2", ["default/old-2"])


def trickle(out):
    for byte in response(b" " * 400 + b'{"NodeNames": ["b"]}'):
        out.write(bytes([byte]))
        time.sleep(0.01)


def trickle_body(out):
    out.write(response(b" " * 400)[:-400])
    for _ in range(400):
        out.write(b" ")
        time.sleep(0.01)


def hang_up(out):
    pass


SLOW = trickle, trickle_body
FAULTS = [
    (hang_up, "filter: Remote end closed connection"),
    *((reply, "filter: no answer within 0.2s") for reply in SLOW),
    (lambda out: out.write(b"nonsense\r\n"), "filter: the reply is not valid HTTP"),
    (lambda out: out.write(response(b"{}", b"500 Oops")), "filter: status 500"),
    (lambda out: out.write(response(b"{}", b"307 Moved\r\nLocation: /x/elsewhere")), "filter: status 307"),
    (lambda out: out.write(response(b'{"NodeNames": ["b"]}')[:-4]), "filter: the reply is not JSON"),
    (lambda out: out.write(response(b"\xff{}")), "filter: the reply is not JSON"),
    (lambda out: out.write(response(b'{"a": NaN}')), "filter: the reply is not JSON"),
    ([], "the reply is malformed"),
    ({"NodeNames": "b"}, "NodeNames is malformed"),
    ({"NodeNames": ["z"]}, "it passed the node z, which it was not offered"),
    ({"error": "out of order"}, "out of order"),
]


@pytest.mark.parametrize(("reply", "problem"), FAULTS, ids=[problem for _, problem in FAULTS])
def test_a_faulty_extender_fails_that_pod_unless_it_is_ignorable(reply, problem):
    def answer(verb, request):
        return reply if request["Pod"]["metadata"]["name"] == "p" else only_b(verb, request)

    with serving(answer) as server:
        config = filtering(server.url, httpTimeout="200ms" if reply in SLOW else "1m")
        assert schedule(OBJECTS, config=config)["p"]["message"].startswith(
            f"extender {server.url}: {problem}"
        )
        assert hosts(OBJECTS, config={"extenders": [config["extenders"][0] | {"ignorable": True}]}) == {
            "p": "a"
        }
        if reply not in SLOW:
            assert hosts([*OBJECTS, pod("q")], config=config) == {"p": None, "q": "b"}
        # No redirect is followed. A request that timed out may not have arrived.
        assert {verb for verb, _ in server.requests} <= {"filter"}


def test_a_dead_extender():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert (
            schedule(OBJECTS, config=filtering(url))["p"]["message"]
            == f"extender {url}: filter: Connection refused"
        )
        assert hosts(OBJECTS, config=filtering(url, ignorable=True)) == {"p": "a"}
        # As upstream, a failure to prioritize never fails a pod.
        assert hosts(OBJECTS, config=filtering(url, filterVerb="", prioritizeVerb="x", weight=1)) == {
            "p": "a"
        }


def test_a_snapshot_sends_what_its_dump_does(tmp_path):
    whole = pod(
        "p", container={"env": [{"name": "MODE", "value": "fast"}]}, metadata={"annotations": {"a": "b"}}
    )
    objects = [node("a"), node("b"), whole]
    path = tmp_path / "cluster.parquet"
    sent = []
    path.write_bytes(snapshot([objects], "default", False)[0])
    with serving(lambda verb, request: sent.append(request) or opinionated(verb, request)) as server:
        config = vsched.load_config(filtering(server.url, nodeCacheCapable=False))
        for source in (objects, path):
            assert vsched.schedule(vsched.load(source), config).summary.scheduled == 1
    assert sent[0] == sent[1]
    assert sent[1]["Pod"]["spec"]["containers"][0]["env"] == [{"name": "MODE", "value": "fast"}]


@pytest.mark.parametrize(("weight", "host"), [(1, "b"), (9, "a")])
def test_a_score_counts_ten_times_its_weight(weight, host):
    objects = [node("a", "1500m", "1500Mi"), node("b", "64", "64Gi"), pod("p")]
    with serving(lambda *_: [{"Host": "a", "Score": 1}, {"Host": "z", "Score": 9}]) as server:
        config = filtering(server.url, filterVerb="", prioritizeVerb="prioritize", weight=weight)
        assert hosts(objects, config=config) == {"p": host}


def test_a_victim_that_is_not_on_the_node_fails_the_pod():
    objects = [node("a"), pod("old", "4", on="a"), pod("p", priority=1)]
    with serving(lambda *_: {"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "z"}]}}}) as server:
        row = schedule(objects, config=filtering(server.url, preemptVerb="preempt"))["p"]
    assert row["message"].endswith("it names the pod z, which is not on node a")
    assert not row["victims"]


def test_kube_scheduler_reads_odd_replies_alike(control_plane):
    refusals = {
        "trailing": b' {"FailedAndUnresolvableNodes": {"a": "no", "b": "no"}}\n{"Error": "again"} \xff',
        "null": b'{"FailedAndUnresolvableNodes": {"a": null, "b": "no"}, "FailedNodes": {"a": null}}',
        "broken": b'{"FailedAndUnresolvableNodes": {"a": "caf\xe9", "b": "\\ud83d \\ud83d\\ude00"}}',
    }

    def answer(verb, request):
        return lambda out: out.write(
            response(refusals[request["Pod"]["metadata"]["name"]], b"200 OK\r\nConnection: close")
        )

    def message(each):
        return (
            control_plane.api.request("GET", object_path(each))["status"]
            .get("conditions", [{}])[0]
            .get("message")
        )

    stored = control_plane.create_all([node("a"), node("b"), *map(pod, refusals)])
    for each in stored:
        control_plane.api.wait_until_cached(each)
    with serving(answer) as server:
        rows = schedule(stored, config=filtering(server.url))
        with control_plane.scheduler(filtering(server.url)) as scheduler:
            for each in stored[2:]:
                scheduler.process.wait_until(lambda each=each: message(each))
                ours = rows[each["metadata"]["name"]]["message"]
                assert ours.startswith("0/2 nodes are available: ")
                assert ours == message(each).replace("no new claims to deallocate, ", "")


def test_a_null_among_scores_is_skipped():
    with serving(lambda *_: [None, {"Host": "b", "Score": 1}]) as server:
        config = filtering(server.url, filterVerb="", prioritizeVerb="prioritize", weight=1)
        assert hosts(OBJECTS, config=config) == {"p": "b"}


@pytest.mark.parametrize(
    ("spared", "problem", "host"),
    [("a", "it names no victim on node a", "b"), ("z", "it names the node z, which does not exist", "a")],
)
def test_a_node_without_victims_fails_the_pod_unless_the_extender_is_ignorable(spared, problem, host):
    def answer(verb, request):
        if verb == "filter":
            return {"NodeNames": offered(request)}
        return {"NodeNameToMetaVictims": {"b": request["NodeNameToMetaVictims"]["b"], spared: {"Pods": []}}}

    running = [pod("low", "4", on="a"), pod("high", "4", on="b", priority=1)]
    objects = [node("a"), node("b"), *running, pod("p", priority=2)]
    with serving(answer) as server:
        row = schedule(objects, config=filtering(server.url, preemptVerb="preempt"))["p"]
        assert (row["node"], row["message"].endswith(problem)) == (None, True)
        assert (
            hosts(objects, config=filtering(server.url, preemptVerb="preempt", ignorable=True))["p"] == host
        )


def test_an_intermediate_ca_is_enough(tmp_path):
    intermediate = issue(tmp_path, "intermediate", issue(tmp_path, "root", is_ca=True), is_ca=True)
    with serving(only_b, issue(tmp_path, "server", intermediate, hosts="IP:127.0.0.1").serving()) as server:
        config = filtering(server.url, tlsConfig={"caFile": str(intermediate.path)})
        assert hosts(OBJECTS, config=config) == {"p": "b"}


def test_only_pods_with_a_managed_resource_are_sent_and_the_scheduler_may_ignore_it():
    wants = pod("q", container={"resources": {"limits": {"example.com/dongle": "1"}}})
    managed = [{"name": "example.com/dongle", "ignoredByScheduler": True}]
    with serving(only_b) as server:
        assert hosts([*OBJECTS, wants], config=filtering(server.url, managedResources=managed)) == {
            "p": "a",
            "q": "b",
        }
    assert [request["Pod"]["metadata"]["name"] for _, request in server.requests] == ["q"]


def test_one_connection_is_kept_and_no_proxy_is_used(monkeypatch):
    with serving(only_b) as server, serving(only_b) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert set(hosts([*OBJECTS, pod("q"), pod("r")], config=filtering(server.url)).values()) == {"b"}
    assert (len(server.requests), len(server.clients), proxy.requests) == (3, 1, [])


def test_a_kept_connection_that_the_server_closed_is_replaced():
    with serving(lambda *_: lambda out: out.write(response(b'{"NodeNames": ["b"]}'))) as server:
        assert hosts([*OBJECTS, pod("q")], config=filtering(server.url)) == {"p": "b", "q": "b"}


def test_a_binding_is_sent_once_on_a_connection_of_its_own():
    pod = {"metadata": {"name": "p", "namespace": "default", "uid": "1"}}
    with serving(lambda verb, request: hang_up if verb == "bind" else only_b(verb, request)) as server:
        (extender,) = vsched.load_config(filtering(server.url, bindVerb="bind")).extenders
        extender.filter(pod, ["b"], None)
        with pytest.raises(ExtenderError, match="bind: Remote end closed connection"):
            extender.bind(pod, "b")
    assert ([verb for verb, _ in server.requests], len(server.clients)) == (["filter", "bind"], 2)


def test_a_filter_is_sent_again_if_the_server_hangs_up_on_it():
    replies = iter([{"NodeNames": ["b"]}, hang_up, {"NodeNames": ["b"]}])
    with serving(lambda *_: next(replies)) as server:
        assert hosts([*OBJECTS, pod("q")], config=filtering(server.url)) == {"p": "b", "q": "b"}


def test_a_reply_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("vsched.framework.http.transport._LARGEST_REPLY", 10)
    with serving(only_b) as server:
        assert (
            "filter: the reply is larger" in schedule(OBJECTS, config=filtering(server.url))["p"]["message"]
        )


def test_a_config_that_has_been_used_can_be_pickled():
    with serving(only_b) as server:
        config = vsched.load_config(filtering(server.url))
        first = vsched.schedule(load(OBJECTS), config).placements
        assert vsched.schedule(load(OBJECTS), pickle.loads(pickle.dumps(config))).placements.equals(first)


def test_a_refused_binding_is_an_error():
    with serving(lambda *_: {"Error": "taken"}) as server:
        (extender,) = vsched.load_config(filtering(server.url, bindVerb="bind")).extenders
        with pytest.raises(ExtenderError, match="taken"):
            extender.bind({"metadata": {"name": "p", "namespace": "default", "uid": "1"}}, "a")


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_tls_is_verified_unless_insecure(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=x -addext subjectAltName=DNS:extender.test"
    subprocess.run([*command.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    files = {"caFile": str(cert), "certFile": str(cert), "keyFile": str(key)}
    data = {
        f"{name}Data": base64.b64encode(path.read_bytes()).decode()
        for name, path in (("ca", cert), ("cert", cert), ("key", key))
    }

    def outcome(**tls):
        row = schedule(OBJECTS, config=filtering(server.url, enableHTTPS=True, tlsConfig=tls))["p"]
        return row["node"] or row["message"]

    with serving(only_b, context) as server:
        assert "certificate verify failed" in outcome()
        assert "mismatch" in outcome(caFile=str(cert))
        assert outcome(caFile=str(cert), serverName="extender.test") == outcome(insecure=True) == "b"
        context.load_verify_locations(cert)
        context.verify_mode = ssl.CERT_REQUIRED
        assert outcome(insecure=True).startswith("extender ")
        assert (
            outcome(**files, serverName="extender.test") == outcome(**data, serverName="extender.test") == "b"
        )
