"""Holds back the pods whose ResourceClaims the API server would refuse. Such a pod exists, and is Gated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.packer import Packer
from vsched.columns.table import span_rows
from vsched.controlplane.claim_admission import charge_for
from vsched.controlplane.quota import Charge, is_on_resource_claims
from vsched.objects.findings import warn
from vsched.objects.policies import ResourceQuota
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.store import describe
from vsched_kernels.columns.tables import NONE


class _Needed(NamedTuple):
    """A claim that a pod needs."""

    subject: str  # what a message calls it
    refusal: str | None  # whatever room the quotas have
    charge: Charge = ()  # if it is yet to be made


def hold_back_for_claims(packer: Packer, pods: NDArray[np.int32], is_counted: bool = True) -> None:
    """Count the claims that would be made for pending pods against the quotas, in the order of the pods.

    Unless `is_counted`, only a claim that is refused whatever the quotas holds its pod back. No engine may
    know the pods yet.
    """
    catalog, admission = packer.catalog, packer.admission
    rows = catalog.pods.array
    pods = pods[(rows["claims"][pods] != NONE) & (rows["node"][pods] == NONE)]
    pods = pods[catalog.shapes.array["rejected"][rows["shape"][pods]] == NONE]
    if not len(pods) or not (namespaces := admission.resource_claims.admit_new(admission.quotas)):
        return
    needs: dict[object, list[_Needed]] = {}
    for pod, claims in zip(pods.tolist(), rows["claims"][pods].tolist(), strict=True):
        if (namespace := catalog.pod_namespaces[pod]) not in namespaces:
            continue
        alike = namespace, claims, catalog.pod_objects[pod].spec.resource_claims
        if alike not in needs:
            needs[alike] = _needs(packer, pod)
        # The controller stops at the first claim that it cannot make, and keeps those before it.
        for subject, refusal, charge in needs[alike]:
            if refusal := refusal or admission.quotas.admit(charge if is_counted else ())[1]:
                gated = catalog.text(f"{subject} is forbidden: {refusal}")
                rows["claims"][pod] = catalog.pod_claims.intern(
                    *catalog.pod_claims.changed(claims, gated=gated)
                )
                break


def _needs(packer: Packer, pod: int) -> list[_Needed]:
    """Return the claims that are to be made for a pod, and then those that it names."""
    catalog, admission = packer.catalog, packer.admission
    namespace = catalog.pod_namespaces[pod]
    entries = catalog.claim_entries.array[
        span_rows(catalog.pod_claims.array["entries"][catalog.pods.array["claims"][pod]])
    ]
    to_make = {catalog.texts.values[name] for name in entries["name"][entries["claim"] == NONE].tolist()}
    made, named = [], []
    for entry in catalog.pod_objects[pod].spec.resource_claims or ():
        key = namespace, entry.resource_claim_name or entry.resource_claim_template_name or ""
        if entry.resource_claim_name:
            named.append(_Needed(f'ResourceClaim "{"/".join(key)}"', admission.resource_claims.refusal(key)))
        elif entry.name in to_make:
            devices = packer.store[ResourceClaimTemplate][key].devices
            made.append(
                _Needed(
                    f'its ResourceClaim from the template "{"/".join(key)}"',
                    admission.resource_claims.refuse_admin_access(namespace, devices),
                    charge_for(admission.quotas, namespace, devices),
                )
            )
    return made + named


def charge_for_own_claims(packer: Packer, pod: int) -> Charge:
    """Return what the claims from a pod's templates use of the quotas. They are deleted when the pod ends."""
    catalog = packer.catalog
    namespace = catalog.pod_namespaces[pod]
    names = (
        each.resource_claim_template_name for each in catalog.pod_objects[pod].spec.resource_claims or ()
    )
    templates = filter(None, (packer.store.get(ResourceClaimTemplate, name, namespace) for name in names))
    return tuple(
        part for each in templates for part in charge_for(packer.admission.quotas, namespace, each.devices)
    )


def note_extended_quotas(packer: Packer) -> None:
    """Warn of each quota that would count devices both as an extended resource and as those of a class."""
    store, catalog = packer.store, packer.catalog
    backed = {f"requests.{name}" for name in catalog.devices.class_by_resource}
    if not backed or not store[ResourceQuota]:
        return
    has_extended = catalog.pod_claims.array["has_extended_resources"].any()
    with_claims = {
        namespace for kind in (ResourceClaim, ResourceClaimTemplate) for namespace, _ in store[kind]
    }
    for key, quota in store[ResourceQuota].items():
        hard = quota.spec.hard or {}
        if (has_extended and any(map(is_on_resource_claims, hard))) or (
            key[0] in with_claims and backed & hard.keys()
        ):
            warn(
                f"{describe('ResourceQuota', key)} may refuse more than vsched finds: it does not count an "
                "extended resource as devices of the class behind it, nor those devices as the resource"
            )
