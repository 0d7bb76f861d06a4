"""What the legacy plugins share about labels."""

from collections.abc import Mapping, Sequence

from vsched.framework import Nodes, Pod


def keys(given: Sequence[str], arg: str) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(key, str) for key in given):
        raise ValueError(f"{arg} must be a list of label keys")
    return tuple(given)


def matches(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in selector.items())


def service_selectors(pod: Pod, nodes: Nodes) -> list[dict[str, str]]:
    """Of the Services that select the pod, in the order of their names."""
    namespace, labels = pod.namespace, pod.labels
    selectors = {
        name: (service.get("spec") or {}).get("selector")
        for (own, name), service in nodes.objects("Service").items()
        if own == namespace
    }
    return [each for _, each in sorted(selectors.items()) if each and matches(each, labels)]
