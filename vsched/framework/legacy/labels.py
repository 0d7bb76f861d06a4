"""Helpers for labels and selectors, which several legacy plugins use."""

from collections.abc import Mapping, Sequence

from vsched.framework import Nodes, Pod


def label_keys(given: Sequence[str], arg: str) -> tuple[str, ...]:
    """Check that the plugin argument named `arg` is a list of label keys, and return them."""
    if not isinstance(given, list | tuple) or not all(isinstance(key, str) for key in given):
        raise ValueError(f"{arg} must be a list of label keys")
    return tuple(given)


def service_selectors(pod: Pod, nodes: Nodes) -> list[dict[str, str]]:
    """Return the selectors of the Services that select a pod, in the order of the Services' names."""
    pod_namespace = pod.namespace
    labels = pod.labels
    selectors = {
        name: (service.get("spec") or {}).get("selector")
        for (namespace, name), service in nodes.objects("Service").items()
        if namespace == pod_namespace
    }
    return [each for _, each in sorted(selectors.items()) if each and _matches(each, labels)]


def _matches(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in selector.items())
