"""Services and controllers: the objects whose selectors group pods."""

from vsched.objects.base import Model
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.selectors import LabelSelector


class ServiceSpec(Model, frozen=True):
    selector: dict[str, str] | None = None


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


class Template(Model, frozen=True):
    metadata: ObjectMeta | None = None


class ReplicationControllerSpec(Model, frozen=True):
    selector: dict[str, str] | None = None
    template: Template | None = None


class ReplicationController(Object, frozen=True):
    spec: ReplicationControllerSpec = ReplicationControllerSpec()

    @property
    def selector(self) -> LabelSelector | None:
        template = self.spec.template and self.spec.template.metadata
        return LabelSelector(self.spec.selector or (template.labels if template else None))


class SetSpec(Model, frozen=True):
    selector: LabelSelector | None = None


class _Set(Object, frozen=True):
    spec: SetSpec = SetSpec()

    @property
    def selector(self) -> LabelSelector | None:
        return self.spec.selector


class ReplicaSet(_Set, frozen=True):
    pass


class StatefulSet(_Set, frozen=True):
    pass
