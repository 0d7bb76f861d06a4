"""The metadata that all Kubernetes objects have."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from vsched.objects.base import Model

Time = Annotated[datetime, Meta(tz=True)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class OwnerReference(Model, frozen=True):
    """An entry of `metadata.ownerReferences`."""

    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None
    controller: bool | None = None


class Annotations(Model, frozen=True):
    """The annotations that are read of a pod."""

    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    group_name: str | None = field(default=None, name="scheduling.k8s.io/group-name")  # Volcano's PodGroup
    # Which requests and limits came from a LimitRange, as a sentence.
    limit_ranger: str | None = field(default=None, name="kubernetes.io/limit-ranger")
    # How often the pod's completion index has failed before.
    index_failures: str | None = field(default=None, name="batch.kubernetes.io/job-index-failure-count")


class ObjectMeta(Model, frozen=True):
    """An object's `metadata`. A `resource_version` shows that an API server has admitted the object."""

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
    generation: int | None = None  # 1 until the spec is changed. Pods have it from Kubernetes 1.33.

    @property
    def controller(self) -> OwnerReference | None:
        """Return the owner that is the object's controller, if it has one."""
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None


class AnnotatedMeta(ObjectMeta, frozen=True):
    """Metadata with all annotations. Few kinds have it, since annotations can be large."""

    annotations: dict[str, str | None] | None = None  # type: ignore[assignment]

    def annotation(self, key: str) -> str | None:
        """Return an annotation's value, or None if it is absent."""
        return self.annotations.get(key) if self.annotations else None


class Object(Model, frozen=True):
    """A whole Kubernetes object, with a kind and a name."""

    kind: str | None = None
    api_version: str | None = None
    metadata: ObjectMeta = ObjectMeta()


class AnnotatedObject(Object, frozen=True):
    """An object whose annotations bear on scheduling."""

    metadata: AnnotatedMeta = AnnotatedMeta()
