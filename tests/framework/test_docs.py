"""The examples in docs/ work as they are printed."""

import re
from pathlib import Path

import yaml

import vsched

DOCS = Path(__file__).parent.parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_tutorial_runs():
    script = "\n".join(blocks("plugins.md", "python"))
    assert script.count("\nassert ") >= 6
    exec(compile(script, "plugins.md", "exec"), {"__name__": "tutorial"})


def test_the_configuration_of_the_shipped_plugins_loads(tmp_path, monkeypatch):
    (tmp_path / "usage.csv").write_text("node,cpu,memory\na,1,1Gi\n")
    monkeypatch.chdir(tmp_path)
    (text,) = blocks("plugins.md", "yaml")
    assert list(vsched.load_config(yaml.safe_load(text)).profiles[0].external) == ["NodeCost", "LoadAware"]
