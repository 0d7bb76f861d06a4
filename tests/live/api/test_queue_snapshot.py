"""`vsched snapshot` of a cluster with Kueue's kinds."""

import json

import pytest

from tests.live.harness import until
from tests.live.podgroups import CRDS
from vsched.live.api.resources import Resource
from vsched.objects.queues import LocalQueue
from vsched.synthetic import parts


@pytest.mark.parametrize("versions", [["v1beta1"], ["v1beta1", "v1beta2"]])
def test_a_queue_is_listed_once_in_the_newest_version_that_is_served(
    groups, call, kubeconfig, tmp_path, versions
):
    oldest, newest = (Resource(LocalQueue, f"kueue.x-k8s.io/{versions[at]}", "localqueues") for at in (0, -1))
    groups.serve(oldest, "LocalQueue")
    path = f"{CRDS}/localqueues.kueue.x-k8s.io"
    (stored,) = groups.api.request("GET", path)["spec"]["versions"]
    served = [stored | {"name": name, "storage": name == versions[0]} for name in versions]
    groups.api.request("PATCH", path, {"spec": {"versions": served}})
    until(lambda: groups.exists(newest.path()))
    queue = parts.manifest(oldest.api_version, "LocalQueue", {"name": "q"}, spec={"clusterQueue": "team"})
    groups.api.request("POST", oldest.path(("default", "")), queue)

    done = call("snapshot", kubeconfig, "--out", tmp_path / "now.json")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    items = json.loads((tmp_path / "now.json").read_text())["items"]
    found = [(each["apiVersion"], each["spec"]) for each in items if each["kind"] == "LocalQueue"]
    assert found == [(newest.api_version, queue["spec"])]
