import json
import random

import pytest
import yaml

from vsched.errors import InputError
from vsched.io.yaml import dump_yaml, exact, fast, yaml_to_json

# Each meaning is what `kubectl label --local -o json` v1.34.3 printed.
MEANINGS = {
    "[y, Y, yes, YES, on, ON, True]": [True] * 7,
    "[n, No, Off, FALSE]": [False] * 4,
    "[~, Null, NULL, null]": [None] * 4,
    "[yEs, tRue, nULL, 'yes', \"1\"]": ["yEs", "tRue", "nULL", "yes", "1"],
    "[0o17, 0O17, 017, 019, 0x1F, 0X1f, -0x1f, 0b11, -0b11]": [15, 15, 15, 19, 31, 31, -31, 3, -3],
    "[+12, 1_000, 1__0, 1_, 0_7, -0, 00]": [12, 1000, 10, 1, 7, 0, 0],
    "[1e3, 129e6, 1., 1.0, +.5e1, 1e+06]": [1000, 129000000, 1, 1, 5, 1000000],
    "[0.5, .5, -.5, 1_0.5, .5_0, 007.5, 1e-7, 1e21]": [0.5, 0.5, -0.5, 10.5, 0.5, 7.5, 1e-7, 1e21],
    "123456789012345678901234567890": 1.2345678901234568e29,
    "[100m, 1Gi, 1:30, _1, 0o8, 0x, 1e400]": ["100m", "1Gi", "1:30", "_1", "0o8", "0x", "1e400"],
    "[._5, 1.2.3, =, <<]": ["._5", "1.2.3", "=", "<<"],
    "[2001-12-14, 2001-12-14T21:59:43Z]": ["2001-12-14", "2001-12-14T21:59:43Z"],
    "[!!str 1, !!int '3', !!float 1, !foo 12, ! 12, !!binary aGk=]": ["1", 3, 1, "12", "12", "hi"],
    "{1: a, 1.5: b, yes: c, 0x10: d, 1e3: e}": {"1": "a", "1.5": "b", "true": "c", "16": "d", "1000": "e"},
    "{3.14159265358979: a, 1e7: b}": {"3.1415927": "a", "1e+07": "b"},
    "{a: {x: 1}, a: {z: 2}}": {"a": {"z": 2}},
    "[&f {a: 1, b: 2}, {a: 0, <<: *f, b: 3}]": [{"a": 1, "b": 2}, {"a": 1, "b": 3}],
    "{<<: [{a: 1}, {a: 5, c: 6}]}": {"a": 1, "c": 6},
    "{'<<': {a: 1}}": {"<<": {"a": 1}},
    "[&f 1, &f 5, *f]": [1, 5, 5],
    "|-\n  yes\n  1": "yes\n1",
    ">\n  a\n  b": "a b\n",
}
SCALARS = [
    *(
        [
            "y",
            "N",
            "yes",
            "Off",
            "true",
            "False",
            "null",
            "~",
            "0",
            "7",
            "-3",
            "-0",
            "017",
            "019",
            "0o7",
            "0x1F",
            "0b1",
            "1_0",
            "+1",
            "1e3",
            "1E+3",
            ".5",
            "1.",
            "0.25",
        ]
    ),
    *(
        [
            "1:30",
            "1:30.5",
            "1.2.3",
            "100m",
            "1Gi",
            "a:1.5",
            "web-007",
            "=",
            "<<",
            ".inf",
            "2001-12-14",
            "2001-1-1T1:02:03Z",
        ]
    ),
    *['"y"', "'1e3'", "!!str 1", "&a b", "*a", "a b", "é", "9" * 19, "9" * 30, "", '"a\n- b"', "a\u2028 y"],
]
FRAMES = ["k: @", "@: v", "- @", "- @ # c", "k:\n    @", "k: [@, @]", "k: {@: @}", 'k: {"a":@}', "? @\n  : @"]


def load(text):
    return [json.loads(line) for line in yaml_to_json(text.encode(), "f.yaml").splitlines()]


def outcome(convert, data):
    try:
        lines = convert(data, "f.yaml").splitlines()
    except InputError as error:
        return str(error)
    return [json.dumps(json.loads(line), sort_keys=True) for line in lines]


@pytest.mark.parametrize("text", MEANINGS)
def test_scalars_mean_what_they_mean_to_kubectl(text):
    assert json.dumps(load(f"key: {text}\n")) == json.dumps([{"key": MEANINGS[text]}])


