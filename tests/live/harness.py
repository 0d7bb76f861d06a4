"""Runs vsched against a control plane, and looks at what it did there."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress

from vsched.benchmark.client import ApiError, LoopbackClient, collection_path, object_path
from vsched.synthetic import parts
from vsched_kernels.compiler.cache import build_folder

DEADLINE = 120


def until(probe, what=None):
    """Wait for something true, and return it."""
    deadline = time.monotonic() + DEADLINE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or probe}"
        time.sleep(0.05)
    return found


def node(name, cores=4, **labels):
    size = {"cpu": str(cores), "memory": "64Gi", "pods": "110"}
    metadata = {"name": name, "labels": {parts.HOSTNAME: name, **labels}}
    return parts.manifest("v1", "Node", metadata, status={"allocatable": size, "capacity": size})


def pod(name, cores=1, app="web", **spec):
    return parts.pod(
        name, app, parts.pod_spec(app, int(cores * 1000), 1, **{"schedulerName": "vsched", **spec})
    )


def claim(name, class_name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "namespace": "default"}
    return parts.manifest(
        "v1", "PersistentVolumeClaim", metadata, spec={**spec, "storageClassName": class_name}
    )


def volume(name, class_name, host, **spec):
    spec |= {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": class_name,
        "csi": {"driver": "disks.example", "volumeHandle": name},
        "nodeAffinity": {"required": parts.node_selector(parts.HOSTNAME, "In", host)},
    }
    return parts.manifest("v1", "PersistentVolume", {"name": name}, spec=spec, status={"phase": "Available"})


def storage_class(name, provisioner="kubernetes.io/no-provisioner"):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return parts.manifest("storage.k8s.io/v1", "StorageClass", {"name": name}, **fields)


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


class Cluster:
    def __init__(self, plane):
        self.plane, self.api = plane, plane.api

    def add(self, *objects):
        for obj in objects:
            stored = self.plane.create(obj)
        return stored

    def get(self, obj):
        return self.api.request("GET", object_path(obj))

    def patch(self, obj, **fields):
        return self.api.request("PATCH", object_path(obj), fields)

    def pods(self):
        return {
            each["metadata"]["name"]: each
            for each in self.api.request("GET", collection_path("Pod"))["items"]
        }

    def hosts(self):
        """The nodes of the pods that have one."""
        return {name: host for name, each in self.pods().items() if (host := each["spec"].get("nodeName"))}

    def host(self, name):
        return until(lambda: self.hosts().get(name), f"{name} to be bound")

    def bound(self, count):
        until(lambda: len(self.hosts()) >= count, f"{count} pods to be bound")
        return self.hosts()

    def condition(self, name, kind="PodScheduled"):
        conditions = self.pods()[name]["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def refused(self, name, text):
        until(lambda: text in self.condition(name).get("message", ""), f"{name} to be told {text!r}")
        return self.condition(name)

    def event(self, name, reason):
        query = f"fieldSelector=regarding.uid={self.pods()[name]['metadata']['uid']},reason={reason}"
        return until(lambda: self.api.request("GET", f"/apis/events.k8s.io/v1/events?{query}")["items"])[0]

    def complete_binding(self, claim_name, volume_name):
        """As the volume controller does."""
        annotations = {"pv.kubernetes.io/bind-completed": "yes"}
        self.patch(
            claim(claim_name, ""), metadata={"annotations": annotations}, spec={"volumeName": volume_name}
        )

    def exact_fit(self, nodes, each):
        """A backlog that fills the nodes exactly, so that any room lost or counted twice shows."""
        self.add(*(node(f"n{index}", each) for index in range(nodes)))
        self.add(*(pod(f"p{index}") for index in range(nodes * each)))

    def assert_filled(self, nodes, each):
        assert Counter(self.bound(nodes * each).values()) == {f"n{index}": each for index in range(nodes)}


def write_kubeconfig(path, server, user, authority=None):
    cluster = {"server": server, **({"certificate-authority": str(authority)} if authority else {})}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return path


class Replica:
    """A `vsched run` process."""

    def __init__(self, kubeconfig, flags, log):
        self.log = log
        with log.open("wb") as output:
            words = map(str, ("--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0", *flags))
            environment = os.environ | {"VSCHED_CACHE_DIR": str(build_folder().parent)}
            command = [sys.executable, "-m", "vsched", "run", *words]
            self.process = subprocess.Popen(command, stderr=output, env=environment)

    def records(self, message):
        lines = self.log.read_text().split("\n")[:-1]
        return [
            each
            for line in lines
            if line.startswith("{") and (each := json.loads(line))["message"] == message
        ]

    def logged(self, message, **fields):
        def find():
            exited = self.process.poll() is not None
            found = [each for each in self.records(message) if fields.items() <= each.items()]
            assert found or not exited, self.log.read_text()
            return found

        return until(find, f"{message!r} {fields} in the log")[0]

    def page(self, path):
        """None if it answers with an error."""
        port = int(self.logged("connected")["listening"].rpartition(":")[2])
        with closing(LoopbackClient(port)) as client, suppress(ApiError):
            return client.text(path)

    def metric(self, series):
        found = re.search(rf"^{re.escape(series)} (\S+)$", self.page("/metrics"), re.MULTILINE)
        return float(found[1]) if found else 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def fates(done):
    return dict(line.removeprefix("default/").split(" -> ") for line in done.stdout.splitlines())
