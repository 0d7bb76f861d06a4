import random
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vsched
from tests.objects.manifests import decisions, load, node, pending, placed, pod, workload
from vsched import InputError
from vsched.io.tables import cells

NODES = 'name,cpu,memory,labels,taints\na,4,8Gi,"disk=hdd,os=linux",\nb,2.5,8Gi,disk=ssd,gpu=yes:NoSchedule\n'
PODS = "name,cpu,node_selector,tolerations\np,2500m,disk=ssd,gpu\nq,3,,\nr,2,,*\n"
EXPECTED = {"p": "b", "q": "a", "r": None}


@pytest.mark.parametrize(
    "text",
    [
        NODES,
        "sep=;\nName;CPU;Memory;Labels;Taints\na;4;8Gi;disk=hdd;\nb;2,5;8Gi;disk=ssd;gpu=yes:NoSchedule\n",
        ("Nodes, by name,,,\n\n" + NODES.replace("\nb", "\n,,,,\n\nb") + "\n").replace("\n", "\r\n"),
        "Node Name\tcpu_milli\tMemory (GiB)\tlabel:disk\ttaints\n"
        "a\t4.0E+03\t8\thdd\t\nb\t2500\t8\tssd\tgpu:NoSchedule".encode("utf-16"),
        ("Größen\n" + NODES).encode("cp1252"),
    ],
    ids=["plain", "semicolons", "title and empty rows", "tabs and units", "code page"],
)
def test_ways_of_saving_a_sheet(save, text):
    assert placed(save("a.csv", text), save("b.csv", PODS)) == EXPECTED


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
def test_frames(convert):
    assert placed(*(convert(pl.read_csv(text.encode())) for text in (NODES, PODS))) == EXPECTED


def test_parquet_files(tmp_path):
    for name, text in (("a", NODES), ("b", PODS)):
        pl.read_csv(text.encode()).write_parquet(tmp_path / f"{name}.parquet")
    assert placed(tmp_path) == EXPECTED


def test_nested_columns_an_index_and_gaps():
    labels = pa.array([[("disk", "ssd")], []], pa.map_(pa.string(), pa.string()))
    nodes = pa.table({"name": ["b", "a"], "cpu": [1, 8], "memory_gib": [1, 1], "labels": labels})
    pods = pd.DataFrame({"name": ["p", "q"], "priority": [None, 5], "node_selector": [{"disk": "ssd"}, None]})
    assert list(placed(nodes=nodes, pods=pods.set_index("name")).items()) == [("q", "a"), ("p", "b")]


def test_one_table_can_hold_both_kinds(save):
    text = "kind,name,cpu,memory,node\nNode,a,2,1Gi,\nnode,b,2,1Gi,\nPod,p,2,,a\nPod,q,2,,\n"
    assert placed(save("all.csv", text)) == {"q": "b"}


def test_the_columns_of_the_openb_trace(save):
    nodes = "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,1024,0,\nn1,8000,1024,1,T4\nn2,8000,1024,1,A10\n"
    pods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,pod_phase\n"
    pods += "p,1,1,1,500,A10|G2,Failed\nq,1,1,1,500,,Running\nr,1,1,1,500,,Running\n"
    assert placed(save("a.csv", nodes), save("b.csv", pods)) == {"p": "n2", "q": "n1", "r": None}


def test_times_order_the_queue(save):
    times = [
        "",
        "2025-01-02",
        "2025-01-01T12:00:00+02:00",
        "2025-01-01 11:00:00",
        "5",
        "2025-01-01T10:30:00Z",
    ]
    text = "name,created\n" + "".join(f"p{n},{time}\n" for n, time in enumerate(times))
    assert list(placed(node("a"), save("t.csv", text))) == ["p4", "p2", "p5", "p3", "p1", "p0"]


def test_tables_and_objects_keep_their_order_and_replace_each_other():
    table = pl.DataFrame({"name": ["b", "c", "d"], "labels": [None, "app=web", None], "namespace": "default"})
    sources = (
        [node("n"), pod("a"), pod("b")],
        table,
        [pod("d"), workload("ReplicaSet", "web", replicas=2), pod("e")],
    )
    assert pending(*sources) == ["a", "b", "c", "d", "web-0", "e"]
    assert load(*sources)[1] == [
        f"source {n}: replaces the earlier Pod default/{name}" for n, name in ("2b", "3d")
    ]


