"""Admits and packs the replacements of evicted pods. A replacement takes over the row of its pod.

Keeping the row lets a seed break a replacement's ties alike, whatever was asked before.
"""

import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from vsched.cluster.amounts import pack_simple_requests
from vsched.cluster.devices.replacements import ReplacementClaims
from vsched.columns.pod_objects import without_amounts
from vsched.controlplane import templates, topology_labels
from vsched.controlplane.quota import Charge
from vsched.controlplane.replacement import Replacement, Replacements
from vsched.controlplane.wanted import WantedIndexes, WantedOrdinals
from vsched.objects.fields import FieldError
from vsched.objects.pod import Pod
from vsched.objects.policies import PriorityClass
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, ObjectError
from vsched.whatif.drain.pods import PodRecords, PodTraits
from vsched.whatif.drain.volumes import ReplacementVolumes
from vsched.whatif.simulator import Simulator
from vsched_kernels.columns.tables import LARGEST, NONE

# The fields of a pod's row that follow from its spec, and those that follow from its labels and volumes too.
_SPEC_FIELDS = ["shape", "requests", "containers"]
_LABEL_FIELDS = ["labels", "default_spread"]
_ALL_FIELDS = [*_SPEC_FIELDS, *_LABEL_FIELDS, "volumes"]

_PRIORITY_KEPT = "The input has no PriorityClass, so those that pods name are assumed to be unchanged"
_SURPLUS = "A controller that has more pods than it wants is assumed to replace these, and to delete others"


class NewPod(NamedTuple):
    """What becomes of the replacement of some like pods, short of a quota and the scheduler."""

    reason: str | None = None  # why none is made
    rejection: str | None = None  # why admission refuses it
    refuses_template: bool = False  # that is for a field of the template, which is checked first
    charge: Charge = ()
    assumptions: tuple[str, ...] = ()
    node_name: str | None = None  # the node to which its template binds it
    model: int = NONE  # a row that was packed from it, or NONE if it is packed as the old pod is
    from_template: bool = False  # it keeps nothing of the old pod
    relabelled: bool = False  # it lacks the labels that the old pod had from its node
    wanted: WantedOrdinals | WantedIndexes | None = None  # the pods that this holds for, if not for all
    keeps_amounts: bool = False  # it requests what the old pod's spec does, whatever that is


