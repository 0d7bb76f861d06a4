"""The applications of the cluster: their pod templates, controllers and Services."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

from vsched.synthetic import volumes
from vsched.synthetic.parts import HOSTNAME, ZONE, apart, manifest, spread
from vsched.synthetic.realistic.metadata import digest, owner, stamp, suffix, uid
from vsched.synthetic.realistic.nodes import GPU, POOL, pool_of
from vsched.synthetic.workload import Object

NAMESPACES = ("shop", "payments", "search", "data", "platform", "ml")
PRIORITIES = {"batch": 100, "standard": 1000, "critical": 100_000}
STORAGE_CLASS = "gp3"

_SERVICES = ("web", "api", "cart", "checkout", "catalog", "auth", "gateway", "worker", "mailer", "billing")
_STORES = ("postgres", "redis", "kafka", "elasticsearch")


@dataclass
class App:
    """An application, with what its controller and its pods are made from."""

    name: str
    namespace: str
    kind: Literal["ReplicaSet", "StatefulSet", "DaemonSet"]
    replicas: int
    millicores: int  # this and the next two are what each pod requests
    mebibytes: int
    gpus: int = 0
    priority_class: str = "standard"
    rules: Object = field(default_factory=dict)  # the fields of its pod spec that constrain placement
    exclusive: bool = False  # whether two of its pods may never share a node
    pending: int = 0  # how many of its replicas have no node, at least

    @property
    def image(self) -> str:
        """The image of its container, with a version that differs between apps."""
        return f"registry.example.com/{self.namespace}/{self.name}:v1.{len(self.name)}.{self.replicas % 10}"


def daemon_apps(nodes: int) -> list[App]:
    """Return the DaemonSets that run on every node."""
    rules = {"tolerations": [{"operator": "Exists"}]}
    return [
        App(name, "kube-system", "DaemonSet", nodes, millicores, mebibytes, 0, "system-node-critical", rules)
        for name, millicores, mebibytes in (("kube-proxy", 100, 64), ("cni", 50, 96), ("log-agent", 100, 256))
    ]


def troubled_apps(nodes: int) -> list[App]:
    """Return apps with pods that will preempt or stay pending, each for its own reason."""
    on_gpus = {
        "nodeSelector": {POOL: "gpu"},
        "tolerations": [{"effect": "NoSchedule", "key": GPU, "operator": "Exists"}],
    }
    trainers = 2 * sum(pool_of(index) == "gpu" for index in range(nodes))  # enough to take every GPU
    urgent = 1 + trainers // 8
    one_per_zone = {"affinity": apart("zookeeper", ZONE)}
    on_arm = {"nodeSelector": {"kubernetes.io/arch": "arm64"}}
    return [
        App("trainer", "ml", "ReplicaSet", trainers + 2, 16_000, 65_536, 2, "batch", on_gpus, pending=2),
        App("inference", "ml", "ReplicaSet", urgent, 8000, 32_768, 2, "critical", on_gpus, pending=urgent),
        App("warehouse", "data", "StatefulSet", 1, 8000, 262_144, pending=1),
        App("zookeeper", "data", "StatefulSet", 5, 500, 2048, rules=one_per_zone, pending=5),
        App("transcoder", "platform", "ReplicaSet", 3, 2000, 2048, rules=on_arm, pending=3),
    ]


def ordinary_app(rng: Random, index: int, most: int, nodes: int) -> App:
    """Return a random database or stateless service, with at most `most` replicas."""
    namespace = rng.choice(NAMESPACES[:-1])
    if rng.random() < 0.15:
        name = f"{rng.choice(_STORES)}-{index}"
        app = App(name, namespace, "StatefulSet", min(most, 3), 1000, rng.choice((2048, 4096, 8192)))
        app.rules = {"affinity": apart(name, HOSTNAME)}
        app.exclusive = True
    else:
        name = f"{rng.choice(_SERVICES)}-{index}"
        # Most apps are small, and a few hold most of the pods.
        replicas = min(most, 1 + nodes, 1000, int(8 * rng.paretovariate(0.9)) - 6)
        millicores = rng.choice((50, 100, 100, 250, 250, 500, 1000))
        mebibytes = rng.choice((128, 256, 512, 1024, 2048))
        app = App(name, namespace, "ReplicaSet", replicas, millicores, mebibytes)
        choices: list[Object] = [
            {"topologySpreadConstraints": [spread(name, ZONE, hard=True)]},
            {"topologySpreadConstraints": [spread(name, key, hard=False) for key in (ZONE, HOSTNAME)]},
            {"affinity": apart(name, HOSTNAME, 100)},
            {"nodeSelector": {POOL: "general"}},
            {},
        ]
        (app.rules,) = rng.choices(choices, weights=(2, 1, 2, 1, 4))
        (app.priority_class,) = rng.choices(list(PRIORITIES), weights=(2, 7, 1))
    app.pending = round(app.replicas * rng.choice((0, 0, 0, 0.5, 1)))
    return app


def cached_image(rng: Random, app: App) -> Object:
    """Return an app's image as a node's status lists it."""
    names = [f"{app.image.rpartition(':')[0]}@sha256:{digest(rng)}", app.image]
    return {"names": names, "sizeBytes": rng.randrange(20_000_000, 900_000_000)}


def controller(rng: Random, app: App) -> Object:
    """Return the ReplicaSet, StatefulSet or DaemonSet of an app."""
    revision = suffix(rng, 10)
    labels = {"app": app.name, "app.kubernetes.io/name": app.name, "app.kubernetes.io/part-of": app.namespace}
    selector = {"app": app.name}
    metadata: Object = {"generation": 1, "labels": labels, "name": app.name, "namespace": app.namespace}
    annotations = {"prometheus.io/port": "8080", "prometheus.io/scrape": "true"}
    template = {"metadata": {"annotations": annotations, "labels": labels}, "spec": _pod_spec(app)}
    spec: Object = {"selector": {"matchLabels": selector}, "template": template}
    status = {}
    if app.kind != "DaemonSet":
        spec["replicas"] = app.replicas
        status = {"observedGeneration": 1, "replicas": app.replicas}
    if app.kind == "ReplicaSet":
        labels["pod-template-hash"] = selector["pod-template-hash"] = revision
        metadata["name"] = f"{app.name}-{revision}"
        metadata["ownerReferences"] = owner("apps/v1", "Deployment", app.name, uid(rng))
    elif app.kind == "StatefulSet":
        claim = {**volumes.claim("data", STORAGE_CLASS, 100), "metadata": {"name": "data"}}
        spec.update(
            persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain", "whenScaled": "Retain"},
            podManagementPolicy="Parallel",
            revisionHistoryLimit=10,
            serviceName=app.name,
            updateStrategy={"rollingUpdate": {"partition": 0}, "type": "RollingUpdate"},
            volumeClaimTemplates=[claim],
        )
    return stamp(rng, manifest("apps/v1", app.kind, metadata, spec=spec, status=status))


def service(rng: Random, app: App, index: int) -> Object:
    """Return the Service of an app. `index` decides its address."""
    # There is room for 64,000 addresses; the Services after those are headless.
    headless = app.kind == "StatefulSet" or index >= 64_000
    ip = "None" if headless else f"10.96.{1 + index // 256}.{index % 256}"
    spec = {
        "clusterIP": ip,
        "clusterIPs": [ip],
        "internalTrafficPolicy": "Cluster",
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "ports": [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": "http"}],
        "selector": {"app": app.name},
        "sessionAffinity": "None",
        "type": "ClusterIP",
    }
    metadata = {"name": app.name, "namespace": app.namespace}
    return stamp(rng, manifest("v1", "Service", metadata, spec=spec, status={"loadBalancer": {}}))


def _pod_spec(app: App) -> Object:
    """Return the spec of an app's pod template, with the API server's defaults."""
    limits = {"memory": _memory(app.mebibytes)}
    if app.gpus:
        limits[GPU] = str(app.gpus)
    cpu = f"{app.millicores}m" if app.millicores % 1000 else str(app.millicores // 1000)
    container = {
        "env": [
            {
                "name": "POD_NAME",
                "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}},
            },
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "OTEL_SERVICE_NAME", "value": app.name},
            {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector.platform.svc:4317"},
            {"name": "GOMAXPROCS", "value": str(1 + app.millicores // 1000)},
        ],
        "image": app.image,
        "imagePullPolicy": "IfNotPresent",
        "name": "main",
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": {
            "failureThreshold": 3,
            "httpGet": {"path": "/healthz", "port": "http", "scheme": "HTTP"},
            "periodSeconds": 10,
            "successThreshold": 1,
            "timeoutSeconds": 1,
        },
        "resources": {"limits": limits, "requests": {"cpu": cpu, **limits}},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    return {
        "containers": [container],
        "dnsPolicy": "ClusterFirst",
        "priorityClassName": app.priority_class,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {"runAsNonRoot": True},
        "terminationGracePeriodSeconds": 30,
        **app.rules,
    }


def _memory(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"
