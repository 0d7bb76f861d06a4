"""`substring` takes the ranges that Kubernetes takes, and fails in its words."""

import pytest

from vsched import cel
from vsched.objects.devices import Attribute, Device

NAME = "device.attributes['dra.net'].ifName"


@pytest.fixture
def devices():
    devices = cel.DeviceList()
    devices.extend("dra.net", [Device(name="nic", attributes={"ifName": Attribute(string="eth1")})])
    return devices


@pytest.mark.parametrize(("bounds", "part"), [("3, 4", "1"), ("0, 4", "eth1"), ("1, 3", "th"), ("4, 4", "")])
def test_a_range_may_reach_the_end(devices, bounds, part):
    assert devices.select(f"{NAME}.substring({bounds}) == '{part}'").tolist() == [cel.YES]


@pytest.mark.parametrize(
    ("bounds", "error"),
    [
        ("3, 5", "index out of range: 5"),
        ("5, 6", "index out of range: 5"),
        ("-1, 2", "index out of range: -1"),
        ("3, 2", "invalid substring range. start: 3, end: 2"),
    ],
)
def test_a_range_outside_the_text_is_an_error(devices, bounds, error):
    expression = f"{NAME}.substring({bounds}) == ''"
    assert devices.select(expression).tolist() == [cel.FAILS]
    assert devices.error(expression, 0) == error
