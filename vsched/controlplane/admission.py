"""The defaulting and admission that the API server applies. An object with a resourceVersion has had both."""

import operator

from vsched.objects.fields import FieldError, amounts
from vsched.objects.pod import PodSpec, Resources, Toleration
from vsched.objects.policies import LimitRange, PriorityClass, RuntimeClass
from vsched.objects.quantity import ResourceList, millis
from vsched.objects.requests import (
    CONTAINER,
    INIT,
    SIDECAR,
    Amounts,
    Demand,
    Demands,
    aggregate,
    is_pod_level,
)
from vsched.objects.rules import Rules, read_rules
from vsched.objects.storage import BETA_CLASS, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Store

# Two specs with equal such fields have equal demands, ports and images.
container_fields = operator.attrgetter(
    "containers", "init_containers", "resources", "overhead", "host_network", "runtime_class_name"
)
_demanding = operator.attrgetter("name", "resources", "restart_policy")

_SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}
_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    def __init__(self, store: Store) -> None:
        self._store = store
        defaults = [each for each in store[PriorityClass].values() if each.global_default]
        self._default_priority = min(defaults, key=lambda each: each.value, default=None)
        self._default_requests = _limit_range_defaults(store)
        self._default_storage_class = _default_storage_class(store)

    def rules(self, spec: PodSpec, needs_admission: bool) -> Rules:
        rules = read_rules(spec)
        if needs_admission:
            rules.tolerations += _default_tolerations(rules.tolerations)
            self._resolve_runtime_class(spec, rules)
            self._resolve_priority(spec, rules)
        return rules

    def sole_requests(self, spec: PodSpec, namespace: str, needs_admission: bool) -> ResourceList | None:
        """The requests of a pod's only container, if nothing else adds to them or stands in for them."""
        if spec.init_containers or spec.resources or spec.overhead or spec.runtime_class_name:
            return None
        if not spec.containers or len(spec.containers) > 1 or namespace in self._default_requests:
            return None
        own = spec.containers[0].resources
        if own is None or own.requests is None:
            return None
        if needs_admission and own.limits and not _within(own.requests, own.limits):
            return None
        return own.requests

    def demands(self, spec: PodSpec, namespace: str, needs_admission: bool) -> Demands:
        if not spec.containers:
            raise FieldError("spec.containers", "a pod needs at least one container")
        containers = _demands(spec, needs_admission)
        pod_level = _pod_level(spec, spec.resources, containers, needs_admission) if spec.resources else {}
        overhead = amounts(spec.overhead, "spec.overhead") if spec.overhead else {}
        if needs_admission and (defaults := self._default_requests.get(namespace)):
            containers = [Demand(each.role, each.name, defaults | each.requests) for each in containers]
        if needs_admission and spec.runtime_class_name and not overhead:
            overhead = self._overhead(spec.runtime_class_name)
        return Demands(containers, pod_level, overhead)

    def storage_class_name(self, claim: PersistentVolumeClaim) -> str:
        for name in (claim.metadata.annotation(BETA_CLASS), claim.spec.storage_class_name):
            if name is not None:
                return name
        return "" if claim.metadata.resource_version else self._default_storage_class

    def _resolve_priority(self, spec: PodSpec, rules: Rules) -> None:
        name, found = spec.priority_class_name, self._default_priority
        if name:
            found = self._store.get(PriorityClass, name) or _SYSTEM_CLASSES.get(name)
        if found is None:
            if name and spec.priority is None:
                rules.rejection = f"no PriorityClass with name {name} was found"
            return
        if spec.priority is None:
            rules.priority = found.value
        rules.may_preempt = (spec.preemption_policy or found.preemption_policy) != "Never"

    def _resolve_runtime_class(self, spec: PodSpec, rules: Rules) -> None:
        found = self._store.get(RuntimeClass, spec.runtime_class_name)
        if found is None and spec.runtime_class_name and not spec.overhead:
            rules.rejection = f'pod rejected: RuntimeClass "{spec.runtime_class_name}" not found'
        if found is None or found.scheduling is None:
            return
        rules.tolerations += found.scheduling.tolerations or ()
        for key, value in (found.scheduling.node_selector or {}).items():
            if rules.node_selector.setdefault(key, value) != value:
                rules.rejection = (
                    f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                    f"pod.spec.nodeSelector[{key}] = {rules.node_selector[key]}"
                )

    def _overhead(self, name: str) -> Amounts:
        found = self._store.get(RuntimeClass, name)
        try:
            return amounts(found.overhead.pod_fixed, "overhead.podFixed") if found and found.overhead else {}
        except FieldError as error:
            raise self._store.invalid(RuntimeClass, ("", name), error) from None


