"""Takes a running pod back to how it was before admission, keeping what webhooks added to it."""

from msgspec.structs import replace

from vsched.controlplane.admission import host_ports
from vsched.controlplane.limit_range import without_defaults
from vsched.objects.owners import Template
from vsched.objects.pod import Container, Pod, PodSpec, Resources
from vsched.objects.policies import LimitRange, PriorityClass, RuntimeClass
from vsched.objects.rules import DEFAULT_SCHEDULER, read_rules
from vsched.objects.store import Store


def could_come_from(pod: Pod, labels: dict[str, str], template: Template, is_certain: bool) -> bool:
    """Tell whether a pod has all that a template asks for, apart from amounts, which a resize changes.

    If it `is_certain` that the pod was made from the template, a value that differs is a webhook's doing, and
    only a part that is missing counts.
    """
    wanted, actual = template.spec, pod.spec
    rules, own = read_rules(wanted), read_rules(actual)
    images = {each.name: each.image for each in _containers(actual)}
    has_parts = (
        all(each.name in images for each in _containers(wanted))
        and rules.node_selector.keys() <= own.node_selector.keys()
        and bool(rules.affinity.node_affinity) <= bool(own.affinity.node_affinity)
        and len(rules.terms) <= len(own.terms)
        and len(rules.spread) <= len(own.spread)
        and len(wanted.resource_claims or ()) <= len(actual.resource_claims or ())
    )
    if is_certain or not has_parts:
        return has_parts
    return (
        all(images[each.name] == each.image for each in _containers(wanted))
        and template.labels.items() <= labels.items()
        and rules.node_selector.items() <= own.node_selector.items()
        and all(each in own.tolerations for each in rules.tolerations)
        and rules.affinity.node_affinity in (None, own.affinity.node_affinity)
        and all(each in own.terms for each in rules.terms)
        and all(each in own.spread for each in rules.spread)
        and set(host_ports(wanted, True)) <= set(host_ports(actual, True))
        and all(each in (actual.resource_claims or ()) for each in wanted.resource_claims or ())
        and rules.scheduler_name in (DEFAULT_SCHEDULER, own.scheduler_name)
        and wanted.priority_class_name in (None, actual.priority_class_name)
        and wanted.runtime_class_name in (None, actual.runtime_class_name)
    )


def has_additions(spec: PodSpec, template: PodSpec) -> bool:
    """Tell whether a pod has containers or rules that its template lacks, beyond the default tolerations."""
    rules, own = read_rules(template), read_rules(spec)
    added = [each for each in own.tolerations if each not in rules.tolerations]
    return (
        len(_containers(spec)) > len(_containers(template))
        or (own.node_selector, own.affinity, own.spread)
        != (rules.node_selector, rules.affinity, rules.spread)
        or any(each.toleration_seconds is None for each in added)
    )


def before_admission(store: Store, pod: Pod, template: PodSpec | None, is_certain: bool) -> PodSpec:
    """Return a pod's spec without a resize, and without what classes and LimitRanges gave it.

    What came from a kind that the input wholly lacks is kept, since the dump may only have left it out.
    """
    spec = without_defaults(pod) if store[LimitRange] else pod.spec
    # A resize raises the generation, so at 1 it was a webhook that set other amounts than the template's.
    if template and not (is_certain and pod.metadata.generation == 1):
        spec = _with_template_amounts(spec, template)
    if spec.runtime_class_name:
        spec = replace(spec, overhead=None) if store[RuntimeClass] else replace(spec, runtime_class_name=None)
    gates = template.scheduling_gates if template else None
    return replace(_without_priority(store, spec, template), node_name=None, scheduling_gates=gates)


def with_known_priority(store: Store, spec: PodSpec, running: PodSpec) -> PodSpec:
    """Give a new pod the priority of a running one of its class, if the input has no PriorityClass at all."""
    name = spec.priority_class_name
    if name and name == running.priority_class_name and not store[PriorityClass]:
        return replace(spec, priority=running.priority, preemption_policy=running.preemption_policy)
    return spec


def _without_priority(store: Store, spec: PodSpec, template: PodSpec | None) -> PodSpec:
    """Drop the priority, and the name of the class too if it was filled in as the default."""
    name = spec.priority_class_name
    if not store[PriorityClass] or (not name and spec.priority):
        return spec
    if template and template.priority_class_name:
        name = template.priority_class_name
    elif template and name and not name.startswith("system-"):
        found = store.get(PriorityClass, name)
        name = name if found and not found.global_default else None
    policy = "Never" if spec.preemption_policy == "Never" and not spec.priority_class_name else None
    return replace(spec, priority_class_name=name, priority=None, preemption_policy=policy)


def _with_template_amounts(spec: PodSpec, template: PodSpec) -> PodSpec:
    """Take the request and the limit from the template for each resource that it names."""
    stated = {each.name: each.resources for each in _containers(template)}

    def restored(container: Container) -> Container:
        wanted = stated.get(container.name)
        if wanted is None:
            return container
        own = container.resources or Resources()
        names = {*(wanted.requests or ()), *(wanted.limits or ())}
        requests, limits = (
            {name: value for name, value in (running or {}).items() if name not in names} | (given or {})
            for running, given in ((own.requests, wanted.requests), (own.limits, wanted.limits))
        )
        return replace(container, resources=Resources(requests, limits))

    return replace(
        spec,
        containers=tuple(map(restored, spec.containers or ())),
        init_containers=tuple(map(restored, spec.init_containers or ())) or None,
        resources=template.resources or spec.resources,
    )


def _containers(spec: PodSpec) -> tuple[Container, ...]:
    return (spec.init_containers or ()) + (spec.containers or ())
