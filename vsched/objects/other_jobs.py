"""Recognises the jobs of kinds that vsched does not expand, so that each gets a row in the answer."""

import re
from typing import Any

import msgspec

from vsched.objects.base import Model
from vsched.objects.kueue import QUEUE_LABEL
from vsched.objects.meta import ObjectMeta, OwnerReference, Time

# Well-known kinds that need not list containers.
_JOBS = ("TrainJob", "SparkApplication", "AppWrapper", "Workflow", "Rollout")
# Kinds that only keep a template, for other objects to name or for later.
_NO_JOBS = re.compile(r".*(Template|Runtime|Class|Policy|Preset|Profile|Config|Revision|Definition)|Scaled.*")
_CONTAINERS = re.compile(rb'"containers"\s*:\s*\[\s*\{')
_ENDINGS = ("succeeded", "failed", "complete", "completed", "error", "finished")


class OtherJob(Model, frozen=True):
    """The little that is read of such a job."""

    kind: str
    namespace: str
    name: str
    api_version: str | None = None
    queue: str | None = None
    created: Time | None = None
    controller: OwnerReference | None = None
    has_ended: bool = False


class _Outline(Model, frozen=True):
    """Any object, with its status as it is written."""

    api_version: str | None = None
    metadata: ObjectMeta = ObjectMeta()
    status: Any = None


def read_other_job(kind: str, text: msgspec.Raw, namespace: str, number: int) -> OtherJob | None:
    """Read an object whose kind is not expanded, if it is a job. `number` completes a generateName."""
    data = bytes(text)
    if _NO_JOBS.fullmatch(kind) or not (kind in _JOBS or _CONTAINERS.search(data)):
        return None
    try:
        outline = msgspec.json.decode(data, type=_Outline)
    except msgspec.DecodeError:
        outline = _Outline()
    meta = outline.metadata
    # The queue may also be named further in, for the pods or the Jobs that it makes.
    queue = re.search(rb'"%s"\s*:\s*"([\w.-]+)"' % re.escape(QUEUE_LABEL).encode(), data)
    if "Cron" in kind or kind.startswith("Scheduled"):
        # It has nothing to run until its time comes. Only one that is being sent to a batch system counts.
        is_for_batch_system = queue or "volcano.sh" in (outline.api_version or "")
        if meta.resource_version or not is_for_batch_system:
            return None
    return OtherJob(
        kind,
        meta.namespace or namespace,
        meta.name or f"{meta.generate_name or ''}{number}",
        outline.api_version,
        queue[1].decode() if queue else None,
        meta.creation_timestamp,
        meta.controller,
        bool(meta.deletion_timestamp) or _has_ended(outline.status),
    )


def _has_ended(status: Any) -> bool:
    """Tell whether a status says that a job has ended, in any of the usual ways."""
    if not isinstance(status, dict):
        return False
    state = status.get("applicationState")
    words = [status.get("phase"), status.get("state"), isinstance(state, dict) and state.get("state")]
    conditions = status.get("conditions")
    for each in conditions if isinstance(conditions, list) else ():
        if isinstance(each, dict) and str(each.get("status")) == "True":
            words.append(each.get("type"))
    return any(str(word).lower() in _ENDINGS for word in words)
