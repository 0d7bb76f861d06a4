"""A cluster as `kubectl get -o json --show-managed-fields` prints it: defaulted, with every status field."""

from vsched.synthetic.realistic.cluster import build
from vsched.synthetic.workload import Workload

WORKLOAD = Workload("A dump of a cloud cluster; most of the pod count is running pods", build)
