"""Passes packed pods through the part of admission that reads the whole pod, or that counts pods.

Packing applies the defaults that bear on one part of a pod alone. A LimitRange's bounds, a quota and the
optional plugins need more. They are applied here afterwards, and only to the pods that they can bear on.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from vsched.cluster.packer import Packer
from vsched.cluster.refused_claims import hold_back_for_claims, note_extended_quotas
from vsched.cluster.shapes import change_rules
from vsched.columns.table import span_rows
from vsched.controlplane.admission import Review, claim_exists
from vsched.controlplane.quota import Charge, note_object_counts
from vsched.objects.fields import FieldError
from vsched.objects.findings import listing, warn
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE

Ids = NDArray[np.int32]
T = TypeVar("T")


class _Run(NamedTuple):
    """Pods of one namespace that are alike, and that follow one another there."""

    namespace: str
    likeness: bytes
    pods: list[int]


def admit_cluster(packer: Packer, pods: Ids, workload_pods: Ids, defer_quotas: bool = False) -> Ids:
    """Count what exists against the quotas, then admit the other pods in their order.

    `pods` has all of a cluster's, and `workload_pods` those that were made from templates. A pod exists if an
    API server has stored it, or if it was written down with a node.

    With `defer_quotas`, the new pods without a node are not counted. Return those that a quota may bear on.
    """
    catalog = packer.catalog
    infos = catalog.eviction_infos.values
    is_new = catalog.pods.array["node"] == NONE
    is_new[workload_pods] = True
    if not all(info.needs_admission for info in infos):
        is_new &= np.array([info.needs_admission for info in infos])[catalog.pod_eviction_infos]
    count_existing(packer, pods[~is_new[pods]])
    hold_back_for_claims(packer, pods[~is_new[pods]])
    new = pods[is_new[pods]]
    uncounted = new[:0]
    if defer_quotas and (namespaces := set(packer.admission.quotas.by_namespace)):
        is_deferred = (catalog.pods.array["node"][new] == NONE) & in_namespaces(packer, new, namespaces)
        new, uncounted = new[~is_deferred], new[is_deferred]
    if contested := admit(packer, new, workload_pods):
        warn(
            f"the quota of {listing(contested, 3)} cannot hold all new pods; they are admitted in the "
            "order of the input, but in a cluster it depends on timing which are refused"
        )
    uncounted = _admit_uncounted(packer, uncounted)
    note_object_counts(packer.store)
    note_extended_quotas(packer)
    return uncounted


def admit(packer: Packer, pods: Ids, from_templates: Ids) -> list[str]:
    """Admit new pods in their order, and count them against the quotas. No engine may know them yet.

    A pod that is refused gets a shape that says why, and no node. `from_templates` has those of the pods that
    a controller would make. Return the namespaces in which several owners compete for a quota that runs out.
    """
    catalog, admission = packer.catalog, packer.admission
    _review_templates(packer, from_templates)
    reviews: dict[tuple[str, bytes], Review] = {}
    owners: dict[str, set[object]] = defaultdict(set)  # by namespace: those that draw on its quotas
    refusing = set()
    for run in _runs(packer, _affected(packer, pods)):
        if run[:2] not in reviews:
            reviews[run[:2]] = _ask(packer, admission.review, run)
        review = reviews[run[:2]]
        if review.spec is not None:
            _repack(packer, run, review)
        if review.rejection:
            _refuse(packer, run, review.rejection)
            continue
        if not _charge(packer, run, review.charge):
            refusing.add(run.namespace)
        if review.charge:
            owners[run.namespace].add(catalog.pod_objects[run.pods[0]].metadata.controller)
    catalog.pods.array["node"][from_templates[is_rejected(packer, from_templates)]] = NONE
    hold_back_for_claims(packer, pods)
    for hint in admission.optional.take_hints():
        warn(hint)
    return sorted(namespace for namespace in refusing if len(owners[namespace]) > 1)


def _admit_uncounted(packer: Packer, pods: Ids) -> Ids:
    """Admit new pods whatever room the quotas have for them, and return those that are not refused.

    Their claims for storage are counted, since those stay when a pod ends.
    """
    admission = packer.admission
    for run in _groups(packer, _affected(packer, pods)):
        review = _ask(packer, admission.review, run)
        if review.spec is not None:
            _repack(packer, run, review)
        if review.rejection:
            _refuse(packer, run, review.rejection)
    pods = pods[~is_rejected(packer, pods)]
    limiting = set(filter(admission.limits_claims, admission.quotas.by_namespace))
    with_volumes = pods[packer.catalog.pods.array["volumes"][pods] != NONE]
    for pod in with_volumes[in_namespaces(packer, with_volumes, limiting)].tolist():
        _admit_claims(packer, pod)
    hold_back_for_claims(packer, pods, is_counted=False)
    for hint in admission.optional.take_hints():
        warn(hint)
    return np.asarray(pods[~is_rejected(packer, pods)])


def count_existing(packer: Packer, pods: Ids) -> None:
    """Count these pods, and the claims that exist, against the quotas."""
    admission = packer.admission
    quotas = admission.quotas
    if not quotas.by_namespace:
        return
    pods = pods[in_namespaces(packer, pods, set(quotas.by_namespace))]
    charges: dict[tuple[str, bytes], Charge] = {}
    for run in _runs(packer, pods):
        if run[:2] not in charges:
            charges[run[:2]] = _ask(packer, admission.charge, run)
        quotas.count(charges[run[:2]], len(run.pods))
    for key, claim in packer.store[PersistentVolumeClaim].items():
        if key[0] in quotas.by_namespace and claim_exists(claim):
            quotas.count(admission.review_claim(key, claim).charge)
    admission.resource_claims.count_existing(quotas)
    quotas.count_unseen()


def _review_templates(packer: Packer, pods: Ids) -> None:
    """Refuse the pods whose template sets a field that only admission may."""
    catalog = packer.catalog
    by_spec = defaultdict(list)  # by identity, which the pods of a template share
    for pod in pods.tolist():
        spec = catalog.pod_objects[pod].spec
        if spec.priority is not None or spec.preemption_policy or spec.overhead:
            by_spec[id(spec)].append(pod)
    for own in by_spec.values():
        if rejection := packer.admission.refuse_template(catalog.pod_objects[own[0]].spec):
            change_rules(catalog, own, rejection=rejection)


def _affected(packer: Packer, pods: Ids) -> Ids:
    """Return those of the pods that are not yet refused, and that `Admission.review` can change or refuse."""
    catalog, admission = packer.catalog, packer.admission
    rows = catalog.pods.array
    affected = np.zeros(len(pods), bool)
    if catalog.scalar_requests.count and admission.optional.reads_extended_resources:
        affected = catalog.requests.array["scalars"][rows["requests"][pods]] != 0
    if namespaces := admission.governed_namespaces:
        affected |= in_namespaces(packer, pods, namespaces)
    pods = pods[affected]
    return np.asarray(pods[~is_rejected(packer, pods)])


def is_rejected(packer: Packer, pods: Ids) -> NDArray[np.bool_]:
    """Return whether admission has refused each of some pods."""
    catalog = packer.catalog
    return np.asarray(catalog.shapes.array["rejected"][catalog.pods.array["shape"][pods]] != NONE)


def in_namespaces(packer: Packer, pods: Ids, namespaces: set[str]) -> NDArray[np.bool_]:
    """Return whether each of some pods is in one of these namespaces."""
    own = map(packer.catalog.pod_namespaces.__getitem__, pods.tolist())
    return np.fromiter(map(namespaces.__contains__, own), bool, len(pods))


def _runs(packer: Packer, pods: Ids) -> Iterator[_Run]:
    """Group pods into runs, namespace by namespace, so that replicas are admitted in one step."""
    catalog = packer.catalog
    namespace_of = catalog.pod_namespaces.__getitem__
    rows = sorted(pods.tolist(), key=namespace_of)
    keys = zip(map(namespace_of, rows), catalog.pod_objects.likenesses(rows), strict=True)
    start = 0
    for key, alike in itertools.groupby(keys):
        end = start + len(list(alike))
        yield _Run(*key, rows[start:end])
        start = end


def first_alike(packer: Packer, pods: Ids) -> NDArray[np.int64]:
    """Return for each of some pods the position of the first that admission treats alike."""
    catalog, rows = packer.catalog, pods.tolist()
    namespaces = map(catalog.pod_namespaces.__getitem__, rows)
    keys = zip(namespaces, catalog.pod_objects.likenesses(rows), strict=True)
    firsts: dict[tuple[str, bytes], int] = {}
    return np.fromiter(map(firsts.setdefault, keys, itertools.count()), np.int64, len(rows))


def _groups(packer: Packer, pods: Ids) -> Iterator[_Run]:
    """Group like pods, whether or not they follow one another."""
    firsts = first_alike(packer, pods)
    order = np.argsort(firsts, kind="stable")
    for own in np.split(pods[order], np.flatnonzero(np.diff(firsts[order], prepend=NONE)))[1:]:
        yield _Run(packer.catalog.pod_namespaces[own[0]], b"", own.tolist())


def _ask(packer: Packer, question: Callable[[str, Pod], T], run: _Run) -> T:
    """Ask admission about the first pod of a run. An error names that pod."""
    catalog = packer.catalog
    try:
        return question(run.namespace, catalog.pod_objects[run.pods[0]])
    except FieldError as error:
        raise packer.store.invalid(Pod, (run.namespace, catalog.pod_names[run.pods[0]]), error) from None


def _repack(packer: Packer, run: _Run, review: Review) -> None:
    """Give pods the shape of the spec that admission has changed."""
    catalog = packer.catalog
    assert review.spec is not None
    rows = catalog.pods.array
    pods = np.array(run.pods)
    changed = replace(catalog.pod_objects[run.pods[0]], spec=review.spec)
    # Like pods can still differ in shape, since rules may take values from their labels.
    shapes = rows["shape"][pods]
    for shape in np.unique(shapes).tolist():
        own = pods[shapes == shape]
        labels = catalog.labels_of(rows["labels"][own[0]])
        rows["shape"][own] = packer.shape(run.namespace, changed, labels)
    for pod in run.pods:
        catalog.pod_objects[pod] = changed


def _refuse(packer: Packer, run: _Run, rejection: str) -> None:
    """Refuse pods. A StatefulSet asks for a pod's claims before the pod, so their refusal goes first."""
    pods = run.pods
    owner = packer.catalog.pod_objects[pods[0]].metadata.controller
    asks_for_claims = owner and owner.kind == "StatefulSet" and packer.admission.limits_claims(run.namespace)
    # It stops at the first pod that it cannot make, so the others' claims use no quota.
    if asks_for_claims:
        rejection = claims_refusal(packer, pods[0]) or rejection
    change_rules(packer.catalog, pods, rejection=rejection)


