import os
import stat

import pytest

from vsched.errors import InputError
from vsched.io.atomic import open_output


def write(path, data=b"new", then=None):
    with open_output(path) as stream:
        stream.write(data)
        if then:
            raise then


def test_none_is_standard_output(capsysbinary):
    write(None)
    assert capsysbinary.readouterr().out == b"new"


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"new"
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_link_is_followed_and_the_mode_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to("target")
    write(link)
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), InputError)]
)
def test_a_failure_leaves_the_earlier_file_alone(tmp_path, failure, raised):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(raised):
        write(tmp_path / "out", then=failure)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("out", b"old")]


def test_a_fifo_is_written_into(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "fifo")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


@pytest.mark.parametrize(("name", "problem"), [("no/out", "No such file"), ("", "Is a directory")])
def test_an_unusable_path_is_named(tmp_path, name, problem):
    with pytest.raises(InputError, match=f"^{tmp_path / name}: cannot write: {problem}"):
        write(tmp_path / name)
