"""The status that `vsched run` writes into PodGroups."""

from tests.live.harness import node, until
from tests.live.podgroups import PLUGINS, VOLCANO, member
from vsched.synthetic import parts

JOBS = VOLCANO._replace(api_version="batch.volcano.sh/v1alpha1", plural="jobs")


def test_the_status_follows_a_gang(cluster, groups, start, proxy):
    def reaches(resource, name, **fields):
        until(lambda: fields.items() <= groups.status(resource, name).items(), f"{name} to have {fields}")
        return groups.status(resource, name)

    def latest_condition(kind):
        until(lambda: groups.status(VOLCANO, "job").get("conditions", [{}])[-1].get("type") == kind)
        return groups.status(VOLCANO, "job")["conditions"][-1]

    groups.serve(VOLCANO)
    groups.serve(PLUGINS)
    groups.serve(JOBS, "Job")
    for name, scheduler in (("foreign", "volcano"), ("job", "vsched")):
        job = parts.manifest(JOBS.api_version, "Job", {"name": name}, spec={"schedulerName": scheduler})
        uid = cluster.api.request("POST", JOBS.path(("default", "")), job)["metadata"]["uid"]
        owner = {"apiVersion": JOBS.api_version, "kind": "Job", "name": name, "uid": uid, "controller": True}
        groups.put(VOLCANO, name, 2, owners=[owner])
    groups.put(VOLCANO, "theirs", 1)
    groups.put(PLUGINS, "plain", 2)
    cluster.add(node("a", 1), member("theirs-0", 1, VOLCANO, schedulerName="volcano"), member("plain-0", 0))
    start(via=proxy.kubeconfig)

    # Volcano's job controller waits for this before it makes the pods.
    reaches(VOLCANO, "job", phase="Inqueue")
    pods = [member(f"job-{index}", 1, VOLCANO) for index in range(2)]
    cluster.add(*pods)
    condition = latest_condition("Unschedulable")
    assert (condition["status"], condition["reason"]) == ("True", "NotEnoughResources")
    assert "needs 2 members" in condition["message"]
    cluster.add(node("b", 1))
    latest_condition("Scheduled")
    cluster.api.patch_status(pods[0], {"phase": "Running"})
    reaches(VOLCANO, "job", phase="Running", running=1)
    cluster.api.delete(pods[1])
    cluster.add(member("job-2", 9, VOLCANO))
    reaches(VOLCANO, "job", phase="Unknown")

    reaches(PLUGINS, "plain", phase="Pending")
    cluster.add(member("plain-1", 0))
    reaches(PLUGINS, "plain", phase="Scheduling")
    for name in ("plain-0", "plain-1"):
        cluster.host(name)
        cluster.api.patch_status(member(name), {"phase": "Running"})
    reaches(PLUGINS, "plain", phase="Running", running=2)

    assert groups.status(VOLCANO, "foreign") == groups.status(VOLCANO, "theirs") == {}
    # Its own writes must not set off more.
    assert sum("/podgroups/" in each.path for each in proxy.writes()) < 20
