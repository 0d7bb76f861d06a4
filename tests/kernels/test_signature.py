"""No field of a pod is left out of its signature by mistake."""

import numpy as np
import pytest

from vsched_kernels.columns.tables import NONE, Pod
from vsched_kernels.scheduler import signature

# The fields that are not in the signature, each with the reason why no filter or score depends on it.
NOT_READ_BY_PLUGINS = {
    "gang": "both shortcuts look at the domain that a gang holds a pod to themselves",
    "pod_set": "likewise",
    "node": "a pod that is being scheduled is on no node",
    "nominated": "both shortcuts look at nominations themselves",
    "terminating": "it matters only once the pod is on a node",
    "preempted": "it matters only once the pod is on a node",
    "created": "it only orders the queue",
    "started": "it only orders victims",
}


class Row:
    """A record whose fields are all 0, but for those given."""

    def __init__(self, record, **fields):
        vars(self).update(dict.fromkeys(record.dtype.names, 0) | fields)


@pytest.fixture(autouse=True)
def _interpreted(monkeypatch):
    """Let the kernels call each other as plain functions."""
    for name, kernel in list(vars(signature).items()):
        if hasattr(kernel, "py_func"):
            monkeypatch.setattr(signature, name, kernel.py_func)


@pytest.mark.parametrize("field", Pod.dtype.names)
def test_each_field_of_a_pod_is_in_the_signature_or_has_a_reason_not_to_be(field):
    differs = signature.of(Row(Pod, **{field: 1})) != signature.of(Row(Pod))
    assert differs == (field not in NOT_READ_BY_PLUGINS)


def test_a_field_that_is_none_or_large_hides_no_other():
    fields = sorted(set(Pod.dtype.names) - set(NOT_READ_BY_PLUGINS))
    values = NONE, 0, int(np.iinfo(np.int32).max)
    rows = {tuple(values[at] for at in choice) for choice in np.ndindex(*[len(values)] * len(fields))}
    assert len({signature.of(Row(Pod, **dict(zip(fields, row, strict=True)))) for row in rows}) == len(rows)
