"""Recognises the gangs, topologies and shared GPUs of other schedulers, which vsched does not model."""

from msgspec.structs import astuple

from vsched.objects.meta import Annotations, ObjectMeta
from vsched.objects.pod import PodSpec

# The resources by which HAMi, Volcano, Koordinator and Alibaba's plugin give a pod a part of one GPU.
SHARED_GPU_RESOURCES = frozenset(
    {
        "nvidia.com/gpumem",
        "nvidia.com/gpumem-percentage",
        "nvidia.com/gpucores",
        "volcano.sh/gpu-memory",
        "volcano.sh/vgpu-memory",
        "volcano.sh/vgpu-cores",
        "koordinator.sh/gpu-core",
        "koordinator.sh/gpu-memory",
        "koordinator.sh/gpu-memory-ratio",
        "aliyun.com/gpu-mem",
    }
)
# How pods named their gangs for early releases of scheduler-plugins, and still do for Koordinator.
GANG_LABELS = ("pod-group.scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io/name")

_FIRST = Annotations.__struct_fields__.index("slices")
_ANNOTATIONS = Annotations.__struct_encode_fields__[_FIRST:]


def not_modelled(what: str) -> str:
    """Return the message for a job or a pod that has something."""
    return f"it has {what}, which vsched does not model"


def unmodelled_marks(meta: ObjectMeta) -> str | None:
    """Return the message for an object with an annotation or a label that is not modelled, or None."""
    if annotations := meta.annotations:
        for key, value in zip(_ANNOTATIONS, astuple(annotations)[_FIRST:], strict=True):
            # Once Kueue has started a pod, its node selector says where its slice is.
            if value and not (annotations.workload and key.startswith("kueue.")):
                return not_modelled(f"the annotation {key}")
    for key in GANG_LABELS:
        if meta.labels and key in meta.labels:
            return not_modelled(f"the label {key}")
    return None


def shared_gpu(resource: str) -> str:
    """Return the message for a pod that requests one of SHARED_GPU_RESOURCES."""
    return f"it requests {resource}, and vsched does not model the sharing of GPUs"


def unmodelled_requests(spec: PodSpec) -> str | None:
    """Return the message for a pod that requests a part of a GPU, or None."""
    for container in spec.containers or ():
        if resources := container.resources:
            for amounts in (resources.limits, resources.requests):
                if amounts and (names := SHARED_GPU_RESOURCES.intersection(amounts)):
                    return shared_gpu(min(names))
    return None


# The messages of the pods that take a part of a GPU without requesting any.
UNREQUESTED_GPU = tuple(not_modelled(f"the annotation {key}") for key in ("gpu-fraction", "gpu-memory"))
