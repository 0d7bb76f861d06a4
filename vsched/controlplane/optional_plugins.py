"""ExtendedResourceToleration and PodNodeSelector: admission plugins that are off unless a flag turns them on.

Nothing in a dump says whether they are on. Managed clusters mostly have the first.
"""

import itertools
from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec.structs import replace

from vsched.errors import InputError
from vsched.objects.base import column
from vsched.objects.node import Node, Taint
from vsched.objects.pod import PodSpec, Toleration
from vsched.objects.policies import Namespace
from vsched.objects.requests import is_extended
from vsched.objects.rules import read_rules
from vsched.objects.store import Store
from vsched.validation.spelling import likely

EXTENDED_RESOURCE_TOLERATION = "ExtendedResourceToleration"
POD_NODE_SELECTOR = "PodNodeSelector"
FLAG = "--enable-admission-plugins"

_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"  # a namespace's annotation
_CONFLICT = "pod node label selector conflicts with its namespace node label selector"


def enabled_plugins(given: str | Iterable[str]) -> frozenset[str]:
    """Read the names of plugins, each of which may be a list with commas. Raise InputError for another."""
    text = given if isinstance(given, str) else ",".join(given)
    names = frozenset(filter(None, map(str.strip, text.split(","))))
    known = EXTENDED_RESOURCE_TOLERATION, POD_NODE_SELECTOR
    for name in sorted(names.difference(known)):
        meant = likely(name, known)
        hint = f"did you mean {meant}?" if meant else f"vsched can turn on only {' and '.join(known)}"
        raise InputError(f"admission plugin {name[:60]!r}: {hint}")
    return names


class OptionalPlugins:
    """Applies the plugins that are on, and notes those that are off and would have changed a pod."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._hints: dict[str, str] = {}  # by the name of a plugin that is off: why it may matter
        self._hints_taken = 0
        # The namespaces for which PodNodeSelector has a selector, with its text.
        self.node_selectors = {
            name: text
            for (_, name), namespace in store[Namespace].items()
            if (text := namespace.metadata.annotation(_NODE_SELECTOR))
        }

    @property
    def reads_extended_resources(self) -> bool:
        """Whether a pod that requests an extended resource could be changed, or call for a hint."""
        return EXTENDED_RESOURCE_TOLERATION in self._store.admission_plugins or bool(self._resource_taints)

    def admit(self, namespace: str, spec: PodSpec) -> tuple[PodSpec, str | None]:
        """Return a new pod's spec as the plugins leave it, and why they refuse the pod, if they do."""
        spec = self._tolerate_extended_resources(spec)
        if namespace not in self.node_selectors:
            return spec, None
        text = self.node_selectors[namespace]
        pairs = [item.split("=") for item in text.split(",")]
        own = read_rules(spec).node_selector
        added = {pair[0].strip(): pair[-1].strip() for pair in pairs}
        if POD_NODE_SELECTOR not in self._store.admission_plugins:
            if not added.items() <= own.items():
                self._hint(POD_NODE_SELECTOR, f"the namespace {namespace} has a node selector for new pods")
            return spec, None
        for pair in pairs:
            if len(pair) != 2:
                return spec, f"invalid selector: [{' '.join(pair)}]"
        if any(own.get(key, value) != value for key, value in added.items()):
            return spec, _CONFLICT
        return replace(spec, node_selector=msgspec.Raw(msgspec.json.encode(added | own))), None

    def take_hints(self) -> list[str]:
        """Return a sentence for each plugin that is off and would have changed a pod, once."""
        new = list(self._hints.values())[self._hints_taken :]
        self._hints_taken = len(self._hints)
        return new

    def _tolerate_extended_resources(self, spec: PodSpec) -> PodSpec:
        """Add a toleration of the NoSchedule taint that is named after each extended resource requested."""
        names = {
            name
            for container in (spec.init_containers or ()) + (spec.containers or ())
            if container.resources
            for name in (*(container.resources.requests or ()), *(container.resources.limits or ()))
            if is_extended(name)
        }
        if not names:
            return spec
        own = read_rules(spec).tolerations
        if EXTENDED_RESOURCE_TOLERATION in self._store.admission_plugins:
            added = [Toleration(name, "Exists", None, "NoSchedule") for name in sorted(names)]
            return replace(spec, tolerations=msgspec.Raw(msgspec.json.encode([*own, *added])))
        for taint in self._resource_taints:
            if taint.key in names and not any(each.tolerates(taint) for each in own):
                reason = f"new pods request {taint.key} and do not tolerate the taint {taint}"
                self._hint(EXTENDED_RESOURCE_TOLERATION, reason)
        return spec

    def _hint(self, plugin: str, reason: str) -> None:
        self._hints.setdefault(plugin, f"{reason}; if the API server has {plugin} on, add {FLAG} {plugin}")

    @cached_property
    def _resource_taints(self) -> list[Taint]:
        """The nodes' distinct NoSchedule taints that could be named after an extended resource."""
        by_node = column(column(self._store[Node].values(), "spec"), "taints")
        taints = dict.fromkeys(itertools.chain.from_iterable(filter(None, by_node)))
        return [taint for taint in taints if taint.effect == "NoSchedule" and is_extended(taint.key)]
