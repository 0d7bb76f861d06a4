"""A plugin that logs each call to a file. A pod's annotations tell it where to wait or to fail."""

import time
from pathlib import Path

from vsched.framework.plugin import Plugin, Skip, Wait


class Recorder(Plugin):
    """Takes part in every extension point."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def note(self, point, pod):
        """Log a call, and then block or fail if the pod's annotations say so."""
        with (self.folder / "calls").open("a") as calls:
            calls.write(f"{pod.name} {point}\n")
        while pod.annotations.get("blocks") == point and not (self.folder / pod.name).exists():
            time.sleep(0.02)
        if pod.annotations.get("fails") == point:
            raise ValueError("as asked")

    def queue_sort(self, pod):
        return int(pod.annotations.get("rank", 0))

    def pre_filter(self, pod, nodes):
        self.note("PreFilter", pod)

    def filter(self, pod, nodes):
        self.note("Filter", pod)
        return nodes.annotation("pool") == pod.annotations.get("pool", "")

    def post_filter(self, pod, nodes):
        self.note("PostFilter", pod)

    def pre_score(self, pod, nodes):
        self.note("PreScore", pod)

    def score(self, pod, nodes):
        self.note("Score", pod)
        return nodes.names == "b"

    def normalize_score(self, pod, scores):
        self.note("NormalizeScore", pod)
        return scores * 100

    def reserve(self, pod, node):
        self.note("Reserve", pod)

    def unreserve(self, pod, node):
        self.note("Unreserve", pod)

    def permit(self, pod, node):
        self.note("Permit", pod)
        for other in self.waiting_pods():
            if other.name == pod.annotations.get("allows"):
                self.allow(other)
            if other.name == pod.annotations.get("rejects"):
                self.reject(other, f"{pod.name} objects")
        return Wait(float(pod.annotations["waits"])) if "waits" in pod.annotations else None

    def pre_bind(self, pod, node):
        self.note("PreBind", pod)

    def bind(self, pod, node):
        self.note("Bind", pod)
        if "binds" not in pod.annotations:
            raise Skip

    def post_bind(self, pod, node):
        self.note("PostBind", pod)