def demand_fields(spec: PodSpec) -> object:
    """Two specs with equal such fields have equal demands."""
    containers = [list(map(_demanding, each or ())) for each in (spec.init_containers, spec.containers)]
    return containers, spec.resources, spec.overhead, spec.runtime_class_name


def host_ports(spec: PodSpec, needs_admission: bool) -> list[tuple[str, int, str]]:
    """The (protocol, port, IP) of each host port that the pod holds while it runs."""
    running = spec.containers or ()
    if spec.init_containers:
        running += tuple(each for each in spec.init_containers if each.restart_policy == "Always")
    found: list[tuple[str, int, str]] = []
    for container in running:
        for port in container.ports or ():
            if number := port.host_port or (
                port.container_port if needs_admission and spec.host_network else None
            ):
                found.append((port.protocol or "TCP", number, port.host_ip or "0.0.0.0"))
    return found


def _default_tolerations(own: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    covered = {each.key or "" for each in own if each.effect in (None, "", "NoExecute")}
    missing = [key for key in _TOLERATED_FOR_A_WHILE if key not in covered and "" not in covered]
    return tuple(Toleration(key, "Exists", None, "NoExecute", 300) for key in missing)


def _demands(spec: PodSpec, with_limits: bool, with_requests: bool = True) -> list[Demand]:
    """With both, a limit stands in for a missing request."""
    found: list[Demand] = []
    inits = spec.init_containers or ()
    for container in inits + (spec.containers or ()):
        requests, resources, index = {}, container.resources, len(found) - len(inits)
        try:
            if resources and with_requests:
                requests = amounts(resources.requests, "requests")
            if resources and with_limits and resources.limits:
                limits = amounts(resources.limits, "limits")
                _check_limits(requests, limits, "requests")
                requests = limits | requests
        except FieldError as error:
            path = f"containers[{index}]" if index >= 0 else f"initContainers[{len(found)}]"
            raise FieldError("", f"spec.{path}.resources.{error}") from None
        role = CONTAINER if index >= 0 else SIDECAR if container.restart_policy == "Always" else INIT
        found.append(Demand(role, container.name, requests))
    return found


def _check_limits(requests: Amounts, limits: Amounts, path: str) -> None:
    for name, limit in limits.items():
        if requests.get(name, 0) > limit:
            raise FieldError(f"{path}.{name}", "more than its limit")


def _within(requests: ResourceList, limits: ResourceList) -> bool:
    """Whether the limits are valid and stand in for no request, so that they change nothing."""
    try:
        for name, limit in limits.items():
            if millis(requests[name]) > millis(limit):
                return False
    except (KeyError, ValueError):
        return False
    return True


def _pod_level(
    spec: PodSpec, resources: Resources, containers: list[Demand], needs_admission: bool
) -> Amounts:
    requests = amounts(resources.requests, "spec.resources.requests")
    limits = amounts(resources.limits, "spec.resources.limits")
    if needs_admission and (requests or limits):
        _check_limits(requests, limits, "spec.resources.requests")
        summed = aggregate(_demands(spec, True, False))
        limits = {name: summed[name] for name in summed if name.startswith("hugepages-")} | limits
    if needs_admission and limits:
        summed = aggregate(containers)
        requests = limits | {name: summed[name] for name in ("cpu", "memory") if name in summed} | requests
    return {name: amount for name, amount in requests.items() if is_pod_level(name)}


def _limit_range_defaults(store: Store) -> dict[str, Amounts]:
    """By namespace, the requests of a container that names none."""
    defaults: dict[str, Amounts] = {}
    for key, limit_range in sorted(store[LimitRange].items()):
        found: Amounts = {}
        for index, item in enumerate(limit_range.spec.limits or ()):
            if item.type != "Container":
                continue
            # Each of these falls back on those before it.
            fields = {"min": item.min, "max": item.max, "default": item.default}
            for name, resources in (fields | {"defaultRequest": item.default_request}).items():
                try:
                    found |= amounts(resources, f"spec.limits[{index}].{name}")
                except FieldError as error:
                    raise store.invalid(LimitRange, key, error) from None
        defaults[key[0]] = found | defaults.get(key[0], {})
    return defaults


def _default_storage_class(store: Store) -> str:
    """Of several, the newest, and then the first by name."""
    marked = [
        (-created.timestamp() if (created := each.metadata.creation_timestamp) else -float("inf"), name)
        for (_, name), each in store[StorageClass].items()
        if any(each.metadata.annotation(key) == "true" for key in _DEFAULT_CLASS)
    ]
    return min(marked)[1] if marked else ""
