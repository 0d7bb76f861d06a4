"""The faults. Each strikes, ends, and returns whether vsched ran into it."""

import itertools
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.plane import ReusableControlPlane
from bench.proxy import LOSE_REPLY, LOSE_REQUEST, Proxy, Reply, Request
from bench.soak.cluster import GANGS, URGENT, Cluster, wait_for
from bench.soak.scheduler import Deployment
from vsched.benchmark.client import TIMEOUT
from vsched.live.api.resources import POD_GROUPS

_STALE = "the view of the cluster is stale"
_NOTICE_SECONDS = 45  # within which client-go notices a silent connection
_GANG_SIZE = 80  # more than the bindings that vsched has in flight
_FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"

_Answer = Callable[[Request], Reply | str | None]


def _accept_event(request: Request) -> Reply | None:
    """Answer for the server if a request creates an Event, as storing those would only slow the soak."""
    return Reply(201) if request.path.endswith("/events") else None


class Faults:
    """Injects one fault at a time, and adds to the ledger's violations what vsched then does wrong.

    A fault that has no natural end lasts for `seconds`.
    """

    def __init__(
        self,
        plane: ReusableControlPlane,
        proxy: Proxy,
        cluster: Cluster,
        deployment: Deployment,
        seed: int,
        seconds: float,
    ) -> None:
        self._plane = plane
        self._proxy = proxy
        proxy.fault = _accept_event
        self._cluster = cluster
        self._violations = cluster.ledger.violations
        self._deployment = deployment
        self._random = random.Random(seed)
        self._seconds = seconds
        self._numbers = itertools.count()
        # By name. The first two kinds end the process.
        self.of_signals = {
            "SIGTERM in mid-gang": self._terminate_in_mid_gang,
            "kill -9 in mid-gang": self._kill_in_mid_gang,
        }
        self.of_lease = {"frozen leader": self._freeze_leader}
        self.of_api = {
            "silent connections": self._silence_connections,
            "one silent watch": self._silence_node_watch,
            "rejecting flow control": self._reject_by_flow_control,
            "cut watches": self._cut_watches,
            "expired watch and continue token": self._expire_watch_and_list,
            "lost and refused bindings": self._lose_and_refuse_bindings,
            "failing evictions": self._fail_evictions,
            "hanging events and conditions": self._hang_reports,
            "API server restart": self._restart_api_server,
        }

    def _terminate_in_mid_gang(self) -> bool:
        replica = self._deployment.current
        with self._gang_in_progress() as (gang, go_on):
            if not gang:
                return False
            replica.child.terminate()
            wait_for(lambda: replica.times_logged("stopping") or replica.child.poll() is not None)
            go_on(None)
            status = replica.child.wait(TIMEOUT)
            bound = self._cluster.count_bound(gang)
            # With status 1 it has lost the Lease, and must not write.
            if status == 0 and bound < _GANG_SIZE:
                self._violations.append(f"SIGTERM left gang {gang} partly bound: {bound} of {_GANG_SIZE}")
        return status == 0

    def _kill_in_mid_gang(self) -> bool:
        with self._gang_in_progress() as (gang, go_on):
            if gang:
                self._deployment.current.stop()
                go_on(LOSE_REQUEST)
        return bool(gang)

    @contextmanager
    def _gang_in_progress(self) -> Iterator[tuple[str | None, Callable[[str | None], None]]]:
        """Have a few members of a gang bound, and hold the others' bindings in the proxy.

        Yield the gang, or None if it was never begun, and a function that says what becomes of those
        bindings. Afterwards an older gang wants the same room, and the next replica must complete the first.
        """
        cluster = self._cluster
        pool = f"probe-{next(self._numbers)}"
        older, gang = f"{pool}-a", f"{pool}-b"
        members = {
            f"{name}-{index}": name
            for name, size in ((older, 2), (gang, _GANG_SIZE))
            for index in range(size)
        }
        passing = threading.Semaphore(self._random.randint(1, 8))
        released = threading.Event()
        outcome: list[str | None] = []
        held = []

        def hold(request: Request) -> str | None:
            if (
                members.get(request.binds or "") != gang
                or released.is_set()
                or passing.acquire(blocking=False)
            ):
                return None
            held.append(request)
            released.wait(2 * TIMEOUT)
            return outcome[0]

        def go_on(fate: str | None) -> None:
            outcome.append(fate)
            released.set()

        def is_complete() -> bool:
            return self._deployment.is_scheduling() and cluster.ledger.bound_members(gang) == _GANG_SIZE

        cluster.add_node(pool, _GANG_SIZE, pool)
        for name, own_gang in members.items():
            cluster.add_pod(name, 1000, pool, GANGS, own_gang)
        with self._answering(hold):
            cluster.add_group(POD_GROUPS[0], gang, _GANG_SIZE)
            begun = wait_for(lambda: self._deployment.is_scheduling() and held and cluster.count_bound(gang))
            try:
                yield (gang if begun else None), go_on
            finally:
                go_on(None)
        cluster.add_group(POD_GROUPS[0], older, 2)
        wait_for(lambda: is_complete() or cluster.ledger.bound_members(older))
        if not is_complete() and (bound := cluster.count_bound(gang)) < _GANG_SIZE:
            self._violations.append(f"gang {gang} stays partly bound: {bound} of {_GANG_SIZE}")
        cluster.delete_node(pool)
        for name in members:
            cluster.delete_pod(name)
        for name in (older, gang):
            cluster.delete_group(POD_GROUPS[0], name)

    def _freeze_leader(self) -> bool:
        """Stop the leader until a standby has taken over. Its queued decisions are then out of date."""
        leader = self._deployment.current
        leader.child.send_signal(signal.SIGSTOP)
        self._deployment.start()
        took_over = wait_for(self._deployment.is_scheduling)
        leader.child.send_signal(signal.SIGCONT)
        if not wait_for(lambda: leader.child.poll() is not None):
            self._violations.append("a leader that was frozen past its Lease goes on running")
            leader.stop()
        return took_over

    def _silence_connections(self) -> bool:
        self._check_noticed("silent connections", self._proxy.silence)
        return True

    def _silence_node_watch(self) -> bool:
        """Cordon a node while the watch of nodes is silent, and then offer a pod that fits only there."""
        cluster = self._cluster
        name = f"probe-{next(self._numbers)}"
        path = f"/api/v1/namespaces/default/pods/{name}"
        cluster.add_node(name, 1, name)
        time.sleep(0.2)  # so that vsched is likely to know the node

        def strike() -> None:
            self._proxy.silence("nodes")
            cluster.cordon(name)

        with self._answering(lambda request: LOSE_REQUEST if request.watches == "nodes" else None):
            self._check_noticed("a silent watch of nodes", strike)
            cluster.add_pod(name, 1000, name)
            time.sleep(self._seconds)
        wait_for(
            lambda: self._deployment.is_scheduling() and cluster.send("GET", path)["status"].get("conditions")
        )
        if "nodeName" in cluster.send("GET", path)["spec"]:
            self._violations.append(f"pod {name} was bound to a cordoned node, on a stale view")
        cluster.delete_pod(name)
        cluster.delete_node(name)
        return True

    def _check_noticed(self, what: str, strike: Callable[[], None]) -> None:
        """Strike, and wait until vsched says that its view is stale, or exits for want of its Lease."""
        replica = self._deployment.current
        before = replica.times_logged(_STALE)
        strike()
        noticed = wait_for(
            lambda: replica.times_logged(_STALE) > before or replica.child.poll() is not None, _NOTICE_SECONDS
        )
        if not noticed:
            self._violations.append(f"{what} went unnoticed for {_NOTICE_SECONDS} s")

    def _reject_by_flow_control(self) -> bool:
        """Have the API server give vsched one seat, and no queue."""
        limited = {
            "nominalConcurrencyShares": 0,
            "borrowingLimitPercent": 0,
            "limitResponse": {"type": "Reject"},
        }
        account = {"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": "vsched"}}
        everything = {name: ["*"] for name in ("verbs", "apiGroups", "resources", "namespaces")}
        specs = {
            "prioritylevelconfigurations": {"type": "Limited", "limited": limited},
            "flowschemas": {
                "matchingPrecedence": 2,
                "priorityLevelConfiguration": {"name": "soak"},
                "rules": [{"subjects": [account], "resourceRules": [everything | {"clusterScope": True}]}],
            },
        }
        before = self._rejections()
        for plural, spec in specs.items():
            self._cluster.send(
                "POST", f"{_FLOW_CONTROL}/{plural}", {"metadata": {"name": "soak"}, "spec": spec}
            )
        hit = wait_for(lambda: self._rejections() != before, 10)
        time.sleep(self._seconds)
        for plural in reversed(specs):
            self._cluster.send("DELETE", f"{_FLOW_CONTROL}/{plural}/soak")
        return hit

    def _rejections(self) -> list[str]:
        """Return vsched's metrics on the requests that were answered with 429."""
        return [
            line for line in self._deployment.current.page("/metrics").splitlines() if 'code="429"' in line
        ]

    def _cut_watches(self) -> bool:
        self._check_noticed("cut watches", self._proxy.cut_watches)
        return True

    def _expire_watch_and_list(self) -> bool:
        """Expire the watch of pods, and then the list that follows between two of its pages."""
        expired = {"code": 410, "message": "too old resource version"}
        list_expired = threading.Event()

        def expire(request: Request) -> Reply | None:
            if list_expired.is_set() or not request.path.startswith("/api/v1/pods?"):
                return None
            if request.watches:
                return Reply(200, {"type": "ERROR", "object": expired})
            if "continue=" in request.path:
                list_expired.set()
                return Reply(410, expired)
            request.path = request.path.replace("limit=500", "limit=20")  # a small cluster has one page
            return None

        with self._answering(expire):
            self._proxy.cut_watches()
            return list_expired.wait(_NOTICE_SECONDS)

    def _lose_and_refuse_bindings(self) -> bool:
        refusals = map(Reply, (403, 404, 409, 500, 504))
        fates = [LOSE_REPLY, LOSE_REQUEST, Reply(429, headers={"Retry-After": "1"}), *refusals]
        return self._for_a_while(lambda request: bool(request.binds), [*fates, *[None] * len(fates)])

    def _fail_evictions(self) -> bool:
        """Fail the deletions of victims. One preemption is brought about, in case the workload has none."""
        cluster = self._cluster
        pool = f"probe-{next(self._numbers)}"
        victim, preemptor = f"{pool}-a", f"{pool}-b"

        def is_bound(name: str) -> bool:
            return self._deployment.is_scheduling() and cluster.ledger.is_bound(name)

        cluster.add_node(pool, 1, pool)
        cluster.add_pod(victim, 1000, pool)
        wait_for(lambda: is_bound(victim))
        hit = self._for_a_while(
            lambda request: request.method == "DELETE",
            [Reply(500), LOSE_REPLY, LOSE_REQUEST],
            start=lambda: cluster.add_pod(preemptor, 1000, pool, URGENT),
        )
        if not wait_for(lambda: is_bound(preemptor)):
            self._violations.append(f"pod {preemptor} is not bound after its eviction failed")
        cluster.delete_node(pool)
        for name in (victim, preemptor):
            cluster.delete_pod(name)
        return hit

    def _hang_reports(self) -> bool:
        over = threading.Event()
        hit = threading.Event()

        def hang(request: Request) -> None:
            if request.path.endswith(("/events", "/status")):
                hit.set()
                over.wait(TIMEOUT)

        with self._answering(hang):
            hit.wait(10)
            time.sleep(self._seconds)
            over.set()
        return hit.is_set()

    def _restart_api_server(self) -> bool:
        self._plane.restart_apiserver()
        return True

    def _for_a_while(
        self,
        chosen: Callable[[Request], bool],
        fates: list[Reply | str | None],
        start: Callable[[], None] = lambda: None,
    ) -> bool:
        """Give each of the chosen requests one of these fates, until a while after the first has failed."""
        hit = threading.Event()
        draw = random.Random(self._random.random())

        def answer(request: Request) -> Reply | str | None:
            fate = draw.choice(fates) if chosen(request) else None
            if fate:
                hit.set()
            return fate

        with self._answering(answer):
            start()
            hit.wait(10)
            time.sleep(self._seconds)
        return hit.is_set()

    @contextmanager
    def _answering(self, answer: _Answer) -> Iterator[None]:
        """Have the proxy ask this function about each request, within the block."""
        self._proxy.fault = lambda request: answer(request) or _accept_event(request)
        try:
            yield
        finally:
            self._proxy.fault = _accept_event
