"""kubectl's syntax of label selectors."""

import pytest

from vsched.objects.selector_syntax import SelectorSyntaxError, parse_selector


def parsed(text):
    return [(each.key, each.operator, *(each.values or ())) for each in parse_selector(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pool", [("pool", "Exists")]),
        ("! pool", [("pool", "DoesNotExist")]),
        ("example.com/pool=gpu", [("example.com/pool", "In", "gpu")]),
        ("\tpool == gpu\n", [("pool", "In", "gpu")]),
        ("pool!=gpu", [("pool", "NotIn", "gpu")]),
        ("cpus>4,cpus < 64", [("cpus", "Gt", "4"), ("cpus", "Lt", "64")]),
        ("zone in(a, b) , !spot", [("zone", "In", "a", "b"), ("spot", "DoesNotExist")]),
        ("a in (b,c),d notin (e,f)", [("a", "In", "b", "c"), ("d", "NotIn", "e", "f")]),
        # The empty string is a value.
        ("a=,b!=", [("a", "In", ""), ("b", "NotIn", "")]),
        ("a in (b,,c),d notin ()", [("a", "In", "b", "", "c"), ("d", "NotIn", "")]),
        # The operators are not reserved words.
        ("in in (in,notin),notin", [("in", "In", "in", "notin"), ("notin", "Exists")]),
    ],
)
def test_what_kubectl_accepts(text, expected):
    assert parsed(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("_pool=a/b", ("_pool", "In", "a/b")),
        ("région=été", ("région", "In", "été")),
        ("model in (Tesla T4, a:b)", ("model", "In", "Tesla T4", "a:b")),
        ("cpus>-1", ("cpus", "Gt", "-1")),
        ("cpus>many", ("cpus", "Gt", "many")),
    ],
)
def test_keys_and_values_need_not_be_valid_labels(text, expected):
    assert parsed(text) == [expected]


@pytest.mark.parametrize(
    "text",
    ["", " ", "a,", ",a", "a b", "a=b=c", "a=b c", "!a=b", "!", "=b", "a>=4", "a in b", "a in (b", "ain (b)"],
)
def test_bad_syntax(text):
    with pytest.raises(SelectorSyntaxError):
        parse_selector(text)


def test_the_error_names_the_bad_requirement():
    with pytest.raises(SelectorSyntaxError) as raised:
        parse_selector("a in (b,c), d e ,f")
    assert raised.value.requirement == "d e"
