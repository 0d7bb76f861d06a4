"""From columns to a decision for every pending pod."""

import vsched
from vsched.synthetic import WORKLOADS

from .common import Suite, cluster_file


class Backlog(Suite):
    """Measures scheduling a cluster that is loaded already."""

    def setup(self, workload, scale):
        config = WORKLOADS[workload].config
        self.config = vsched.load_config(config) if config else None
        self.seed = 0 if WORKLOADS[workload].random_ties else None
        self.cluster = vsched.load(cluster_file(workload, scale), queued=WORKLOADS[workload].queued)
        vsched.warmup()
        vsched.schedule(vsched.load(cluster_file(workload, 0)), self.config)  # pays for the imports

    def time_schedule(self, workload, scale):
        vsched.schedule(self.cluster, self.config, seed=self.seed)

    def peakmem_schedule(self, workload, scale):
        vsched.schedule(self.cluster, self.config, seed=self.seed)

    def track_time_per_pod(self, workload, scale):
        summary = vsched.schedule(self.cluster, self.config, seed=self.seed).summary
        return 1e6 * summary.seconds.schedule / max(1, summary.pending)

    track_time_per_pod.unit = "microseconds per pod"