def test_empty_documents_are_dropped():
    assert load("---\n# note\n---\na: 1\n...\n---\n---\nb:\n") == [{"a": 1}, {"b": None}]
    assert load("") == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("b: c: d", "mapping values are not allowed"),
        ("\tb: 1", "tab"),
        ("b: \x01", "control characters"),
        ("b: .inf", "inf has no JSON form"),
        ("~: 1", "a key cannot be null"),
        ("[b]: 1", "a key cannot be a list"),
        ("b: !!int x", "'x' is not a !!int"),
        ("<<: 1", "<< takes a mapping"),
        ("b: *c", r"alias \*c has no complete anchor"),
        ("b: &c [*c]", r"alias \*c has no complete anchor"),
        pytest.param("b: " + "[" * 50_000 + "]" * 50_000, "nest", id="deep in flow style"),
        pytest.param("? " + "- " * 50_000, "nested more than", id="deep in block style"),
        pytest.param(
            "b: [&a0 x, " + ", ".join(f"&a{i + 1} [*a{i}]" for i in range(300)) + "]",
            "nested more than",
            id="deep through aliases",
        ),
        pytest.param(
            "b: [&a0 x, " + ", ".join(f"&a{i + 1} [*a{i}, *a{i}]" for i in range(60)) + "]",
            "aliases expand to more than 64 MiB",
            id="wide through aliases",
        ),
    ],
)
def test_an_error_names_the_file_and_line(text, problem):
    with pytest.raises(InputError, match=rf"^f\.yaml: line 2: invalid YAML: .*{problem}.*\Z"):
        load(f"a: 1\n{text}\n")


def random_text(rng):
    def entry():
        frame = rng.choice(FRAMES)
        while "@" in frame:
            frame = frame.replace("@", rng.choice(SCALARS) if rng.random() < 0.4 else "word", 1)
        return frame

    def document():
        indent = rng.choice(["", "  "])
        items = "".join(f"- {entry()}\n" for _ in range(rng.randint(1, 4)))
        body = "".join(indent + line for line in items.splitlines(keepends=True))
        return rng.choice(["", "apiVersion: v1\n"]) + "items:\n" + body + rng.choice(["", "kind: List\n"])

    text = "---\n".join(document() for _ in range(rng.randint(1, 2)))
    if rng.random() < 0.3:
        cut = rng.randrange(len(text))
        text = text[:cut] + rng.choice(" \n\t#:-,'\"[]{}|?_.0e") + text[cut + rng.randint(0, 1) :]
    return text.replace("\n", rng.choice(["\n", "\n", "\r\n"])).encode()


@pytest.fixture(autouse=True)
def _fast_lane_for_small_texts(monkeypatch):
    monkeypatch.setattr("vsched.io.yaml._WRITTEN_BY_HAND", 0)
    monkeypatch.setattr("vsched.io.yaml._check_separators", lambda data, name: None)


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
@pytest.mark.parametrize("piece_bytes", [1, 40, 1000])
def test_the_lanes_agree(monkeypatch, piece_bytes):
    monkeypatch.setattr(fast, "PIECE_BYTES", piece_bytes)
    rng = random.Random(piece_bytes)
    for _ in range(2000):
        data = random_text(rng)
        assert outcome(yaml_to_json, data) == outcome(exact.convert, data), data


def test_what_is_written_reads_back_alike():
    rng = random.Random(0)
    noise = [
        "".join(rng.choices("01aeExyn:-_.# \n'\"\\,é\x7f\x85😀", k=rng.randint(1, 5))) for _ in range(3000)
    ]
    value = {
        "strings": [{text: text} for text in [*SCALARS, *noise, "k" * 2000]],
        "others": [None, True, 0, -3, 0.5, 1e-7, 1e22, [], {}, [[1, [2]], {"a": {"b": []}}]],
    }
    text = dump_yaml(value)
    assert load(text.decode()) == [value]
    assert yaml.safe_load(text) == value


def test_output_is_in_block_style():
    value = {"pods": [{"name": "web-0", "victims": ("a/b",), "cpu": "100m", "node": None}], "on": "1e3"}
    expected = b'pods:\n- name: web-0\n  victims:\n  - a/b\n  cpu: 100m\n  node: null\n"on": "1e3"\n'
    assert dump_yaml(value) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:\n\tb: 1\n", "indent with spaces, not tabs"),
        ("a:\xa0b\nc: d\n", "replace the non-breaking spaces"),
        ("```yaml\na: b\n```\n", "delete the lines with ```"),
        ('// nodes\n{\n  "a": 1\n}\n', "JSON and YAML have no // comments"),
        ("a:\n  {{- if .Values.b }}\n  b: 1\n", "render it first"),
    ],
    ids=["tab", "non-breaking space", "fence", "comment", "template"],
)
def test_an_error_names_what_pasting_left(text, cause):
    with pytest.raises(InputError, match=f"a.yaml: line .*; .*{cause}"):
        yaml_to_json(text.encode(), "a.yaml")
