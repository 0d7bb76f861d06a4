"""Chooses the apps, and puts their running pods where they fit."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from random import Random

from vsched.synthetic import volumes
from vsched.synthetic.parts import ZONE, namespace, priority_class
from vsched.synthetic.realistic import apps
from vsched.synthetic.realistic.apps import App
from vsched.synthetic.realistic.metadata import stamp
from vsched.synthetic.realistic.nodes import MAX_VOLUMES, POOL, ZONES, Host, cloud_node
from vsched.synthetic.realistic.pods import PodMaker
from vsched.synthetic.workload import Object

_DAY = 86_400
_TRIES = 20  # how many random nodes a pod is tried on before it is left pending


def build(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield the whole cluster: namespaces and classes, nodes, and then each app with its pods."""
    for name in ("kube-system", *apps.NAMESPACES):
        active = {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
        yield stamp(rng, {**namespace(name, {"kubernetes.io/metadata.name": name}), **active})
    for name, value in apps.PRIORITIES.items():
        yield stamp(rng, {**priority_class(name, value), "preemptionPolicy": "PreemptLowerPriority"})
    yield stamp(rng, volumes.storage_class(apps.STORAGE_CLASS))

    chosen = _choose_apps(rng, nodes, pods)
    images = [apps.cached_image(rng, app) for app in chosen]
    hosts = []
    for index in range(nodes):
        host, node = cloud_node(rng, index, images)
        hosts.append(host)
        yield node
        yield stamp(rng, volumes.csi_node(host.name, MAX_VOLUMES), index)

    placer = _Placer(rng, hosts)
    for index, app in enumerate(chosen):
        controller = apps.controller(rng, app)
        if app.kind != "DaemonSet":
            yield apps.service(rng, app, index)
            yield controller
        yield from placer.deploy(app, PodMaker(rng, app, controller))


def _choose_apps(rng: Random, nodes: int, pods: int) -> list[App]:
    """Return apps with `pods` replicas in all. DaemonSets and troubled apps get at most half."""
    chosen = []
    left = pods
    for app in (*apps.daemon_apps(nodes), *apps.troubled_apps(nodes)):
        if app.replicas <= left - pods // 2:
            chosen.append(app)
            left -= app.replicas
    while left:
        chosen.append(apps.ordinary_app(rng, len(chosen), left, nodes))
        left -= chosen[-1].replicas
    return chosen


class _Placer:
    """Gives running pods a node with room, without the help of a scheduler."""

    def __init__(self, rng: Random, hosts: list[Host]) -> None:
        self._rng = rng
        self._hosts = hosts
        self._numbers = itertools.count()  # of running pods, for their addresses
        self._gpu_hosts = [host for host in hosts if host.gpus]
        self._zones: dict[str, list[Host]] = defaultdict(list)  # the hosts without GPUs
        for host in hosts:
            if not host.gpus:
                self._zones[host.zone].append(host)

    def deploy(self, app: App, maker: PodMaker) -> Iterator[Object]:
        """Yield an app's pods, the running ones first, with any claims and volumes that they have."""
        rng = self._rng
        taken: set[str] = set()  # the names of the hosts that have one of the app's pods
        started = _DAY + rng.randrange(8 * _DAY)  # when the running pods were created
        scaled = 10 * _DAY + rng.randrange(600)  # and when the pending ones were
        running = app.replicas - app.pending
        for ordinal in range(app.replicas):
            # Going round the zones, and stopping at the first pod without room, keeps an app's skew at 1.
            zone = ZONES[ordinal % len(self._zones)]
            host = self._find(app, ordinal, zone, taken) if ordinal < running else None
            if host is None:
                running = 0
            created = (started if host else scaled) + ordinal // 10
            pod = maker.pending(ordinal, created, self._hosts[ordinal] if app.kind == "DaemonSet" else None)
            if app.kind == "StatefulSet":
                yield from self._storage(pod, host, created)
            if host:
                _reserve(host, app)
                taken.add(host.name)
                maker.start(pod, host, next(self._numbers))
            yield pod

    def _find(self, app: App, ordinal: int, zone: str, taken: set[str]) -> Host | None:
        """Return a host for one of an app's pods, or None if none that was tried has room."""
        if app.kind == "DaemonSet":
            return self._hosts[ordinal]
        if app.gpus:
            return self._gpu_hosts[ordinal % len(self._gpu_hosts)]
        for host in self._rng.choices(self._zones[zone], k=_TRIES):
            if _fits(host, app) and not (app.exclusive and host.name in taken):
                return host
        return None

    def _storage(self, pod: Object, host: Host | None, created: int) -> Iterator[Object]:
        """Yield a pod's claim and, if the pod runs, its volume. A pending pod's is yet to be provisioned."""
        rng = self._rng
        metadata = pod["metadata"]
        claim = volumes.claim(f"data-{metadata['name']}", apps.STORAGE_CLASS, 100, metadata["namespace"])
        stamp(rng, claim, created)
        if host is None:
            yield claim
            return
        source = {**volumes.csi_source(rng.getrandbits(68)), **volumes.reachable_from(ZONE, host.zone)}
        volume = volumes.volume(f"pvc-{claim['metadata']['uid']}", apps.STORAGE_CLASS, 100, **source)
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
        yield from volumes.bind(claim, stamp(rng, volume, created))


def _fits(host: Host, app: App) -> bool:
    """Return whether a host is in the right pool for an app's pod, and has room for it."""
    return (
        app.rules.get("nodeSelector", {}).get(POOL, host.pool) == host.pool
        and app.millicores <= host.millicores
        and app.mebibytes <= host.mebibytes
        and host.pods > 0
        and (app.kind != "StatefulSet" or host.volumes > 0)
    )


def _reserve(host: Host, app: App) -> None:
    """Take what an app's pod needs from what a host has free."""
    host.millicores -= app.millicores
    host.mebibytes -= app.mebibytes
    host.pods -= 1
    if app.kind == "StatefulSet":
        host.volumes -= 1
