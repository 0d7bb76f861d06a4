"""Small queues and jobs, and a shortcut for deciding them."""

import warnings

import msgspec

from tests.objects import manifests
from vsched.controlplane import queues
from vsched.controlplane.admission import Admission as ApiAdmission
from vsched.objects.jobs import Admission, BatchJob, PodSet
from vsched.objects.owners import Template
from vsched.objects.requests import totals
from vsched.objects.store import Store


def kueue(kind, name, version="v1beta2", **fields):
    return manifests.manifest(kind, name, f"kueue.x-k8s.io/{version}", **fields)


def flavor(name, **spec):
    return kueue("ResourceFlavor", name, spec=spec)


def topology(name, *levels):
    return kueue("Topology", name, spec={"levels": [{"nodeLabel": level} for level in levels]})


def group(resource="cpu", **by_flavor):
    """Return a resource group. Each quota is a nominal one, or that, a borrowing and a lending limit."""
    flavors = []
    for name, given in by_flavor.items():
        amounts = given if isinstance(given, tuple) else (given,)
        quota = dict(zip(("nominalQuota", "borrowingLimit", "lendingLimit"), amounts, strict=False))
        flavors.append({"name": name, "resources": [{"name": resource, **quota}]})
    return {"coveredResources": [resource], "flavors": flavors}


def queue(name, *groups, **spec):
    """Return a ClusterQueue that takes every namespace, and a LocalQueue of the same name."""
    spec = {"namespaceSelector": {}, "resourceGroups": list(groups), **spec}
    return [kueue("ClusterQueue", name, spec=spec), kueue("LocalQueue", name, spec={"clusterQueue": name})]


def pod_set(cpu, count=1, name="main", requests=None, spec=None, **fields):
    container = {"name": "main", "resources": {"requests": {"cpu": str(cpu), **(requests or {})}}}
    text = msgspec.json.encode({"spec": {"containers": [container], **(spec or {})}})
    return PodSet(name, count, msgspec.json.decode(text, type=Template), **fields)


def job(name, queue_name, *pod_sets, **fields):
    """Return a waiting job. A number stands for one pod with so many CPUs."""
    pod_sets = [each if isinstance(each, PodSet) else pod_set(each) for each in pod_sets]
    return BatchJob(
        "Job", "default", name, pod_sets, queue=queue_name, **{"admission": Admission.QUEUED} | fields
    )


def running(name, queue_name, cpu, on="f", **fields):
    flavors = {"cpu": on} if on else {}
    return job(name, queue_name, pod_set(cpu, flavors=flavors), admission=Admission.ADMITTED, **fields)


def store_of(objects):
    store = Store()
    manifests.read_objects(objects, store)
    return store


def decide(objects, *jobs):
    """Decide the waiting ones of some jobs, with a flavor `f` that suits all. Return the warnings."""
    store = store_of([flavor("f"), *objects])
    defaults = ApiAdmission(store)

    def requests_of(namespace, template):
        return totals(defaults.demands(template.spec, namespace, True))[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        queues.admit(store, jobs, [each for each in jobs if each.admission is Admission.QUEUED], requests_of)
    return [str(each.message) for each in caught]


def admitted(objects, *jobs):
    """Decide jobs, and return the flavor of each admitted one's first CPUs, by the job's name."""
    decide(objects, *jobs)
    return {
        each.name: each.pod_sets[0].flavors.get("cpu")
        for each in jobs
        if each.admission is Admission.ADMITTED
    }
