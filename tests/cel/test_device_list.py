"""An expression is evaluated once for each kind of device, at a bounded cost, by a library imported late."""

import pickle
import subprocess
import sys

import pytest

from vsched.cel import FAILS, NO, YES, DeviceList, UnsupportedExpression
from vsched.cel.program import Program
from vsched.cluster.copying import structural_copy
from vsched.objects.devices import Attribute, Device

GPU = "device.attributes['gpu.io']"
TEN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"


def gpus(count):
    """Devices of two models. Every fifth has no uuid, and every third spells the model's name in full."""
    devices = DeviceList()
    for number in range(count):
        attributes = {"model" if number % 3 else "gpu.io/model": Attribute(string="ab"[number % 2])}
        if number % 5:
            attributes["uuid"] = Attribute(string=f"id-{number}")
        devices.extend("gpu.io", [Device(name="gpu", attributes=attributes)])
    return devices


@pytest.mark.parametrize(
    ("expression", "evaluations"),
    [
        ("device.driver == 'gpu.io'", 1),
        (f"{GPU}.model.startsWith('a')", 2),
        ("device.attributes[device.driver].model < 'b'", 2),
        (f"cel.bind(g, {GPU}, g.model.size() == 1 && has(g.uuid))", 4),
        (f"'uuid' in {GPU}", 2),
        (f"{GPU}.uuid == 'id-7'", 3),
        (f"'id-7' != {GPU}.?uuid.orValue('')", 81),
        (f"{GPU}['uuid'] in ['id-7', 'id-8', 'none']", 4),
        (f"cel.bind(u, {GPU}.uuid, u == 'id-7' || u == 'id-9')", 4),
        (f"{GPU}.uuid == 'id-7' || {GPU}.uuid.endsWith('3')", 81),
        (f"cel.bind(g, {GPU}, [{{'uuid': 'x'}}].all(g, g.uuid.size() == 1))", 1),
        (f"{GPU}.exists(name, {GPU}[name] == 'id-7')", 84),
    ],
)
def test_devices_that_an_expression_cannot_tell_apart_share_an_evaluation(
    monkeypatch, expression, evaluations
):
    devices, evaluate, seen = gpus(100), Program.evaluate, []
    one_by_one = [evaluate(Program(expression), "gpu.io", device) for device in devices.devices]
    monkeypatch.setattr(Program, "evaluate", lambda *arguments: seen.append(1) or evaluate(*arguments))
    verdicts = devices.select(expression).tolist()
    assert verdicts == [{True: YES, False: NO}.get(each, FAILS) for each in one_by_one]
    assert len(seen) == evaluations
    assert devices.select(expression, 64).tolist() == verdicts[64:]


@pytest.mark.parametrize("copy", [structural_copy, lambda devices: pickle.loads(pickle.dumps(devices))])
def test_a_copy_can_grow_and_keeps_its_codes(copy):
    original = gpus(4)
    a, b, *_ = original.attribute("gpu.io/model").tolist()
    original.select(f"{GPU}.uuid == 'new'")
    grown = copy(original)
    values = [Attribute(string="b"), Attribute(int=1), Attribute(bool=True), Attribute(version="1.0.0")]
    grown.extend(
        "gpu.io",
        [Device(name="gpu", attributes={"model": each, "uuid": Attribute(string="new")}) for each in values],
    )
    grown.extend(
        "nic.io",
        [Device(name="nic", attributes={name: Attribute(string="a")}) for name in ("model", "gpu.io/model")],
    )
    same, *others, foreign, qualified = grown.attribute("gpu.io/model", 4).tolist()
    assert (same, foreign, qualified) == (b, -1, a)
    assert len({a, b, -1, *others}) == 6
    assert grown.select(f"{GPU}.uuid == 'new'", 3).tolist() == [NO, *[YES] * 4, FAILS, FAILS]
    assert len(original.select("true")) == 4


@pytest.mark.parametrize(
    "expression",
    [
        f"{TEN}.all(x, " * 7 + "true" + ")" * 7,
        "cel.bind(s, device.driver, "
        + "cel.bind(s, s + s + s + s + s + s + s + s, " * 9
        + "s != ''"
        + ")" * 10,
        "cel.bind(l, [1], " + "cel.bind(l, [l, l, l, l, l, l, l, l], " * 9 + "l == l" + ")" * 10,
        "device.driver" + ".replace('', '0123456789')" * 9 + " != ''",
        f"{TEN}.all(x, device.driver.matches('\\\\pL{{100}}{'|[a-z]{1000}' * 20}'))",
        f"{TEN}.all(x, " * 4 + "true" + ")" * 4,
    ],
    ids=["loops", "strings", "lists", "replace", "pattern", "the library's own limit"],
)
def test_a_costly_expression_is_unsupported(expression):
    with pytest.raises(UnsupportedExpression, match=r"too long|budget"):
        gpus(1).select(expression)


def test_the_cost_of_all_evaluations_together_is_bounded():
    expression = (
        f"{TEN}.all(x, " * 3 + f"{GPU}.uuid.endsWith('1') || device.driver.matches('a{{2}}')" + ")" * 3
    )
    assert gpus(2).select(expression).tolist() == [FAILS, YES]
    with pytest.raises(UnsupportedExpression, match="too long to evaluate for 8,001 devices"):
        gpus(10_000).select(expression)


def test_the_library_is_imported_late_and_its_absence_says_what_to_install():
    script = """
import sys, vsched.loading, vsched.cel
assert "cel_expr_python" not in sys.modules
sys.modules["cel_expr_python"] = None
try:
    vsched.cel.DeviceList().select("true")
except vsched.cel.UnsupportedExpression as error:
    print(error)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "pip install cel-expr-python" in output
