"""Reads pods and claims as they would be after the API server's defaulting and admission.

An object with a resourceVersion has been through both. For any other, `needs_admission` is true.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from vsched.controlplane.claim_admission import ClaimAdmission
from vsched.controlplane.limit_range import LimitRanges
from vsched.controlplane.optional_plugins import OptionalPlugins
from vsched.controlplane.quota import Charge, QuotaPod, Quotas, object_count
from vsched.objects.fields import FieldError, amounts
from vsched.objects.pod import Pod, PodSpec, Resources, Toleration
from vsched.objects.policies import PriorityClass, RuntimeClass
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
from vsched.objects.storage import BETA_CLASS, SELECTED_NODE, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Key, Store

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


class Review(NamedTuple):
    """What admission makes of a new pod or claim, before a quota is asked for room."""

    spec: PodSpec | None = None  # a pod's, if an optional plugin has changed it
    rejection: str | None = None
    charge: Charge = ()  # what it would use of the quotas


class Admission:
    """Applies a store's classes, LimitRanges and quotas. Raises ObjectError if one of them is invalid.

    `rules` and `demands` each read one part of a pod, so packing caches them apart. `review` does the rest.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.read_policies()

    def read_policies(self) -> None:
        """Read the store's classes, LimitRanges and quotas as they are now. Nothing counts as used yet."""
        store = self._store
        defaults = [each for each in store[PriorityClass].values() if each.global_default]
        self._default_priority = min(defaults, key=lambda each: each.value, default=None)
        self._limit_ranges = LimitRanges(store)
        self._default_requests = self._limit_ranges.default_requests
        self.quotas = Quotas(store)
        self.resource_claims = ClaimAdmission(store)
        self.optional = OptionalPlugins(store)
        self._claim_refusals: dict[Key, str | None] = {}  # for each claim that `admit_claim` has seen
        self._default_storage_class = _default_storage_class(store)

    def rules(self, spec: PodSpec, needs_admission: bool) -> Rules:
        """Read a pod's scheduling rules. If it needs admission, apply the API server's defaults."""
        rules = read_rules(spec)
        if needs_admission:
            rules.tolerations += _default_tolerations(rules.tolerations)
            self._resolve_runtime_class(spec, rules)
            self._resolve_priority(spec, rules)
        return rules

    def sole_requests(
        self, specs: list[PodSpec], namespaces: Sequence[str], needs_admission: list[bool]
    ) -> list[ResourceList | None]:
        """Return the requests of each pod's only container, or None if anything else bears on its demands.

        This is a shortcut past `demands` for the most common kind of pod.
        """
        defaulted = self._default_requests
        containers = [
            None
            if spec.init_containers
            or spec.resources
            or spec.overhead
            or spec.runtime_class_name
            or namespace in defaulted
            else spec.containers
            for spec, namespace in zip(specs, namespaces, strict=True)
        ]
        resources = [each[0].resources if each and len(each) == 1 else None for each in containers]
        return [
            None
            if each is None
            or (needs and each.limits and not _limits_change_nothing(each.requests or {}, each.limits))
            else each.requests
            for each, needs in zip(resources, needs_admission, strict=True)
        ]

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

    @property
    def governed_namespaces(self) -> set[str]:
        """The namespaces in which `review` can change or refuse any pod."""
        return {*self._limit_ranges.ranges, *self.quotas.by_namespace, *self.optional.node_selectors}

    def review(self, namespace: str, pod: Pod) -> Review:
        """Admit a new pod as far as can be done without counting it. Raises FieldError."""
        spec, rejection = self.optional.admit(namespace, pod.spec)
        changed = None if spec is pod.spec else spec
        if rejection or not (namespace in self._limit_ranges.ranges or namespace in self.quotas.by_namespace):
            return Review(changed, rejection)
        admitted = self._as_quotas_see(namespace, spec, needs_admission=True)
        rejection = self._limit_ranges.refuse_pod(namespace, admitted.requests, admitted.limits)
        rejection = rejection or self.quotas.unspecified(namespace, admitted)
        return Review(changed, rejection, self.quotas.charge_for_pod(namespace, admitted))

    def charge(self, namespace: str, pod: Pod) -> Charge:
        """Return what a pod that exists uses of the quotas. One stuck terminating is only an object."""
        if namespace not in self.quotas.by_namespace:
            return ()
        admitted = self._as_quotas_see(namespace, pod.spec, not pod.metadata.resource_version)
        charge = self.quotas.charge_for_pod(namespace, admitted)
        return object_count(charge) if pod.is_stuck_terminating else charge

    def refuse_template(self, spec: PodSpec) -> str | None:
        """Return the refusal of a template's pods if it sets a field that admission would set otherwise.

        A pod that was written down with such a field keeps it, since it may come from a cleaned dump.
        """
        if spec.priority is not None or spec.preemption_policy:
            found = self._priority_class(spec)
            if found is None and spec.priority_class_name:
                return _no_priority_class(spec.priority_class_name)
            found = found or PriorityClass()
            fields = (
                ("integer value of priority", spec.priority, found.value),
                (
                    "string value of PreemptionPolicy",
                    spec.preemption_policy,
                    found.preemption_policy or "PreemptLowerPriority",
                ),
            )
            for field, own, computed in fields:
                if own is not None and own != computed:
                    return (
                        f"the {field} ({own}) must not be provided in pod spec; priority admission "
                        f"controller computed {computed} from the given PriorityClass name"
                    )
        if spec.overhead:
            if spec.runtime_class_name and not self._store.get(RuntimeClass, spec.runtime_class_name):
                return _no_runtime_class(spec.runtime_class_name)
            defined = self._overhead(spec.runtime_class_name or "")
            if not defined:
                return "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
            if defined != amounts(spec.overhead, "spec.overhead"):
                return "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
        return None

    def limits_claims(self, namespace: str) -> bool:
        """Tell whether a quota or a LimitRange of a namespace could refuse a claim."""
        hard = (name for quota in self.quotas.by_namespace.get(namespace, ()) for name in quota.hard)
        items = (item for items in self._limit_ranges.ranges.get(namespace, ()) for item in items)
        return any(name.endswith(("persistentvolumeclaims", "requests.storage")) for name in hard) or any(
            item.type == "PersistentVolumeClaim" for item in items
        )

    def review_claim(self, key: Key, claim: PersistentVolumeClaim) -> Review:
        """Admit a claim as far as can be done without counting it."""
        resources = claim.spec.resources
        try:
            requests = amounts(resources.requests if resources else None, "spec.resources.requests")
        except FieldError as error:
            raise self._store.invalid(PersistentVolumeClaim, key, error) from None
        classes = self.storage_class_name(claim), claim.spec.volume_attributes_class_name
        charge = self.quotas.charge_for_claim(key[0], requests.get("storage", 0), *classes)
        return Review(None, self._limit_ranges.refuse_claim(key[0], requests), charge)

    def admit_claim(self, key: Key) -> str | None:
        """Count a claim against the quotas if it is new, once, or return why it is refused."""
        claim = self._store[PersistentVolumeClaim][key]
        if claim_exists(claim):
            return None
        if key not in self._claim_refusals:
            review = self.review_claim(key, claim)
            self._claim_refusals[key] = review.rejection or self.quotas.admit(review.charge)[1]
        return self._claim_refusals[key]

    def storage_class_name(self, claim: PersistentVolumeClaim) -> str:
        """Return a claim's StorageClass, or "" for none. Only a claim not yet admitted gets the default."""
        for name in (claim.metadata.annotation(BETA_CLASS), claim.spec.storage_class_name):
            if name is not None:
                return name
        return "" if claim.metadata.resource_version else self._default_storage_class

    def _as_quotas_see(self, namespace: str, spec: PodSpec, needs_admission: bool) -> QuotaPod:
        """Return a pod's requests, limits and class, with the defaults if it needs admission."""
        containers = _container_demands(spec, with_limits=True, with_requests=False)
        if needs_admission and (defaults := self._limit_ranges.default_limits.get(namespace)):
            containers = [Demand(each.role, each.name, defaults | each.requests) for each in containers]
        pod_level = amounts(spec.resources.limits if spec.resources else None, "spec.resources.limits")
        class_name = spec.priority_class_name
        if needs_admission and not class_name and self._default_priority:
            class_name = self._default_priority.metadata.name
        return QuotaPod(
            self.demands(spec, namespace, needs_admission),
            Demands(containers, pod_level, {}),
            read_rules(spec),
            class_name,
            spec.active_deadline_seconds is not None,
        )

    def _priority_class(self, spec: PodSpec) -> PriorityClass | None:
        """Return the PriorityClass that a pod names or, if it names none, the default one."""
        if name := spec.priority_class_name:
            return self._store.get(PriorityClass, name) or _SYSTEM_CLASSES.get(name)
        return self._default_priority

    def _resolve_priority(self, spec: PodSpec, rules: Rules) -> None:
        """Set the priority and the preemption policy from the pod's PriorityClass, or the default one."""
        found = self._priority_class(spec)
        if found is None:
            if spec.priority_class_name and spec.priority is None:
                rules.rejection = _no_priority_class(spec.priority_class_name)
            return
        if spec.priority is None:
            rules.priority = found.value
        rules.may_preempt = (spec.preemption_policy or found.preemption_policy) != "Never"

    def _resolve_runtime_class(self, spec: PodSpec, rules: Rules) -> None:
        """Add the tolerations and the node selector of the pod's RuntimeClass, or reject the pod."""
        found = self._store.get(RuntimeClass, spec.runtime_class_name)
        if found is None and spec.runtime_class_name and not spec.overhead:
            rules.rejection = _no_runtime_class(spec.runtime_class_name)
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


def claim_exists(claim: PersistentVolumeClaim) -> bool:
    """Tell whether an API server has stored a claim, or it was written down with its volume or its node."""
    meta = claim.metadata
    return bool(meta.resource_version or claim.spec.volume_name or meta.annotation(SELECTED_NODE))


def demand_fields(spec: PodSpec) -> object:
    """Return the fields of a spec that its demands depend on, for use as a cache key."""
    init_containers = list(map(_container_demand_fields, spec.init_containers or ()))
    containers = list(map(_container_demand_fields, spec.containers or ()))
    return init_containers, containers, spec.resources, spec.overhead, spec.runtime_class_name


def host_ports(
    spec: PodSpec, needs_admission: bool, with_sidecars: bool = True
) -> list[tuple[str, int, str]]:
    """Return the (protocol, port, IP) of each host port that the pod holds while it runs."""
    running = spec.containers or ()
    if spec.init_containers and with_sidecars:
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


def _no_priority_class(name: str) -> str:
    return f"no PriorityClass with name {name} was found"


def _no_runtime_class(name: str) -> str:
    return f'pod rejected: RuntimeClass "{name}" not found'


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
