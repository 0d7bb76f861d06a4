"""The fields of node and pod tables, and the headers that stand for them."""

import re

from vsched.objects.node import REGION, ZONE

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
LABEL = "label:"  # the prefix of a column that holds one label's values
# Columns that stand for a node label.
NODE_LABELS = {"zone": ZONE, "region": REGION, "model": GPU_MODEL}

# Columns of plain numbers: their resource and unit.
SCALED = {
    "cpu_milli": ("cpu", "m"),
    "memory_mib": ("memory", "Mi"),
    "memory_gib": ("memory", "Gi"),
    "gpu": (GPU, ""),
    "num_gpu": (GPU, ""),
}
# Columns of quantities: their resource.
QUANTITIES = {"cpu": "cpu", "memory": "memory", "ephemeral_storage": "ephemeral-storage", "pods": "pods"}

# The fields that nodes and pods both have, and those that only one of them has.
SHARED = {"kind", "name", "node", "labels", *SCALED, *QUANTITIES} - {"pods", "num_gpu"}
NODE_ONLY = {"sn", "pods", "zone", "region", "model", "taints", "unschedulable"}
POD_ONLY = {
    "pod",
    "namespace",
    "uid",
    "created",
    "image",
    "priority",
    "priority_class",
    "scheduler",
    "node_selector",
    "tolerations",
    "affinity",
    "topology_spread_constraints",
    "num_gpu",
    "gpu_spec",
}
# The fields of a pod table that make its rows jobs. A table of nodes may use these headers for other things.
JOB_ONLY = {"duration", "members", "queue", "total_cpu", "total_gpu"}
# Columns of Alibaba's openb trace that are not read: what became of its pods, and their shares of a GPU.
HISTORY = {"gpu_milli", "qos", "pod_phase", "creation_time", "deletion_time", "scheduled_time"}
FIELDS = SHARED | NODE_ONLY | POD_ONLY | JOB_ONLY | HISTORY
NAME_HEADERS = {"name", "sn", "pod", "node"}  # a table needs one of these
MAPPING_HINT = "--columns name=HEADER maps another"

# The field for each header, in lower case and without punctuation.
_BY_HEADER = {field.replace("_", ""): field for field in FIELDS} | {
    "nodename": "node",
    "podname": "pod",
    "cpus": "cpu",
    "gpus": "gpu",
    "totalcpus": "total_cpu",
    "totalgpus": "total_gpu",
    "maxpods": "pods",
    "priorityclassname": "priority_class",
    "schedulername": "scheduler",
    "creationtimestamp": "created",
}


def field_of(header: str) -> str | None:
    """Return the field that a header stands for, or None.

    Case and punctuation do not matter, except in a label's key and a resource's name.
    """
    header = header.strip()
    if header.lower().startswith(LABEL):
        return LABEL + header[len(LABEL) :].strip()
    if re.fullmatch(r"[\w-]+(\.[\w-]+)+/[\w.-]+", header):  # a resource, such as amd.com/gpu
        return header.lower() if header.isupper() or header.istitle() else header
    if size := re.fullmatch(r"hugepages-([0-9]+)([kmg])i", header.lower()):
        return f"hugepages-{size[1]}{size[2].upper()}i"
    return _BY_HEADER.get(re.sub(r"[\s_().-]", "", header.lower()))


def resource_of(field: str) -> tuple[str, str | None] | None:
    """Return the resource that a field gives, if any, and its unit if the cells are plain numbers."""
    if not field.startswith(LABEL) and ("/" in field or field.startswith("hugepages-")):
        return field, None
    if field in QUANTITIES:
        return QUANTITIES[field], None
    return SCALED.get(field)
