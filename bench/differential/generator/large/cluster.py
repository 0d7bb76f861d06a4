"""A whole large cluster: its fleet, its apps, the pods that run, and the backlog."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bench.differential.generator.dice import Dice
from bench.differential.generator.large.apps import App, random_apps
from bench.differential.generator.large.config import tuned_config
from bench.differential.generator.large.fleet import GPUS_PER_NODE, Fleet, Host
from bench.differential.generator.large.pods import PodMaker
from bench.differential.generator.large.rules import Rules
from vsched.benchmark.client import Object
from vsched.synthetic import parts, volumes

_PRIORITIES = {"batch": 10, "standard": 100, "production": 1000, "critical": 10_000}
_IMAGES_PER_NODE = 50  # as many as a kubelet reports


class LargeCluster(NamedTuple):
    """A cluster, and how to schedule it."""

    objects: list[Object]  # which share nested values
    config: Object
    tie_seed: int | None  # the seed to schedule with, or None if ties go by node name
    traits: list[str]  # a few words on each thing that it has


class _Load(NamedTuple):
    """How full a cluster is."""

    name: str
    running: int  # about how many pods run
    demand: float  # the CPU that the running and the pending pods request, as a share of the nodes'


def large_cluster(seed: int, nodes: int = 5000, pods: int = 20_000) -> LargeCluster:
    """Return a cluster with `pods` pending pods. The seed decides all else."""
    return _Builder(Dice(seed, None), nodes, pods).build()


def _random_load(dice: Dice, nodes: int, pods: int) -> _Load:
    """Return a load that mostly leaves room for the backlog."""
    name = dice.weighted({"roomy": 7, "preempting": 2, "overfull": 1.0})
    if name == "preempting":  # the running pods alone nearly fill the nodes
        running = nodes * dice.randint(6, 12)
        return _Load(name, running, dice.uniform(0.85, 1) * (running + pods) / running)
    if name == "overfull":
        return _Load(name, nodes * dice.randint(0, 3), dice.uniform(1.1, 2))
    return _Load(name, nodes * dice.choice((0, 1, 3, 6, 10)), dice.uniform(0.2, 0.8))


class _Builder:
    """Builds one cluster."""

    def __init__(self, dice: Dice, nodes: int, pods: int) -> None:
        self._dice = dice
        self._num_pending = pods
        self._load = _random_load(dice, nodes, pods)
        self._total_pods = max(1, self._load.running + pods)
        num_apps = max(1, round(dice.log_uniform(pods / 1000 + 1, pods / 4 + 1)))
        self._fleet = Fleet(dice, nodes, most_pools=max(1, min(nodes // 25, num_apps // 2)))
        demand = self._load.demand * sum(host.millicores for host in self._fleet.hosts)
        self._apps = random_apps(dice, num_apps, self._fleet.pools, demand / self._total_pods)
        self._maker = PodMaker(dice)
        self._traits: list[str] = []

    def build(self) -> LargeCluster:
        """Return the cluster."""
        dice, fleet = self._dice, self._fleet
        config, config_traits = tuned_config(dice)
        rules = Rules(dice, fleet, self._apps, self._total_pods)
        rules.apply()
        if profiles := config.get("profiles"):
            for app in self._apps:
                app.fields["schedulerName"] = dice.choice(profiles)["schedulerName"]
        objects = [parts.namespace(name, {}) for name in sorted({app.namespace for app in self._apps})]
        objects += [*self._prioritise(), *rules.objects, *(host.manifest for host in fleet.hosts)]
        running = list(self._running_pods())
        objects += [*running, *self._backlog(), *self._storage()]
        tie_seed = 1 if dice.chance(0.1) else None
        traits = [
            self._load.name,
            f"{len(self._apps)} apps",
            f"{len(running)} running",
            f"{fleet.zones} zones",
            f"{len(fleet.pools)} pools",
            *(f"{name} {share:.0%}" for name, share in rules.shares.items() if share >= 0.005),
            *self._traits,
            *config_traits,
            *([f"--seed {tie_seed}"] if tie_seed else []),
        ]
        return LargeCluster(objects, config, tie_seed, traits)

    def _prioritise(self) -> list[Object]:
        """Give the apps priorities if the cluster has any, and return the classes."""
        if self._load.name != "preempting" and not self._dice.has("priorities", 0.7):
            return []
        self._traits.append("priorities")
        for app in self._apps:
            app.fields["priorityClassName"] = self._dice.choices(list(_PRIORITIES), (4, 3, 2, 1))[0]
        return [parts.priority_class(name, value) for name, value in _PRIORITIES.items()]

    def _weight(self, app: App, *, running: bool) -> float:
        """Return an app's weight among the running or pending pods. To preempt, the latter rank higher."""
        if self._load.name != "preempting":
            return app.share
        is_low = app.fields["priorityClassName"] in ("batch", "standard")
        return app.share * (1 if is_low == running else 0.1)

    def _running_pods(self) -> Iterator[Object]:
        """Yield the pods of each node, which are of its pool's apps. The node may list their images."""
        dice = self._dice
        residents = defaultdict(list)
        for app in self._apps:
            if not app.is_new:
                residents[app.pool].append(app)
        pods_per_millicore = self._load.running / sum(host.millicores for host in self._fleet.hosts)
        # Where the nodes are to be full, more pods are tried than fit.
        pods_per_millicore *= 1.5 if self._load.name == "preempting" else 1
        if lists_images := bool(self._load.running) and dice.has("images"):
            self._traits.append("images")
        for pool, apps in residents.items():
            weights = list(itertools.accumulate(self._weight(app, running=True) for app in apps))
            for host in pool.hosts:
                count = min(100, round(pods_per_millicore * host.millicores * dice.uniform(0.7, 1.3)))
                hosted = _those_that_fit(dice.choices(apps, cum_weights=weights, k=count), host)
                pods = [self._maker.running(app, host) for app in hosted]
                if lists_images:
                    host.manifest["status"]["images"] = _images_of(pods)
                yield from pods

    def _backlog(self) -> Iterator[Object]:
        """Yield the pending pods, interleaved or app by app, and the PodGroups of those in gangs."""
        dice = self._dice
        daemons = list(self._daemon_pods()) if dice.chance(0.15) else []
        yield from daemons
        weights = [self._weight(app, running=False) for app in self._apps]
        owners = dice.choices(self._apps, weights, k=self._num_pending - len(daemons))
        if dice.chance(0.4):
            owners.sort(key=lambda app: app.name)
            self._traits.append("app by app")
        nominated = dice.choice((0.002, 0.01, 0.05)) if dice.has("nominations", 0.5) else 0
        if nominated:
            self._traits.append(f"nominated {nominated:.1%}")
        members = defaultdict(list)
        for app in owners:
            pod = self._maker.pending(app)
            if app.gang_size:
                members[app].append(pod)
                continue
            if dice.chance(nominated):
                pod["status"] = {"nominatedNodeName": parts.node_name(dice.choice(app.pool.hosts).index)}
            yield pod
        for app, pods in members.items():
            yield from _gangs(app, pods)

    def _daemon_pods(self) -> Iterator[Object]:
        """Yield the pods of a new DaemonSet, which are at most a quarter of the backlog."""
        self._traits.append("a DaemonSet")
        for host in self._fleet.hosts[: self._num_pending // 4]:
            affinity = parts.node_affinity("metadata.name", "In", parts.node_name(host.index))
            spec = parts.pod_spec("agent", 50, 64, affinity=affinity, tolerations=[{"operator": "Exists"}])
            yield parts.pod(f"agent-{host.index}", "agent", spec)

    def _storage(self) -> Iterator[Object]:
        """Yield the claims and volumes of the pods made so far, with their classes and the nodes' limits."""
        if self._maker.storage:
            yield volumes.storage_class("zonal")
            yield volumes.storage_class("local", "kubernetes.io/no-provisioner")
            limit = self._dice.choice((16, 25, 39, 127))
            yield from (volumes.csi_node(parts.node_name(host.index), limit) for host in self._fleet.hosts)
            yield from self._maker.storage


def _those_that_fit(candidates: list[App], host: Host) -> list[App]:
    """Return the apps of the pods that a node takes in turn, by resources and required anti-affinity."""
    millicores, mebibytes, gpus = host.millicores, host.mebibytes, GPUS_PER_NODE
    tenant = None
    hosted: list[App] = []
    for app in candidates:
        own_gpus = int(app.devices.get(parts.GPU, 0))
        own_tenant = app.labels.get("tenant", tenant)
        fits = app.millicores <= millicores and app.mebibytes <= mebibytes and own_gpus <= gpus
        if fits and tenant in (None, own_tenant) and not (app.one_per_node and app in hosted):
            millicores -= app.millicores
            mebibytes -= app.mebibytes
            gpus -= own_gpus
            tenant = own_tenant
            hosted.append(app)
    return hosted


def _images_of(pods: list[Object]) -> list[Object]:
    """Return the `images` of the status of a node that runs these pods."""
    names = dict.fromkeys(container["image"] for pod in pods for container in pod["spec"]["containers"])
    return [
        {"names": [name], "sizeBytes": 80_000_000 if "sidecar" in name else 600_000_000}
        for name in itertools.islice(names, _IMAGES_PER_NODE)
    ]


def _gangs(app: App, pods: list[Object]) -> Iterator[Object]:
    """Yield an app's pending pods in gangs of its size, each after its PodGroup."""
    assert app.gang_size
    for first in range(0, len(pods), app.gang_size):
        name = f"{app.name}-gang-{first}"
        members = pods[first : first + app.gang_size]
        yield parts.pod_group(name, len(members), namespace=app.namespace)
        yield from (parts.labelled(pod, {parts.POD_GROUP: name}) for pod in members)
