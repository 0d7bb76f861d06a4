"""An extender that settles by name the ties that kube-scheduler leaves to chance, and nothing else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from vsched.benchmark.client import Object

# Plugin weights are multiplied by this. The extender adds 10 for each node with a larger name, which is less
# on up to 10,000 nodes.
WEIGHT_SCALE = 100_000


@dataclass(frozen=True)
class VictimRank:
    """What preemption ranks a pod by."""

    pod: str
    priority: int
    started: tuple[bool, str]  # sorts by start time, with an absent one last


@dataclass
class TieBreaker:
    """The extender. It also notes the victims that kube-scheduler proposes."""

    ranks: dict[str, VictimRank] = field(default_factory=dict)  # by UID
    victims: dict[str, list[str]] = field(default_factory=dict)  # of the last preemption, by candidate node

    def prioritize(self, request: Object) -> list[Object]:
        """Score nodes so that the smallest name gets the most."""
        names = sorted(request["NodeNames"], reverse=True)
        return [{"Host": name, "Score": score} for score, name in enumerate(names)]

    def preempt(self, request: Object) -> Object:
        """Keep only the smallest name among candidates that are equal in all that kube-scheduler compares."""
        candidates = request["NodeNameToMetaVictims"]
        kept: dict[object, str] = {}
        for node, candidate in sorted(candidates.items()):
            victims = [self.ranks[pod["UID"]] for pod in candidate["Pods"]]
            self.victims[node] = sorted(victim.pod for victim in victims)
            priorities = [victim.priority for victim in victims]
            top = max(priorities)
            started = min(victim.started for victim in victims if victim.priority == top)
            kept.setdefault(
                (candidate["NumPDBViolations"], top, sum(priorities), len(victims), started), node
            )
        return {"NodeNameToMetaVictims": {node: candidates[node] for node in kept.values()}}

    @contextmanager
    def serve(self) -> Iterator[Object]:
        """Listen on loopback, and give the entry for a configuration's `extenders`."""
        verbs = {"/prioritize": self.prioritize, "/preempt": self.preempt}

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                request = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
                reply = msgspec.json.encode(verbs[self.path](request))
                self.send_response_only(200)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield {
                    "urlPrefix": f"http://127.0.0.1:{server.server_port}",
                    "prioritizeVerb": "prioritize",
                    "preemptVerb": "preempt",
                    "weight": 1,
                    "nodeCacheCapable": True,
                    # kube-scheduler would pass over a late score in silence.
                    "httpTimeout": "10m",
                }
            finally:
                server.shutdown()