def test_alike_rows_are_parsed_once(monkeypatch):
    calls, parse = [], cells.Row.pod
    monkeypatch.setattr(cells.Row, "pod", lambda row: calls.append(row) or parse(row))
    frame = pl.DataFrame({"name": [f"p{n}" for n in range(3000)], "cpu": [1, 2, 3] * 1000})
    assert (len(pending(pods=frame)), len(calls)) == (3000, 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_table_decides_as_its_objects_do(seed):
    rng = random.Random(seed)
    nodes = [node(f"n{n}", {"pool": rng.choice("ab")}, cpu=str(rng.randint(2, 9))) for n in range(6)]
    rows = [
        (
            f"p{n}",
            rng.choice("xy"),
            rng.choice(("250m", "1")),
            rng.choice((0, 7)),
            rng.choice("ab"),
            rng.choice((None, None, "n1", "n2")),
        )
        for n in range(80)
    ]
    objects = [
        pod(
            name,
            {"namespace": namespace},
            cpu=cpu,
            priority=priority,
            nodeSelector={"pool": pool},
            nodeName=host,
        )
        for name, namespace, cpu, priority, pool, host in rows
    ]
    frame = pl.DataFrame(
        rows, ["name", "namespace", "cpu", "priority", "node_selector", "node"], orient="row"
    )
    frame = frame.with_columns(node_selector="pool=" + pl.col("node_selector"))
    assert decisions(nodes, frame).equals(decisions(nodes, objects))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("name,cpu,memory\na,4,16\n", "row 2: memory: 16 would be bytes; add a unit"),
        ("name,CPU,memory\n\na,four,1Gi\n", "row 3: CPU: 'four' is not a quantity"),
        ("name;cpu_milli;memory\na;4.000;1Gi\n", "4.000 may be a fraction or thousands"),
        ("name,cpu,memory\na,4,\n", "row 2: memory: a node needs it"),
        ("name,cpu,memory\na,4,1Gi\na,4,1Gi\n", "row 3: name: 'a' appears twice"),
        ("name,cpu,memory\na,4,1Gi\nTotal,4,1Gi\n", "looks like a sum"),
        ("name,cpu,memory\n,4,1Gi\n", "row 2: name: missing"),
        ("name,cpu,memory,labels\na,4,1Gi,a=b,c=d\n", "row 2: cell 5 has no header"),
        ("name,cpu,memory\na,4", "row 2: has 2 cells, and the header has 3"),
        ('name,cpu,memory\na,4,"1Gi\n', "malformed CSV"),
        ("name,cpu,CPU\n", "columns cpu and CPU are the same"),
        ("name,cpu,memory,taints\na,4,1Gi,k:Never\n", "effect: 'Never' is not one of"),
        ("name,cpu,memory,taint\na,4,1Gi,\n", "unknown column taint; did you mean taints"),
        ('name,cpu,memory_mib\na,4,"1,536.5"\n', "without a unit or grouped digits"),
        ("name,namespace\np,Shop\n", "namespace 'Shop': a namespace is up to 63 lower-case"),
        ("a,4,1Gi\n", "found no header row"),
    ],
)
def test_a_doubtful_sheet_is_refused(save, text, problem):
    with pytest.raises(InputError, match=f"nodes.csv: .*{problem}"):
        load(save("nodes.csv", text), strict=True)


def test_the_kind_is_never_guessed():
    with pytest.raises(InputError, match="cannot tell whether its rows are nodes or pods"):
        load(pl.DataFrame({"name": ["a"], "cpu": [1]}))


def test_damaged_text_is_read_or_refused(save):
    rng, refused = random.Random(0), 0
    for _ in range(150):
        text = list(rng.choice((NODES, PODS)))
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice(["", *',;"\n\r=:{[*-9 é'])
        try:
            assert len(load(save("t.csv", "".join(text)))[0].nodes) <= 2
        except InputError:
            refused += 1
    assert 0 < refused < 150


def test_no_python_runs_for_each_node_of_a_table():
    def lines_run(count):
        rows = pl.int_range(count)
        frame = pl.select(
            name="n" + rows.cast(pl.String),
            cpu=rows % 7 + 1,
            memory_gib=8,
            gpu=rows % 2,
            zone=rows % 3,
            taints=pl.when(rows % 5 == 0).then(pl.lit("gpu:NoSchedule")),
            **{"label:rack": rows % 11},
        )
        events, before = [], sys.gettrace()

        def trace(frame, event, _):
            events.append(event)
            return trace

        sys.settrace(trace)
        try:
            assert len(load(nodes=frame)[0].nodes) == count
        finally:
            sys.settrace(before)
        return len(events)

    lines_run(20)  # imports, and fills caches
    assert lines_run(2020) - lines_run(20) < 500


def test_a_table_of_nodes_gives_each_its_own_parts(save):
    text = "name,cpu,memory,gpu,labels,label:disk,zone\na,1,1Gi,1,disk=hdd,ssd,\nb,1,1Gi,1,disk=hdd,,z\n"
    pods = "name,gpu,node_selector\np,1,disk=ssd\nq,1,topology.kubernetes.io/zone=z\n"
    pods += "r,0,kubernetes.io/hostname=b\n"
    assert placed(save("nodes.csv", text), save("pods.csv", pods)) == {"p": "a", "q": "b", "r": "b"}


def test_every_fault_of_a_row_is_reported(save):
    with pytest.raises(InputError, match=r"(?s)row 2: taints: .*row 2: cpu: .*row 2: labels: "):
        load(save("nodes.csv", "name,cpu,memory,labels,taints\na,x,1Gi,y,z\n"))


@pytest.mark.parametrize(
    "encoded",
    [
        "\ufeff\ufeffname,cpu,memory,note\nn,2,1Gi,é\n".encode(),
        b'\xef\xbb\xbf"name",cpu,memory,note\nn,2,1Gi,\xe9\n',
    ],
)
@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
def test_a_table_that_was_saved_twice_keeps_its_first_column(tmp_path, encoded):
    (tmp_path / "nodes.csv").write_bytes(encoded)
    assert len(vsched.load(nodes=tmp_path / "nodes.csv").nodes) == 1


def test_extra_columns_are_kept_and_make_no_templates(save, recwarn):
    pods = save("pods.csv", "name,cpu,Gpu Milli,mood\np,1,100,a\n,,,\nq,1,200,b\n")
    cluster = vsched.load(save("nodes.csv", NODES), pods, plugin_columns=["gpu_milli"])
    assert [str(each.message).split(": ", 1)[1] for each in recwarn] == ["columns not read: mood"]
    ((rows, cells),) = cluster.catalog.extra_columns.tables
    assert [cluster.catalog.pod_names[row] for row in rows] == ["p", "q"]
    assert cells.struct["Gpu Milli"].to_list() == ["100", "200"]
    assert len(set(map(id, cluster.catalog.pod_objects))) == 1
