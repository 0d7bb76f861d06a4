"""Packs the claims of a pod into a row of `Tables.pod_claims`.

A claim that the resourceclaim controller would make from a template is not made here. The pod gets an entry
with the template's spec, and the engine keeps that claim's allocation by the pod.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.chunk import Chunk
from vsched.cluster.devices.claims import ClaimPacker
from vsched.cluster.devices.extended import EXTENDED_CLAIM, classes_by_resource, extended_requests
from vsched.cluster.devices.slices import DevicePacker
from vsched.cluster.devices.specs import PackedSpec, SpecPacker
from vsched.columns.catalog import Catalog
from vsched.controlplane.admission import Admission, demand_fields
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import Node
from vsched.objects.pod import Pod, PodResourceClaim, PodStatus
from vsched.objects.quantity import millis
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.store import Key, Store
from vsched.plugins.helper.claims import is_owned_by_pod
from vsched_kernels.columns.devices import MOST_CLAIMS, MOST_CONSUMERS
from vsched_kernels.columns.tables import NONE

_to_json = msgspec.json.Encoder().encode
_NO_STATUS = PodStatus()


class _Entry(NamedTuple):
    """One of a pod's claims."""

    name: str
    spec: PackedSpec
    claim: int = NONE
    reserved: bool = False
    when_full: str | None = None
    is_allocated: bool = False


class _Gated(Exception):
    """A pod lacks one of its claims, so PreEnqueue holds it back."""


