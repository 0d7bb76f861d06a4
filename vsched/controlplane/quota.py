"""The ResourceQuota admission plugin: what pods and claims use of a quota, and when it is full."""

import copy
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from typing import NamedTuple

from vsched.objects.fields import FieldError, amounts
from vsched.objects.findings import warn
from vsched.objects.kinds import KINDS
from vsched.objects.owners import WORKLOADS
from vsched.objects.policies import QuotaSpec, ResourceQuota, ScopeRequirement
from vsched.objects.quantity import format_quantity
from vsched.objects.requests import Amounts, Demands, aggregate, is_extended, totals
from vsched.objects.rules import Rules
from vsched.objects.store import Key, Store, describe

POD_COUNT = "count/pods"  # unlike `pods`, this counts a pod until it is gone from the API server

_EXCEEDED = "exceeded quota"
_RESOURCE_CLAIM_COUNT = "count/resourceclaims.resource.k8s.io"
_DEVICES_OF_CLASS = ".deviceclass.resource.k8s.io/devices"  # after the name of a class
_ONE = 1000  # a count of one, in thousandths
_COMPUTE = "cpu", "memory", "ephemeral-storage"
# A quota with one of these names makes every container state the request or the limit that it counts.
_MUST_SPECIFY = frozenset(
    f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory")
)

# What one pod or claim adds to each quota that covers it, in the order of the quotas' names.
Charge = tuple[tuple[Key, Amounts], ...]


class QuotaPod(NamedTuple):
    """What quotas read of a pod, once it has its defaults."""

    requests: Demands
    limits: Demands
    rules: Rules
    priority_class: str | None
    has_deadline: bool  # activeDeadlineSeconds is set


class _Quota(NamedTuple):
    key: Key
    hard: Amounts
    scopes: tuple[ScopeRequirement, ...]  # an object is covered if it meets them all


