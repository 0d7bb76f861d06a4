"""Reads pods and claims as they would be after the API server's defaulting and admission.

An object with a resourceVersion has been through both. For any other, `needs_admission` is true.
"""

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

# Gets the fields of a spec that its demands, host ports and images depend on, for use as a cache key.
container_fields = operator.attrgetter(
    "containers", "init_containers", "resources", "overhead", "host_network", "runtime_class_name"
)
_container_demand_fields = operator.attrgetter("name", "resources", "restart_policy")

_SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}
# The DefaultTolerationSeconds admission plugin lets a pod tolerate these taints for five minutes.
_TOLERATED_BY_DEFAULT = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    """Applies a store's PriorityClasses, RuntimeClasses, LimitRanges and default StorageClass."""

    def __init__(self, store: Store) -> None:
        self._store = store
        defaults = [each for each in store[PriorityClass].values() if each.global_default]
        self._default_priority = min(defaults, key=lambda each: each.value, default=None)
        self._default_requests = _limit_range_defaults(store)
        self._default_storage_class = _default_storage_class(store)

    def rules(self, spec: PodSpec, needs_admission: bool) -> Rules:
        """Read a pod's scheduling rules. If it needs admission, apply the API server's defaults."""
        rules = read_rules(spec)
        if needs_admission:
            rules.tolerations += _default_tolerations(rules.tolerations)
            self._resolve_runtime_class(spec, rules)
            self._resolve_priority(spec, rules)
        return rules

    def sole_requests(self, spec: PodSpec, namespace: str, needs_admission: bool) -> ResourceList | None:
        """Return the requests of a pod's only container, or None if anything else bears on its demands.

        This is a shortcut past `demands` for the most common kind of pod.
        """
        if spec.init_containers or spec.resources or spec.overhead or spec.runtime_class_name:
            return None
        if not spec.containers or len(spec.containers) > 1 or namespace in self._default_requests:
            return None
        resources = spec.containers[0].resources
        if resources is None or resources.requests is None:
            return None
        if (
            needs_admission
            and resources.limits
            and not _limits_change_nothing(resources.requests, resources.limits)
        ):
            return None
        return resources.requests

    def demands(self, spec: PodSpec, namespace: str, needs_admission: bool) -> Demands:
        """Read what a pod requests: for each container, for the pod as a whole, and as overhead."""
        if not spec.containers:
            raise FieldError("spec.containers", "a pod needs at least one container")
        containers = _container_demands(spec, with_limits=needs_admission)
        pod_level = {}
        if spec.resources:
            pod_level = _pod_level_requests(spec, spec.resources, containers, needs_admission)
        overhead = amounts(spec.overhead, "spec.overhead") if spec.overhead else {}
        if needs_admission and (defaults := self._default_requests.get(namespace)):
            containers = [Demand(each.role, each.name, defaults | each.requests) for each in containers]
        if needs_admission and spec.runtime_class_name and not overhead:
            overhead = self._overhead(spec.runtime_class_name)
        return Demands(containers, pod_level, overhead)

    def storage_class_name(self, claim: PersistentVolumeClaim) -> str:
        """Return a claim's StorageClass, or "" for none. Only a claim not yet admitted gets the default."""
        for name in (claim.metadata.annotation(BETA_CLASS), claim.spec.storage_class_name):
            if name is not None:
                return name
        return "" if claim.metadata.resource_version else self._default_storage_class

    def _resolve_priority(self, spec: PodSpec, rules: Rules) -> None:
        """Set the priority and the preemption policy from the pod's PriorityClass, or the default one."""
        name = spec.priority_class_name
        found = self._default_priority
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
        """Add the tolerations and the node selector of the pod's RuntimeClass, or reject the pod."""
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
        """Return the overhead that a RuntimeClass adds to each of its pods."""
        found = self._store.get(RuntimeClass, name)
        if not found or not found.overhead:
            return {}
        try:
            return amounts(found.overhead.pod_fixed, "overhead.podFixed")
        except FieldError as error:
            raise self._store.invalid(RuntimeClass, ("", name), error) from None


def demand_fields(spec: PodSpec) -> object:
    """Return the fields of a spec that its demands depend on, for use as a cache key."""
    init_containers = list(map(_container_demand_fields, spec.init_containers or ()))
    containers = list(map(_container_demand_fields, spec.containers or ()))
    return init_containers, containers, spec.resources, spec.overhead, spec.runtime_class_name


def host_ports(spec: PodSpec, needs_admission: bool) -> list[tuple[str, int, str]]:
    """Return the (protocol, port, IP) of each host port that the pod holds while it runs."""
    running = spec.containers or ()
    if spec.init_containers:
        running += tuple(each for each in spec.init_containers if each.restart_policy == "Always")
    found: list[tuple[str, int, str]] = []
    for container in running:
        for port in container.ports or ():
            number = port.host_port
            if not number and needs_admission and spec.host_network:
                number = port.container_port
            if number:
                found.append((port.protocol or "TCP", number, port.host_ip or "0.0.0.0"))
    return found