class PodClaimsPacker:
    """Packs pods' claims. Without `makes_claims`, a pod waits for a real controller to make them."""

    def __init__(
        self, catalog: Catalog, store: Store, admission: Admission, devices: DevicePacker, makes_claims: bool
    ) -> None:
        self._catalog = catalog
        self._store = store
        self._admission = admission
        self._makes_claims = makes_claims
        self._specs = SpecPacker(catalog, store, devices.matchers)
        self.claims = ClaimPacker(catalog, store, devices)
        self._classes = catalog.devices.class_by_resource = classes_by_resource(store, catalog.features)
        self._backed_by_requests: dict[
            int, list[str]
        ] = {}  # by row of `requests`: its resources with a class
        self._extended_specs: dict[bytes, PackedSpec] = {}  # by the JSON of what a pod requests
        self._from_templates: dict[object, int] = {}  # the rows of the pods that name no claim
        # The running pods with a claim that is not in the input or has no devices.
        self.running_without_devices: list[Key] = []

    def forget_templates(self) -> None:
        """Have the pods that are packed from now on see the templates that the store has gained."""
        self._from_templates.clear()

    def pack_chunk(self, chunk: Chunk, rows: NDArray[Any]) -> None:
        """Fill in the claims of some pods, whose rows have their requests."""
        rows["claims"] = NONE
        wanted = [spec.resource_claims for spec in chunk.specs]
        if self._classes:
            distinct, inverse = np.unique(rows["requests"], return_inverse=True)
            is_backed = np.array([bool(self._backed(row)) for row in distinct.tolist()])[inverse]
            users = np.flatnonzero(is_backed | np.array(list(map(bool, wanted)))).tolist()
        elif any(wanted):
            users = [at for at, each in enumerate(wanted) if each]
        else:
            return
        requests = rows["requests"].tolist()
        rows["claims"][users] = [self.pack(chunk.keys[at], chunk.pods[at], requests[at]) for at in users]

    def pack(self, key: Key, pod: Pod, requests: int) -> int:
        """Return the row for a pod with this row of `requests`, or NONE. Raises ObjectError."""
        named, status = pod.spec.resource_claims or (), pod.status or _NO_STATUS
        extended = self._extended_entry(key, pod, requests) if self._classes else None
        if not named and not extended:
            return NONE
        is_own = pod.spec.node_name or status.resource_claim_statuses or not self._makes_claims
        replicas = key[0], named, extended
        if not is_own and replicas in self._from_templates:
            return self._from_templates[replicas]
        row = self._pack(key, pod, extended)
        if not is_own and not any(each.resource_claim_name for each in named):
            self._from_templates[replicas] = row
        return row

    def _pack(self, key: Key, pod: Pod, extended: _Entry | None) -> int:
        catalog = self._catalog
        entries, gated = [], None
        for each in pod.spec.resource_claims or ():
            try:
                entries += self._entries_for(key, pod, each)
            except _Gated as missing:
                gated = gated or str(missing)
        if pod.spec.node_name and (gated or not all(entry.is_allocated for entry in entries)):
            self.running_without_devices.append(key)
        entries, unsupported = self._within_limits([*entries, extended] if extended else entries)
        rows = [
            (catalog.texts(each.name), each.claim, each.spec.row, catalog.text(each.when_full), each.reserved)
            for each in entries
        ]
        return catalog.pod_claims.intern(
            catalog.claim_entries.span(rows),
            catalog.ids.span_of(each.spec.row for each in entries),
            catalog.text(gated),
            catalog.text(unsupported),
            extended is not None,
        )

    def _within_limits(self, entries: list[_Entry]) -> tuple[list[_Entry], str | None]:
        """Return the entries that the kernels can take, and why the pod is unsupported, if it is."""
        reasons = [each.spec.unsupported for each in entries]
        kept: dict[object, _Entry] = {}
        for each in entries:
            if kept.setdefault(each.name if each.claim == NONE else each.claim, each) is not each:
                reasons.append("it names one ResourceClaim twice, which kube-scheduler fails to bind")
        if len(kept) > MOST_CLAIMS:
            reasons.append(f"it has more than {MOST_CLAIMS} resourceClaims, which is vsched's limit")
        return list(kept.values())[:MOST_CLAIMS], next(filter(None, reasons), None)

    def _entries_for(self, key: Key, pod: Pod, wanted: PodResourceClaim) -> list[_Entry]:
        """Return the entry for one of a pod's resourceClaims, or none if it needs no claim. Raises _Gated."""
        namespace = key[0]
        if wanted.resource_claim_name:
            return [self._existing(key, pod, wanted.name, wanted.resource_claim_name, False)]
        for made in (pod.status or _NO_STATUS).resource_claim_statuses or ():
            if made.name == wanted.name:
                name = made.resource_claim_name
                return [self._existing(key, pod, wanted.name, name, True)] if name else []
        if not self._makes_claims:
            raise _Gated(f'pod "{namespace}/{key[1]}": ResourceClaim not created yet')
        template_key = namespace, wanted.resource_claim_template_name or ""
        template = self._store[ResourceClaimTemplate].get(template_key)
        if template is None:
            raise _Gated(f'could not find ResourceClaimTemplate "{"/".join(template_key)}"')
        subject = ResourceClaimTemplate, template_key
        return [
            _Entry(wanted.name, self._specs.pack(template.spec.spec.devices, subject, "spec.spec.devices"))
        ]

    def _existing(self, key: Key, pod: Pod, entry: str, name: str, must_own: bool) -> _Entry:
        """Return the entry for a claim that the pod or its status names. Raises _Gated."""
        namespace, meta = key[0], pod.metadata
        claim = self._store[ResourceClaim].get((namespace, name))
        if claim is None:
            raise _Gated(f'could not find ResourceClaim "{namespace}/{name}"')
        reserved = _is_reserved_for(claim, key[1], meta)
        # A running pod keeps such a claim until it ends.
        if claim.metadata.deletion_timestamp and not pod.spec.node_name:
            raise _Gated(f'resourceclaim "{name}" is being deleted')
        if must_own and not is_owned_by_pod(claim.metadata, key[1], meta):
            owner = f"pod {namespace}/{key[1]} (pod is not owner)"
            raise _Gated(f"ResourceClaim {namespace}/{name} was not created for {owner}")
        spec = self._specs.pack(claim.spec.devices, (ResourceClaim, (namespace, name)), "spec.devices")
        results = claim.allocation.devices.results if claim.allocation else None
        # In a real cluster, the binding cycle waits for those.
        has_conditions = self._makes_claims and any(result.binding_conditions for result in results or ())
        if has_conditions and not _has_consumers(claim):
            waits = f"its ResourceClaim {name} waits for bindingConditions, which vsched does not follow"
            spec = spec._replace(unsupported=waits)
        when_full = None
        if not must_own:
            when_full = f"ResourceClaim {namespace}/{name} can be reserved for only {MOST_CONSUMERS} pods"
        row = self.claims.row((namespace, name))
        return _Entry(entry, spec, row, reserved, when_full, claim.allocation is not None)

    def _backed(self, requests: int) -> list[str]:
        """Return the resources in a row of `requests` that a class stands behind."""
        if requests not in self._backed_by_requests:
            has_scalars = self._catalog.requests.array["scalars"][requests]
            amounts = self._catalog.requests_of(requests) if has_scalars else {}
            self._backed_by_requests[requests] = [name for name in self._classes if amounts.get(name)]
        return self._backed_by_requests[requests]

    def _extended_entry(self, key: Key, pod: Pod, requests: int) -> _Entry | None:
        """Return the entry for a pod's extended resources, if a class stands behind any."""
        if not (backed := self._backed(requests)):
            return None
        needs_admission = not pod.metadata.resource_version
        fields = _to_json((key[0], needs_admission, demand_fields(pod.spec)))
        if fields not in self._extended_specs:
            containers = self._admission.demands(pod.spec, key[0], needs_admission).containers
            self._extended_specs[fields] = self._specs.pack_extended(
                extended_requests(containers, self._classes)
            )
        entry = _Entry(EXTENDED_CLAIM, self._extended_specs[fields])
        if not pod.spec.node_name:
            return entry
        made = (pod.status or _NO_STATUS).extended_resource_claim_status
        claim_key = key[0], (made and made.resource_claim_name) or ""
        if claim := self._store[ResourceClaim].get(claim_key):
            reserved = _is_reserved_for(claim, key[1], pod.metadata)
            return entry._replace(claim=self.claims.row(claim_key), reserved=reserved)
        node = self._store.get(Node, pod.spec.node_name)
        allocatable = (
            node.status.allocatable or node.status.capacity if node and node.status else None
        ) or {}
        if node and not all(millis(allocatable.get(name, 0)) for name in backed):
            self.running_without_devices.append(key)
        return entry


def _has_consumers(claim: ResourceClaim) -> bool:
    return bool(claim.status and claim.status.reserved_for)


def _is_reserved_for(claim: ResourceClaim, pod_name: str, meta: ObjectMeta) -> bool:
    """Return whether a pod is in a claim's reservedFor. Where a UID is lacking, the name tells."""
    return any(
        each.uid == meta.uid if each.uid and meta.uid else each.name == pod_name and each.resource == "pods"
        for each in (claim.status.reserved_for if claim.status else None) or ()
    )
