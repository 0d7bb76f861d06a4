"""Makes and packs more and more copies of the pods and workloads that `capacity` is asked about."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from vsched.cluster.admitting import admit
from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.job_copies import JobModel
from vsched.cluster.shapes import change_rules
from vsched.controlplane.autoscaling import reconcile_autoscalers
from vsched.controlplane.templates import claims_for
from vsched.controlplane.workloads import Controllers
from vsched.errors import InputError
from vsched.objects.autoscaling import HorizontalPodAutoscaler
from vsched.objects.fields import FieldError
from vsched.objects.gangs import NativePodGroup, PodGroup
from vsched.objects.kinds import KINDS
from vsched.objects.kueue import KueueWorkload
from vsched.objects.meta import Object
from vsched.objects.operators import CustomJob
from vsched.objects.owners import (
    WORKLOADS,
    DaemonSet,
    Job,
    ReplicaSet,
    ReplicationController,
    Service,
    StatefulSet,
    Workload,
)
from vsched.objects.pod import Pod
from vsched.objects.policies import PodDisruptionBudget, PriorityClass, RuntimeClass
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, ObjectError, Reference, Store, describe
from vsched.whatif.capacity.jobs import JobCopier, jobs_to_copy
from vsched.whatif.simulator import concat_ids

# Kinds that may come with the pods to copy. The packer looks these up only when it meets a pod, so they can
# join a cluster that is packed already. A budget is accepted and has no effect, since no copy preempts.
_SUPPORTING = (
    Service,
    PersistentVolumeClaim,
    PriorityClass,
    RuntimeClass,
    PodGroup,
    NativePodGroup,
    PodDisruptionBudget,
    ResourceClaim,
    ResourceClaimTemplate,
)
_ACCEPTED = (Pod, *WORKLOADS, HorizontalPodAutoscaler, KueueWorkload, *_SUPPORTING)
# Controllers whose selectors spread their pods by default.
_SPREADING = (ReplicaSet, ReplicationController, StatefulSet)


@dataclass
class CopyTemplate:
    """A pod, a workload or a whole job to copy."""

    kind: type[Object]
    key: Key
    source: Pod | Workload | JobModel
    pods_per_copy: int
    rows: list[int] = field(default_factory=list)  # of the pods that were made from it so far

    @property
    def name(self) -> str:
        """Its kind, namespace and name, as results show them."""
        kind = self.source.job.kind if isinstance(self.source, JobModel) else self.kind.__name__
        return describe(kind, self.key)


class Copies:
    """The copies made so far.

    A copy of a lone workload is one replica, unless it is a job that is copied whole. A copy of several is
    all of them, with all their replicas.
    """

    def __init__(self, cluster: Cluster, given: Store) -> None:
        """Prepare to copy what `given` holds. This adds to the cluster, which must be a private copy."""
        self._packer = cluster.packer
        self._given = given
        self._taken = set(zip(cluster.catalog.pod_namespaces, cluster.catalog.pod_names, strict=True))
        self._controllers = Controllers(cluster.packer.store, self._taken)
        self._add_supporting_objects()
        reconcile_autoscalers(given)
        self.templates = _find_templates(given)
        self.pods_per_copy = sum(template.pods_per_copy for template in self.templates)
        self.jobs = JobCopier(cluster.packer)
        self._count = 0

    def extend_to(self, count: int) -> Ids:
        """Pack pods until there are `count` copies, and return the new pods."""
        missing = count - self._count
        if missing <= 0:
            return concat_ids()
        if models := [each.source for each in self.templates if isinstance(each.source, JobModel)]:
            self.jobs.extend_to(models, count)
        added = [self._pack(template, missing * template.pods_per_copy) for template in self.templates]
        from_templates = [
            rows for rows, each in zip(added, self.templates, strict=True) if each.kind is not Pod
        ]
        # Copy after copy, so that a quota is not used up by the first template alone.
        pods = self.first(count)[self._count * self.pods_per_copy :]
        self._count = count
        admit(self._packer, pods, concat_ids(*from_templates))
        # A victim's place is no room to spare.
        change_rules(self._packer.catalog, pods, may_preempt=False)
        return pods

    def first(self, count: int) -> Ids:
        """Return the pods of the first `count` copies, copy after copy."""
        by_template = [
            concat_ids(each.rows[: count * each.pods_per_copy]).reshape(count, each.pods_per_copy)
            for each in self.templates
        ]
        return np.hstack(by_template).ravel()

    def _pack(self, template: CopyTemplate, count: int) -> list[int]:
        """Make and pack `count` pods from a template. An error names the template, not one of its pods."""
        try:
            if isinstance(template.source, JobModel):
                rows = self.jobs.pack(template.source, self._count)
            else:
                rows = self._packer.pods(_without_nodes(self._make_pods(template, count)))
        except FieldError as error:
            raise self._given.invalid(template.kind, template.key, error) from None
        except ObjectError as error:
            if error.subject[0] is not Pod:
                raise
            raise self._given.invalid(template.kind, template.key, error.problem) from None
        template.rows += rows
        return rows

    def _make_pods(self, template: CopyTemplate, count: int) -> dict[Key, Pod]:
        """Make `count` pods with names of their own, and put their manifests and claims in the store."""
        store = self._packer.store
        source = template.source
        assert not isinstance(source, JobModel)
        if not isinstance(source, Pod):
            pods = self._controllers.more_pods(template.key, source, count)
            self._taken.update(pods)
            store.manifests.supply("Pod", pods)
            # Plugins read the pods' annotations in their workload's manifest.
            if text := self._given.manifests.text(template.kind.__name__, template.key):
                store.manifests.of(template.kind.__name__)[template.key] = text
            return pods

        namespace, name = template.key
        keys = ((namespace, f"{name}-copy-{number}") for number in itertools.count(len(template.rows)))
        free_keys = itertools.islice((key for key in keys if key not in self._taken), count)
        meta = replace(source.metadata, uid=None, creation_timestamp=None, deletion_timestamp=None)
        pods = dict.fromkeys(free_keys, Pod(metadata=meta, spec=source.spec))
        self._taken.update(pods)
        if manifest := self._given.manifests.of("Pod").get(template.key):
            store.manifests.of("Pod").update(dict.fromkeys(pods, manifest))
        if source.spec.volumes:
            for key, pod in pods.items():
                store[PersistentVolumeClaim].update(claims_for(key, pod))
        return pods

    def _add_supporting_objects(self) -> None:
        """Add the given Services, claims and the like that the cluster lacks, and refuse other kinds."""
        for kind in (each.type for each in KINDS.values()):
            for key, obj in self._given[kind].items():
                if kind is DaemonSet:
                    raise InputError(f"{self._given.locate(kind, key)}: has one pod a node, so no copies")
                # A default PriorityClass would bear on the cluster's own pods too.
                if not (kind in _ACCEPTED or isinstance(obj, CustomJob)) or getattr(
                    obj, "global_default", None
                ):
                    raise InputError(f"{self._given.locate(kind, key)}: belongs with the cluster's files")
                if kind in (*_SUPPORTING, *_SPREADING):
                    # A new claim has no devices yet, wherever its manifest was taken from.
                    new = replace(obj, status=None) if isinstance(obj, ResourceClaim) else obj
                    self._packer.store[kind].setdefault(key, new)
                    self._packer.update_owner(kind, key)
        self._packer.pod_claims.forget_templates()


def _find_templates(given: Store) -> list[CopyTemplate]:
    """Return the whole jobs of a store, and then its other pods and workloads in the order of the input."""
    jobs = []
    taken: set[Reference] = set()
    for model in jobs_to_copy(given):
        job = model.job
        pods = [(Pod, (job.namespace, name)) for own in model.pods for name in own]
        taken.update(pods, model.makers)
        kind = model.makers[0][0] if model.makers else Pod
        jobs.append(CopyTemplate(kind, (job.namespace, job.name), model, len(pods)))
    # A workload comes before the pod that has its position, so workloads go first into the stable sort.
    positioned = []
    for (kind, key), position in given.workload_positions.items():
        if kind not in WORKLOADS or (kind, key) in taken:
            continue
        workload = given[kind][key]
        assert not isinstance(workload, DaemonSet)
        replicas = workload.spec.parallelism if isinstance(workload, Job) else workload.spec.replicas
        positioned.append((position, CopyTemplate(kind, key, workload, replicas)))
    for (key, pod), position in zip(given[Pod].items(), given.pod_positions, strict=True):
        if (Pod, key) not in taken:
            positioned.append((position, CopyTemplate(Pod, key, pod, 1)))
    templates = [template for _, template in sorted(positioned, key=lambda pair: pair[0])]
    if len(templates) == 1 and not jobs:
        templates[0].pods_per_copy = 1
    templates = jobs + [template for template in templates if template.pods_per_copy]
    if not templates:
        raise InputError("there is nothing to copy: give a Pod, or a workload with replicas")
    return templates


def _without_nodes(pods: dict[Key, Pod]) -> dict[Key, Pod]:
    """Return the pods without their nodeName."""
    # Replicas are mostly one and the same object, which is then changed only once.
    distinct = {id(pod): pod for pod in pods.values()}
    changed = {
        identity: replace(pod, spec=replace(pod.spec, node_name=None)) for identity, pod in distinct.items()
    }
    return {key: changed[id(pod)] for key, pod in pods.items()}
