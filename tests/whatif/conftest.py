"""Fixtures for the tests of what-if questions."""

import pytest

from vsched.cli.main import main


@pytest.fixture
def run(capsys):
    """Return a function that runs vsched, and returns its exit status, its output and its errors."""

    def run(*args):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, args)))
        return ended.value.code or 0, *capsys.readouterr()

    return run
