"""A pod as it would be after one edit."""

import numpy as np
from msgspec.structs import replace

from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.objects.affinity import NodeAffinity
from vsched.objects.node import Taint
from vsched.objects.pod import Toleration
from vsched.plugins import nodeaffinity, tainttoleration
from vsched_kernels.columns.tables import NONE


class Variants:
    """Each method adds a pod to the catalog and returns its row."""

    def __init__(self, catalog: Catalog, pod: int) -> None:
        self._catalog, self._pod = catalog, pod
        self._row = catalog.pods.array[pod].copy()
        self._shape = catalog.shapes.array[self._row["shape"]].copy()
        self._rules = catalog.shape_rules[self._row["shape"]]

    def edited(self, **fields: int) -> int:
        return self._catalog.copy_pod(self._pod, None, node=NONE, gang=NONE, nominated=NONE, **fields)

    def reshaped(self, **fields: int) -> int:
        # Added, not interned: a real pod of this shape must get its own rules.
        self._catalog.shape_rules.append(self._rules)
        return self.edited(
            shape=self._catalog.shapes.add(*self._catalog.shapes.changed(self._row["shape"], **fields))
        )

    def requesting(self, resource: str, amount: int) -> int:
        catalog, field = self._catalog, resource.replace("-", "_")
        fields = {field: amount}
        if resource in ("cpu", "memory"):
            fields |= {f"nonzero_{field}": amount, f"scored_{field}": amount}
        elif resource != "ephemeral-storage":
            rows = catalog.scalar_requests.array[
                span_rows(catalog.requests.array["scalars"][self._row["requests"]])
            ]
            tag = catalog.tags.resource(resource)
            fields = {
                "scalars": catalog.scalar_requests.span(
                    (tag, amount, amount) if row[0] == tag else row for row in rows.tolist()
                )
            }
        return self.edited(
            requests=catalog.requests.intern(*catalog.requests.changed(self._row["requests"], **fields))
        )

    def tolerating(self, taint: Taint) -> int:
        added = Toleration(taint.key, "Equal", taint.value, taint.effect)
        return self.reshaped(
            tolerations=tainttoleration.pack(self._catalog, (*self._rules.tolerations, added))
        )

    def selecting(self, node_selector: dict[str, str], keep_affinity: bool) -> int:
        affinity = self._rules.affinity.node_affinity or NodeAffinity()
        packed = nodeaffinity.pack(
            self._catalog, node_selector, affinity if keep_affinity else replace(affinity, required=None)
        )
        return self.reshaped(
            node_selector=packed.selector, node_names=packed.names, names_conflict=packed.names_conflict
        )

    def without_ports(self) -> int:
        containers = self._catalog.containers
        return self.edited(
            containers=containers.intern(*containers.changed(self._row["containers"], ports=0))
        )

    def with_max_skew(self, constraint: int, skew: int) -> int:
        catalog, own = self._catalog, int(self._shape["spread"])
        rows = span_rows(catalog.constraints.array["hard"][own])
        hard = catalog.constraint.span(
            [
                catalog.constraint.changed(row, **{"max_skew": skew} if row == constraint else {})
                for row in range(rows.start, rows.stop)
            ]
        )
        return self.reshaped(spread=catalog.constraints.intern(*catalog.constraints.changed(own, hard=hard)))

    def without_hard_spread(self) -> int:
        constraints = self._catalog.constraints
        return self.reshaped(
            spread=constraints.intern(*constraints.changed(self._shape["spread"], hard=0, hard_keys=0))
        )

    def without_terms(self, kind: int, **fields: int) -> int:
        catalog = self._catalog
        terms = catalog.ids.array[span_rows(self._shape["terms"])]
        kept = np.asarray(terms[catalog.terms.array["kind"][terms] != kind])
        return self.reshaped(terms=catalog.ids.span_of(kept.tolist()), **fields)
