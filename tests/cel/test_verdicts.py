"""Selectors give the verdicts that kube-scheduler 1.34.3 gave, or say that they cannot.

selectors.json.gz has the forms that drivers use, and fine points. mixed_types.json.gz applies each operator
and function to attributes of each type. `refused` marks what the API server did not accept.
"""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from vsched.cel import FAILS, DeviceList, InvalidExpression, UnsupportedExpression
from vsched.objects.devices import Device

REFUSED, UNSUPPORTED = "refused", "unsupported"


def compare(name):
    """Return what was recorded and what vsched gives, for each expression of a recording."""
    recording = json.loads(gzip.decompress(Path(__file__).with_name(name).read_bytes()))
    devices = DeviceList()
    for key, fields in recording["devices"].items():
        devices.extend(fields["driver"], [msgspec.convert({"name": key, **fields}, Device)])

    def results(expression):
        try:
            verdicts = devices.select(expression)
        except InvalidExpression:
            return REFUSED
        except UnsupportedExpression:
            return UNSUPPORTED
        return {
            key: devices.error(expression, at) if verdicts[at] == FAILS else bool(verdicts[at])
            for at, key in enumerate(recording["devices"])
        }

    return {
        row["expression"]: (row.get("results", REFUSED), results(row["expression"]))
        for row in recording["selectors"]
    }


def test_the_forms_in_use_and_the_fine_points_agree_to_the_letter():
    differing = [
        expression
        for expression, (recorded, ours) in compare("selectors.json.gz").items()
        if recorded != ours
    ]
    assert differing == [
        "device.allowMultipleAllocations"
    ]  # loading refuses it, under a release that has it off


def test_no_verdict_is_wrong_on_attributes_of_any_type():
    def verdicts(results):
        return (
            results
            if results == REFUSED
            else {key: each if isinstance(each, bool) else FAILS for key, each in results.items()}
        )

    accepted = {
        expression: pair for expression, pair in compare("mixed_types.json.gz").items() if pair[0] != REFUSED
    }
    answered = {expression: pair for expression, pair in accepted.items() if pair[1] != UNSUPPORTED}
    assert [
        expression
        for expression, (recorded, ours) in answered.items()
        if verdicts(recorded) != verdicts(ours)
    ] == []
    assert len(answered) >= 0.88 * len(accepted)


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "device.driver =",
        "1",
        "frobnicate(1)",
        "[1, 'a'].size() > 0",
        "int('x') == 1",
        "true" + " " * 10240,
    ],
    ids=lambda expression: expression[:20],
)
def test_an_invalid_expression_is_refused_even_without_devices(expression):
    with pytest.raises(InvalidExpression):
        DeviceList().select(expression)
