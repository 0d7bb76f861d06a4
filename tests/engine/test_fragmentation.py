"""The free GPUs by size, and the largest pod that still fits."""

import io
import json

import vsched
from tests.engine.builders import load, node, pod
from vsched.report import formats, table

GPU = "nvidia.com/gpu"


def using(name, gpus, cpu="1", **fields):
    return pod(
        name, container={"resources": {"requests": {"cpu": cpu}, "limits": {GPU: str(gpus)}}}, **fields
    )


def result():
    nodes = [node(name, resources={GPU: "8"}) for name in ("a", "b", "c", "no-cpu")]
    cordoned = node("cordoned", resources={GPU: "8"}, unschedulable=True)
    lost = node(
        "lost", resources={GPU: "8"}, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    )
    running = [using("p", 6, on="a"), using("q", 6, on="b"), using("r", 1, "4", on="no-cpu")]
    return vsched.schedule(load([*nodes, cordoned, lost, node("plain"), *running, using("s", 3)]))


def test_nodes_that_can_take_no_pod_are_left_out():
    found = result().fragmentation
    assert found.totals.rows() == [(GPU, 48, 32.0, 23.0, 5.0, "c", 3000, 8 << 30, False)]
    assert found.sizes.rows() == [(GPU, 5.0, 1, 1), (GPU, 2.0, 2, 4)]


def test_the_table_and_the_document_have_it():
    text, document = io.BytesIO(), io.BytesIO()
    table.write_result(result(), text)
    formats.write_json(result(), document)
    assert (
        "32 of 48 nvidia.com/gpu free, 23 of them on nodes that can take no pod. "
        "The largest pod that still fits has 5. Free: 5 on 1 node, 2 on 2 nodes."
    ) in " ".join(text.getvalue().decode().split())
    assert json.loads(document.getvalue())["fragmentation"]["totals"][0]["largest"] == 5


def test_full_gpus_and_none():
    full = vsched.schedule(load([node("n", resources={GPU: "1"}), using("p", 1)])).fragmentation
    assert (full.totals["largest", "node"].rows(), len(full.sizes)) == ([(0.0, None)], 0)
    assert vsched.schedule(load([node("n"), using("p", 1)])).fragmentation.totals.is_empty()
