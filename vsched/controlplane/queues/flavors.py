"""What a job's pods get from the ResourceFlavors that it is admitted on."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from vsched.objects.jobs import Admission, BatchJob, TopologyRequest
from vsched.objects.owners import Template
from vsched.objects.pod import PodSpec
from vsched.objects.queues import ResourceFlavor, ResourceFlavorSpec, Topology
from vsched.objects.store import Store


def flavor_spec(store: Store, name: str) -> ResourceFlavorSpec:
    """Return the spec of a flavor, which is empty if the flavor is missing."""
    return (store.get(ResourceFlavor, name) or ResourceFlavor()).spec


def levels(store: Store, flavor: str) -> list[str]:
    """Return the node labels of a flavor's Topology, the widest first."""
    topology = store.get(Topology, flavor_spec(store, flavor).topology_name) or Topology()
    return [level.node_label for level in topology.spec.levels or ()]


def with_flavors(store: Store, spec: PodSpec, flavors: Mapping[str, str]) -> PodSpec:
    """Return a pod's spec with the node labels and tolerations of its flavors, which are by resource."""
    specs = [flavor_spec(store, name) for name in dict.fromkeys(flavors.values())]
    labels = {key: value for each in specs for key, value in (each.node_labels or {}).items()}
    if labels:
        selector = (msgspec.json.decode(spec.node_selector) or {}) | labels
        spec = replace(spec, node_selector=msgspec.Raw(msgspec.json.encode(selector)))
    if added := [msgspec.to_builtins(toleration) for each in specs for toleration in each.tolerations or ()]:
        tolerations = msgspec.json.decode(spec.tolerations) or []
        for toleration in added:
            if toleration not in tolerations:
                tolerations.append(toleration)
        spec = replace(spec, tolerations=msgspec.Raw(msgspec.json.encode(tolerations)))
    return spec


def with_wider_keys(store: Store, request: TopologyRequest, flavors: Iterable[str]) -> TopologyRequest:
    """Return a preference for one level with the levels above it in the flavors' Topology to fall back on."""
    for flavor in flavors if len(request.keys) == 1 and not request.required else ():
        keys = levels(store, flavor)
        if request.keys[0] in keys:
            return request._replace(keys=tuple(keys[keys.index(request.keys[0]) :: -1]))
    return request


class Assigner:
    """Gives jobs their flavors. Pod sets with one template and the same flavors share the new template."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Each value holds on to the template whose id is in the key.
        self._templates: dict[tuple[int, tuple[str, ...]], tuple[Template, Template]] = {}
        self._rules: dict[tuple[bytes, bytes, tuple[str, ...]], PodSpec] = {}
        self._requests: dict[tuple[TopologyRequest, tuple[str, ...]], TopologyRequest] = {}

    def admit(self, job: BatchJob, flavors: list[dict[str, str]]) -> None:
        """Admit a job on these flavors for each pod set, and change its templates and topologies to match."""
        job.admission, job.message = Admission.ADMITTED, None
        for pod_set, own in zip(job.pod_sets, flavors, strict=True):
            pod_set.flavors = own
            names = tuple(own.values())
            if template := pod_set.template:
                key = id(template), names
                if key not in self._templates:
                    self._templates[key] = template, self._template(template, own, names)
                pod_set.template = self._templates[key][1]
            if request := pod_set.topology:
                if (request, names) not in self._requests:
                    self._requests[request, names] = with_wider_keys(self._store, request, names)
                pod_set.topology = self._requests[request, names]

    def _template(self, template: Template, flavors: dict[str, str], names: tuple[str, ...]) -> Template:
        spec = template.spec
        key = bytes(spec.node_selector), bytes(spec.tolerations), names
        rules = self._rules.get(key) or self._rules.setdefault(key, with_flavors(self._store, spec, flavors))
        spec = replace(spec, node_selector=rules.node_selector, tolerations=rules.tolerations)
        return replace(template, spec=spec)
