"""Applies a later manifest to a workload that runs: what it keeps, and whether it starts a rollout."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from vsched.controlplane.autoscaling import set_replicas
from vsched.controlplane.ownership import PodSet, count_active
from vsched.controlplane.template_defaults import Json, without_defaults
from vsched.controlplane.templates import TEMPLATE_HASH, template_hash
from vsched.controlplane.workloads import Controllers
from vsched.objects.findings import listing, warn
from vsched.objects.meta import Object
from vsched.objects.owners import SCALABLE, DaemonSet, Deployment, Job, ReplicaSet, StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import Key, Reference, Store, describe

# The annotation in which `vsched snapshot` gives `template_digests`, since it keeps only part of a template.
TEMPLATE_DIGESTS = "vsched/template-digests"

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_encode = msgspec.json.Encoder(order="sorted").encode

_Rolling = Deployment | StatefulSet | DaemonSet
_ROLLING: tuple[type[_Rolling], ...] = Deployment, StatefulSet, DaemonSet


def keep_live_fields(store: Store) -> None:
    """Give a manifest that replaced a dump's object what `kubectl apply` would leave as it is.

    That is a workload's replicas, if the manifest has none, and a Job's status. An allocated
    ResourceClaim stays as it is, since its spec cannot change.
    """
    for key, claim in store.replaced_claims.items():
        later = store[ResourceClaim][key]
        if (
            claim.metadata.resource_version
            and claim.allocation
            and not (later.metadata.resource_version or later.status)
        ):
            store[ResourceClaim][key] = claim
    for (kind, key), (earlier, _) in store.replaced_workloads.items():
        workload: Any = store[kind][key]
        if workload.metadata.resource_version or not earlier.metadata.resource_version:
            continue
        if isinstance(earlier, Job):
            if not store.is_helm_hook(Job, key):
                store[kind][key] = replace(workload, status=earlier.status)
        elif not isinstance(earlier, DaemonSet) and _omits_replicas(store, kind.__name__, key):
            set_replicas(store, key, workload, earlier.spec.replicas)


def keep_running_replicas(store: Store, controllers: Controllers) -> None:
    """Keep the replicas that run where a manifest has none, and the dump has only ReplicaSets or pods."""
    for name, kind in SCALABLE.items():
        for key, workload in store[kind].items():
            may_omit = workload.spec.replicas == 1 and not workload.metadata.resource_version
            if not may_omit or (kind, key) in store.replaced_workloads:
                continue
            dumped = [
                each for each in controllers.pods_of(key, workload) if each.pod.metadata.resource_version
            ]
            sets = controllers.replica_sets_of(key).values() if kind is Deployment else ()
            wanted = sum(each.spec.replicas for each in sets if each.metadata.resource_version)
            running = wanted or count_active(dumped)
            if running > 1 and _omits_replicas(store, name, key):
                set_replicas(store, key, workload, running)


def _omits_replicas(store: Store, kind: str, key: Key) -> bool:
    return _field(store.manifests.get(kind, key), "spec").get("replicas") is None


def note_rollouts(store: Store, controllers: Controllers) -> None:
    """Warn of the workloads that run with another template than the input's last manifest of them has."""
    changed = [
        describe(kind.__name__, key)
        for kind in _ROLLING
        for key, workload in store[kind].items()
        if _starts_rollout(store, controllers, key, workload)
    ]
    if changed:
        warn(
            f"the template changes in {listing(changed)}, and only `vsched rollout` tries the rollout: "
            "here the pods that run stay as they are, and their successors may not fit"
        )


def template_digests(workload: Json) -> list[str]:
    """Return the digest of a workload's whole template, and of any other that would start no rollout.

    `kubectl apply` leaves the annotation of `kubectl rollout restart` in place, so a manifest may lack it.
    """
    if recorded := _field(workload, "metadata", "annotations").get(TEMPLATE_DIGESTS):
        return str(recorded).split(",")
    template = _template(workload)
    forms = [template]
    metadata = _field(template, "metadata")
    if _RESTARTED_AT in _field(metadata, "annotations"):
        others = {key: text for key, text in metadata["annotations"].items() if key != _RESTARTED_AT}
        forms.append(template | {"metadata": metadata | {"annotations": others or None}})
    return [_digest(each) for each in forms]


def has_template(running: Json, manifest: Json) -> bool:
    """Tell whether applying a manifest would leave the template of a workload or a ReplicaSet as it is."""
    return template_digests(manifest)[0] in template_digests(running)


def could_have_made(manifest: Json, pod: Json) -> bool:
    """Tell whether a pod may have come from the template in a workload's manifest."""
    return _could_make(_template(manifest), without_defaults(pod), manifest.get("kind") == "DaemonSet")


