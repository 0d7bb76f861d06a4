"""Reads a workload's strategy with the API server's defaults, and says what the server would refuse."""

import re
from typing import NamedTuple

from vsched.controlplane.rolling.state import Strategy
from vsched.controlplane.template_defaults import Json
from vsched.controlplane.templates import template_hash
from vsched.controlplane.workloads import validate_workload
from vsched.objects.fields import FieldError, amounts
from vsched.objects.owners import (
    DaemonSet,
    Deployment,
    Job,
    ReplicationController,
    RollingLimits,
    RolloutStrategy,
    StatefulSet,
    Template,
    Workload,
)
from vsched.objects.selectors import LabelSelector
from vsched.objects.storage import PersistentVolumeClaim

_PERCENTAGE = re.compile(r"[0-9]{1,9}%")
_MOST = 2**31 - 1


class Limits(NamedTuple):
    """A workload's strategy, with percentages turned into pods."""

    strategy: Strategy = Strategy.NEVER
    max_surge: int = 0
    max_unavailable: int = 0
    partition: int = 0


def limits_of(workload: Workload, desired: int) -> Limits:
    """Return the limits of a workload that wants so many pods, paused or not. Raises FieldError."""
    if isinstance(workload, Deployment):
        return _deployment_limits(workload.spec.strategy or RolloutStrategy(), desired)
    if isinstance(workload, DaemonSet):
        return _daemon_set_limits(workload.spec.update_strategy or RolloutStrategy(), desired)
    if isinstance(workload, StatefulSet):
        strategy = workload.spec.update_strategy
        if strategy.type != "OnDelete":
            partition = strategy.rolling_update.partition if strategy.rolling_update else 0
            return Limits(Strategy.ROLLING, 0, 1, partition)
        if strategy.rolling_update:
            raise FieldError("spec.updateStrategy.rollingUpdate", "is only for the type RollingUpdate")
    return Limits()


def _deployment_limits(strategy: RolloutStrategy, desired: int) -> Limits:
    path = "spec.strategy.rollingUpdate"
    if strategy.type == "Recreate":
        if strategy.rolling_update:
            raise FieldError(path, "is only for the type RollingUpdate")
        return Limits(Strategy.RECREATE)
    if strategy.type not in (None, "", "RollingUpdate"):
        raise FieldError("spec.strategy.type", "must be RollingUpdate or Recreate")
    surge, unavailable = _checked(strategy.rolling_update, RollingLimits("25%", "25%"), path)
    most = _pods(surge, desired, round_up=True)
    fewest = _pods(unavailable, desired, round_up=False)
    # Rounding may leave both at 0, with which nothing could move.
    return Limits(Strategy.ROLLING, most, min(fewest if most or fewest else 1, desired))


def _daemon_set_limits(strategy: RolloutStrategy, desired: int) -> Limits:
    path = "spec.updateStrategy.rollingUpdate"
    if strategy.type == "OnDelete":
        return Limits()
    if strategy.type not in (None, "", "RollingUpdate"):
        raise FieldError("spec.updateStrategy.type", "must be RollingUpdate or OnDelete")
    surge, unavailable = _checked(strategy.rolling_update, RollingLimits(0, 1), path)
    if _number(surge) and _number(unavailable):
        raise FieldError(f"{path}.maxSurge", "needs maxUnavailable: 0")
    most, fewest = (_pods(each, desired, round_up=True) for each in (surge, unavailable))
    return Limits(Strategy.ROLLING, most, fewest if most or fewest else 1)


def _checked(given: RollingLimits | None, defaults: RollingLimits, path: str) -> tuple[int | str, int | str]:
    """Return maxSurge and maxUnavailable as they are written, or their defaults. Raises FieldError."""
    found = []
    for field, name in (("max_surge", "maxSurge"), ("max_unavailable", "maxUnavailable")):
        value = getattr(given, field, None)
        value = getattr(defaults, field) if value is None else value
        if not (_PERCENTAGE.fullmatch(value) if isinstance(value, str) else 0 <= value <= _MOST):
            raise FieldError(f"{path}.{name}", f"{value!r} is neither a count nor a percentage")
        found.append(value)
    surge, unavailable = found
    if isinstance(unavailable, str) and _number(unavailable) > 100:
        raise FieldError(f"{path}.maxUnavailable", "is above 100%")
    if not _number(surge) and not _number(unavailable):
        raise FieldError(f"{path}.maxUnavailable", "cannot be 0 while maxSurge is 0")
    return surge, unavailable


def _number(value: int | str) -> int:
    return int(value[:-1]) if isinstance(value, str) else value


def _pods(value: int | str, desired: int, round_up: bool) -> int:
    return (_number(value) * desired + 99 * round_up) // 100 if isinstance(value, str) else value


def check_update(workload: Workload, manifest: Json, earlier: Workload | None, running: Json | None) -> None:
    """Raise FieldError if the API server would refuse a manifest. `running` is the manifest of `earlier`."""
    validate_workload(workload)
    limits_of(workload, 0)
    if earlier is None:
        return
    if isinstance(workload, Job):
        if len({template_hash(Template(spec=each.spec.template.spec)) for each in (workload, earlier)}) > 1:
            raise FieldError("spec.template", "field is immutable")
    elif not isinstance(workload, ReplicationController):
        _check_selector(workload.selector, earlier.selector)
    if isinstance(workload, StatefulSet) and isinstance(earlier, StatefulSet):
        after, before = _fixed_fields(workload), _fixed_fields(earlier)
        # A snapshot leaves out the serviceName.
        if service := (running or {}).get("spec", {}).get("serviceName"):
            after["serviceName"], before["serviceName"] = manifest["spec"].get("serviceName"), service
        for name in after:
            if after[name] != before[name]:
                raise FieldError(f"spec.{name}", "field is immutable")


def _check_selector(selector: LabelSelector | None, earlier: LabelSelector | None) -> None:
    """Raise FieldError if a workload's selector is not the one that it had."""
    if earlier and _selector_fields(selector or LabelSelector()) != _selector_fields(earlier):
        raise FieldError("spec.selector", "field is immutable")


def _selector_fields(selector: LabelSelector) -> object:
    expressions = [(each.key, each.operator, each.values or ()) for each in selector.match_expressions or ()]
    return selector.match_labels or {}, expressions


def _fixed_fields(stateful_set: StatefulSet) -> dict[str, object]:
    spec = stateful_set.spec
    claims = list(map(_claim_fields, spec.volume_claim_templates or ()))
    return {"podManagementPolicy": spec.pod_management_policy, "volumeClaimTemplates": claims}


def _claim_fields(claim: PersistentVolumeClaim) -> object:
    spec = claim.spec
    size = amounts(spec.resources.requests if spec.resources else None, "spec.volumeClaimTemplates")
    return claim.metadata.name, spec.storage_class_name, spec.access_modes or (), size
