"""Why the API server may refuse a valid ResourceClaim: a quota, or adminAccess in the wrong namespace."""

from collections import Counter

from vsched.controlplane.quota import Charge, Quotas, is_on_resource_claims
from vsched.objects.findings import listing, warn
from vsched.objects.policies import Namespace
from vsched.objects.resource_claims import MOST_RESULTS, DeviceClaim, ResourceClaim, ResourceClaimTemplate
from vsched.objects.store import Key, Store

ADMIN_ACCESS_LABEL = "resource.kubernetes.io/admin-access"
_NEEDS_LABEL = (
    f"admin access to devices requires the `{ADMIN_ACCESS_LABEL}: true` label on the containing namespace"
)


class ClaimAdmission:
    """Admits the ResourceClaims that are in a store, and those that the controller makes from templates."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._refusals: dict[Key, str | None] = {}  # for each new claim that has been admitted or refused
        self._seen: set[str] = set()  # the namespaces with adminAccess, so that each gets one warning

    def count_existing(self, quotas: Quotas) -> None:
        """Count the claims that exist against the quotas."""
        limited = limited_namespaces(quotas)
        for (namespace, _), claim in self._store[ResourceClaim].items() if limited else ():
            if namespace in limited and _exists(claim):
                quotas.count(charge_for(quotas, namespace, claim.devices))

    def admit_new(self, quotas: Quotas) -> set[str]:
        """Admit the store's new claims in their order, each only once.

        Return the namespaces in which a claim has been refused, or one from a template might be.
        """
        limited = limited_namespaces(quotas)
        asking: list[tuple[Key, DeviceClaim]] = []
        for key, claim in self._store[ResourceClaim].items():
            if key not in self._refusals and not _exists(claim):
                asking.append((key, claim.devices))
                refusal = self.refuse_admin_access(key[0], claim.devices)
                if not refusal and key[0] in limited:
                    refusal = quotas.admit(charge_for(quotas, key[0], claim.devices))[1]
                self._refusals[key] = refusal
        asking += [(key, each.devices) for key, each in self._store[ResourceClaimTemplate].items()]
        of_admins = {key[0] for key, devices in asking if _wants_admin_access(devices)}
        unknown = sorted(name for name in of_admins - self._seen if not self._store.get(Namespace, name))
        self._seen |= of_admins
        if unknown:
            warn(
                f"adminAccess needs the label {ADMIN_ACCESS_LABEL} on its namespace; "
                f"the input lacks the Namespace {listing(unknown, 3)}, so vsched takes the label to be there"
            )
        return limited | of_admins | {key[0] for key, refusal in self._refusals.items() if refusal}

    def refusal(self, key: Key) -> str | None:
        """Return why a claim of the store was refused, if it was."""
        return self._refusals.get(key)

    def refuse_admin_access(self, namespace: str, devices: DeviceClaim) -> str | None:
        """Return the refusal of a claim that asks for adminAccess in a namespace without the label."""
        found = self._store.get(Namespace, namespace)
        is_allowed = not found or (found.metadata.labels or {}).get(ADMIN_ACCESS_LABEL) == "true"
        if is_allowed or not _wants_admin_access(devices):
            return None
        return _NEEDS_LABEL


def charge_for(quotas: Quotas, namespace: str, devices: DeviceClaim) -> Charge:
    """Return what a claim uses of the quotas: for each class, the most devices that it could be given."""
    by_class = Counter[str]()
    for request in devices.requests or ():
        most = Counter[str]()
        for each in request.alternatives.values():
            count = MOST_RESULTS if each.allocation_mode == "All" else each.count or 1
            most |= {each.device_class_name or "": count}
        by_class += most
    return quotas.charge_for_resource_claim(namespace, by_class)


def limited_namespaces(quotas: Quotas) -> set[str]:
    """Return the namespaces with a quota on claims or their devices."""
    return {
        namespace
        for namespace, own in quotas.by_namespace.items()
        if any(is_on_resource_claims(name) for quota in own for name in quota.hard)
    }


def _exists(claim: ResourceClaim) -> bool:
    """Tell whether an API server has stored a claim, or it was written down with its devices."""
    return bool(claim.metadata.resource_version or claim.allocation)


def _wants_admin_access(devices: DeviceClaim) -> bool:
    return any((request.exactly or request).admin_access for request in devices.requests or ())
