"""Sorts a workload's running pods into revisions, and finds the one that has a manifest's template."""

from dataclasses import dataclass, field
from typing import NamedTuple

from vsched.columns.pod_objects import REVISION_HASH
from vsched.controlplane import templates
from vsched.controlplane.ownership import PodSet
from vsched.controlplane.releases import could_have_made, has_template
from vsched.controlplane.rolling.state import Strategy
from vsched.controlplane.rolling.strategies import limits_of
from vsched.controlplane.template_defaults import Json
from vsched.controlplane.workloads import Controllers
from vsched.objects.kinds import KINDS
from vsched.objects.owners import DaemonSet, Deployment, ReplicaSet, StatefulSet, Template, Workload
from vsched.objects.store import Key, Reference, Store

_GENERATION_LABEL = "pod-template-generation"
_GENERATION_ANNOTATION = "deprecated.daemonset.template.generation"


class Update(NamedTuple):
    """A workload of a release, and the one that it replaces, each with its manifest."""

    key: Key
    workload: Workload
    manifest: Json
    earlier: Workload | None
    earlier_manifest: Json | None

    @property
    def reference(self) -> Reference:
        """The workload's kind and key. A decoded object may be of a subclass of its kind."""
        return KINDS[type(self.workload).__name__].type, self.key


@dataclass
class Revision:
    """One template of a workload, and the pods that were made from it."""

    name: str  # of the ReplicaSet, or the pods' controller-revision-hash
    pod_sets: list[PodSet] = field(default_factory=list)
    replica_set: ReplicaSet | None = None  # if the store has it
    template: Template | None = None  # None where only its pods show it
    is_new: bool = False  # it has the release's template


def changes_template(update: Update) -> bool:
    """Tell whether the API server would see another template than the earlier workload's."""
    if update.earlier is None:
        return False
    if _images(update.workload.spec.template) != _images(update.earlier.spec.template):
        return True  # the usual change, and far quicker to find
    return not has_template(update.earlier_manifest or {}, update.manifest)


def replica_sets(store: Store, controllers: Controllers, update: Update, is_changed: bool) -> list[Revision]:
    """Return a Deployment's ReplicaSets, the oldest first. One at most is new."""
    stored = controllers.replica_sets_of(update.key)
    found = {key[1]: Revision(key[1], [], each, each.spec.template) for key, each in stored.items()}
    for pod_set in controllers.pods_of(update.key, update.workload):
        owner = pod_set.pod.metadata.controller
        name = (owner.name or "") if owner else next(iter(found))
        found.setdefault(name, Revision(name)).pod_sets.append(pod_set)
    revisions = sorted(found.values(), key=_age)
    for revision in revisions:
        if revision.template and not revision.template.spec.containers:
            revision.template = None
    is_sole = sum(bool(each.pod_sets) for each in revisions) == 1
    # A manifest without the annotation of `kubectl rollout restart` matches the sets from before it too.
    for revision in sorted(revisions, key=lambda each: (not each.template, not each.pod_sets, -_age(each))):
        if _has_release_template(store, update, revision, is_changed, is_sole):
            revision.is_new = True
            break
    return revisions


def _age(revision: Revision) -> float:
    created = revision.replica_set and revision.replica_set.metadata.creation_timestamp
    return created.timestamp() if created else 0.0


def _has_release_template(
    store: Store, update: Update, revision: Revision, is_changed: bool, is_sole: bool
) -> bool:
    """Compare a Deployment's manifest with the best witness of a ReplicaSet's template."""
    template = update.workload.spec.template
    if revision.template:
        if _images(revision.template) != _images(template):
            return False
        if manifest := store.manifests.get("ReplicaSet", (update.key[0], revision.name)):
            return has_template(manifest, update.manifest)
        # vsched made it, from the earlier Deployment.
        return not is_changed and templates.template_hash(revision.template) == templates.template_hash(
            template
        )
    if not revision.pod_sets:
        return False
    if is_sole and isinstance(update.earlier, Deployment) and not update.earlier.spec.paused:
        return not is_changed
    return _could_have_made(store, update.manifest, revision)


def controller_revisions(
    store: Store, controllers: Controllers, update: Update, is_changed: bool
) -> list[Revision]:
    """Return the revisions of a StatefulSet or a DaemonSet. Several may be new."""
    found: dict[str, Revision] = {}
    for pod_set in controllers.pods_of(update.key, update.workload):
        name = (pod_set.pod.metadata.labels or {}).get(REVISION_HASH, "")
        found.setdefault(name, Revision(name)).pod_sets.append(pod_set)
    for revision in found.values():
        if update.earlier and _is_latest(store, update, revision, len(found) == 1):
            revision.template, revision.is_new = update.earlier.spec.template, not is_changed
        elif is_changed or not update.earlier:  # the release may go back to this revision
            revision.is_new = _could_have_made(store, update.manifest, revision)
    return list(found.values())


def _is_latest(store: Store, update: Update, revision: Revision, is_sole: bool) -> bool:
    """Tell whether a revision has the template of the workload that the release replaces."""
    earlier, manifest = update.earlier, update.earlier_manifest or {}
    assert earlier is not None
    if revision.name.endswith(templates.revision_of(earlier.spec.template)):  # vsched made these pods
        return True
    if isinstance(earlier, StatefulSet) and earlier.status.update_revision and revision.name:
        return revision.name == earlier.status.update_revision
    generation = ((manifest.get("metadata") or {}).get("annotations") or {}).get(_GENERATION_ANNOTATION)
    labelled = {(each.pod.metadata.labels or {}).get(_GENERATION_LABEL) for each in revision.pod_sets}
    if isinstance(earlier, DaemonSet) and generation and labelled - {None}:
        # Pods of an earlier generation have the template too, if it was changed back.
        return generation in labelled or _could_have_made(store, manifest, revision)
    limits = limits_of(earlier, 1)
    # A manifest may have been put over pods that a controller made, as in a saved cluster.
    has_run = earlier.metadata.resource_version or not revision.name
    if is_sole and has_run and limits.strategy is Strategy.ROLLING and not limits.partition:
        return True
    return _could_have_made(store, manifest, revision)


def _could_have_made(store: Store, manifest: Json, revision: Revision) -> bool:
    pod_set = revision.pod_sets[0]
    pod = store.manifests.get("Pod", (pod_set.namespace, next(iter(pod_set.names))))
    return pod is not None and could_have_made(manifest, pod)


def _images(template: Template) -> list[str | None]:
    return [each.image for each in template.spec.containers or ()]