def _charge(packer: Packer, run: _Run, charge: Charge) -> bool:
    """Count pods and their new claims against the quotas, and refuse those for which there is no room.

    Return whether there was room for all.
    """
    pods = run.pods
    if packer.admission.limits_claims(run.namespace):
        pods = [pod for pod in pods if _admit_claims(packer, pod)]
    admitted, refusal = packer.admission.quotas.admit(charge, len(pods))
    if refusal:
        change_rules(packer.catalog, pods[admitted:], rejection=refusal)
    return admitted == len(run.pods)


def _admit_claims(packer: Packer, pod: int) -> bool:
    """Admit the claims of a pod that do not exist yet. If one is refused, refuse the pod and return False."""
    if refusal := claims_refusal(packer, pod):
        change_rules(packer.catalog, [pod], rejection=refusal)
    return not refusal


def claims_refusal(packer: Packer, pod: int) -> str | None:
    """Count a pod's new claims against the quotas until one is refused, and return why that one is."""
    catalog = packer.catalog
    volumes = catalog.pods.array["volumes"][pod]
    if volumes == NONE:
        return None
    claims = catalog.mounts.array["claim"][span_rows(catalog.pod_volumes.array["mounts"][volumes])]
    keys: list[Key] = [catalog.claim_names[claim] for claim in claims[claims != NONE].tolist()]
    for key in keys:
        if refusal := packer.admission.admit_claim(key):
            return f'persistentvolumeclaims "{key[1]}" is forbidden: {refusal}'
    return None
