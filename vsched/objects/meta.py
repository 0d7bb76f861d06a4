"""What all Kubernetes objects have."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from vsched.objects.base import Model

Time = Annotated[datetime, Meta(tz=True)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class OwnerReference(Model, frozen=True):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None
    controller: bool | None = None


class Annotations(Model, frozen=True):
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    group_name: str | None = field(default=None, name="scheduling.k8s.io/group-name")


class ObjectMeta(Model, frozen=True):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    labels: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    annotations: Annotations | None = None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None


class AnnotatedMeta(ObjectMeta, frozen=True):
    """For the few kinds whose annotations scheduling reads. Those of the others can be large."""

    annotations: dict[str, str | None] | None = None  # type: ignore[assignment]

    def annotation(self, key: str) -> str | None:
        return self.annotations.get(key) if self.annotations else None


class Object(Model, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    metadata: ObjectMeta = ObjectMeta()


class AnnotatedObject(Object, frozen=True):
    metadata: AnnotatedMeta = AnnotatedMeta()
