"""The pod that a controller makes in place of one that was evicted, before admission.

It comes from the controller's present template. But admission webhooks add to a pod what no template has,
such as sidecars. So where the template is unchanged, or is not in the input, the running pod is taken
instead, without what was done to it after it was made.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from vsched.columns.pod_objects import REVISION_HASH
from vsched.controlplane import readmission, templates
from vsched.controlplane.job_progress import is_managed_elsewhere
from vsched.controlplane.statefulset import ordinal_of
from vsched.controlplane.wanted import WantedIndexes, WantedOrdinals, count_wanted, why_none_wanted
from vsched.objects.affinity import Affinity, NodeAffinity
from vsched.objects.fields import NULL
from vsched.objects.node import CORDON_TAINT, Node
from vsched.objects.owners import WORKLOADS, Deployment, Job, ReplicaSet, StatefulSet, Workload
from vsched.objects.pod import Pod, PodSpec, Toleration
from vsched.objects.rules import read_rules
from vsched.objects.selectors import only_node
from vsched.objects.store import Key, Store

_WORKLOAD_KINDS = {kind.__name__: kind for kind in WORKLOADS}
_to_json = msgspec.json.Encoder().encode

# What is taken on trust. Each is followed by the workloads that it is about.
_UNKNOWN_CONTROLLER = "Replacement is assumed where vsched does not know what the controller does"
_UNKNOWN_RETRIES = "Replacement is assumed where the input lacks the Job, which may have no retry left"
_UNKNOWN_TEMPLATE = "Where the input lacks the template, a replacement is assumed to be like the running pod"
_UNKNOWN_WEBHOOKS = "Where the template has changed, admission webhooks are assumed to add nothing"
_KEPT_ADDITIONS = "What running pods have beyond their template is assumed to come from webhooks, and is kept"
_PAUSED_ROLLOUT = "A rollout is under way, and is assumed to stand still"


class Replacement(NamedTuple):
    """What a controller does about an evicted pod."""

    pod: Pod | None  # the new pod, which is the old object itself if nothing differs; or None if none is made
    reason: str | None = None  # why none is made
    workload: Workload | None = None  # whose template it follows
    is_own: bool = False  # it holds for this one pod, and not for all that are like it
    from_template: bool = False  # nothing of the old pod is kept, not even its labels and volumes
    assumptions: tuple[str, ...] = ()
    # What the controller wants, where that is known: so many interchangeable pods, or certain ones. Pods that
    # are alike can differ in whether they are among those.
    wanted: int | WantedOrdinals | WantedIndexes | None = None


class Replacements:
    """Makes replacements for the pods of a store's workloads. A new ReplicaSet is added to the store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, key: Key, pod: Pod, labels: dict[str, str], node: str) -> Replacement:
        """Return the replacement of a pod that has these labels and ran on this node. Raises FieldError."""
        owner = pod.metadata.controller
        if owner is None:
            return Replacement(self._like(pod, None, is_certain=False))
        if owner.kind in ("DaemonSet", "Node"):
            (pinned,) = templates.daemon_pods(self._like(pod, None, is_certain=False), [node])
            return Replacement(replace(pinned, spec=replace(pinned.spec, node_name=None)), is_own=True)
        owner_key = key[0], owner.name or ""
        kind = _WORKLOAD_KINDS.get(owner.kind or "")
        # Other projects have kinds of the same names, as Volcano has a Job.
        if kind is None or "." in (owner.api_version or "").partition("/")[0]:
            return self._without_template(pod, _UNKNOWN_CONTROLLER)
        workload = self._store[kind].get(owner_key)
        if kind is ReplicaSet:
            found = self._in_replica_set(owner_key, cast(ReplicaSet | None, workload), pod, labels)
            return found._replace(wanted=count_wanted(found.workload) if found.workload else None)
        if workload is None:
            return self._without_template(pod, _UNKNOWN_RETRIES if kind is Job else _UNKNOWN_TEMPLATE)
        if isinstance(workload, StatefulSet):
            found = self._in_stateful_set(owner_key, workload, key[1], pod, labels)
            return found._replace(wanted=WantedOrdinals.of(owner_key, workload))
        if isinstance(workload, Job) and is_managed_elsewhere(workload):
            return self._without_template(pod, _UNKNOWN_CONTROLLER)
        # A Job's template cannot be changed while it runs.
        found = self._following(owner_key, workload, pod, labels, isinstance(workload, Job) or None)
        indexes = WantedIndexes.of(workload) if isinstance(workload, Job) else None
        return found._replace(wanted=indexes or count_wanted(workload))

    def _in_replica_set(
        self, key: Key, replica_set: ReplicaSet | None, pod: Pod, labels: dict[str, str]
    ) -> Replacement:
        """Follow a ReplicaSet's template, or its Deployment's if no ReplicaSet has that one yet."""
        owner = replica_set.metadata.controller if replica_set else None
        name = owner.name if owner and owner.kind == "Deployment" else None
        if replica_set is None and (revision := labels.get(templates.TEMPLATE_HASH)):
            name = key[1].removesuffix(f"-{revision}")
        deployment_key = key[0], name or ""
        deployment = self._store[Deployment].get(deployment_key)
        if replica_set is None:
            if deployment is None:
                return self._without_template(pod, _UNKNOWN_TEMPLATE)
            return self._following(deployment_key, deployment, pod, labels, None)
        is_current = deployment is not None and _have_one_template(deployment, replica_set)
        if deployment and not deployment.spec.replicas:
            return Replacement(None, why_none_wanted(deployment))
        if deployment and is_current:  # the input may have scaled the Deployment, and it scales this
            spec = replace(replica_set.spec, replicas=deployment.spec.replicas)
            replica_set = replace(replica_set, spec=spec)
        # A Deployment never changes a ReplicaSet's template. It makes another ReplicaSet.
        own = self._following(key, replica_set, pod, labels, bool(name) or None)
        if deployment is None or deployment.spec.paused or is_current or not replica_set.spec.replicas:
            return own
        if any(_have_one_template(deployment, each) for each in self._replica_sets[deployment_key]):
            return own._replace(assumptions=(*own.assumptions, _PAUSED_ROLLOUT))
        return self._following(deployment_key, deployment, pod, labels, False)

    def _in_stateful_set(
        self, key: Key, stateful_set: StatefulSet, name: str, pod: Pod, labels: dict[str, str]
    ) -> Replacement:
        """Follow a StatefulSet's template, unless its update strategy keeps the pod at its old revision."""
        is_unchanged = self._has_update_revision(key, stateful_set, pod)
        found = self._following(key, stateful_set, pod, labels, is_unchanged, ordinal_of(key, name))
        if found.from_template and ordinal_of(key, name) < _first_updated_ordinal(stateful_set):
            return Replacement(self._like(pod, None, is_certain=False), is_own=True)
        return found

    def _has_update_revision(self, key: Key, stateful_set: StatefulSet, pod: Pod) -> bool | None:
        """Tell whether a pod was made from a StatefulSet's present template, or return None if unknown."""
        if (StatefulSet, key) in self._store.replaced_workloads:
            earlier = cast(StatefulSet, self._store.replaced_workloads[StatefulSet, key][0])
            if not _have_one_template(earlier, stateful_set):
                return (
                    False if pod.spec.containers is not stateful_set.spec.template.spec.containers else None
                )
            stateful_set = earlier
        meta, status = stateful_set.metadata, stateful_set.status
        revision = (pod.metadata.labels or {}).get(REVISION_HASH)
        is_observed = (status.observed_generation or 0) >= (meta.generation or 0)
        if pod.metadata.resource_version and revision and status.update_revision and is_observed:
            return revision == status.update_revision
        return None

    def _following(
        self,
        key: Key,
        workload: Workload,
        pod: Pod,
        labels: dict[str, str],
        is_unchanged: bool | None,
        ordinal: int = 0,
    ) -> Replacement:
        """Make a replacement from a workload's template. `is_unchanged` is None where that is not known."""
        if reason := why_none_wanted(workload):
            return Replacement(None, reason)
        template = workload.spec.template
        if not template.spec.containers:
            return self._without_template(pod, _UNKNOWN_TEMPLATE)
        if pod.spec.containers is template.spec.containers:  # vsched made the pod from this template
            return Replacement(self.bound_by_template(pod, template.spec), workload=workload)
        is_certain = bool(is_unchanged or workload.metadata.generation == 1)
        if is_unchanged is not False and readmission.could_come_from(pod, labels, template, is_certain):
            kept = self._like(pod, template.spec, is_certain)
            is_doubtful = not is_certain and readmission.has_additions(pod.spec, template.spec)
            assumptions = (_KEPT_ADDITIONS,) if is_doubtful else ()
            return Replacement(
                self.bound_by_template(kept, template.spec), None, workload, False, False, assumptions
            )

        maker = workload
        if isinstance(workload, Deployment):
            key, maker = templates.replica_set(key, workload, templates.revision_of(template))
            self._store[ReplicaSet].setdefault(key, maker)
        new = templates.base_pod(key, maker)
        if isinstance(workload, StatefulSet):
            new = templates.stateful_pod(key, workload, new, ordinal)
        new = replace(new, spec=readmission.with_known_priority(self._store, new.spec, pod.spec))
        return Replacement(
            self.bound_by_template(new, template.spec),
            workload=workload,
            is_own=True,
            from_template=True,
            assumptions=(_UNKNOWN_WEBHOOKS,),
        )

    def _without_template(self, pod: Pod, assumption: str) -> Replacement:
        return Replacement(self._like(pod, None, is_certain=False), assumptions=(assumption,))

    def _like(self, pod: Pod, template: PodSpec | None, is_certain: bool) -> Pod:
        """Return a running pod as it would be sent to the API server again."""
        if template is None and not pod.metadata.resource_version:
            return replace(pod, status=None) if pod.status and pod.status.container_statuses else pod
        spec = readmission.before_admission(self._store, pod, template, is_certain)
        return Pod("Pod", "v1", replace(pod.metadata, resource_version=None, deletion_timestamp=None), spec)

    def bound_by_template(self, pod: Pod, template: PodSpec) -> Pod:
        """Turn a template's nodeName into rules under which the scheduler checks what the kubelet would.

        Such a pod bypasses the scheduler, so neither a cordon nor other pods' labels keep it off the node.
        """
        if not template.node_name:
            return pod
        node = self._store.get(Node, template.node_name)
        taints = node.spec.taints if node and node.spec else None
        bypassed = [CORDON_TAINT, *(taint for taint in taints or () if taint.effect == "NoSchedule")]
        tolerations = [Toleration(taint.key, "Exists", None, "NoSchedule") for taint in bypassed]
        spec = replace(
            pod.spec,
            node_name=None,
            scheduler_name=None,
            preemption_policy="Never",
            tolerations=Raw(_to_json([*read_rules(pod.spec).tolerations, *tolerations])),
            affinity=Raw(_to_json(Affinity(NodeAffinity(only_node(template.node_name))))),
            topology_spread_constraints=NULL,
        )
        return replace(pod, spec=spec)

    @cached_property
    def _replica_sets(self) -> dict[Key, list[ReplicaSet]]:
        """The ReplicaSets that have replicas, by the Deployment that controls them."""
        found = defaultdict(list)
        for (namespace, _), replica_set in self._store[ReplicaSet].items():
            owner = replica_set.metadata.controller
            # One that a replacement has added stands for no rollout.
            if owner and replica_set.spec.replicas and replica_set.metadata.resource_version:
                found[namespace, owner.name or ""].append(replica_set)
        return found


def _have_one_template(first: Workload, second: Workload) -> bool:
    """Tell whether two workloads' pods schedule alike. Comparing the text first is quicker than hashing."""
    one, other = first.spec.template, second.spec.template
    return _to_json(one.spec) == _to_json(other.spec) or templates.template_hash(
        one
    ) == templates.template_hash(other)


def _first_updated_ordinal(stateful_set: StatefulSet) -> int:
    """Return the ordinal from which a StatefulSet makes pods from its present template."""
    spec = stateful_set.spec
    strategy = spec.update_strategy
    if strategy.rolling_update and strategy.type != "OnDelete":
        return spec.ordinals.start + strategy.rolling_update.partition
    if strategy.type == "RollingUpdate":
        return spec.ordinals.start + stateful_set.status.current_replicas
    return 0
