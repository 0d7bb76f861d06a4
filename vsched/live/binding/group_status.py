"""Writes the status of PodGroups, on which the controllers of jobs act.

Volcano's scheduler writes the phase and the conditions into the object itself, and Volcano's job controller
makes no pods until the phase is past Pending. For scheduler-plugins, a controller writes the status
subresource. It may be running too, so vsched takes only the steps forward that it would also take.
"""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import (
    POD_GROUPS,
    PodGroupCondition,
    WatchedPodGroup,
    gang_of,
    name_of,
)
from vsched.live.cache.cache import SchedulerCache
from vsched.objects.base import Model
from vsched.objects.gangs import PodGroup
from vsched.objects.kinds import url_path
from vsched.objects.pod import Pod
from vsched.objects.store import Key

_SCHEDULER_PLUGINS, _VOLCANO = POD_GROUPS
_VOLCANO_JOBS = "batch.volcano.sh/v1alpha1"

# A gang's members change together, so changes gather for this long and share one write.
_GATHER_SECONDS = 0.2
_RETRY_SECONDS = 10
# In a busy cluster the counts in a message change all the time, so a message stands at least this long.
_MESSAGE_GAP = timedelta(seconds=10)

_Fields = dict[str, object]


class _Members(NamedTuple):
    """How many of a PodGroup's unfinished pods are in each state."""

    total: int
    ours: int  # they name one of this scheduler's profiles
    bound: int
    running: int
    needed: int  # how many must be bound: its minMember, less those that have succeeded if they count


class _JobPart(Model, frozen=True):
    """A Volcano Job, or any level of it on the way to a schedulerName."""

    spec: "_JobPart | None" = None
    tasks: "tuple[_JobPart, ...] | None" = None
    template: "_JobPart | None" = None
    scheduler_name: str | None = None

    def scheduler_names(self) -> set[str]:
        """Return the schedulers that are named at this level and below."""
        parts = filter(None, (self.spec, self.template, *(self.tasks or ())))
        own = {self.scheduler_name} if self.scheduler_name else set()
        return own.union(*(part.scheduler_names() for part in parts))


class GroupStatusWriter:
    """Keeps the status of this scheduler's PodGroups current, in the background and one write at a time."""

    def __init__(self, client: ApiClient, cache: SchedulerCache, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._cache = cache
        self._due = dict.fromkeys(cache.store[PodGroup])  # an ordered set
        self._any_due = asyncio.Event()
        self._any_due.set()
        self._messages: dict[Key, str] = {}  # by gang: why a member last found no node
        self._last_error_status: int | None = 0  # a run of like errors is logged once
        cache.on_group_seen = self._check_soon
        tasks.create_task(self._work())

    def report_unschedulable(self, pod: Pod, message: str) -> None:
        """Note why a pod has found no node. A pod of no gang is ignored."""
        gang = gang_of(pod)
        if gang and gang[0] is PodGroup and gang[1] in self._cache.store[PodGroup]:
            self._messages[gang[1]] = message
            self._check_soon(gang[1])

    def _check_soon(self, gang: Key) -> None:
        self._due[gang] = None
        self._any_due.set()

    async def _work(self) -> None:
        """Update the groups that are due, until cancelled."""
        while True:
            await self._any_due.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._any_due.clear()
            due, self._due = self._due, {}
            for gang in due:
                await self._client.freshness.wait_until_current()
                try:
                    await self._update(gang)
                except ClusterError as error:
                    self._handle_error(gang, error)

    def _handle_error(self, gang: Key, error: ClusterError) -> None:
        """Log a failed write, and have it tried again."""
        if error.status == 409 or gang not in self._cache.store[PodGroup]:
            return  # the watch brings the newer version, or has brought the deletion
        if error.status not in (404, self._last_error_status):
            logs.warning("cannot write a PodGroup's status", group=name_of(gang), error=error)
            self._last_error_status = error.status
        asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._check_soon, gang)

    async def _update(self, gang: Key) -> None:
        """Patch the fields of a group's status that are not as they should be, if the group is ours."""
        group = self._cache.store[PodGroup].get(gang)
        if not isinstance(group, WatchedPodGroup):
            self._messages.pop(gang, None)
            return
        members = self._count_members(gang)
        if members.bound == members.total or members.bound >= members.needed:
            self._messages.pop(gang, None)
        if group.api_version == _VOLCANO.api_version:
            path = _VOLCANO.path(gang)
            changes = _volcano_changes(group, members, self._messages.get(gang))
        else:
            path = f"{_SCHEDULER_PLUGINS.path(gang)}/status"
            changes = _scheduler_plugins_changes(group, members)
        if changes and await self._is_ours(group, members):
            # The version keeps the patch from undoing another writer's.
            patch = {"metadata": {"resourceVersion": group.metadata.resource_version}, "status": changes}
            await self._client.request("PATCH", path, patch, merge_patch=True)
            self._last_error_status = 0

    def _count_members(self, gang: Key) -> _Members:
        cache = self._cache
        pods = [cache.store[Pod][key] for key in cache.pods_by_gang[PodGroup, gang]]
        job = cache.gangs.job((PodGroup, gang))
        return _Members(
            needed=(job.minimum or 0) - job.succeeded,
            total=len(pods),
            ours=sum(pod.spec.scheduler_name in cache.scheduler_names for pod in pods),
            bound=sum(bool(pod.spec.node_name) for pod in pods),
            running=sum(pod.status is not None and pod.status.phase == "Running" for pod in pods),
        )

    async def _is_ours(self, group: WatchedPodGroup, members: _Members) -> bool:
        """Return whether a group is this scheduler's to write.

        A PodGroup names no scheduler, but its pods do. One of Volcano's that has no pods yet is ours unless
        its Job names only other schedulers, since admitting it would take it past their queues.
        """
        if members.total or group.api_version != _VOLCANO.api_version:
            return members.ours > 0
        owner = group.metadata.controller
        if not (owner and owner.name and (owner.api_version, owner.kind) == (_VOLCANO_JOBS, "Job")):
            return True
        path = url_path(_VOLCANO_JOBS, "jobs", group.metadata.namespace or "", owner.name)
        try:
            job = msgspec.json.decode(await self._client.request("GET", path), type=_JobPart)
        except msgspec.DecodeError as error:
            raise ClusterError(f"cannot read the Job {owner.name}: {error}") from None
        except ClusterError as error:
            if error.status == 404:
                return True
            raise
        names = job.scheduler_names()
        return not names or not names.isdisjoint(self._cache.scheduler_names)


