"""Builds a scenario's cluster, dumps it, and tries each question on it, each time from that same state."""

from collections import Counter, defaultdict
from pathlib import Path

from msgspec.structs import replace

from bench.differential.controllers.pods import is_active, node_of, workload_of
from bench.differential.controllers.real import drain, loss
from bench.differential.controllers.real.cluster import Cluster
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.controllers.recording import Counts, Recording, Trial
from bench.differential.controllers.scenario import Scenario
from vsched.benchmark.client import ApiError, Object

_READ_BY_ADMISSION = ("Namespace", "Node", "PriorityClass", "StorageClass", "LimitRange")


def record(plane: FullControlPlane, scenario: Scenario, kubectl: Path | None = None) -> Recording:
    """Record a scenario. With `kubectl`, that program does the first drain."""
    recorder = _Recorder(plane, scenario)
    try:
        recorder.build()
        empty_dir = None
        if scenario.loses_nodes:
            trials = recorder.try_loss()
        else:
            if kubectl:
                empty_dir = drain.pods_with_local_storage(recorder.cluster, scenario.nodes, kubectl)
            trials = {"schedule": recorder.try_manifests(), "drain": recorder.try_drain(kubectl)}
    finally:
        plane.restore({})
    manifests = [obj for step in scenario.release for obj in step]
    features, plugins = sorted(scenario.features), scenario.admission_plugins
    return Recording(
        scenario.seed, features, plugins, recorder.dump, manifests, scenario.nodes, trials, empty_dir
    )


class _Recorder:
    """Runs the trials of one scenario. One in which pods compete is repeated, to show what is chance."""

    def __init__(self, plane: FullControlPlane, scenario: Scenario) -> None:
        self._plane = plane
        self._scenario = scenario
        self.cluster = Cluster(plane)

    def build(self) -> None:
        """Create the cluster, take it through its history, and keep its state."""
        cluster, scenario = self.cluster, self._scenario
        self._plane.use_admission_plugins(scenario.admission_plugins)
        self._apply([self._plane.webhook])
        self._apply([obj for obj in scenario.objects if obj["kind"] in _READ_BY_ADMISSION])
        self._plane.start_controllers()
        cluster.forget()
        self._apply([obj for obj in scenario.objects if obj["kind"] not in _READ_BY_ADMISSION])
        cluster.settle()
        for change in scenario.history:
            change(cluster)
            cluster.settle()
        self.dump = cluster.dump()
        self._pods = [obj for obj in self.dump if obj["kind"] == "Pod"]
        self._contents = self._plane.contents()

    def try_manifests(self) -> list[Trial]:
        """Apply the release step by step. If that preempts, do it again."""
        # Workloads that admission refused before the dump must be refused again, to be seen.
        refused = set(self.cluster.refusals)
        self.cluster.forget()
        self.cluster.nudge(refused)
        self.cluster.settle()
        trials = [self._release()]
        if self.cluster.victims:
            self._restart()
            trials.append(self._release())
        return trials

    def try_drain(self, kubectl: Path | None) -> list[Trial]:
        """Evict all pods at once. Unless all just move, evict them one by one too, in both orders."""
        nodes = self._scenario.nodes
        pods = drain.pods_to_evict(self._pods, nodes)
        self._restart()
        if kubectl:
            drain.drain_with_kubectl(self.cluster, nodes, pods, kubectl)
        else:
            drain.drain(self.cluster, nodes, pods, one_by_one=False)
        trials = [self._trial("kubectl" if kubectl else "all at once", evicted=pods)]
        contested = any(each.pending or each.refused or each.preempted for each in trials[0].counts.values())
        if len(pods) > 1 and (contested or trials[0].refusals):
            for method, order in (("one by one", pods), ("one by one, backwards", pods[::-1])):
                self._restart()
                drain.drain(self.cluster, nodes, order, one_by_one=True)
                trials.append(self._trial(method, evicted=pods))
        return trials

    def try_loss(self) -> dict[str, list[Trial]]:
        """Lose the nodes, and then delete them. If pods are left pending, do it again."""
        nodes, kubelets = self._scenario.nodes, self.cluster.kubelets
        names = [obj["metadata"]["name"] for obj in self.dump if obj["kind"] == "Node"]
        kubelets.lost = set(nodes)
        kubelets.beating = [name for name in names if name not in nodes]
        trials = defaultdict(list)
        for method in ("once", "again"):
            self._restart(loss.NODE_GRACE)
            emptied = loss.wait_for_loss(self.cluster, nodes)
            trials["lose"].append(replace(self._trial(method), raced=0 < emptied < len(nodes)))
            loss.delete_nodes(self.cluster, nodes)
            trials["delete-nodes"].append(self._trial(method))
            if not any(each.pending for each in trials["delete-nodes"][0].counts.values()):
                break
        return dict(trials)

    def _release(self) -> Trial:
        for step in self._scenario.release:
            self._apply(step)
            self.cluster.settle()
        return self._trial("in order")

    def _apply(self, objects: list[Object]) -> None:
        """Apply manifests. Admission may refuse a pod, which the audit log then has."""
        for obj in objects:
            try:
                self.cluster.api.apply(obj)
            except ApiError as error:
                if obj["kind"] != "Pod" or error.status not in (403, 422):
                    raise

    def _restart(self, node_grace: str = "24h") -> None:
        """Go back to the state of the dump, with controllers that remember nothing."""
        self._plane.restore(self._contents)
        self.cluster.forget()
        self._plane.start_controllers(node_grace)
        self.cluster.settle()

    def _trial(self, method: str, evicted: list[Object] | None = None) -> Trial:
        """Count each workload's pods as they are now. `evicted` are those that a drain wanted gone."""
        cluster = self.cluster
        unwanted = {pod["metadata"]["uid"] for pod in evicted or ()}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in cluster.pods:
            if is_active(pod) and node_of(pod) not in cluster.kubelets.lost:
                count = counts[workload_of(pod["metadata"]["name"])]
                count["bound" if node_of(pod) else "pending"] += 1
                count["refused"] += pod["metadata"]["uid"] in unwanted
        for pod in self._pods:
            counts[workload_of(pod["metadata"]["name"])]["preempted"] += (
                pod["metadata"]["uid"] in cluster.victims
            )
        return Trial(
            method,
            {name: Counts(**count) for name, count in sorted(counts.items()) if count.total()},
            {name: sorted(messages) for name, messages in sorted(cluster.refusals.items())},
        )
