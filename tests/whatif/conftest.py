import pytest

from vsched.cli.main import main


@pytest.fixture
def run(capsys):
    """Runs the command, and gives its status, output and errors."""

    def run(*args):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, args)))
        return ended.value.code or 0, *capsys.readouterr()

    return run
