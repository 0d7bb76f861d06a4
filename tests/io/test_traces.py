"""Logs in the Standard Workload Format, and tables with their own headers and units."""

import gzip

import polars as pl
import pytest

import vsched
from vsched import InputError, InputWarning
from vsched.loading import snapshot

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def line(number, submit, run, allocated, requested=-1, status=1, queue=-1):
    return (
        f"{number} {submit} -1 {run} {allocated} -1 -1 {requested} -1 -1 {status} 1 1 -1 {queue} -1 -1 -1\n"
    )


LOG = (
    "; Computer: Köln\n; MaxNodes: 2\n; MaxProcs: 8\n" + line(1, 0, 100, 6, queue=2) + line(2, 5, 10.5, -1, 4)
)
NODES = "name,cpu,memory\na,4,1Gi\nb,4,1Gi\n"


def replayed(*sources, columns=(), fields=("name", "arrival", "start", "end")):
    return vsched.replay(vsched.load(*sources, columns=columns)).jobs.select(fields).rows()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.swf", LOG),
        ("log.SWF.gz", gzip.compress(LOG.encode())),
        ("log.txt", LOG),
        ("log.swf", LOG.replace("\n", "\r")),
        ("log.swf", LOG.replace(" ", " \t").replace("\n", " \r\n\r\n").encode("cp1252")),
    ],
    ids=["plain", "gzipped", "other suffix", "carriage returns", "from Windows"],
)
def test_a_log_runs_on_one_pool_of_its_processors(save, name, content):
    assert replayed(save(name, content)) == [("1", 0, 0, 100), ("2", 5, 100, 110.5)]


def test_a_pool_has_no_limit_on_pods(save):
    log = "; MaxNodes: 200\n" + "".join(line(number, 0, 1, 1) for number in range(200))
    assert vsched.replay(vsched.load(save("log.swf", log))).summary.makespan == 1


def test_a_job_spans_nodes(save):
    files = save("nodes.csv", NODES), save("log.swf", LOG)
    assert replayed(*files, fields=("queue", "pods", "cpu", "start")) == [("2", 2, 6, 0), (None, 1, 4, 100)]


def test_members_leave_room_for_daemons(save):
    template = {"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "100m"}}}]}}
    daemon = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}}
    daemon["spec"] = {"template": template | {"metadata": {"labels": {"app": "d"}}}}
    rows = replayed(
        save("nodes.csv", NODES), daemon, save("a.swf", line(1, 0, 9, 4)), fields=("name", "pods", "end")
    )
    assert ("1", 2, 9) in rows


def test_jobs_that_cannot_be_replayed_keep_a_row(save):
    log = (
        LOG
        + line(3, 6, -1, -1, 2, status=5)
        + line(4, 7, -1, 2)
        + line(5, 8, 9, -1)
        + line(6, 9, 1, 1, status=5)
    )
    path = save("log.swf", log + line(1, 0, 50, 6, status=2))
    with pytest.warns(InputWarning, match="skipped if it was cancelled before it ran: row 6"):
        data, _ = snapshot([path], "default", False)
    for source in (path, save("log.parquet", data)):
        assert replayed(source, fields=("name", "status", "message"))[2:] == [
            ("6", "Finished", None),
            ("3", "Skipped", "it was cancelled before it ran"),
            ("4", "Skipped", "its run time is unknown"),
            ("5", "Skipped", "its number of processors is unknown"),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG + "3 4 5", "row 6: has 3 fields"),
        (LOG + line(3, -1, 1, 1), "row 6: submit time: missing"),
        (LOG + line(3, 1, -7, 1), "row 6: run time: '-7' is negative"),
        (LOG + line(3, 1, "x", 1), "row 6: run time: 'x' is not a number"),
        (LOG + line(2, 1, 1, 1), "row 6: name: '2' appears twice"),
        (line(1, 0, 1, 1), "no nodes, and its header has no line such as '; MaxProcs: 256'"),
    ],
)
def test_a_bad_log(save, text, message):
    with pytest.raises(InputError, match=message):
        vsched.load(save("log.swf", text))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,cores,at,duration\nj,6,1.5,2\n", "name=id,total_cpu=cores,created=at:min,duration:min"),
        (
            "name,Job ID,at,to\nx,j,90000,210000\n",
            {"name": "job_id", "created": "at:ms", "duration": "to-at:ms"},
        ),
        ("id;a;b\nj;1970-01-01 00:01:30;1970-01-01 00:03:30\n", ["name=id, created=a, duration=b-a"]),
    ],
    ids=["units", "a difference", "dates"],
)
def test_a_mapping(save, text, columns):
    save("nodes.csv", NODES)
    assert replayed(save("trace.csv", text).parent, columns=columns) == [("j", 90, 90, 210)]


def test_each_mapping_is_for_the_tables_with_its_headers():
    nodes = pl.DataFrame({"host": ["a"], "cpu": [1], "ram": [2]})
    pods = pl.DataFrame({"id": [7, 8], "ram": [1500, 1000]})
    cluster = vsched.load(
        nodes=nodes, pods=pods, columns=["name=host,memory=ram:GiB", "name=id,memory=ram:Mi"]
    )
    assert vsched.schedule(cluster).placements["name", "node"].rows() == [("7", "a"), ("8", None)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("name=id,created=when", "the nearest lacks when"),
        ("name=id,colour=at", "cannot map 'colour=at'"),
        ("name=id,created=at:weeks", "the unit of a time"),
        ("name=id:s", "name takes no unit"),
        ("name=id,name=at", "each column once"),
        ("name=id,created=at:min", "row 2: at: '-120' is negative"),
    ],
)
def test_a_bad_mapping(save, columns, message):
    with pytest.raises(InputError, match=message):
        vsched.load(save("jobs.csv", "id,at\nj,-2\n"), columns=columns)
