"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from vsched.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The manual's commands that need no file but the samples.
COMMANDS = sorted(
    {
        line
        for page in PAGES
        for line in re.findall(
            r"^ {4}vsched ([^#\n]*data/(?:sample\.json\.gz|gpus\.yaml|backlog\.yaml|trace)[^#\n]*)",
            page.read_text(),
            re.MULTILINE,
        )
        if not re.search(r"(?<!data/gpus)(?<!data/backlog)\.yaml|--dask", line)
    }
)


@pytest.fixture
def beside_the_sample(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("beside_the_sample")
@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command):
    with pytest.raises(SystemExit) as ended:
        main(shlex.split(command))
    assert not ended.value.code


@pytest.mark.usefixtures("beside_the_sample")
@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/what-if.md", "docs/replay.md"])
def test_python_examples(page, capsys):
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, {})
    assert "shape: (" in capsys.readouterr().out


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
