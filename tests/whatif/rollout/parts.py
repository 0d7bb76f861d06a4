"""What the tests of rollouts share."""

import copy

import vsched
from tests.engine.builders import node


def nodes(count, cpu="2"):
    return [node(f"n{number}", cpu, "64Gi") for number in range(count)]


def updated(workload, cpu=None, **spec):
    """Return a workload with another image, perhaps another request, and these fields in its spec."""
    changed = copy.deepcopy(workload)
    container = changed["spec"]["template"]["spec"]["containers"][0]
    container["image"] = "app:next"
    if cpu:
        container["resources"]["requests"]["cpu"] = cpu
    return with_spec(changed, **spec)


def with_spec(workload, **spec):
    return workload | {"spec": workload["spec"] | spec}


def rolling(**limits):
    return {"rollingUpdate": limits}


def roll(objects, *release, **options):
    """Roll out a release. The workloads among the objects first get their pods, as the backlog."""
    return vsched.rollout(vsched.load(objects), release=release, **options)


def ending(found, at=0):
    """Return a workload's status, and its pods that are updated, available, and available at the worst."""
    return found.workloads["status", "updated", "available", "fewest_available"].row(at)


def changes(found):
    return found.remedies["change"].to_list()
