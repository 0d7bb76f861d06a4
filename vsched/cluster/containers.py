"""Packs what pods' containers request, and their host ports and images.

This works on a column of pods at a time, in the style that `pods.py` explains.
"""

import itertools
from collections.abc import Sequence

import msgspec

from vsched.cluster.amounts import pack_requests, pack_simple_requests
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.controlplane.admission import Admission, container_fields, demand_fields, host_ports
from vsched.objects.pod import Container, PodSpec, PodStatus
from vsched.objects.resize import is_infeasible, resized
from vsched.plugins import imagelocality, nodedeclaredfeatures, nodeports
from vsched_kernels.columns.tables import MOST_SCALARS, NONE

# What the kubelet reports of a placed pod's resources, as part of a cache key.
_Report = tuple[object, ...]

_to_json = msgspec.json.Encoder().encode


class ContainerPacker:
    """Finds the rows of `Tables.requests` and `Tables.containers` for pods."""

    def __init__(self, catalog: Catalog, admission: Admission) -> None:
        self._catalog = catalog
        self._admission = admission
        self._both_rows: dict[bytes, tuple[int, int]] = {}  # by the JSON of all that bears on either row
        self._request_rows: dict[bytes, int] = {}  # by the JSON of all that bears on requests
        self._sole_container_rows: dict[object, int] = {}  # by the `_packed_fields` of a pod's only container
        self.uncounted: set[str] = set()  # the names that some pod requests and that are not resources
        self.too_many_scalars: set[int] = set()  # the rows of `Tables.requests` with more than MOST_SCALARS

    def forget_admitted(self) -> None:
        """Drop the requests that have been packed, since admission's defaults changed."""
        self._both_rows.clear()
        self._request_rows.clear()

    def pack(
        self,
        namespaces: Sequence[str],
        specs: list[PodSpec],
        statuses: list[PodStatus],
        needs_admission: list[bool],
    ) -> tuple[list[int], list[int]]:
        """Return each pod's row of `Tables.requests`, and each pod's row of `Tables.containers`."""
        counts_resizes = self._catalog.features.counts_resize_status
        reports = [
            _report(status)
            if spec.node_name
            and (status.container_statuses or status.init_container_statuses or status.resources)
            and counts_resizes
            else None
            for spec, status in zip(specs, statuses, strict=True)
        ]

        # Most pods have one container, which requests just CPU and memory and has an image that was seen
        # before. They are packed in bulk, even if no two request the same. The others get NONE here.
        sole_requests = self._admission.sole_requests(specs, namespaces, needs_admission)
        for at in itertools.compress(itertools.count(), reports):
            sole_requests[at] = None
        requests = pack_simple_requests(self._catalog, sole_requests)
        containers = [
            self._sole_container_rows.get(_packed_fields(spec.containers[0]), NONE)
            if row != NONE and spec.containers and not spec.host_network
            else NONE
            for spec, row in zip(specs, requests, strict=True)
        ]

        remaining = [at for at, row in enumerate(containers) if row == NONE] if NONE in containers else []
        for at in remaining:
            spec = specs[at]
            # The namespace matters only to admission, for the defaults of its LimitRanges.
            key = _to_json(
                (
                    namespaces[at] if needs_admission[at] else None,
                    container_fields(spec),
                    spec.host_users,
                    reports[at],
                )
            )
            if key not in self._both_rows:
                row = self._pack_requests(
                    spec, namespaces[at], needs_admission[at], statuses[at], reports[at]
                )
                self._both_rows[key] = row, self._pack_ports_and_images(spec, needs_admission[at])
            requests[at], containers[at] = self._both_rows[key]
        return requests, containers

    def _pack_requests(
        self, spec: PodSpec, namespace: str, needs_admission: bool, status: PodStatus, report: _Report | None
    ) -> int:
        """Return one pod's row of `Tables.requests`. Many pods that differ in their images share it."""
        key = _to_json((namespace if needs_admission else None, demand_fields(spec), report))
        if key not in self._request_rows:
            demands = self._admission.demands(spec, namespace, needs_admission)
            forms = resized(demands, status, self._catalog.features) if report else [demands]
            row = self._request_rows[key] = pack_requests(self._catalog, forms, self.uncounted)
            if self._catalog.scalar_requests.count > MOST_SCALARS:
                span = span_rows(self._catalog.requests.array["scalars"][row])
                if span.stop - span.start > MOST_SCALARS:
                    self.too_many_scalars.add(row)
        return self._request_rows[key]

    def _pack_ports_and_images(self, spec: PodSpec, needs_admission: bool) -> int:
        """Return one pod's row of `Tables.containers`."""
        catalog = self._catalog
        containers = (spec.init_containers or ()) + (spec.containers or ())
        images = imagelocality.pack_images(catalog, tuple(each.image or "" for each in containers))
        ports = nodeports.pack_ports(
            catalog, host_ports(spec, needs_admission, catalog.features.counts_sidecar_host_ports)
        )
        features = nodedeclaredfeatures.pack_required_features(catalog, spec)
        row = catalog.containers.intern(ports, images, len(containers), features)
        if len(containers) == 1 and not spec.host_network:
            self._sole_container_rows[_packed_fields(containers[0])] = row
        return row


def _packed_fields(container: Container) -> object:
    """Return all of a container that bears on a row of `Tables.containers`."""
    return container.image, container.ports, container.restart_policy_rules, container.volume_mounts


def _report(status: PodStatus) -> _Report:
    own = status.resources, status.allocated_resources
    return status.container_statuses, status.init_container_statuses, own, is_infeasible(status)
