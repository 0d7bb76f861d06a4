"""Makes, admits and packs the pods that controllers create in a rollout.

A revision's pods are alike, so one is packed as a model and the others are copies of its row. A pod with a
place, or with an ephemeral volume, has a model of its own.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace

from vsched.cluster.admitting import claims_refusal
from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.controlplane import readmission, templates
from vsched.controlplane.quota import Charge
from vsched.controlplane.replacement import Replacements
from vsched.controlplane.statefulset import ordinal_of
from vsched.objects.fields import FieldError
from vsched.objects.owners import DaemonSet, StatefulSet, Template, Workload
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, ObjectError, Reference, Store
from vsched.whatif.simulator import Simulator
from vsched_kernels.columns.tables import NONE


class Source(NamedTuple):
    """What a revision's pods are made from."""

    workload: Reference  # of the release, for messages
    key: Key  # of the maker
    maker: Workload | Pod  # for a Deployment, a ReplicaSet
    running: Ids  # the revision's pods in the cluster
    has_template: bool = True  # or else the first of those stands in for the maker's template
    earlier: int = NONE  # a pod of the workload that runs, of any revision


class Supply:
    """The models of all revisions. Every play of a rollout draws on the same ones."""

    def __init__(self, simulator: Simulator, release: Store) -> None:
        self._simulator = simulator
        self._catalog = simulator.catalog
        self._packer = simulator.cluster.packer
        self._release = release
        self._replacements = Replacements(simulator.store)
        self.sources: list[Source] = []
        self.charges: list[Charge] = [()]  # by the number that `Pods.charge` has
        self.charge_of: dict[int, int] = {}  # by model, if it uses a quota
        self.rejections: dict[int, str] = {}  # by model: why admission refuses it
        self._models: dict[tuple[int, int], int] = {}  # by the source, and the place's number or NONE
        self._next_suffix: dict[Key, int] = {}  # by maker

    def add_source(self, source: Source) -> int:
        """Add a source, and return its number."""
        self.sources.append(source)
        return len(self.sources) - 1

    def restart_names(self) -> None:
        """Number new pods from the start again, for another play."""
        self._next_suffix.clear()

    def add_charge(self, charge: Charge) -> int:
        """Return a number for a pod's charge."""
        if not charge:
            return 0
        self.charges.append(charge)
        return len(self.charges) - 1

    def charges_of_running(self, pods: Ids) -> Ints:
        """Return a number for the charge of each of some pods, which have one namespace."""
        catalog, admission = self._catalog, self._packer.admission
        if not len(pods) or catalog.pod_namespaces[pods[0]] not in admission.quotas.by_namespace:
            return np.zeros(len(pods), np.int32)
        likenesses = catalog.pod_objects.likenesses(pods.tolist())
        numbers = {
            likeness: self.add_charge(admission.charge(catalog.pod_namespaces[pod], catalog.pod_objects[pod]))
            for likeness, pod in dict(zip(likenesses, pods.tolist(), strict=True)).items()
        }
        return np.array(list(map(numbers.__getitem__, likenesses)), np.int32)

    def models(self, sources: Ints, numbers: Ints) -> Ints:
        """Return the model of each of some pods, given its source and its place's number or NONE."""
        distinct, inverse = np.unique(sources, return_inverse=True)
        is_own = np.array([self._has_ephemeral_volumes(each) for each in distinct.tolist()], bool)[inverse]
        numbers = numbers.copy()
        for at in np.flatnonzero(is_own & (numbers == NONE)).tolist():
            numbers[at] = self._take_suffixes(self.sources[sources[at]], 1)
        pairs, inverse = np.unique(sources.astype(np.int64) << 32 | numbers + 1, return_inverse=True)
        keys = list(zip((pairs >> 32).tolist(), ((pairs & 0xFFFFFFFF) - 1).tolist(), strict=True))
        self._pack([key for key in keys if key not in self._models])
        return np.array(list(map(self._models.__getitem__, keys)), np.int64)[inverse]

    def create(self, models: Ints, sources: Ints) -> Ids:
        """Add a copy of each model to the catalog and the engine, and return their rows."""
        catalog = self._catalog
        names: list[str] = []
        starts = np.flatnonzero(np.diff(models, prepend=NONE)).tolist()
        for start, end in itertools.pairwise([*starts, len(models)]):
            source, model = self.sources[sources[start]], int(models[start])
            if self._models.get((int(sources[start]), NONE)) == model and not isinstance(source.maker, Pod):
                first = self._take_suffixes(source, end - start)
                names += map(f"{source.key[1]}-".__add__, map(str, range(first, first + end - start)))
            else:
                names += [catalog.pod_names[model]] * (end - start)
        first = catalog.pods.count
        catalog.copy_pods(models, names, [None] * len(names))
        rows = np.arange(first, catalog.pods.count, dtype=np.int32)
        self._simulator.engine.add_pods(rows)
        return rows

    def _take_suffixes(self, source: Source, count: int) -> int:
        """Return the first of `count` numbers that give a maker's pods names of their own."""
        if source.key not in self._next_suffix:
            names = map(self._catalog.pod_names.__getitem__, source.running.tolist())
            self._next_suffix[source.key] = 1 + max(
                (ordinal_of(source.key, each) for each in names), default=-1
            )
        self._next_suffix[source.key] += count
        return self._next_suffix[source.key] - count

    def _has_ephemeral_volumes(self, number: int) -> bool:
        source = self.sources[number]
        if isinstance(source.maker, Pod):
            return False  # it has but one name anyway
        spec = source.maker.spec.template.spec
        if not source.has_template:
            spec = self._catalog.pod_objects[source.running[0]].spec
        return any(each.ephemeral for each in spec.volumes or ())

    def _pack(self, keys: list[tuple[int, int]]) -> None:
        """Make, admit and pack some models. `keys` is sorted."""
        made: dict[tuple[int, int], tuple[Key, Pod]] = {}
        reviews: dict[int, tuple[str | None, int]] = {}  # by source: its rejection and its charge
        for number, own in itertools.groupby(keys, lambda key: key[0]):
            source, places = self.sources[number], [place for _, place in own]
            try:
                maker, base, rejection, charge = self._admitted(source)
                pods = self._named(source, maker, base, places)
                made.update(zip(((number, place) for place in places), pods, strict=True))
            except FieldError as error:
                kind, maker_key = source.workload
                raise self._release.invalid(kind, maker_key, error) from None
            reviews[number] = rejection, self.add_charge(charge)
        # Two revisions of a StatefulSet have pods of one name, which must be packed apart.
        seen: Counter[Key] = Counter()
        rounds: dict[int, list[tuple[int, int]]] = {}
        for key, (pod_key, _) in made.items():
            rounds.setdefault(seen[pod_key], []).append(key)
            seen[pod_key] += 1
        for own_keys in rounds.values():
            owners = {made[key][0]: self.sources[key[0]].workload for key in own_keys}
            pods_by_key = dict(map(made.__getitem__, own_keys))
            rows = self._packer.pods(pods_by_key, functools.partial(self._raise, owners))
            for key, row in zip(own_keys, rows, strict=True):
                self._models[key] = row
                self._note_review(row, self.sources[key[0]], *reviews[key[0]])

    def _admitted(self, source: Source) -> tuple[Workload | Pod, Pod, str | None, Charge]:
        """Return a source's maker, its pod as admission leaves it, why that is refused, and its charge."""
        catalog, store, admission = self._catalog, self._packer.store, self._packer.admission
        maker, rejection = source.maker, None
        if isinstance(maker, Pod):
            pod = Pod("Pod", "v1", replace(maker.metadata, resource_version=None, uid=None), maker.spec)
        elif source.has_template:
            pod = templates.base_pod(source.key, maker)
            rejection = admission.refuse_template(pod.spec)
        else:
            like = catalog.pod_objects[source.running[0]]
            labels = catalog.labels_of(catalog.pods.array["labels"][source.running[0]])
            spec = readmission.before_admission(store, like, None, is_certain=False)
            template = Template(replace(like.metadata, labels=labels), spec)
            maker = replace(maker, spec=replace(maker.spec, template=template))
            pod = templates.with_labels(templates.base_pod(source.key, maker), labels)
        if source.earlier != NONE:
            running = catalog.pod_objects[source.earlier].spec
            pod = replace(pod, spec=readmission.with_known_priority(store, pod.spec, running))
        review = admission.review(source.key[0], pod)
        pod = pod if review.spec is None else replace(pod, spec=review.spec)
        pod = self._replacements.bound_by_template(pod, pod.spec)
        return maker, pod, rejection or review.rejection, review.charge

    def _named(
        self, source: Source, maker: Workload | Pod, base: Pod, places: list[int]
    ) -> Iterable[tuple[Key, Pod]]:
        """Yield the pod for each place with its key, and put the claims that it needs into the store."""
        namespace, name = source.key
        pods: Iterable[Pod] = [base] * len(places)
        names = [name if isinstance(maker, Pod) else f"{name}-{max(place, 0)}" for place in places]
        if isinstance(maker, StatefulSet):
            ordinals = [maker.spec.ordinals.start + place for place in places]
            pods = (templates.stateful_pod(source.key, maker, base, each) for each in ordinals)
            names = [f"{name}-{each}" for each in ordinals]
        elif isinstance(maker, DaemonSet):
            nodes = list(map(self._simulator.engine.node_name, places))
            pods = templates.daemon_pods(base, nodes)
            revision = templates.revision_of(maker.spec.template)[:5]
            names = [f"{name}-{revision}-{node}" for node in nodes]
        claims = self._packer.store[PersistentVolumeClaim]
        for pod_name, pod in zip(names, pods, strict=True):
            key = namespace, pod_name
            if pod.spec.volumes:
                for claim_key, claim in templates.claims_for(
                    key, pod, None if isinstance(maker, Pod) else maker
                ):
                    # An ephemeral volume's claim went with the earlier pod of this name.
                    if claim_key not in claims or claim.metadata.owner_references:
                        claims[claim_key] = claim
                        self._packer.volumes.forget_claim(claim_key)
            yield key, pod

    def _note_review(self, model: int, source: Source, rejection: str | None, charge: int) -> None:
        """Keep a packed model's charge, and why it is refused."""
        catalog = self._catalog
        rejection = rejection or catalog.shape_rules[catalog.pods.array["shape"][model]].rejection
        if self._packer.admission.limits_claims(source.key[0]):
            rejection = claims_refusal(self._packer, model) or rejection
        if rejection:
            self.rejections[model] = rejection
        if charge:
            self.charge_of[model] = charge

    def _raise(self, owners: dict[Key, Reference], error: ObjectError, _: object) -> NoReturn:
        """Raise an error of packing, which names the release's workload if it is about a model."""
        kind, key = error.subject
        if kind is Pod:
            error = self._release.invalid(*owners[key], f"its pod: {error.problem}")
        raise error from None
