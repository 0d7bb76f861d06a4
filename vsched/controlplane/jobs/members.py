"""Finds the pods that may belong to a job."""

from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime

from msgspec import Struct

from vsched.objects.job_signs import shows_job
from vsched.objects.kueue import POD_SET_LABEL
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store

MAIN = "main"  # the name of a job's only pod set, as Kueue has it
# The labels whose values may be the name of a pod's set, the most telling first.
_ROLE_LABELS = (
    POD_SET_LABEL,
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "ray.io/group",
    "ray.io/node-type",
    "volcano.sh/task-spec",
)


# A place in the input: how many pods and how many workloads come before it. A pod counts all workloads, so
# that it goes after those that follow the pod before it.
Position = tuple[int, int]


class Members(Struct, gc=False):
    """Pods that differ only in their names, nodes and ages."""

    namespace: str
    pod: Pod  # stands for all of them
    names: list[str]
    created: list[datetime | None]  # beside `names`
    position: Position  # of the first
    is_made: bool = False  # by vsched
    gang: str | None = None  # the name of the row of a table whose members they are

    @property
    def is_active(self) -> bool:
        """Whether they have neither ended nor been deleted."""
        return not self.pod.finished and self.pod.metadata.deletion_timestamp is None

    @property
    def has_succeeded(self) -> bool:
        """Whether they have ended well."""
        return self.pod.status is not None and self.pod.status.phase == "Succeeded"

    @property
    def exists(self) -> bool:
        """Whether an API server has stored them, or they were written down with a node."""
        return not self.is_made and bool(self.pod.metadata.resource_version or self.pod.spec.node_name)

    def one_by_one(self) -> Iterator["Members"]:
        """Yield each pod by itself."""
        pods, workloads = self.position
        for index, (name, created) in enumerate(zip(self.names, self.created, strict=True)):
            position = self.position if self.is_made else (pods + index, workloads)
            yield Members(self.namespace, self.pod, [name], [created], position, self.is_made)


def roles_of(meta: ObjectMeta) -> list[str]:
    """Return the names that a pod's set may have, the likeliest first."""
    labels, annotations = meta.labels or {}, meta.annotations
    roles = [annotations.task, annotations.role_hash] if annotations else []
    roles += map(labels.get, _ROLE_LABELS)
    if labels.get("leaderworkerset.sigs.k8s.io/worker-index") == "0":
        roles.append("leader")
    return list(filter(None, roles))


def find_members(store: Store, owner_names: Collection[str]) -> Iterator[Members]:
    """Yield the pods that show a sign of a job, or whose owner has one of these names."""
    pods, last = store[Pod], len(store.workload_positions)
    if found := _marked(pods.values(), owner_names, store.pods_show_jobs):
        keys = list(pods)
        yield from _runs(((keys[at], pods[keys[at]], (store.pod_positions[at], last)) for at in found), False)
    for table in store.tables:
        if found := _marked(table.templates, owner_names):
            rows = table.rows.filter(table.rows["template"].is_in(found))
            rows = rows if "job" in rows else rows.with_columns(job=None)
            columns = rows.group_by("template", "job", maintain_order=True).agg(
                "namespace", "name", "created", "position"
            )
            for number, gang, namespaces, names, times, positions in columns.rows():
                created = [None if time is None else datetime.fromtimestamp(time, UTC) for time in times]
                pod = table.templates[number]
                yield Members(namespaces[0], pod, names, created, (positions[0], last), gang=gang)
    for number, (workload, position) in enumerate(store.workload_positions.items()):
        # A workload's pods all have the same owner, and differ in no sign.
        if (made := store.made.get(workload)) and _marked([next(iter(made.values()))], owner_names):
            yield from made_members(made, (position, number))


def made_members(made: dict[Key, Pod], position: Position) -> list[Members]:
    """Group the pods that were made for a workload."""
    return _runs(((key, pod, position) for key, pod in made.items()), True)


def _marked(pods: Iterable[Pod], owner_names: Collection[str], have_signs: bool = True) -> list[int]:
    """Return the indices of the pods that `find_members` is after. Without `have_signs`, none shows a job."""
    return [
        at
        for at, pod in enumerate(pods)
        if ((owners := pod.metadata.owner_references) and owners[0].name in owner_names)
        or (owners and len(owners) > 1)
        or (have_signs and shows_job(pod))
    ]


def _runs(pods: Iterable[tuple[Key, Pod, Position]], is_made: bool) -> list[Members]:
    """Group the like pods that follow one another. Each comes with its position."""
    runs: list[Members] = []
    for (namespace, name), pod, position in pods:
        last = runs[-1] if runs else None
        if last and last.namespace == namespace and (pod is last.pod or _are_alike(pod, last.pod)):
            last.names.append(name)
            last.created.append(pod.metadata.creation_timestamp)
        else:
            runs.append(Members(namespace, pod, [name], [pod.metadata.creation_timestamp], position, is_made))
    return runs


def _are_alike(pod: Pod, other: Pod) -> bool:
    """Tell quickly that two pods are alike, by the parts that the reader has let them share."""
    meta, theirs = pod.metadata, other.metadata
    return (
        meta.labels is theirs.labels
        and pod.spec == other.spec
        and pod.status == other.status
        and meta.owner_references == theirs.owner_references
        and meta.annotations == theirs.annotations
        and meta.deletion_timestamp == theirs.deletion_timestamp
        and (not meta.resource_version) == (not theirs.resource_version)
    )
