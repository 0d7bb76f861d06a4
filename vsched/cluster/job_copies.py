"""Makes the pods that a job would have once it is admitted, and packs copies of the job with them."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from vsched.cluster.gangs import pack_job
from vsched.cluster.packer import Packer
from vsched.controlplane.jobs import expand_with_jobs
from vsched.controlplane.queues import with_flavors
from vsched.controlplane.templates import claims_for
from vsched.controlplane.workloads import Controllers
from vsched.errors import InputWarning
from vsched.objects.findings import Findings
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.rules import read_rules
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Reference, Store


class JobModel(NamedTuple):
    """A job with the objects of its pods."""

    job: BatchJob
    pods: list[dict[str, Pod]]  # for each pod set, by name
    makers: list[Reference]  # the objects that those were made for

    def waiting_copy(self, suffix: str) -> BatchJob:
        """Return a job like this one that has no quota yet. Its name and its pods' names end in `suffix`."""
        job = self.job
        pod_sets = [
            dataclasses.replace(each, flavors={}, count=len(own), pods=[name + suffix for name in own])
            for each, own in zip(job.pod_sets, self.pods, strict=True)
        ]
        new: dict[str, Any] = {"succeeded": 0, "cluster_queue": None, "message": None}
        return dataclasses.replace(
            job, name=job.name + suffix, pod_sets=pod_sets, admission=Admission.QUEUED, **new
        )


def job_models(store: Store) -> list[JobModel]:
    """Admit all jobs of a store that has no queues, and make their pods in it. Raises InputError."""
    findings = Findings()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # they would tell of this store, and not of a cluster
        expand_with_jobs(store, findings, Controllers(store), queued=True)
    findings.report()
    pods = store[Pod] | {key: pod for made in store.made.values() for key, pod in made.items()}
    maker_of = {key: maker for maker, made in store.made.items() for key in made}
    models = []
    for job in store.jobs:
        own = [{name: pods[job.namespace, name] for name in each.pods} for each in job.pod_sets]
        makers = (maker_of.get((job.namespace, name)) for names in own for name in names)
        models.append(JobModel(job, own, list(filter(None, dict.fromkeys(makers)))))
    return models


def pack_copies(packer: Packer, model: JobModel, copies: list[BatchJob]) -> list[int]:
    """Pack the pods of some results of `waiting_copy`, and return their rows. Raises ObjectError.

    Each copy is a gang of its own, and its pods get the flavors that it has been given since.
    """
    store, own_labels = packer.store, _own_labels(model)
    pods: dict[Key, Pod] = {}
    gangs, pod_sets = [], []
    for job in copies:
        packed = pack_job(packer.catalog, job)
        renamed = {label: label[1] + job.name.removeprefix(model.job.name) for label in own_labels}
        for pod_set, row, originals in zip(job.pod_sets, packed.pod_sets, model.pods, strict=True):
            specs: dict[int, PodSpec] = {}  # by the identity of the original
            for name, pod in zip(pod_set.pods, originals.values(), strict=True):
                if id(pod.spec) not in specs:
                    specs[id(pod.spec)] = with_flavors(store, _new_spec(pod.spec, renamed), pod_set.flavors)
                meta = replace(pod.metadata, uid=None, creation_timestamp=None)
                if renamed and meta.labels:
                    labels = {key: renamed.get((key, value), value) for key, value in meta.labels.items()}
                    meta = replace(meta, labels=labels)
                key = job.namespace, name
                pods[key] = Pod(metadata=meta, spec=specs[id(pod.spec)])
                store[PersistentVolumeClaim].update(claims_for(key, pods[key]))
            gangs += [packed.gang] * len(originals)
            pod_sets += [row] * len(originals)
    store.manifests.supply("Pod", pods)
    rows = packer.pods_without_jobs(pods)
    packer.catalog.pods.array["gang"][rows] = gangs
    packer.catalog.pods.array["pod_set"][rows] = pod_sets
    return rows


def _own_labels(model: JobModel) -> set[tuple[str, str]]:
    """Return the labels by which a job's rules tell its pods from those of other jobs.

    Those are the ones that hold its name, that matchLabelKeys reads, or that required affinity selects.
    """
    pods = [pod for own in model.pods for pod in own.values()]
    keys: set[str] = set()
    has_rules = False
    for spec in {id(pod.spec): pod.spec for pod in pods}.values():
        rules = read_rules(spec)
        has_rules |= bool(rules.terms or rules.spread)
        keys.update(rules.label_keys)
        for term in (rules.affinity.pod_affinity and rules.affinity.pod_affinity.required) or ():
            if selector := term.label_selector:
                keys.update(selector.match_labels or ())
                keys.update(each.key for each in selector.match_expressions or () if each.operator == "In")
    labels = {label for pod in pods if has_rules for label in (pod.metadata.labels or {}).items()}
    return {(key, value) for key, value in labels if key in keys or value == model.job.name}


def _new_spec(spec: PodSpec, renamed: dict[tuple[str, str], str]) -> PodSpec:
    """Return a spec without its node, whose selectors of pods have new values for some labels."""
    changes = {}
    for field in ("affinity", "topology_spread_constraints") if renamed else ():
        rules = msgspec.json.decode(getattr(spec, field))
        for selector in _label_selectors(rules):
            for key, value in (labels := selector.get("matchLabels") or {}).items():
                labels[key] = renamed.get((key, value), value)
            for each in selector.get("matchExpressions") or ():
                each["values"] = [renamed.get((each["key"], old), old) for old in each.get("values") or ()]
        changes[field] = msgspec.Raw(msgspec.json.encode(rules))
    return replace(spec, node_name=None, **changes)


def _label_selectors(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every labelSelector within some decoded JSON."""
    if isinstance(value, dict) and value.get("labelSelector"):
        yield value["labelSelector"]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _label_selectors(each)