def _default_tolerations(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """Return the default tolerations for the taints that a pod's own do not cover."""
    covered = {each.key or "" for each in tolerations if each.effect in (None, "", "NoExecute")}
    missing = [key for key in _TOLERATED_BY_DEFAULT if key not in covered and "" not in covered]
    return tuple(Toleration(key, "Exists", None, "NoExecute", 300) for key in missing)


def _container_demands(spec: PodSpec, with_limits: bool, with_requests: bool = True) -> list[Demand]:
    """Read each container's requests, its limits, or both, in which case a limit fills a missing request."""
    demands: list[Demand] = []
    init_containers = spec.init_containers or ()
    for position, container in enumerate(init_containers + (spec.containers or ())):
        is_init = position < len(init_containers)
        resources = container.resources
        requests = {}
        try:
            if resources and with_requests:
                requests = amounts(resources.requests, "requests")
            if resources and with_limits and resources.limits:
                limits = amounts(resources.limits, "limits")
                _check_limits(requests, limits, "requests")
                requests = limits | requests
        except FieldError as error:
            path = (
                f"initContainers[{position}]" if is_init else f"containers[{position - len(init_containers)}]"
            )
            raise FieldError("", f"spec.{path}.resources.{error}") from None
        role = CONTAINER
        if is_init:
            role = SIDECAR if container.restart_policy == "Always" else INIT
        demands.append(Demand(role, container.name, requests))
    return demands


def _check_limits(requests: Amounts, limits: Amounts, path: str) -> None:
    for name, limit in limits.items():
        if requests.get(name, 0) > limit:
            raise FieldError(f"{path}.{name}", "more than its limit")


def _limits_change_nothing(requests: ResourceList, limits: ResourceList) -> bool:
    """Tell whether each limit is valid and has a request that is within it."""
    try:
        for name, limit in limits.items():
            if millis(requests[name]) > millis(limit):
                return False
    except (KeyError, ValueError):
        return False
    return True


def _pod_level_requests(
    spec: PodSpec, resources: Resources, containers: list[Demand], needs_admission: bool
) -> Amounts:
    """Read the requests in `spec.resources`.

    If the pod has limits there, defaulting fills a missing request: for CPU and memory with the containers'
    sum if they ask for any, and otherwise with the limit. A missing limit on huge pages is the containers'.
    """
    requests = amounts(resources.requests, "spec.resources.requests")
    limits = amounts(resources.limits, "spec.resources.limits")
    if needs_admission and (requests or limits):
        _check_limits(requests, limits, "spec.resources.requests")
        summed = aggregate(_container_demands(spec, with_limits=True, with_requests=False))
        limits = {name: summed[name] for name in summed if name.startswith("hugepages-")} | limits
    if needs_admission and limits:
        summed = aggregate(containers)
        requests = limits | {name: summed[name] for name in ("cpu", "memory") if name in summed} | requests
    return {name: amount for name, amount in requests.items() if is_pod_level(name)}


def _limit_range_defaults(store: Store) -> dict[str, Amounts]:
    """Return, by namespace, the requests that LimitRanges give a container that names none."""
    defaults: dict[str, Amounts] = {}
    for key, limit_range in sorted(store[LimitRange].items()):
        requests: Amounts = {}
        for index, item in enumerate(limit_range.spec.limits or ()):
            if item.type != "Container":
                continue
            # Each of these falls back on those before it.
            fields = {
                "min": item.min,
                "max": item.max,
                "default": item.default,
                "defaultRequest": item.default_request,
            }
            for name, resources in fields.items():
                try:
                    requests |= amounts(resources, f"spec.limits[{index}].{name}")
                except FieldError as error:
                    raise store.invalid(LimitRange, key, error) from None
        # Where two LimitRanges of a namespace disagree, the first by name wins.
        defaults[key[0]] = requests | defaults.get(key[0], {})
    return defaults


def _default_storage_class(store: Store) -> str:
    """Return the default StorageClass's name, or "". Of several, the newest wins, then the first name."""
    candidates = []
    for (_, name), storage_class in store[StorageClass].items():
        if any(storage_class.metadata.annotation(key) == "true" for key in _DEFAULT_CLASS_ANNOTATIONS):
            created = storage_class.metadata.creation_timestamp
            # A class that has yet to be created is newer than any other.
            seconds = created.timestamp() if created else float("inf")
            candidates.append((-seconds, name))
    return min(candidates)[1] if candidates else ""
