"""From a file to columns."""

import vsched
from vsched.synthetic import WORKLOADS

from .common import SCALE, Suite, cluster_file


class Json(Suite):
    """Measures loading JSON, which includes applying quotas."""

    def setup(self, workload, scale):
        self.path = cluster_file(workload, scale)
        vsched.load(cluster_file(workload, 0))  # pays for the imports

    def time_load(self, workload, scale):
        vsched.load(self.path, queued=WORKLOADS[workload].queued)

    def peakmem_load(self, workload, scale):
        vsched.load(self.path, queued=WORKLOADS[workload].queued)


class Yaml(Json):
    """Measures loading YAML, on clusters a tenth of the size."""

    params = (["realistic", "mixed"], [SCALE / 10])

    def setup(self, workload, scale):
        self.path = cluster_file(workload, scale, "yaml")
        vsched.load(cluster_file(workload, 0, "yaml"))
