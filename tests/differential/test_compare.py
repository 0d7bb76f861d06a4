"""The comparison notices each kind of difference, and passes over only what it should."""

import pytest

from bench.differential.compare import differences
from bench.differential.recording import RecordedDecision

FULL = "0/1 nodes are available: 1 Insufficient cpu."
GPU = {"claim": "c", "request": "r", "driver": "gpu.example.com", "pool": "n2", "device": "gpu-0"}
EXPECTED = [
    RecordedDecision("shop/db", "n1", 0, ["lab/job"], None, volumes={"data": "pv-1"}),
    RecordedDecision("shop/web", "n2", 1, [], None, devices=[GPU]),
    RecordedDecision("shop/big", None, None, [], f"{FULL} no new claims to deallocate, preemption: no."),
]


def rows(**changes):
    blank = {"namespace": "shop", "status": "Scheduled", "victims": [], "message": None}
    blank |= {"volumes": [], "devices": []}
    volumes = [{"claim": "data", "volume": "pv-1"}]
    same = [
        {"name": "db", "node": "n1", "step": 0, "victims": ["lab/job"], "volumes": volumes},
        {"name": "web", "node": "n2", "step": 1, "devices": [GPU]},
        {
            "name": "big",
            "node": None,
            "step": None,
            "status": "Unschedulable",
            "message": f"{FULL} preemption: no.",
        },
    ]
    return [blank | row | changes.get(row["name"], {}) for row in same]


@pytest.mark.parametrize("same", [rows(), rows(web={"step": 5})])
def test_device_artefacts_and_gaps_between_steps_are_no_difference(same):
    assert list(differences(same, EXPECTED)) == []


@pytest.mark.parametrize(
    ("ours", "text"),
    [
        (rows(web={"node": "n1"}), "shop/web (step 1): node is 'n1', expected 'n2'"),
        (rows(db={"victims": []}), "victims is [], expected ['lab/job']"),
        (rows(db={"volumes": [{"claim": "data", "volume": None}]}), "volumes is {'data': None}"),
        (rows(web={"devices": [GPU | {"device": "gpu-1"}]}), "devices is"),
        (rows(big={"message": FULL}), "message is"),
        (rows(big={"status": "Unsupported"}), "status is 'Unsupported'"),
        (rows(db={"step": 2}), "placement 0 is shop/web, expected shop/db"),
        (rows()[::-1], "row 0 is shop/big, expected shop/db"),
        (rows()[:2], "on one side only: ['shop/big']"),
        (rows() + rows()[:1], "4 rows for 3 pending pods"),
    ],
)
def test_difference_is_named(ours, text):
    assert text in next(differences(ours, EXPECTED))


@pytest.mark.parametrize(
    ("logged", "agrees"),
    [
        ('could not find ResourceClaim "shop/gpu"', True),
        ('could not find ResourceClaim "shop/other"', False),
        ('pod "shop/big": ResourceClaim not created yet', True),
    ],
)
def test_a_pod_without_its_claim_is_gated_for_the_logged_reason(logged, agrees):
    ours = rows(big={"status": "Gated", "message": 'could not find ResourceClaim "shop/gpu"'})
    expected = [*EXPECTED[:2], RecordedDecision("shop/big", None, None, [], None, gated=logged)]
    assert (not list(differences(ours, expected))) == agrees
