"""Tells the kind of an object from its header, and accounts for the kinds that are not read."""

from typing import Any

import msgspec
from msgspec import Raw

from vsched.io.decoders import plain
from vsched.io.documents import is_list
from vsched.objects.base import Model
from vsched.objects.findings import Findings, warn
from vsched.objects.kinds import KINDS
from vsched.objects.other_jobs import read_other_job
from vsched.objects.store import Store
from vsched.objects.unmodelled import what_is_not_modelled
from vsched.validation.spelling import likely

_CONFIGURATION = "KubeSchedulerConfiguration"
# By the name of a kind: a field that only another group's kind of that name has, and that one's apiVersion.
_SIGNS = {
    "PodGroup": (b'"schedulingPolicy"', "scheduling.k8s.io/v1beta1"),
    "Job": (b'"tasks":', "batch.volcano.sh/v1alpha1"),
}


class _Names(Model, frozen=True):
    """The name and namespace of an object that may be invalid, for messages."""

    name: Any = None
    namespace: Any = None
    resource_version: Any = None


class Header(Model, frozen=True):
    """The fields that are decoded first, to find out what kind an object is and whether it is a list."""

    kind: str | None = None
    api_version: str | None = None
    metadata: _Names | None = None
    items: Raw = Raw()
    status: Raw = Raw()

    @property
    def group(self) -> str:
        """The API group, which is empty for the core group and if there is no apiVersion."""
        return (self.api_version or "").rpartition("/")[0]


class OtherKinds:
    """Counts the objects of one source whose kinds are not read."""

    def __init__(self, source: str, store: Store, namespace: str, findings: Findings) -> None:
        self._source = source
        self._namespace = namespace  # for the objects that name none
        self._store = store
        self._findings = findings
        self._has_configuration = False  # whether the source has been found to hold a scheduler's

    def pass_over(self, name: str, header: Header, item: Raw, number: int) -> None:
        """Count the source's object of this `number`, and warn if it looks like a mistake."""
        subject = f"{self._source}: object {number}"
        version = header.api_version
        group = header.group
        unread = self._store.unread
        not_modelled = what_is_not_modelled(name, group, bytes(item))
        if name == _CONFIGURATION or (name == "ConfigMap" and _CONFIGURATION.encode() in bytes(item)):
            if not self._has_configuration:
                warn(f"{subject}: a scheduler configuration takes effect only through --config")
            self._has_configuration = True
        elif name in KINDS:
            if group in KINDS[name].groups:
                read = ", ".join((*KINDS[name].api_versions, *KINDS[name].beta_versions))
                self._findings.misspelt(
                    subject, f"apiVersion: a {name} in {version} is not read, only in {read}"
                )
            elif "." not in group:  # the groups of custom resources have a dot
                self._findings.misspelt(subject, f"apiVersion: {version} has no kind {name}")
            name = f"{name} ({version})"
        elif is_list(name) and (meant := _likely_items(item)):
            self._findings.misspelt(subject, f"{meant}: unknown field; did you mean items?")
        elif name not in unread:
            known = [kind.name for kind in KINDS.values() if group in kind.groups or version is None]
            if header.items:
                known = ["List", *(f"{each}List" for each in known)]
            if meant := likely(name, known):
                self._findings.misspelt(subject, f"kind: {name} is unknown; did you mean {meant}?")
        if not_modelled and (job := read_other_job(header.kind or name, item, self._namespace, number)):
            self._store.other_jobs[job.kind, job.namespace, job.name] = job
        if not_modelled:
            self._store.unmodelled[not_modelled, name] += 1
        else:
            unread[name] += 1


def with_evident_version(name: str, header: Header, item: Raw) -> Header:
    """Add the apiVersion of a kind that has another's name. The items of a server's list lack it."""
    if header.api_version is None and name in _SIGNS:
        sign, api_version = _SIGNS[name]
        if sign in bytes(item):
            return msgspec.structs.replace(header, api_version=api_version)
    return header


def evident_kind(header: Header) -> str | None:
    """Recognise a node or a pod by its status, since Go's clients drop the kinds of a list and its items."""
    status = msgspec.json.decode(header.status) if header.status else None
    if not isinstance(status, dict):
        return None
    if status.keys() & {"nodeInfo", "allocatable"}:
        return "Node"
    return "Pod" if "qosClass" in status else None


def _likely_items(item: Raw) -> str | None:
    """Return "items" if an object has a field that looks like a misspelling of it."""
    return likely("items", plain(dict[str, Raw]).decode(item))
