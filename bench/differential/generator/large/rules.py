"""The rules that apps have. A cluster has a few of them, each in its own share of the apps."""

from collections.abc import Callable

from bench.differential.generator.dice import Dice
from bench.differential.generator.large.apps import App
from bench.differential.generator.large.fleet import Fleet
from vsched.benchmark.client import Object
from vsched.synthetic import parts
from vsched.synthetic.parts import GPU, HOSTNAME, RACK, ZONE

_SIDECAR_IMAGES = [f"example.com/sidecar-{index}:1" for index in range(10)]
_EVERY_NAMESPACE: Object = {"namespaceSelector": {}}


class Rules:
    """Gives apps their rules. The Services and budgets that go with those collect in `objects`.

    The method of a rule returns False for an app that the rule does not suit.
    """

    def __init__(self, dice: Dice, fleet: Fleet, apps: list[App], total_pods: int) -> None:
        self._dice = dice
        self._fleet = fleet
        self._apps = apps
        self._total_pods = total_pods
        self._tenants = round(dice.log_uniform(3, 200))
        self._exclusive_pods = 0.0
        self.objects: list[Object] = []
        self.shares: dict[str, float] = {}  # by rule: the share of the pods that have it

    def apply(self) -> None:
        """Choose the cluster's rules, and give them to its apps."""
        dice = self._dice
        for app in self._apps:
            self._place_in_pool(app)
        # Each rule's name, its method, whether the cluster has it, and the largest share of apps for it.
        table: list[tuple[str, Callable[[App], bool], bool, float]] = [
            ("services", self._service, dice.chance(0.7), 1),
            ("soft spread", self._soft_spread, dice.has("spread", 0.8), 1),
            ("hard spread", self._hard_spread, dice.has("spread", 0.8), 1),
            ("soft anti-affinity", self._soft_anti_affinity, dice.has("pod_affinity", 0.8), 1),
            ("anti-affinity", self._anti_affinity, dice.has("pod_affinity", 0.8), 1),
            ("soft affinity", self._soft_affinity, dice.has("pod_affinity", 0.5), 0.8),
            ("affinity", self._affinity, dice.has("pod_affinity", 0.3), 0.3),
            ("tenants", self._tenant, dice.has("pod_affinity", 0.25), 1),
            ("exclusive", self._exclusive, dice.has("pod_affinity", 0.25), 0.5),
            ("node affinity", self._node_affinity, dice.has("node_affinity"), 1),
            ("host ports", self._host_port, dice.has("ports"), 0.15),
            ("sidecars", self._sidecars, dice.has("images"), 1),
            ("GPUs", self._gpus, dice.has("resources"), 1),
            ("ephemeral storage", self._ephemeral_storage, dice.has("resources", 0.5), 1),
            ("own requests", self._own_requests, dice.chance(0.2), 1),
            ("volumes", self._volume, dice.has("volumes"), 0.4),
            ("budgets", self._budget, dice.has("budgets"), 1),
            ("gangs", self._gang, dice.chance(0.2), 0.6),
        ]
        for name, rule, is_used, most in table:
            if is_used:
                share = most * dice.choice((0.15, 0.4, 0.7, 1))
                self.shares[name] = sum(app.share for app in self._apps if dice.chance(share) and rule(app))

    def _place_in_pool(self, app: App) -> None:
        """Let an app into its pool. Some apps of open pools may also use the others."""
        if app.pool.taints:
            app.fields["tolerations"] = list(app.pool.taints)
        if app.pool.dedicated or (len(self._fleet.pools) > 1 and self._dice.chance(0.3)):
            app.fields["nodeSelector"] = {"pool": app.pool.name}

    def _replicas(self, app: App) -> float:
        return app.share * self._total_pods

    def _has_a_node_for_each_pod(self, app: App) -> bool:
        return self._replicas(app) < len(app.pool.hosts) / 2

    def _add_affinity(self, app: App, *affinities: Object) -> bool:
        app.fields["affinity"] = parts.combined(app.fields.get("affinity", {}), *affinities)
        return True

    def _add_spread(self, app: App, keys: list[str], *, hard: bool) -> bool:
        """Spread an app, perhaps each revision by itself. Nodes that it does not tolerate do not count."""
        dice = self._dice
        fields: Object = {"maxSkew": dice.choice((1, 1, 2, 5)), "nodeTaintsPolicy": "Honor"}
        if dice.chance(0.3):
            fields["matchLabelKeys"] = ["pod-template-hash"]
        constraints = [parts.spread(app.name, key, hard=hard, **fields) for key in keys]
        app.fields.setdefault("topologySpreadConstraints", []).extend(constraints)
        return True

    def _service(self, app: App) -> bool:
        self.objects.append(parts.service(app.name, app.namespace))
        return True

    def _soft_spread(self, app: App) -> bool:
        return self._add_spread(app, self._dice.some((ZONE, RACK, HOSTNAME), 1, 3), hard=False)

    def _hard_spread(self, app: App) -> bool:
        """Spread over zones. Only with nodes to spare can an app insist on racks or nodes too."""
        finer = self._dice.some((RACK, HOSTNAME), 0, 1) if self._has_a_node_for_each_pod(app) else []
        return self._add_spread(app, [ZONE, *finer], hard=True)

    def _soft_anti_affinity(self, app: App) -> bool:
        keys = [HOSTNAME, *self._dice.some((ZONE, RACK), 0, 1)]
        return self._add_affinity(app, *(parts.apart(app.name, key, self._weight()) for key in keys))

    def _anti_affinity(self, app: App) -> bool:
        app.one_per_node = self._has_a_node_for_each_pod(app)
        return app.one_per_node and self._add_affinity(app, parts.apart(app.name, HOSTNAME))

    def _soft_affinity(self, app: App) -> bool:
        """Prefer to be near a few apps that this one calls."""
        for callee in self._dice.some(self._apps, 1, 3):
            key = self._dice.choice((ZONE, RACK, HOSTNAME))
            self._add_affinity(
                app, parts.together(callee.name, key, self._weight(), namespaces=[callee.namespace])
            )
        return True

    def _affinity(self, app: App) -> bool:
        """Keep a small app within the zones that it is in."""
        if "topologySpreadConstraints" in app.fields or self._replicas(app) > len(app.pool.hosts) / 10:
            return False
        return self._add_affinity(app, parts.together(app.name, ZONE))

    def _tenant(self, app: App) -> bool:
        """Share no node with another tenant. A pool has no more tenants than tens of nodes."""
        tenants = max(1, min(self._tenants, len(app.pool.hosts) // 10))
        tenant = app.labels["tenant"] = f"tenant-{self._dice.randrange(tenants)}"
        return self._add_affinity(
            app, parts.apart_from_others("tenant", tenant, HOSTNAME, **_EVERY_NAMESPACE)
        )

    def _exclusive(self, app: App) -> bool:
        """Make an app a new job that shares no node with another, while there are nodes for such jobs."""
        if self._exclusive_pods + self._replicas(app) > 2 * len(self._fleet.hosts):
            return False
        self._exclusive_pods += self._replicas(app)
        app.is_new = True
        app.labels["job"] = app.name
        others = parts.apart_from_others("job", app.name, HOSTNAME, **_EVERY_NAMESPACE)
        return self._add_affinity(app, others, parts.together(app.name, HOSTNAME, 100))

    def _node_affinity(self, app: App) -> bool:
        """Rank some pools or zones, and perhaps refuse the oldest nodes."""
        dice = self._dice
        key, values = "pool", [pool.name for pool in dice.some(self._fleet.pools, 1, 4)]
        if dice.chance(0.3):
            key, values = ZONE, [f"zone-{dice.randrange(self._fleet.zones)}"]
        affinity = parts.preferred_nodes(key, {value: self._weight() for value in values})
        if dice.chance(0.3):
            affinity["nodeAffinity"] |= parts.node_affinity("generation", "Gt", "4")["nodeAffinity"]
        app.fields["affinity"] = app.fields.get("affinity", {}) | affinity
        return True

    def _host_port(self, app: App) -> bool:
        if not self._has_a_node_for_each_pod(app):
            return False
        app.one_per_node = True
        app.host_port = 10_000 + self._apps.index(app)
        return True

    def _sidecars(self, app: App) -> bool:
        app.sidecars = self._dice.some(_SIDECAR_IMAGES, 1, 5)
        return True

    def _gpus(self, app: App) -> bool:
        if app.pool.has_gpus:
            app.devices[GPU] = str(self._dice.weighted({1: 8, 2: 2, 4: 1, 8: 0.5}))
        return app.pool.has_gpus

    def _ephemeral_storage(self, app: App) -> bool:
        app.devices["ephemeral-storage"] = f"{self._dice.choice((1, 2, 5, 10))}Gi"
        return True

    def _own_requests(self, app: App) -> bool:
        app.varies = True
        return True

    def _volume(self, app: App) -> bool:
        app.volume = self._dice.weighted({"bound": 4, "provisioned": 4, "local": 1.5})
        return True

    def _budget(self, app: App) -> bool:
        allowed = self._dice.choice((0, 1, 1, 2, 1 + int(self._replicas(app) / 10)))
        self.objects.append(parts.budget(app.name, allowed, app.namespace))
        return True

    def _gang(self, app: App) -> bool:
        app.gang_size = self._dice.choice((4, 8, 16, 64, 256))
        return True

    def _weight(self) -> int:
        return self._dice.choice((100, 100, 50, self._dice.randint(1, 100)))
