import pytest

from vsched.objects.node import Taint


@pytest.mark.parametrize(
    ("text", "taint"),
    [
        ("gpu:NoSchedule", Taint("gpu", "NoSchedule")),
        ("gpu=:NoExecute", Taint("gpu", "NoExecute", "")),
        ("example.com/pool=a/b:PreferNoSchedule", Taint("example.com/pool", "PreferNoSchedule", "a/b")),
        ("gpu = yes:NoSchedule", Taint("gpu", "NoSchedule", "yes")),
    ],
)
def test_a_taint_is_read_as_kubectl_spells_it(text, taint):
    assert Taint.parse(text) == taint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpu=yes", "'gpu=yes' is not a taint; expected KEY"),
        ("=yes:NoSchedule", "is not a taint"),
        ("gpu:Never", "'Never' is not one of NoSchedule, PreferNoSchedule, NoExecute"),
    ],
)
def test_a_malformed_taint_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        Taint.parse(text)
