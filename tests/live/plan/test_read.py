"""Reading a plan."""

import json

import pytest

from vsched import InputError
from vsched.live.plan.read import read_plan


def plan_with(tmp_path, *statuses):
    pods = [{"namespace": "shop", "name": each, "status": each, "node": "n1"} for each in statuses]
    path = tmp_path / "plan.json"
    path.write_text(json.dumps({"formatVersion": 1, "pods": pods}))
    return str(path)


def test_only_scheduled_pods_are_bound(tmp_path):
    path = plan_with(
        tmp_path, "Unschedulable", "Scheduled", "Gated", "OtherScheduler", "Unsupported", "Rejected"
    )
    assert [pod.name for pod in read_plan(path)] == ["Scheduled"]


@pytest.mark.parametrize("status", ["scheduled", "Sheduled", "Scheduled "])
def test_a_misspelt_status_is_refused(tmp_path, status):
    with pytest.raises(
        InputError, match=f"shop/{status} has the status '{status}', which is not one of Scheduled"
    ):
        read_plan(plan_with(tmp_path, "Scheduled", status))