class Quotas:
    """A store's ResourceQuotas, and how much of each is used. Raises ObjectError for an invalid one."""

    def __init__(self, store: Store) -> None:
        self.by_namespace: dict[str, list[_Quota]] = {}
        self._hard: dict[Key, Amounts] = {}
        self._reported: dict[Key, Amounts] = {}  # status.used
        self._used: MutableMapping[Key, Amounts] = {}  # a value is replaced, and never changed in place
        for key, quota in sorted(store[ResourceQuota].items()):
            try:
                self._hard[key] = amounts(quota.spec.hard, "spec.hard")
                self._reported[key] = amounts(quota.status.used if quota.status else None, "status.used")
            except FieldError as error:
                raise store.invalid(ResourceQuota, key, error) from None
            self._used[key] = {}
            self.by_namespace.setdefault(key[0], []).append(_Quota(key, self._hard[key], _scopes(quota.spec)))

    def fork(self) -> "Quotas":
        """Return quotas that start from the present usage, and whose changes leave these as they are."""
        forked = copy.copy(self)
        # The maps stay two deep, however often a fork is forked.
        changed, *base = self._used.maps if isinstance(self._used, ChainMap) else ({}, self._used)
        forked._used = ChainMap(dict(changed), *base)
        return forked

    def charge_for_pod(self, namespace: str, pod: QuotaPod) -> Charge:
        """Return what a pod that has not ended uses of the quotas that cover it."""
        return self._charge(namespace, _pod_usage(pod), lambda scope: _pod_is_in(scope, pod))

    def charge_for_claim(self, namespace: str, size: int, class_name: str, attributes: str | None) -> Charge:
        """Return what a claim uses, given its StorageClass and its VolumeAttributesClass."""
        usage = {"persistentvolumeclaims": _ONE, "requests.storage": size}
        if class_name:
            usage |= {f"{class_name}.storageclass.storage.k8s.io/{name}": usage[name] for name in usage}
        usage["count/persistentvolumeclaims"] = _ONE
        return self._charge(
            namespace,
            usage,
            lambda scope: scope.scope_name == "VolumeAttributesClass" and _class_is_in(scope, attributes),
        )

    def charge_for_resource_claim(self, namespace: str, devices_by_class: Mapping[str, int]) -> Charge:
        """Return what a ResourceClaim uses. No quota with a scope covers one."""
        usage = {name + _DEVICES_OF_CLASS: count * _ONE for name, count in devices_by_class.items()}
        return self._charge(namespace, usage | {_RESOURCE_CLAIM_COUNT: _ONE}, lambda _: False)

    def unspecified(self, namespace: str, pod: QuotaPod) -> str | None:
        """Return the plugin's refusal of a pod whose containers leave out an amount that a quota counts."""
        if pod.requests.pod_level or pod.limits.pod_level:
            return None
        for quota in self.by_namespace.get(namespace, ()):
            if not all(_pod_is_in(scope, pod) for scope in quota.scopes):
                continue
            clauses = []
            for name in sorted(_MUST_SPECIFY.intersection(quota.hard)):
                side, _, resource = name.rpartition(".")
                containers = (pod.limits if side == "limits" else pod.requests).containers
                if lacking := sorted(each.name or "" for each in containers if resource not in each.requests):
                    clauses.append(f"{name} for: {','.join(lacking)}")
            if clauses:
                return f"failed quota: {quota.key[1]}: must specify {'; '.join(clauses)}"
        return None

    def count(self, charge: Charge, times: int = 1) -> None:
        """Count objects as used, whether or not they fit. A negative number gives them back."""
        for key, usage in charge:
            used = self._used[key]
            self._used[key] = used | {name: used.get(name, 0) + times * usage[name] for name in usage}

    def count_unseen(self) -> None:
        """Raise the usage to that of each quota's status, which also counts objects that the input lacks.

        Call this once all that exists has been counted.
        """
        for key, reported in self._reported.items():
            used = self._used[key]
            self._used[key] = used | {name: max(used.get(name, 0), reported[name]) for name in reported}

    def admit(self, charge: Charge, wanted: int = 1) -> tuple[int, str | None]:
        """Count as many like objects as fit. Return their number, and the plugin's refusal of the rest."""
        room = [
            (self._hard[key][name] - self._used[key].get(name, 0)) // amount
            for key, usage in charge
            for name, amount in usage.items()
        ]
        admitted = max(0, min([wanted, *room]))
        self.count(charge, admitted)
        return admitted, None if admitted == wanted else self.exceeded(charge)

    def amounts(self, key: Key, name: str) -> tuple[int, int]:
        """Return a quota's limit on a name, and how much of that is used."""
        return self._hard[key][name], self._used[key].get(name, 0)

    def exceeded(self, charge: Charge) -> str | None:
        """Word the refusal by the first quota that has no room for one more object."""
        for key, usage in charge:
            used, hard = self._used[key], self._hard[key]
            if names := sorted(name for name in usage if used.get(name, 0) + usage[name] > hard[name]):
                requested, in_use, limited = (
                    ",".join(f"{name}={format_quantity(name, each.get(name, 0))}" for name in names)
                    for each in (usage, used, hard)
                )
                return f"{_EXCEEDED}: {key[1]}, requested: {requested}, used: {in_use}, limited: {limited}"
        return None

    def _charge(self, namespace: str, usage: Amounts, is_in: Callable[[ScopeRequirement], bool]) -> Charge:
        covering = (each for each in self.by_namespace.get(namespace, ()) if all(map(is_in, each.scopes)))
        limited = (
            (each.key, {name: usage[name] for name in each.hard if usage.get(name)}) for each in covering
        )
        return tuple((key, amounts) for key, amounts in limited if amounts)