class PackedReplacements:
    """Prepares each pod's replacement once, however often the pod is evicted."""

    def __init__(self, simulator: Simulator, records: PodRecords) -> None:
        self._simulator = simulator
        self._catalog = simulator.catalog
        self._packer = simulator.cluster.packer
        self._records = records
        self._replacements = Replacements(simulator.store)
        self.volumes = ReplacementVolumes(simulator)
        self.claims = ReplacementClaims(self._packer)
        self.new_pods: dict[int, NewPod] = {}  # by the old pod, for those that `prepare` has been given
        self._shared: dict[tuple[PodTraits, int, int], NewPod] = {}  # by the old pods' traits, shape, labels
        # Pods that differ only in their amounts of CPU and memory share a replacement that keeps the amounts.
        self._shared_but_amounts: dict[tuple[PodTraits | None, int, int], NewPod] = {}
        self._first_by_likeness: dict[
            tuple[str, bytes], PodTraits
        ] = {}  # by the namespace, `without_amounts`
        self._first_alike: dict[PodTraits, PodTraits] = {}  # the same by traits, for pods that can share
        self._requests: dict[PodTraits, int] = {}  # see `_pack_amounts`
        self._governed = self._packer.admission.governed_namespaces
        self._unpacked: dict[Key, Pod] = {}  # the models that are to have the catalog's next rows
        self._labels_of = functools.cache(self._catalog.labels_of)
        self.rows: NDArray[Any] = self._catalog.pods.array.copy()  # by pod: the row of its replacement
        self.rows["nominated"] = NONE
        self.rows["started"] = LARGEST
        self.rows["terminating"] = self.rows["preempted"] = False

    def prepare(self, pods: list[int], hosts: list[int]) -> None:
        """Work out the replacements of pods, given the slots of the nodes that they were last on.

        Pass many at once: the engine takes in new rows fastest when they come together.
        """
        host_of = {pod: host for pod, host in zip(pods, hosts, strict=True) if pod not in self.new_pods}
        if not host_of:
            return
        pods = list(host_of)
        self._records.read(pods)
        traits = list(map(self._records.traits.__getitem__, pods))
        self._pack_amounts([each for each in dict.fromkeys(traits) if each not in self._requests])
        # A node's labels can stay on a replacement for as long as no selector reads them.
        relabels = bool(self._catalog.pod_selectors.array["topology"].any())
        shapes, label_sets = self.rows["shape"][pods].tolist(), self.rows["labels"][pods].tolist()
        for pod, own, shape, labels in zip(pods, traits, shapes, label_sets, strict=True):
            key = own, shape, labels if relabels else NONE
            new = self._shared.get(key)
            if new is None:
                first = self._first_alike.get(own)
                new = self._shared_but_amounts.get((first, shape, labels))
                if new is None:
                    new, is_own = self._new_pod(pod, host_of[pod], labels, relabels)
                    if not is_own:
                        self._shared[key] = new
                    if first and new.keeps_amounts:
                        self._shared_but_amounts[first, shape, labels] = new
            self.new_pods[pod] = self._if_wanted(pod, labels, new) if new.wanted else new
        unpacked, self._unpacked = self._unpacked, {}
        self._packer.pods(unpacked, self._raise_invalid)
        self._fill_rows(pods, traits)
        self._note_rejected(pods)

    def renew_volumes(self, pods: list[int]) -> None:
        """Have the next replacements of pods that were replaced get ephemeral volumes of their own too."""
        for pod in pods:
            if pod in self.new_pods and self.rows["volumes"][pod] != NONE:
                self.rows["volumes"][pod] = self.volumes.pack_for_replacement(pod)

    def _pack_amounts(self, traits: list[PodTraits]) -> None:
        """Pack requests into `_requests`, in bulk. Pods whose amounts admission could act on get NONE."""
        self._requests |= dict.fromkeys(traits, NONE)
        traits = [each for each in traits if each.owner[0] not in self._governed]
        if not traits:
            return
        specs, namespaces = [each.pod.spec for each in traits], [each.owner[0] for each in traits]
        requests = self._packer.admission.sole_requests(specs, namespaces, [True] * len(traits))
        rows = pack_simple_requests(self._catalog, requests)
        for each, namespace, row in zip(traits, namespaces, rows, strict=True):
            if row != NONE:
                key = namespace, without_amounts(each.likeness)
                self._first_alike[each] = self._first_by_likeness.setdefault(key, each)
                self._requests[each] = row

    def _fill_rows(self, pods: list[int], traits: list[PodTraits]) -> None:
        """Fill in `rows` for pods whose replacements are packed."""
        new_pods = list(map(self.new_pods.__getitem__, pods))
        models = np.array([new.model for new in new_pods])
        whole = np.array([new.from_template for new in new_pods], bool)
        relabelled = np.array([new.relabelled for new in new_pods], bool)
        as_array = np.array(pods)
        for pod in as_array[~whole & (self.rows["volumes"][as_array] != NONE)].tolist():
            self.rows["volumes"][pod] = self.volumes.pack_for_replacement(pod)
        packed = self._catalog.pods.array
        has_claims = packed["claims"][np.where(models == NONE, as_array, models)] != NONE
        self.rows["claims"][as_array] = NONE
        for pod, model in zip(as_array[has_claims].tolist(), models[has_claims].tolist(), strict=True):
            self.rows["claims"][pod] = self.claims.pack(pod, model)
        for field in _ALL_FIELDS:
            taken = (models != NONE) & (
                whole | (field in _SPEC_FIELDS) | relabelled & (field in _LABEL_FIELDS)
            )
            self.rows[field][as_array[taken]] = packed[field][models[taken]]
        requests = np.array(list(map(self._requests.__getitem__, traits)))
        taken = (
            np.array([new.keeps_amounts for new in new_pods], bool) & (models != NONE) & (requests != NONE)
        )
        self.rows["requests"][as_array[taken]] = requests[taken]

    def _note_rejected(self, pods: list[int]) -> None:
        """Add to some pods' replacements the refusals that packing has found."""
        shapes = self.rows["shape"][pods]
        for at in np.flatnonzero(self._catalog.shapes.array["rejected"][shapes] != NONE).tolist():
            new = self.new_pods[pods[at]]
            if not new.refuses_template:
                rejection = self._catalog.shape_rules[shapes[at]].rejection
                self.new_pods[pods[at]] = new._replace(rejection=rejection)

    def _if_wanted(self, pod: int, label_set: int, new: NewPod) -> NewPod:
        """Return a pod's replacement, unless its controller no longer wants its ordinal or its index."""
        reason = None
        if isinstance(new.wanted, WantedOrdinals):
            reason = new.wanted.why_unwanted(self._catalog.pod_names[pod])
        elif new.wanted:
            reason = new.wanted.why_unwanted(self._labels_of(label_set))
        return NewPod(reason) if reason else new

    def _new_pod(self, pod: int, host: int, label_set: int, relabels: bool) -> tuple[NewPod, bool]:
        """Make and admit one pod's replacement. Also return whether it holds for that pod alone."""
        catalog, traits = self._catalog, self._records.traits[pod]
        key = catalog.pod_namespaces[pod], catalog.pod_names[pod]
        labels = self._labels_of(label_set)
        try:
            found = self._replacements.of(key, traits.pod, labels, self._simulator.engine.node_name(host))
            relabelled = relabels and bool(traits.pod.metadata.resource_version)
            if relabelled:
                template_labels = found.workload.spec.template.labels if found.workload else {}
                labels = topology_labels.before_binding(labels, template_labels)
            return self._admit(pod, found, labels, relabelled), found.is_own
        except FieldError as error:
            raise self._packer.store.invalid(Pod, key, f"its replacement: {error}") from None

    def _admit(self, pod: int, found: Replacement, labels: dict[str, str], relabelled: bool) -> NewPod:
        """Pass a replacement through admission, and have it packed unless it is just like the old pod."""
        if found.pod is None:
            return NewPod(found.reason)
        catalog, admission = self._catalog, self._packer.admission
        namespace = catalog.pod_namespaces[pod]
        template = found.workload.spec.template.spec if found.workload else None
        review = admission.review(namespace, found.pod)
        new = found.pod if review.spec is None else replace(found.pod, spec=review.spec)
        old = self._records.traits[pod].pod
        model = NONE if new is old else self._add_model(pod, new, found, labels)
        rejection = admission.refuse_template(template) if template else None
        assumptions = found.assumptions
        name = new.spec.priority_class_name
        if name and not name.startswith("system-") and not self._packer.store[PriorityClass]:
            assumptions += (_PRIORITY_KEPT,)
        if isinstance(found.wanted, int) and self._records.count_live(pod) > found.wanted:
            assumptions += (_SURPLUS,)
        # A pod that vsched made from a template has its containers, though one with other amounts would not.
        has_template_amounts = template is not None and template.containers is old.spec.containers
        keeps_amounts = new.spec.containers is old.spec.containers and not has_template_amounts
        return NewPod(
            rejection=rejection or review.rejection,
            refuses_template=rejection is not None,
            charge=review.charge,
            assumptions=assumptions,
            node_name=template.node_name if template else None,
            model=model,
            from_template=found.from_template,
            relabelled=relabelled,
            wanted=None if isinstance(found.wanted, int) else found.wanted,
            keeps_amounts=keeps_amounts and not found.is_own,
        )

    def _add_model(self, pod: int, new: Pod, found: Replacement, labels: dict[str, str]) -> int:
        """Have a replacement packed into a row of its own, which no engine is given, and return that row."""
        # No real pod has such a name, so no real claim is taken for one of its ephemeral volumes.
        key = self._catalog.pod_namespaces[pod], f"{self._catalog.pod_names[pod]}+"
        if found.from_template:
            claims = self._packer.store[PersistentVolumeClaim]
            old_key = key[0], self._catalog.pod_names[pod]
            for claim_key, claim in (
                *templates.claims_for(old_key, Pod(), found.workload),
                *templates.claims_for(key, new),
            ):
                claims.setdefault(claim_key, claim)
        else:
            images = tuple(each for each in new.spec.volumes or () if each.image)
            metadata = replace(new.metadata, labels=labels, deletion_timestamp=None)
            new = Pod(metadata=metadata, spec=replace(new.spec, volumes=images))
        self._unpacked[key] = new
        return self._catalog.pods.count + len(self._unpacked) - 1

    def _raise_invalid(self, error: ObjectError, _: object) -> NoReturn:
        """Raise an error of packing, which names the old pod if it is about a model."""
        kind, (namespace, name) = error.subject
        if kind is Pod:
            key = namespace, name.removesuffix("+")
            error = self._packer.store.invalid(Pod, key, f"its replacement: {error.problem}")
        raise error from None
