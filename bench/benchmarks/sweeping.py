"""What-if sweeps over a running cluster."""

import json
from pathlib import Path

import vsched

from .common import SCALE, Suite, cluster_file


class Drain(Suite):
    """Measures draining each node in turn, with every pod running where vsched placed it."""

    params = (["mixed"], [SCALE])
    timeout = 300

    def setup(self, workload, scale):
        source = cluster_file(workload, scale)
        running = Path(f"{workload}-{scale}-running.json")
        if not running.exists():
            hosts = dict(vsched.schedule(vsched.load(source)).placements["name", "node"].rows())
            objects = json.loads(source.read_text())
            for each in objects["items"]:
                if each["kind"] == "Pod":
                    each["spec"]["nodeName"] = hosts[each["metadata"]["name"]]
            running.write_text(json.dumps(objects))
        self.cluster = vsched.load(running)
        vsched.warmup()

    def time_each_node(self, workload, scale):
        vsched.drain_each(self.cluster, recreate=True)
