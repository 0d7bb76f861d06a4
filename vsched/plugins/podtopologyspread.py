"""PodTopologySpread."""

from collections import defaultdict

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.columns.tags import Space
from vsched.config.profile import SpreadArgs
from vsched.objects.affinity import TopologySpreadConstraint
from vsched.objects.meta import OwnerReference
from vsched.objects.node import HOSTNAME
from vsched.objects.owners import ReplicaSet, ReplicationController, Service, StatefulSet
from vsched.objects.rules import with_label_keys
from vsched.objects.selectors import LabelSelector
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.podtopologyspread import MISSING_LABEL, SKEWED

NAME = "PodTopologySpread"
REASONS = {
    SKEWED: "node(s) didn't match pod topology spread constraints",
    MISSING_LABEL: "node(s) didn't match pod topology spread constraints (missing required label)",
}

_OWNERS: dict[tuple[str | None, str | None], type[ReplicationController | ReplicaSet | StatefulSet]] = {
    ("v1", "ReplicationController"): ReplicationController,
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
}


def pack(
    catalog: Catalog,
    constraints: tuple[TopologySpreadConstraint, ...],
    namespace: str,
    labels: dict[str, str],
) -> int:
    counted = []
    for each in constraints:
        selector = with_label_keys(each.label_selector, labels, each.match_label_keys)
        program = selectors.label_selector(catalog.tags, selector)
        counted.append((_counter(catalog, program, namespace), program == selectors.EVERYTHING))
    return _pack(catalog, constraints, counted, False)


def pack_defaults(catalog: Catalog, args: SpreadArgs) -> int:
    constraints = args.default_constraints
    return _pack(catalog, constraints, [(NONE, False)] * len(constraints), args.system_defaulted)


def _pack(
    catalog: Catalog,
    constraints: tuple[TopologySpreadConstraint, ...],
    counted: list[tuple[int, bool]],
    keys_optional: bool,
) -> int:
    if not constraints:
        return NONE
    spans, keys = [], []
    for action in ("DoNotSchedule", "ScheduleAnyway"):
        rows, needed = [], []
        for each, (counter, counts_nobody) in zip(constraints, counted, strict=True):
            if each.when_unsatisfiable != action:
                continue
            hostname = each.topology_key == HOSTNAME
            row = catalog.constraint.values(
                matching=counter,
                counts_nobody=counts_nobody,
                topology=catalog.topology(each.topology_key, keys_optional and not hostname),
                hostname=hostname,
                honor_affinity=each.node_affinity_policy != "Ignore",
                honor_taints=each.node_taints_policy == "Honor",
                max_skew=each.max_skew,
                min_domains=each.min_domains or 1,
            )
            rows.append(tuple(row))
            needed.append(selectors.having(catalog.tags.of(Space.LABEL, each.topology_key)))
        spans.append(catalog.constraint.span(rows))
        keys.append(0 if keys_optional else catalog.selector(selectors.all_of(needed)))
    return catalog.constraints.intern(*spans, *keys)


def _counter(catalog: Catalog, program: selectors.Program, namespace: str) -> int:
    if program == selectors.NOTHING:
        return catalog.counter(program)
    return catalog.counter(selectors.all_of([program, in_namespaces(catalog.tags, namespace)]))


class DefaultSelectors:
    """Finds whom default constraints spread a pod among: the pods of its Services and its controller."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        # A Service is filed under one label of its selector.
        self._services: dict[tuple[str, str, str], dict[str, dict[str, str]]] = defaultdict(dict)
        self._filings: dict[Key, tuple[str, str, str]] = {}
        for key in store[Service]:
            self.update_service(key)

    def update_service(self, key: Key) -> None:
        """File a Service as the store has it now."""
        (namespace, name), service = key, self._store[Service].get(key)
        if filing := self._filings.pop(key, None):
            del self._services[filing][name]
            if not self._services[filing]:
                del self._services[filing]
        if service and (selector := service.spec.selector):
            filings = [(namespace, label, value) for label, value in selector.items()]
            filing = self._filings[key] = min(filings, key=lambda each: len(self._services.get(each, ())))
            self._services[filing][name] = selector

    def counter(self, namespace: str, labels: dict[str, str], controller: OwnerReference | None) -> int:
        matched: dict[str, str] = {}
        for key, value in labels.items() if self._services else ():
            for selector in self._services.get((namespace, key, value), {}).values():
                if selector.items() <= labels.items():
                    matched |= selector
        kind = _OWNERS.get((controller.api_version, controller.kind)) if controller else None
        owner = self._store.get(kind, controller.name, namespace) if kind and controller else None
        owned = (owner and owner.selector) or LabelSelector()
        if kind is ReplicationController:
            matched, owned = matched | (owned.match_labels or {}), LabelSelector()
        if not matched and owned.empty:
            return NONE
        tags = self._catalog.tags
        # A Service's labels are mostly among those of the controller's selector.
        pairs = dict.fromkeys((*matched.items(), *(owned.match_labels or {}).items()))
        parts = [selectors.having(tags.label(*pair)) for pair in pairs]
        for each in owned.match_expressions or ():
            parts.append(selectors.requirement(tags, each))
        return self._catalog.counter(selectors.all_of([*parts, in_namespaces(tags, namespace)]))
