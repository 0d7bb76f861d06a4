"""The columns that make the rows of a table jobs: members, queue, duration and the totals."""

import polars as pl
import pytest

import vsched
from vsched import InputError, InputWarning
from vsched.loading import snapshot
from vsched.objects.times import NEVER, format_seconds, parse_duration

NODES = "name,cpu,memory,gpu\na,8,8Gi,4\nb,8,8Gi,4\n"
JOBS = "name,gpu,members,created,duration\nbig,2,5,0.25,10\nfits,2,3,1,1h\nlone,1,,2,0.5\n"
QUEUES = [
    {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    for kind, name, spec in (
        ("ResourceFlavor", "any", {}),
        ("LocalQueue", "team", {"clusterQueue": "all"}),
        (
            "ClusterQueue",
            "all",
            {
                "namespaceSelector": {},
                "resourceGroups": [
                    {
                        "coveredResources": ["cpu"],
                        "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 5}]}],
                    }
                ],
            },
        ),
    )
]


def jobs_of(*sources):
    return vsched.schedule(vsched.load(*sources)).jobs.select("name", "queue", "placed", "status").rows()


def cells_of(cluster):
    return cluster.catalog.trace_columns.of(cluster.pending).rows()


def test_the_members_of_a_row_are_placed_together_or_not_at_all(save):
    result = vsched.schedule(vsched.load(save("nodes.csv", NODES), save("jobs.csv", JOBS)))
    assert result.placements.drop_nulls("node")["name"].to_list() == ["fits-0", "fits-1", "fits-2", "lone"]
    assert result.jobs.select("name", "minimum", "status").rows() == [
        ("big", 5, "Unschedulable"),
        ("fits", 3, "Scheduled"),
    ]


def test_a_member_takes_no_other_pods_name(save):
    cluster = vsched.load(save("jobs.csv", "name,members\na,2\na-1,1\n"))
    assert [cluster.catalog.pod_names[pod] for pod in cluster.pending] == ["a--0", "a--1", "a-1"]


def test_a_later_row_replaces_all_members_of_an_earlier(save):
    with pytest.warns(InputWarning, match="replace"):
        cluster = vsched.load(save("1.csv", "name,members\na,4\n"), save("2.csv", "name,members\na,2\n"))
    assert len(cluster.pending) == 2


def test_a_queue_is_a_local_queue_if_the_input_has_queues(save):
    files = save("nodes.csv", NODES), save("j.csv", "name,cpu,members,queue\na,2,2,team\nb,2,,team\nc,2,2,\n")
    assert sorted(jobs_of(*files, QUEUES)) == [
        ("a", "team", 2, "Scheduled"),
        ("b", "team", 0, "OverQuota"),
        ("c", None, 2, "Scheduled"),
    ]
    with pytest.warns(InputWarning, match="no quota applies"):
        assert jobs_of(*files) == [("a", "team", 2, "Scheduled"), ("c", None, 2, "Scheduled")]


@pytest.mark.parametrize(("total", "members"), [(0, 1), (3, 1), (4, 1), (5, 5), (6, 2), (8, 2), (12, 1)])
def test_a_total_is_divided_among_the_fewest_members_that_fit(save, total, members):
    cluster = vsched.load(save("nodes.csv", NODES), save("jobs.csv", f"name,total_gpu\na,{total}\n"))
    rows = cluster.catalog.pods.array["requests"][cluster.pending]
    assert [cluster.catalog.requests_of(row).get("nvidia.com/gpu", 0) for row in rows] == [
        total // members
    ] * members


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,members\na,1\nb,0", "row 3: members: '0' is not a whole number from 1 to 1,000,000"),
        ("name,members\na,2.5", "row 2: members: '2.5' is not a whole"),
        ("name,members\na,1000001", "row 2: members: '1000001' is not a whole"),
        (
            "name,members\n" + "".join(f"j{n},1000000\n" for n in range(6)),
            "6,000,000 pods; at most 5,000,000",
        ),
        ("name,members,total_cpu\na,2,4", "row 2: total_cpu: cannot be given with members"),
        ("name,gpu,total_gpu\na,2,4", "row 2: total_gpu: cannot be given with gpu"),
        (
            "name,members,labels\na,2,scheduling.x-k8s.io/pod-group=g",
            "row 2: members: cannot be given with a",
        ),
        ("name;created\na;0,5\nb;1.500", "row 3: created: '1.500' may be a fraction or thousands"),
        ("name,created\na,\uff11", "row 2: created: '\uff11' is not a time"),
        ("name,created\na,-0.5", "row 2: created: '-0.5' is negative"),
    ],
)
def test_a_bad_cell_names_its_row(save, text, message):
    with pytest.raises(InputError, match=message):
        vsched.load(save("jobs.csv", text))


def test_a_table_of_nodes_may_have_a_column_called_queue(save):
    with pytest.warns(InputWarning, match="columns not read: queue"):
        assert (
            len(vsched.load(save("nodes.csv", "name,cpu,memory,queue\na,1,1Gi,x\n"), strict=True).nodes) == 1
        )


def test_times_keep_their_fractions(save):
    text = "name;created;duration\na;1700000000,000001;1,5\nb;1970-01-01T00:00:01.25Z;1-00:00:01\nc;7;never\n"
    assert [row[1:4] for row in cells_of(vsched.load(save("jobs.csv", text)))] == [
        (1_700_000_000, 1, 1_500_000),
        (1, 250_000, 86_401_000_000),
        (7, 0, NEVER),
    ]
    frame = pl.DataFrame(
        {"name": ["a"], "created": [0.5], "duration": pl.Series([1500], dtype=pl.Duration("ms"))}
    )
    assert cells_of(vsched.load(frame))[0][1:4] == (0, 500_000, 1_500_000)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", "90"), ("1h30m", "5400"), ("1.5ms", "0.0015"), ("2d", "172800"), ("0", "0"), ("Never", "never")],
)
def test_run_times(text, seconds):
    assert format_seconds(parse_duration(text)) == seconds


@pytest.mark.parametrize("text", ["", "-1", "-1m", "1x", "nan", "1e11", "1 h"])
def test_what_is_no_run_time(text):
    with pytest.raises(ValueError, match=r"not a run time|negative|limit"):
        parse_duration(text)


def test_a_snapshot_and_a_saved_cluster_keep_the_jobs(save):
    files = save("nodes.csv", NODES), save("jobs.csv", JOBS)
    data, cluster = snapshot(files, "default", False)
    converted = save("all.parquet", data)
    assert cells_of(vsched.load(converted)) == cells_of(cluster)
    assert jobs_of(converted) == jobs_of(*files)
    assert vsched.schedule(vsched.schedule(cluster).cluster).jobs.select(
        "name", "minimum", "placed"
    ).rows() == [
        ("big", 5, 0),
        ("fits", 3, 3),
    ]
