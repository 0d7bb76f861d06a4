"""Makes the ResourceClaimTemplate that NVIDIA's controller makes for each ComputeDomain."""

from vsched.objects.meta import ObjectMeta
from vsched.objects.resource_claims import (
    ComputeDomain,
    DeviceClaim,
    DeviceRequest,
    ExactRequest,
    ResourceClaimSpec,
    ResourceClaimTemplate,
    ResourceClaimTemplateSpec,
)
from vsched.objects.store import Store

# One channel. The domain's allocationMode changes only what the driver does on the node.
_REQUEST = DeviceRequest("channel", exactly=ExactRequest(None, "compute-domain-default-channel.nvidia.com"))
_SPEC = ResourceClaimTemplateSpec(ResourceClaimSpec(DeviceClaim((_REQUEST,))))


def add_channel_templates(store: Store) -> None:
    """Add the template that each ComputeDomain names, unless the store has it."""
    for (namespace, _), domain in store[ComputeDomain].items():
        if domain.spec.channel:
            name = domain.spec.channel.resource_claim_template.name
            metadata = ObjectMeta(name=name, namespace=namespace)
            template = ResourceClaimTemplate("ResourceClaimTemplate", "resource.k8s.io/v1", metadata, _SPEC)
            store[ResourceClaimTemplate].setdefault((namespace, name), template)
