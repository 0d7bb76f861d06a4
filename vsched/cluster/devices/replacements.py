"""Packs the claims of a pod that is made in the likeness of another, as after an eviction."""

from msgspec.structs import replace

from vsched.cluster.packer import Packer
from vsched.columns.table import span_rows
from vsched.objects.pod import Pod, PodResourceClaim
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate, ResourceClaimTemplateSpec
from vsched_kernels.columns.tables import NONE


class ReplacementClaims:
    """A new pod gets new claims from its templates, and is not yet a consumer of those that it names.

    If the input has no ResourceClaimTemplate at all, each claim of the old pod stands in for its template.
    """

    def __init__(self, packer: Packer) -> None:
        """The packer must be a private copy."""
        self._packer = packer
        self._catalog = packer.catalog
        self._lacks_templates = not packer.store[ResourceClaimTemplate]
        self.guessed: set[int] = set()  # the old pods for which a claim has stood in

    def pack(self, old: int, model: int = NONE) -> int:
        """Return `Pod.claims` for the replacement of `old`, which is like the pod `model` or else like it."""
        catalog = self._catalog
        model = old if model == NONE else model
        row = catalog.pods.array[model]
        if row["claims"] == NONE:
            return NONE
        like = catalog.pod_objects[model]
        wanted = like.spec.resource_claims or ()
        if self._lacks_templates:
            wanted = tuple(self._with_template(old, each) for each in wanted)
        spec = replace(like.spec, node_name=None, resource_claims=wanted)
        # No real pod has such a name, so no claim is reserved for it.
        key = catalog.pod_namespaces[old], f"{catalog.pod_names[old]}+"
        new = Pod(metadata=replace(like.metadata, uid=None), spec=spec)
        return self._packer.pod_claims.pack(key, new, int(row["requests"]))

    def _with_template(self, old: int, wanted: PodResourceClaim) -> PodResourceClaim:
        """Point an entry to a new template with the spec of the claim that the old pod had for it, if any."""
        catalog, store = self._catalog, self._packer.store
        claims = catalog.pods.array["claims"][old]
        if wanted.resource_claim_name or claims == NONE:
            return wanted
        for entry in catalog.claim_entries.array[span_rows(catalog.pod_claims.array["entries"][claims])]:
            if catalog.texts.values[entry["name"]] == wanted.name and entry["claim"] != NONE:
                namespace, name = catalog.devices.claim_names[entry["claim"]]
                spec = ResourceClaimTemplateSpec(store[ResourceClaim][namespace, name].spec)
                store[ResourceClaimTemplate][namespace, f"{name}+"] = ResourceClaimTemplate(spec=spec)
                self.guessed.add(old)
                return replace(wanted, resource_claim_template_name=f"{name}+")
        return wanted
