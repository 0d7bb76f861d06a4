"""The LimitRanger admission plugin: a namespace's default requests and limits, and their bounds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from vsched.objects.fields import FieldError, amounts
from vsched.objects.pod import Container, Pod, PodSpec, Resources
from vsched.objects.policies import LimitRange, LimitRangeItem
from vsched.objects.quantity import format_quantity
from vsched.objects.requests import CONTAINER, Amounts, Demands, aggregate, is_extended
from vsched.objects.store import Store

# One clause of the annotation in which the plugin records its work: "cpu, memory request for container app".
_DEFAULTED = re.compile(r"(?:set:|;) ([^;:]+) (request|limit) for (?:init )?container ([^;]+)")


class _Item(NamedTuple):
    """An item of a LimitRange, in thousandths, with the defaults that the API server gives it."""

    type: str | None  # Container, Pod or PersistentVolumeClaim
    min: Amounts
    max: Amounts
    default: Amounts
    default_request: Amounts
    ratio: Amounts  # maxLimitRequestRatio


class LimitRanges:
    """A store's LimitRanges. Raises ObjectError for an invalid one."""

    def __init__(self, store: Store) -> None:
        # Each of these is by namespace.
        self.ranges: dict[str, list[list[_Item]]] = {}
        self.default_requests: dict[str, Amounts] = {}
        self.default_limits: dict[str, Amounts] = {}
        for key, limit_range in sorted(store[LimitRange].items()):
            try:
                items = [_read_item(*each) for each in enumerate(limit_range.spec.limits or ())]
            except FieldError as error:
                raise store.invalid(LimitRange, key, error) from None
            namespace = key[0]
            self.ranges.setdefault(namespace, []).append(items)
            requests: Amounts = {}
            limits: Amounts = {}
            for item in items:
                if item.type == "Container":
                    requests |= item.default_request
                    limits |= item.default
            # Where two LimitRanges of a namespace disagree, the first by name wins.
            self.default_requests[namespace] = requests | self.default_requests.get(namespace, {})
            self.default_limits[namespace] = limits | self.default_limits.get(namespace, {})

    def refuse_pod(self, namespace: str, requests: Demands, limits: Demands) -> str | None:
        """Return the API server's reason to refuse a pod with these amounts, which include the defaults."""
        if namespace not in self.ranges:
            return None
        if invalid := _joined(_above_default_limits(requests, limits)):
            return invalid
        # The plugin checks the ordinary containers before the init containers.
        pairs = zip(requests.containers, limits.containers, strict=True)
        containers = sorted(pairs, key=lambda pair: pair[0].role != CONTAINER)
        by_type = {
            "Container": [(request.requests, limit.requests) for request, limit in containers],
            "Pod": [(_of_pod(requests), _of_pod(limits))],
        }
        for items in self.ranges[namespace]:
            violations = (
                violation
                for item in items
                for request, limit in by_type.get(item.type or "", ())
                for violation in _violations(item, request, limit)
            )
            if refusal := _joined(violations):
                return refusal
        return None

    def refuse_claim(self, namespace: str, requests: Amounts) -> str | None:
        """Return the API server's reason to refuse a claim with these requests."""
        for items in self.ranges.get(namespace, ()):
            violations = (
                violation
                for item in items
                if item.type == "PersistentVolumeClaim"
                for violation in _violations(item, requests, limits=None)
            )
            if refusal := _joined(violations):
                return refusal
        return None


def without_defaults(pod: Pod) -> PodSpec:
    """Return a pod's spec without the requests and limits that, by its annotation, a LimitRange gave it."""
    annotation = pod.metadata.annotations and pod.metadata.annotations.limit_ranger
    if not annotation:
        return pod.spec
    defaulted: dict[tuple[str | None, str], list[str]] = defaultdict(list)
    for resources, side, container_name in _DEFAULTED.findall(annotation):
        defaulted[container_name, side] += resources.split(", ")

    def stripped(container: Container) -> Container:
        own = container.resources or Resources()
        requests, limits = (
            {
                name: value
                for name, value in (given or {}).items()
                if name not in defaulted[container.name, side]
            }
            for side, given in (("request", own.requests), ("limit", own.limits))
        )
        return replace(container, resources=Resources(requests, limits))

    return replace(
        pod.spec,
        containers=tuple(map(stripped, pod.spec.containers or ())),
        init_containers=tuple(map(stripped, pod.spec.init_containers or ())) or None,
    )


