"""The columns of node and pod tables, and the headers that stand for them."""

import re

from vsched.objects.node import REGION, ZONE

GPU, GPU_MODEL = "nvidia.com/gpu", "nvidia.com/gpu.product"
LABEL = "label:"
NODE_LABELS = {"zone": ZONE, "region": REGION, "model": GPU_MODEL}

# Columns of plain numbers: their resource and unit.
SCALED = {
    "cpu_milli": ("cpu", "m"),
    "memory_mib": ("memory", "Mi"),
    "memory_gib": ("memory", "Gi"),
    "gpu": (GPU, ""),
    "num_gpu": (GPU, ""),
}
QUANTITIES = {"cpu": "cpu", "memory": "memory", "ephemeral_storage": "ephemeral-storage", "pods": "pods"}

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
# The openb trace's record of what became of its pods, and their shares of a GPU.
HISTORY = {"gpu_milli", "qos", "pod_phase", "creation_time", "deletion_time", "scheduled_time"}
FIELDS = SHARED | NODE_ONLY | POD_ONLY | HISTORY
NAME_HEADERS = {"name", "sn", "pod", "node"}

_BY_HEADER = {field.replace("_", ""): field for field in FIELDS} | {
    "nodename": "node",
    "podname": "pod",
    "cpus": "cpu",
    "gpus": "gpu",
    "maxpods": "pods",
    "priorityclassname": "priority_class",
    "schedulername": "scheduler",
    "creationtimestamp": "created",
}


def field_of(header: str) -> str | None:
    """Case and punctuation are no matter, but in a label's key and a resource's name."""
    header = header.strip()
    if header.lower().startswith(LABEL):
        return LABEL + header[len(LABEL) :].strip()
    if re.fullmatch(r"[\w-]+(\.[\w-]+)+/[\w.-]+", header):
        return header.lower() if header.isupper() or header.istitle() else header
    if size := re.fullmatch(r"hugepages-([0-9]+)([kmg])i", header.lower()):
        return f"hugepages-{size[1]}{size[2].upper()}i"
    return _BY_HEADER.get(re.sub(r"[\s_().-]", "", header.lower()))


def resource_of(field: str) -> tuple[str, str | None] | None:
    """The resource that a column gives, and its unit if the cells are plain numbers."""
    if not field.startswith(LABEL) and ("/" in field or field.startswith("hugepages-")):
        return field, None
    return (QUANTITIES[field], None) if field in QUANTITIES else SCALED.get(field)
