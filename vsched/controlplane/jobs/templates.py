"""Reads what jobs need to know of their pod templates, once for each spec that they share."""

import contextlib
from typing import NamedTuple

from vsched.controlplane.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.foreign import unmodelled_requests
from vsched.objects.owners import Template
from vsched.objects.pod import PodSpec
from vsched.objects.requests import Amounts, totals
from vsched.objects.store import ObjectError


class Facts(NamedTuple):
    """What follows from a pod's spec."""

    spec: PodSpec  # held so that no other takes its `id`
    requests: Amounts  # in thousandths, with admission's defaults
    unmodelled: str | None


class Templates:
    """Answers for pod specs as if they were about to be admitted."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._facts: dict[tuple[str, int], Facts] = {}  # by a namespace and the `id` of a spec
        self._priorities: dict[str | None, int] = {}  # by the name of a class

    def facts(self, namespace: str, spec: PodSpec) -> Facts:
        """Read a spec. Raises FieldError, or ObjectError for an object that it refers to."""
        key = namespace, id(spec)
        if key not in self._facts:
            requests = totals(self._admission.demands(spec, namespace, needs_admission=True))[0]
            self._facts[key] = Facts(spec, requests, unmodelled_requests(spec))
        return self._facts[key]

    def requests(self, namespace: str, template: Template) -> Amounts:
        """Return what one pod requests, or nothing if its spec is invalid, which is reported elsewhere."""
        with contextlib.suppress(FieldError, ObjectError):
            return self.facts(namespace, template.spec).requests
        return {}

    def priority(self, spec: PodSpec) -> int:
        """Return a pod's priority."""
        if spec.priority is not None:
            return spec.priority
        name = spec.priority_class_name
        if name not in self._priorities:
            self._priorities[name] = self._admission.rules(PodSpec(priority_class_name=name), True).priority
        return self._priorities[name]
