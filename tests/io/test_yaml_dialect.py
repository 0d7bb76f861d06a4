"""YAML that kubectl accepts and libyaml does not. The values are those that kubectl 1.34 gives."""

import msgspec
import pytest

from vsched.io.yaml import yaml_to_json


def read(text):
    return msgspec.json.Decoder().decode_lines(yaml_to_json(text.encode(), "test"))


@pytest.mark.parametrize("padding", ["", "# filler\n" * 40_000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("a: 1\n---# Source: b.yaml\na: 2\n", [{"a": 1}, {"a": 2}]),
        ("a: 1\r\n---#\r\na: 2\r\n", [{"a": 1}, {"a": 2}]),
        ("a: 1\n---\n\ufeffa: 2\n", [{"a": 1}, {"a": 2}]),
        ("---\n\ufeffa: 1\nb: 2\n", [{"a": 1, "b": 2}]),
        ("a: 1\n--- # b\n# c\n\ufeffa: 2\n", [{"a": 1}, {"a": 2}]),
        (r"""["a\'b", 'c\', "d\\'", e\'f]""", [["a'b", "c\\", "d\\'", "e\\'f"]]),
        ('- [a:, b, "c:,"]\n- {d:}\n- e:]\n', [[["a:", "b", "c:,"], {"d:": None}, "e:]"]]),
    ],
)
def test_it_is_read_as_kubectl_reads_it(padding, text, documents):
    assert read(padding + text) == documents
