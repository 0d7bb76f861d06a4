import codecs
import gzip
import io
import os
import tracemalloc

import msgspec
import pytest

from vsched.errors import InputError
from vsched.io import sources
from vsched.io.sources import read_sources

DOCUMENTS = [{"name": "é", "text": "a\nb\n"}, {"name": 2}]
TEXTS = {
    "json lines": '{"name": "é", "text": "a\\nb\\n"}\n{"name": 2}\n',
    "json in a row": '\n {\n"name": "é",\n"text": "a\\nb\\n"\n}\n{\n"name": 2\n}',
    "yaml": "# note\nname: é\ntext: |\n  a\n  b\n---\n---\nname: 2\n",
}
ENCODINGS = {
    "utf-8": str.encode,
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16le": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16le"),
    "utf-16be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
}


def documents(path):
    return [
        value for source in read_sources(path) for value in msgspec.json.Decoder().decode_lines(source.data)
    ]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_content_tells_the_format(tmp_path, monkeypatch, text, encoding, pack):
    data = pack(ENCODINGS[encoding](TEXTS[text]))
    (tmp_path / "dump.txt").write_bytes(data)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert documents(tmp_path / "dump.txt") == documents("-") == DOCUMENTS


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, b"a: 1")
    os.close(writer)
    assert documents(f"/dev/fd/{reader}") == [{"a": 1}]
    os.close(reader)


def test_a_folder_is_read_in_order_and_once(tmp_path):
    for name in ["b.yml", "a/z.JSON", "c.ndjson.gz", "a/b/c.yaml", "notes.txt", ".git/x.json", ".x.yaml"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    names = [os.path.relpath(source.name, tmp_path) for source in read_sources(tmp_path)]
    assert names == ["a/b/c.yaml", "a/z.JSON", "b.yml", "c.ndjson.gz"]


def test_a_folder_needs_a_manifest(tmp_path):
    with pytest.raises(InputError, match=r"the folder has no \.json"):
        documents(tmp_path)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (None, "cannot read: No such file or directory"),
        (gzip.compress(b"a: 1" * 99)[:-12], "the gzip data is truncated"),
        (gzip.compress(b"a: 1")[:-8] + b"12345678", "the gzip data is damaged"),
        (b"\x7fELF\x02\x01\x00\x00", "a binary file"),
        (b'{\n"a": "\xe9"}', "line 2: not valid UTF-8"),
        (codecs.BOM_UTF16_LE + b"a\0b", "not valid UTF-16"),
        (b"a: 1\nb: c: d\n", "line 2: invalid YAML"),
    ],
    # gzip data holds the time, and pytest's workers must give each test the same name.
    ids=lambda value: value if isinstance(value, str) else "data",
)
def test_a_bad_file_is_named_in_one_line(tmp_path, data, problem):
    path = tmp_path / "bad.json"
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(InputError) as caught:
        documents(path)
    assert str(caught.value).startswith(f"{path}: {problem}")
    assert "\n" not in str(caught.value)


def test_decompression_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_DECOMPRESSED_BYTES", 1000)
    (tmp_path / "big").write_bytes(gzip.compress(b" " * 1001))
    with pytest.raises(InputError, match="expands to more than"):
        documents(tmp_path / "big")


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_json_is_held_once(tmp_path, monkeypatch, mark):
    monkeypatch.setattr(sources, "_BLOCK", 4097)  # odd, to end blocks inside characters
    text = b'["' + "é".encode() * 1_000_000 + b'"]'
    (tmp_path / "big.json").write_bytes(mark + text)
    tracemalloc.start()
    (source,) = read_sources(tmp_path / "big.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.data == text
    assert peak < 1.2 * len(text)