def _volcano_changes(group: WatchedPodGroup, members: _Members, message: str | None) -> _Fields:
    """Return the fields to change in the status of one of Volcano's groups. `message` is why it is short."""
    status = group.status
    phase = status.phase
    conditions = None
    if members.bound and members.bound >= members.needed:
        phase = "Running"
        conditions = _with_condition(group, "Scheduled", "tasks in gang are ready to be scheduled", "")
    elif message:
        phase = "Unknown" if members.running else "Inqueue"
        conditions = _with_condition(group, "Unschedulable", "NotEnoughResources", message)
    elif phase in (None, "", "Pending"):
        phase = "Inqueue"
    changes: _Fields = {}
    if phase != status.phase:
        changes["phase"] = phase
    if conditions:
        changes["conditions"] = conditions
    if members.running != status.running:
        changes["running"] = members.running
    return changes


def _with_condition(
    group: WatchedPodGroup, kind: str, reason: str, message: str
) -> list[PodGroupCondition] | None:
    """Return a group's conditions with this one as the latest, or None if they need no change.

    Volcano keeps one condition of each type, all of them true, and goes by the latest.
    """
    now = datetime.now(UTC).replace(microsecond=0)
    old = group.status.conditions or ()
    latest = max(reversed(old), key=lambda each: each.last_transition_time or now, default=None)
    if latest and latest.type == kind:
        is_recent = now - (latest.last_transition_time or now) < _MESSAGE_GAP
        if is_recent or (latest.message or "") == message:
            return None
    new = PodGroupCondition(kind, "True", reason, message or None, now, str(uuid.uuid4()))
    return [*(each for each in old if each.type != kind), new]


def _scheduler_plugins_changes(group: WatchedPodGroup, members: _Members) -> _Fields:
    """Return the fields to change in the status of one of scheduler-plugins' groups."""
    phase = group.status.phase
    minimum = group.spec.min_member or 0
    if phase not in (None, "", "Pending", "Scheduling", "Running"):
        return {}
    changes: _Fields = {}
    if members.running >= minimum:
        changes["phase"] = "Running"
    elif members.total >= minimum and phase != "Running":
        changes["phase"] = "Scheduling"
    elif not phase:
        changes["phase"] = "Pending"
    if changes.get("phase") == phase:
        changes.pop("phase", None)
    if members.running != group.status.running:
        changes["running"] = members.running
    return changes
