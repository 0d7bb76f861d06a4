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


def test_the_configuration_for_shared_gpus_loads():
    (text,) = blocks("shared-gpus.md", "yaml")
    assert vsched.load_config(yaml.safe_load(text)).compiled_plugins[0].policy == "BestFit"


def test_the_configuration_of_the_shipped_plugins_serves_the_sample(tmp_path, monkeypatch):
    sample = vsched.load(DOCS.parent / "data" / "sample.json.gz")
    usual = vsched.schedule(sample)
    (tmp_path / "usage.csv").write_text(f"node,cpu,memory\n{usual.utilisation['node'][0]},1,1Gi\n")
    monkeypatch.chdir(tmp_path)
    (text,) = blocks("plugins.md", "yaml")
    config = vsched.load_config(yaml.safe_load(text))
    assert list(config.profiles[0].external) == ["NodeCost", "LoadAware"]
    assert vsched.schedule(sample, config).summary.scheduled > 0.9 * usual.summary.scheduled
