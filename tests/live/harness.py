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


def until(condition, what=None):
    """Poll a function until it returns something true, and return that."""
    deadline = time.monotonic() + DEADLINE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.05)
    return found


def node(name, cores=4, **labels):
    """Make a node with room for 110 pods."""
    size = {"cpu": str(cores), "memory": "64Gi", "pods": "110"}
    metadata = {"name": name, "labels": {parts.HOSTNAME: name, **labels}}
    return parts.manifest("v1", "Node", metadata, status={"allocatable": size, "capacity": size})


def pod(name, cores=1, app="web", **spec):
    """Make a pod for the scheduler named vsched."""
    return parts.pod(
        name, app, parts.pod_spec(app, int(cores * 1000), 1, **{"schedulerName": "vsched", **spec})
    )


def claim(name, class_name):
    """Make a claim for 1Gi."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "namespace": "default"}
    return parts.manifest(
        "v1", "PersistentVolumeClaim", metadata, spec={**spec, "storageClassName": class_name}
    )


def volume(name, class_name, host, **spec):
    """Make an available volume of 1Gi that only one node reaches."""
    spec |= {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": class_name,
        "csi": {"driver": "disks.example", "volumeHandle": name},
        "nodeAffinity": {"required": parts.node_selector(parts.HOSTNAME, "In", host)},
    }
    return parts.manifest("v1", "PersistentVolume", {"name": name}, spec=spec, status={"phase": "Available"})


def storage_class(name, provisioner="kubernetes.io/no-provisioner"):
    """Make a class whose claims wait for their first consumer."""
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return parts.manifest("storage.k8s.io/v1", "StorageClass", {"name": name}, **fields)


def mounting(name):
    """Return the volumes of a pod that uses one claim."""
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


class Cluster:
    """Changes and reads a test's control plane, as its administrator."""

    def __init__(self, plane):
        self.plane = plane
        self.api = plane.api

    def add(self, *objects):
        """Create objects, and return the last as it was stored."""
        for obj in objects:
            stored = self.plane.create(obj)
        return stored

    def get(self, obj):
        return self.api.request("GET", object_path(obj))

    def patch(self, obj, **fields):
        return self.api.request("PATCH", object_path(obj), fields)

    def pods(self):
        """Return all pods by name."""
        return {
            each["metadata"]["name"]: each
            for each in self.api.request("GET", collection_path("Pod"))["items"]
        }

    def hosts(self):
        """Return the node of each pod that has one."""
        return {name: host for name, each in self.pods().items() if (host := each["spec"].get("nodeName"))}

    def host(self, name):
        """Wait until a pod is bound, and return its node."""
        return until(lambda: self.hosts().get(name), f"{name} to be bound")

    def bound(self, count):
        """Wait until so many pods are bound, and return the node of each."""
        until(lambda: len(self.hosts()) >= count, f"{count} pods to be bound")
        return self.hosts()

    def condition(self, name, kind="PodScheduled"):
        """Return a pod's condition, which is empty if it has none."""
        conditions = self.pods()[name]["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def refused(self, name, text):
        """Wait until a pod's PodScheduled message has this text, and return the condition."""
        until(lambda: text in self.condition(name).get("message", ""), f"{name} to be told {text!r}")
        return self.condition(name)

    def event(self, name, reason):
        """Wait for an event about a pod, and return it."""
        query = f"fieldSelector=regarding.uid={self.pods()[name]['metadata']['uid']},reason={reason}"
        return until(lambda: self.api.request("GET", f"/apis/events.k8s.io/v1/events?{query}")["items"])[0]

    def complete_binding(self, claim_name, volume_name):
        """Mark a claim as bound to a volume, as the volume controller does."""
        annotations = {"pv.kubernetes.io/bind-completed": "yes"}
        self.patch(
            claim(claim_name, ""), metadata={"annotations": annotations}, spec={"volumeName": volume_name}
        )

    def exact_fit(self, nodes, each):
        """Add nodes and a backlog that fills them exactly, so that any room lost or counted twice shows."""
        self.add(*(node(f"n{index}", each) for index in range(nodes)))
        self.add(*(pod(f"p{index}") for index in range(nodes * each)))

    def assert_filled(self, nodes, each):
        """Wait for the backlog of `exact_fit`, and check that it fills each node."""
        assert Counter(self.bound(nodes * each).values()) == {f"n{index}": each for index in range(nodes)}


def write_kubeconfig(path, server, user, authority=None):
    """Write a kubeconfig with one context, and return its path."""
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
        """Return the records of the log that have this message."""
        lines = self.log.read_text().split("\n")[:-1]
        return [
            each
            for line in lines
            if line.startswith("{") and (each := json.loads(line))["message"] == message
        ]

    def logged(self, message, **fields):
        """Wait for a record with this message and these fields, and return it."""

        def find():
            exited = self.process.poll() is not None
            found = [each for each in self.records(message) if fields.items() <= each.items()]
            assert found or not exited, self.log.read_text()
            return found

        return until(find, f"{message!r} {fields} in the log")[0]

    def page(self, path):
        """Return the text of an endpoint, or None if it answers with an error."""
        port = int(self.logged("connected")["listening"].rpartition(":")[2])
        with closing(LoopbackClient(port)) as client, suppress(ApiError):
            return client.text(path)

    def metric(self, series):
        """Return the value of a series on /metrics, or 0 if there is none."""
        found = re.search(rf"^{re.escape(series)} (\S+)$", self.page("/metrics"), re.MULTILINE)
        return float(found[1]) if found else 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def bind_results(done):
    """Return what `vsched bind` printed for each pod, by name."""
    return dict(line.removeprefix("default/").split(" -> ") for line in done.stdout.splitlines())
