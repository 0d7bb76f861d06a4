"""The cases in which a statistical guess at the encoding, or a guess from a file's start, goes wrong."""

import codecs
import gzip

import pytest

from vsched.errors import InputError
from vsched.io.sources import read_file

TEXTS = {
    "one accent": "é",
    "a short row": "name,zone\na,Zürich\n",
    "what looks like mojibake": "Ã©Ã¨ â‚¬ ÿ",  # noqa: RUF001
    "messy": "§¶±÷¤¦\x01\x02\x1b[0m¿¡€™ŠšŒ" * 40,
    "a declared encoding": "# coding: cp1252\nname: é\n",
    "a late accent": "name,zone\n" + "a,b\n" * 50_000 + "c,Besançon – 5 €\n",  # noqa: RUF001
}


def read(path, data):
    path.write_bytes(data)
    return read_file(str(path)).decode()


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_is_read_in_any_encoding(tmp_path, text, encoding):
    data = TEXTS[text].encode(encoding)
    assert read(tmp_path / "a.csv", data) == read(tmp_path / "a.csv.gz", gzip.compress(data)) == TEXTS[text]


@pytest.mark.parametrize("text", [*TEXTS.values(), "", "a", "aé", "🚀" * 40_000], ids=lambda text: len(text))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_in_unicode(tmp_path, text, encoding):
    assert read(tmp_path / "a.yaml", text.encode(encoding)) == text


def test_a_table_in_another_code_page_keeps_its_ascii(tmp_path):
    assert read(tmp_path / "a.csv", "Ťažké uzly\nname\n".encode("cp1250")).endswith(" uzly\nname\n")


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("a.yaml", b"\xe9: 1", "line 1: not valid UTF-8"),
        ("a.yaml", codecs.BOM_UTF8 + b"a: 1\n" * 50_000 + b"b: \xe9\n", "line 50001: not valid UTF-8"),
        ("a.yaml", b"a: 1\nb: \xc3", "line 2: not valid UTF-8"),
        ("a.yaml", b"\x89PNG\r\n\x1a\n\0\0", "a binary file"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0", "a binary file"),
        ("a.csv", "name\n".encode("utf-16")[:-1], "if it is UTF-16 text, it is damaged"),
        ("a.json", "{}".encode("utf-16le"), "lacks a byte order mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "data",
)
def test_what_is_not_text_is_refused_with_the_cause(tmp_path, name, data, problem):
    with pytest.raises(InputError, match=f"{name}: .*{problem}"):
        read(tmp_path / name, data)
