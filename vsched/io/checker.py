"""Reports the faults and the unknown fields of the objects of one source."""

import functools
from typing import Any

import msgspec
from msgspec import Raw

from vsched.io.decoders import Decoders, plain
from vsched.objects.base import Model
from vsched.objects.fields import FieldError, amounts
from vsched.objects.findings import Findings
from vsched.objects.kinds import CUSTOM_JOBS
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS, Job
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.rules import RAW_TYPES, raw_fields
from vsched.objects.store import ByKind, Key, describe
from vsched.validation.fields import Inspection
from vsched.validation.names import check_syntax

# Decodes the `raw_fields` of a spec as one array.
_RawFields = msgspec.defstruct("_RawFields", RAW_TYPES.items(), bases=(Model,), array_like=True)
_encode = msgspec.json.Encoder().encode


class Checker:
    """Checks what a strict decoder has refused, and what it does not look into."""

    def __init__(self, source: str, decoders: Decoders, findings: Findings) -> None:
        self._source = source
        self._decoders = decoders
        self._findings = findings

    def check(self, objects: ByKind, pod_rules: set[bytes]) -> None:
        """Clean decoded objects in place, and drop the invalid ones.

        `pod_rules` has each distinct text of the pods' raw fields.
        """
        self._check_pods(objects.get(Pod, {}), pod_rules)
        for model, found in objects.items():
            if model is Job or model in CUSTOM_JOBS:
                self._check_jobs(model, found)
            elif model in WORKLOADS:
                self._check_workloads(model, found)
        self._check_syntax(objects)

    def invalid(self, subject: str, problem: str) -> None:
        """Report an error in the object that `subject` names."""
        self._findings.error(f"{self._source}: {subject}: {problem}")

    def decode(self, text: bytes, model: type[Object], subject: str) -> Object | None:
        """Decode and check one object. Return None if it is invalid."""
        try:
            obj: Object = self._decoders.of(model).decode(text)
        except msgspec.ValidationError:
            return self.inspect(text, model, subject)
        if isinstance(obj, Pod) and not self._raw_fields_decode(_encode(raw_fields(obj.spec))):
            return self.inspect(text, model, subject)
        return obj

    def inspect(self, text: Raw | bytes, model: type[Object], subject: str) -> Object | None:
        """Decode an object the slow way and report all its faults. Return None if it is invalid."""
        try:
            found = Inspection(msgspec.json.decode(text), model)
        except msgspec.DecodeError as error:  # a number out of range
            self.invalid(subject, str(error))
            return None
        for field in found.unknown:
            if not field.problem or self._findings.misspelt(f"{self._source}: {subject}", field.problem):
                self._decoders.learn(field)
        for problem in found.errors:
            self.invalid(subject, problem)
        return None if found.errors else plain(model).decode(_encode(found.cleaned))

    def _check_pods(self, pods: dict[Key, Any], pod_rules: set[bytes]) -> None:
        """Check each distinct text of the pods' raw fields, and inspect the pods that have a doubtful one."""
        doubtful = {text for text in pod_rules if not self._raw_fields_decode(text)}
        if not doubtful:
            return
        for key, pod in list(pods.items()):
            if _encode(raw_fields(pod.spec)) in doubtful:
                self._inspect_again(Pod, pods, key)

    def _check_workloads(self, model: type[Object], workloads: dict[Key, Any]) -> None:
        """Inspect the workloads that no API server has admitted, and those with doubtful raw fields."""
        texts = {key: _encode(raw_fields(each.spec.template.spec)) for key, each in workloads.items()}
        doubtful = {text for text in set(texts.values()) if not self._raw_fields_decode(text)}
        for key, workload in list(workloads.items()):
            _detach(workload.spec.template.spec)
            if not workload.metadata.resource_version or texts[key] in doubtful:
                self._inspect_again(model, workloads, key)

    def _check_jobs(self, model: type[Object], jobs: dict[Key, Any]) -> None:
        """Let jobs share their equal pod specs, check each of those once, and inspect the doubtful jobs.

        A backlog has thousands of like jobs, and an inspection takes many times as long as decoding.
        """
        sound: dict[bytes, PodSpec] = {}
        for key, job in list(jobs.items()):
            for template in job.templates():
                text = _encode(template.spec)
                if text not in sound:
                    if not self._is_sound(template.spec):
                        self._inspect_again(model, jobs, key)
                        break
                    _detach(template.spec)
                    sound[text] = template.spec
                msgspec.structs.force_setattr(template, "spec", sound[text])

    def _is_sound(self, spec: PodSpec) -> bool:
        """Return whether a spec is valid in what decoding does not look into: quantities and raw fields."""
        containers = (*(spec.init_containers or ()), *(spec.containers or ()))
        try:
            for resources in filter(None, (spec.resources, *(each.resources for each in containers))):
                amounts(resources.requests, "")
                amounts(resources.limits, "")
            amounts(spec.overhead, "")
        except FieldError:
            return False
        has_claims = any(volume.ephemeral for volume in spec.volumes or ())
        return not has_claims and self._raw_fields_decode(_encode(raw_fields(spec)))

    def _inspect_again(self, model: type[Object], found: dict[Key, Any], key: Key) -> None:
        """Replace an object that has been read by its cleaned form, or drop it if it is invalid."""
        cleaned = self.inspect(_encode(found[key]), model, describe(model.__name__, key))
        if cleaned is None:
            del found[key]
        else:
            found[key] = cleaned

    def _check_syntax(self, objects: ByKind) -> None:
        """Check the names and labels of all objects except pods, which are checked once they are packed."""
        for model, found in objects.items():
            if model is not Pod:
                check_syntax(model, found, functools.partial(self._locate, model), self._findings)

    def _locate(self, model: type[Object], key: Key) -> str:
        return f"{self._source}: {describe(model.__name__, key)}"

    def _raw_fields_decode(self, text: bytes) -> bool:
        """Return whether the text of a spec's raw fields is valid and has no unknown field."""
        try:
            self._decoders.of(_RawFields).decode(text)
        except msgspec.ValidationError:
            return False
        return True


def _detach(spec: PodSpec) -> None:
    """Copy a spec's raw fields out of the file's text, which a workload would otherwise keep in memory."""
    for field in RAW_TYPES:
        msgspec.structs.force_setattr(spec, field, getattr(spec, field).copy())