def _read_item(index: int, item: LimitRangeItem) -> _Item:
    path = f"spec.limits[{index}]"
    least = amounts(item.min, f"{path}.min")
    most = amounts(item.max, f"{path}.max")
    default = most | amounts(item.default, f"{path}.default")
    default_request = least | default | amounts(item.default_request, f"{path}.defaultRequest")
    ratio = amounts(item.max_limit_request_ratio, f"{path}.maxLimitRequestRatio")
    return _Item(item.type, least, most, default, default_request, ratio)


def _of_pod(demands: Demands) -> Amounts:
    """Return a pod's requests or limits as a whole. The plugin leaves out the overhead."""
    return aggregate(demands.containers) | demands.pod_level


def _above_default_limits(requests: Demands, limits: Demands) -> Iterator[str]:
    """Yield validation's complaint about each request that does not suit the limit that it was given."""
    init_count = sum(each.role != CONTAINER for each in requests.containers)
    pairs = list(enumerate(zip(requests.containers, limits.containers, strict=True)))
    for position, (request, limit) in pairs[init_count:] + pairs[:init_count]:
        path = f"containers[{position - init_count}]"
        if position < init_count:
            path = f"initContainers[{position}]"
        for name, most in limit.requests.items():
            amount = request.requests.get(name, most)
            must_equal = is_extended(name) or name.startswith("hugepages-")
            if amount > most or (must_equal and amount != most):
                yield (
                    f'spec.{path}.resources.requests: Invalid value: "{format_quantity(name, amount)}": '
                    f"must be {'equal' if must_equal else 'less than or equal'} to {name} limit of "
                    f"{format_quantity(name, most)}"
                )


def _violations(item: _Item, requests: Amounts, limits: Amounts | None) -> Iterator[str]:
    """Yield the plugin's text for each bound that some amounts break. A claim has None for `limits`."""
    sides = {"request": requests, "limit": limits or {}}
    for name, least in item.min.items():
        bound = f"minimum {name} usage per {item.type} is {format_quantity(name, least)}"
        below = [side for side, own in sides.items() if own.get(name, least) < least]
        if name not in requests:
            yield f"{bound}.  No request is specified"
        elif below:
            yield f"{bound}, but {below[0]} is {format_quantity(name, sides[below[0]][name])}"
    needed = "request" if limits is None else "limit"
    for name, most in item.max.items():
        bound = f"maximum {name} usage per {item.type} is {format_quantity(name, most)}"
        above = [side for side, own in sides.items() if own.get(name, 0) > most]
        if name not in sides[needed]:
            yield f"{bound}.  No {needed} is specified"
        elif above:
            yield f"{bound}, but {above[-1]} is {format_quantity(name, sides[above[-1]][name])}"
    for name, ratio in item.ratio.items() if limits is not None else ():
        bound = f"{name} max limit to request ratio per {item.type} is {format_quantity('', ratio)}"
        if missing := [side for side, own in sides.items() if not own.get(name)]:
            yield f"{bound}, but no {missing[0]} is specified or {missing[0]} is 0"
        elif (provided := sides["limit"][name] / requests[name]) * 1000 > ratio:
            yield f"{bound}, but provided ratio is {provided:f}"


def _joined(errors: Iterator[str]) -> str:
    """Join distinct errors as the API server does: several are listed in brackets."""
    distinct = list(dict.fromkeys(errors))
    return f"[{', '.join(distinct)}]" if len(distinct) > 1 else "".join(distinct)
