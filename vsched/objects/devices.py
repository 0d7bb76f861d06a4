"""DeviceClasses, read only to tell which extended resources stand for devices."""

from vsched.objects.base import Model
from vsched.objects.meta import Object

# Every DeviceClass stands behind the extended resource that has this prefix and its name.
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


class DeviceClassSpec(Model, frozen=True):
    """A DeviceClass's `spec`."""

    extended_resource_name: str | None = None


class DeviceClass(Object, frozen=True):
    """A sort of device that Dynamic Resource Allocation hands out."""

    spec: DeviceClassSpec = DeviceClassSpec()
