"""The pods of apps, and the claims and volumes that they mount."""

from collections import Counter

from bench.differential.generator.dice import Dice
from bench.differential.generator.large.apps import App
from bench.differential.generator.large.fleet import Host
from vsched.benchmark.client import Object
from vsched.synthetic import parts, volumes


class PodMaker:
    """Makes pods. Their claims and volumes collect in `storage`."""

    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._specs: dict[App, Object] = {}  # which replicas share
        self._replicas: Counter[App] = Counter()
        self.storage: list[Object] = []

    def running(self, app: App, host: Host) -> Object:
        """Return another pod of an app, which runs on a node."""
        return parts.running(self._pod(app, "old", host), host.index, self._dice.randrange(2_000_000))

    def pending(self, app: App) -> Object:
        """Return another pod of an app, of a newer revision than those that run."""
        return self._pod(app, "new", None)

    def _pod(self, app: App, revision: str, host: Host | None) -> Object:
        name = f"{app.name}-{self._replicas[app]}"
        self._replicas[app] += 1
        if app.varies or app not in self._specs:
            self._specs[app] = _spec(app, self._dice.uniform(0.6, 1) if app.varies else 1)
        spec = self._specs[app]
        labels = {**app.labels, "pod-template-hash": f"{app.name}-{revision}"}
        if app.volume:
            spec = {**spec, "volumes": [volumes.mount(name)]}
            labels["statefulset.kubernetes.io/pod-name"] = name
            self._add_claim(app, name, host)
        return parts.labelled(parts.pod(name, app.name, spec, app.namespace), labels)

    def _add_claim(self, app: App, name: str, host: Host | None) -> None:
        """Add a pod's claim and, unless one is yet to be provisioned, a volume in reach of the app's pool."""
        class_name = "local" if app.volume == "local" else "zonal"
        claim = volumes.claim(name, class_name, 100, app.namespace)
        self.storage.append(claim)
        if app.volume == "provisioned" and not host:
            return
        labels = (host or self._dice.choice(app.pool.hosts)).manifest["metadata"]["labels"]
        if app.volume == "local":
            key, source = parts.HOSTNAME, {"local": {"path": f"/mnt/{name}"}}
        else:
            key, source = parts.ZONE, volumes.csi_source(len(self.storage))
        volume = volumes.volume(name, class_name, 100, **source, **volumes.reachable_from(key, labels[key]))
        self.storage.append(volume)
        if host or app.volume == "bound":
            volumes.bind(claim, volume)


def _spec(app: App, scale: float) -> Object:
    """Return an app's pod spec, with its CPU and memory scaled."""
    requests = int(scale * app.millicores), int(scale * app.mebibytes)
    spec = parts.pod_spec(app.name, *requests, devices=app.devices, **app.fields)
    containers = spec["containers"]
    if app.host_port:
        containers[0]["ports"] = [{"containerPort": app.host_port, "hostPort": app.host_port}]
    containers += [{"name": f"sidecar-{index}", "image": image} for index, image in enumerate(app.sidecars)]
    return spec
