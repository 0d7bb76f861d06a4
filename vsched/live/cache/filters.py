"""Asks the engine whether one waiting pod fits on one node, to check a decision that was made earlier."""

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.engine import messages
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import CycleError
from vsched.engine.external.extenders import ExtenderRunner
from vsched.engine.inspection import filter_reasons
from vsched.engine.pod_messages import pod_messages
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE


def run_filters(sync: EngineSync, key: Key, rows: Ids, node: str, only: str | None = None) -> list[str]:
    """Return the reasons why a waiting pod cannot go on a node, which are none if it fits.

    All filters and extenders are asked, or `only` the one plugin. The engine must be current, and `rows` is
    what `sync.rows_to_schedule([key])` returned. This changes nothing, so it can run in another thread.
    """
    engine = sync.engine
    catalog = sync.packer.catalog
    if not len(rows):
        return [f"vsched cannot read it: {sync.unreadable_pods[key]}"]
    if node not in sync.node_names:
        return [f"node {node} is gone"]
    row = int(rows[0])
    shape = catalog.pods.array["shape"][row]
    if catalog.shape_rules[shape].gated:
        return [messages.GATED]
    unsupported = catalog.shapes.array["unsupported"][shape] != NONE
    if (claims := catalog.pods.array["claims"][row]) != NONE:
        unsupported |= any(
            catalog.pod_claims.array[field][claims] != NONE for field in ("gated", "unsupported")
        )
    reasons = None if unsupported else filter_reasons(engine, row, node, only)
    if reasons is None:
        # The pod fails before any node is looked at, so a batch gives the reason and places nothing.
        texts, _ = pod_messages(catalog, Batch(engine, rows, nominations=False).run())
        return texts
    if reasons or only or not engine.config.extenders:
        return reasons
    return _run_extenders(engine, row, node)


def _run_extenders(engine: Engine, row: int, node: str) -> list[str]:
    """Return the reasons why the extenders refuse a pod on a node."""
    columns = NodeColumns(engine)
    extenders = ExtenderRunner(engine, columns)
    try:
        passed = extenders.filter(columns.pod_columns.manifest(row), np.array([columns.index[node]]))
    except CycleError as error:
        return [str(error)]
    if passed:
        return []
    return list(extenders.reasons) or ["an extender turned the node down"]