def _digest(template: Json) -> str:
    metadata = _field(template, "metadata")
    labels = {key: text for key, text in _field(metadata, "labels").items() if key != TEMPLATE_HASH}
    parts = labels, _field(metadata, "annotations"), metadata.get("name"), template.get("spec")
    return hashlib.sha256(_encode(parts)).hexdigest()[:10]


def _starts_rollout(store: Store, controllers: Controllers, key: Key, workload: _Rolling) -> bool:
    """Compare a workload with the best witness of what runs: its earlier self, its ReplicaSets, or a pod."""
    name = type(workload).__name__
    kind = next(each for each in _ROLLING if isinstance(workload, each))
    if (kind, key) in store.replaced_workloads:
        earlier, text = store.replaced_workloads[kind, key]
        is_off = isinstance(earlier, Deployment | StatefulSet) and not earlier.spec.replicas
        is_live = earlier.metadata.resource_version and not is_off
        runs = is_live or count_active(controllers.pods_of(key, workload))
        return bool(runs and text and _differs(store, name, key, [msgspec.json.decode(text)]))
    sets = controllers.replica_sets_of(key) if kind is Deployment else {}
    in_use = {
        set_key: each
        for set_key, each in sets.items()
        if each.spec.replicas and _is_earlier(store, (ReplicaSet, set_key), each, (kind, key))
    }
    if in_use:
        if workload.metadata.resource_version:
            return _is_ahead_of(workload, list(in_use.values()))
        running = [store.manifests.get("ReplicaSet", each) or {} for each in in_use]
        return _differs(store, name, key, running)
    if workload.metadata.resource_version:
        return False
    pods = list(_earlier_pods(store, kind, key, controllers.pods_of(key, workload)))
    template = _template(store.manifests.get(name, key) or {}) if pods else {}
    return any(not _could_make(template, without_defaults(pod), kind is DaemonSet) for pod in pods)


def _differs(store: Store, kind: str, key: Key, running: list[Json]) -> bool:
    """Return whether a workload's template is that of none of these manifests."""
    digest = template_digests(store.manifests.get(kind, key) or {})[0]
    return not any(digest in template_digests(each) for each in running)


def _is_ahead_of(deployment: _Rolling, replica_sets: list[ReplicaSet]) -> bool:
    """Return whether a dump's Deployment has been edited, in a field that scheduling reads.

    A dump has thousands that have not, and comparing their text rules those out quickly.
    """
    template = deployment.spec.template
    others = [each.spec.template for each in replica_sets]
    if _encode(template.spec) in (_encode(each.spec) for each in others):
        return False
    return template_hash(template) not in map(template_hash, others)


def _earlier_pods(store: Store, kind: type[_Rolling], key: Key, pod_sets: list[PodSet]) -> Iterator[Json]:
    """Yield a running pod of each revision of a workload that ran before its manifest."""
    by_revision = {}
    for each in pod_sets:
        meta = each.pod.metadata
        if count_active([each]) and meta.controller:
            labels = meta.labels or {}
            by_revision[labels.get(TEMPLATE_HASH), labels.get("controller-revision-hash")] = each
    for each in by_revision.values():
        pod_key = each.namespace, next(iter(each.names))
        manifest = _is_earlier(store, (Pod, pod_key), each.pod, (kind, key)) and store.manifests.get(
            "Pod", pod_key
        )
        if manifest:
            yield manifest


def _is_earlier(store: Store, reference: Reference, obj: Object, workload: Reference) -> bool:
    """Return whether an object ran before a workload's manifest, and was not typed along with it."""
    return bool(obj.metadata.resource_version) or not store.share_source(reference, workload)


def _could_make(template: Json, pod: Json, is_daemon: bool) -> bool:
    """Return whether a pod may have come from a template, though controllers and admission add to it."""
    spec, actual = _field(template, "spec"), _field(pod, "spec")
    if is_daemon:  # its controller rewrites these two
        spec = {name: value for name, value in spec.items() if name not in ("affinity", "tolerations")}
    elif "affinity" in actual and "affinity" not in spec:
        return False
    metadata = {name: _field(template, "metadata", name) for name in ("labels", "annotations")}
    return _is_part(spec, actual) and all(
        _is_part(entries, _field(pod, "metadata", name)) for name, entries in metadata.items()
    )


def _is_part(part: Any, whole: Any) -> bool:
    """Return whether `whole` has all that `part` has. Objects and lists of objects may have more."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(name)) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list) and isinstance(part[0], dict):
        return all(any(_is_part(item, other) for other in whole) for item in part)
    return bool(part == whole)


def _template(workload: Json) -> Json:
    return without_defaults(_field(workload, "spec", "template"))


def _field(value: Any, *path: str) -> Json:
    """Return the object at a path in a manifest, or an empty one if there is none."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