def note_object_counts(store: Store) -> None:
    """Warn of each quota on a number of workloads that the input exceeds, since no workload is refused."""
    for key, quota in store[ResourceQuota].items():
        hard = amounts(quota.spec.hard, "spec.hard")
        for kind in (KINDS[each.__name__] for each in WORKLOADS):
            group = kind.groups[0]
            names = [f"count/{kind.plural}.{group}"] if group else [f"count/{kind.plural}", kind.plural]
            most = min((hard[name] // _ONE for name in names if name in hard), default=None)
            if most is None:
                continue
            own = [each for (namespace, _), each in store[kind.type].items() if namespace == key[0]]
            if len(own) > most and not all(each.metadata.resource_version for each in own):
                warn(
                    f"{describe('ResourceQuota', key)} allows {most:,} {kind.plural} and there would be "
                    f"{len(own):,}, so some would be refused; vsched makes their pods all the same"
                )


def object_count(charge: Charge) -> Charge:
    """Return the part of a pod's charge that counts it as an object."""
    return tuple((key, {POD_COUNT: usage[POD_COUNT]}) for key, usage in charge if POD_COUNT in usage)


def is_on_resource_claims(name: str) -> bool:
    """Tell whether a name in a quota limits ResourceClaims or their devices."""
    return name == _RESOURCE_CLAIM_COUNT or name.endswith(_DEVICES_OF_CLASS)


def is_exceeded(rejection: str | None) -> bool:
    """Tell whether a pod was refused because a quota is full."""
    return rejection is not None and rejection.startswith(_EXCEEDED)


def cites_full_quota(message: str) -> bool:
    """Tell whether a message says that a pod or one of its claims was refused because a quota is full."""
    return f"{_EXCEEDED}: " in message


def _scopes(spec: QuotaSpec) -> tuple[ScopeRequirement, ...]:
    """Return a quota's `scopes` and its `scopeSelector` as one list of requirements."""
    selected = spec.scope_selector.match_expressions if spec.scope_selector else None
    return *(ScopeRequirement(name, "Exists") for name in spec.scopes or ()), *(selected or ())


def _pod_usage(pod: QuotaPod) -> Amounts:
    """Return a pod's amounts under every name that a quota can give them."""
    requests, _, _ = totals(pod.requests)
    limits = aggregate(pod.limits.containers) | pod.limits.pod_level
    usage = {"pods": _ONE, POD_COUNT: _ONE}
    for name, amount in requests.items():
        if name in _COMPUTE or name.startswith("hugepages-"):
            usage[name] = usage[f"requests.{name}"] = amount
        elif is_extended(name):
            usage[f"requests.{name}"] = amount
    for name in _COMPUTE:
        if limits.get(name):
            usage[f"limits.{name}"] = limits[name] + pod.requests.overhead.get(name, 0)
    return usage


def _pod_is_in(scope: ScopeRequirement, pod: QuotaPod) -> bool:
    match scope.scope_name:
        case "Terminating":
            return pod.has_deadline
        case "NotTerminating":
            return not pod.has_deadline
        case "BestEffort":
            return _is_best_effort(pod)
        case "NotBestEffort":
            return not _is_best_effort(pod)
        case "PriorityClass":
            return _class_is_in(scope, pod.priority_class)
        case "CrossNamespacePodAffinity":
            return any(term.namespaces or term.namespace_selector is not None for term in pod.rules.terms)
    return False


def _class_is_in(scope: ScopeRequirement, name: str | None) -> bool:
    """Match the name of an object's class, or None, as a label selector would."""
    if scope.operator in ("Exists", "DoesNotExist"):
        return bool(name) == (scope.operator == "Exists")
    return (name in (scope.values or ())) == (scope.operator == "In")


def _is_best_effort(pod: QuotaPod) -> bool:
    """Tell whether a pod has neither a request nor a limit for CPU or memory."""
    stated = [pod.requests.pod_level, pod.limits.pod_level]
    stated += [each.requests for each in pod.requests.containers + pod.limits.containers]
    return not any(each.get("cpu") or each.get("memory") for each in stated)
