"""What programs and stored files rely on. Things may be added here, but never taken away or changed."""

import inspect
import json
from pathlib import Path

import pytest
import typer.main

import vsched
import vsched.framework
from vsched.cli.main import app

FIXTURES = Path(__file__).parent / "public"


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [str(each.replace(annotation=each.empty)) for each in listed if each.name != "self"]


def describe(value):
    if not inspect.isclass(value):
        return parameters(value)
    fields = [name for each in value.__mro__ for name in getattr(each, "__annotations__", ())]
    own = [name for each in value.__mro__ if each.__module__.startswith("vsched") for name in vars(each)]
    return sorted({name for name in fields + own if not name.startswith("_")})


def surface():
    # A cluster and a configuration are only handed from one function to the next.
    opaque = {"Cluster": ["load_seconds"], "Config": ["with_plugins"]}
    names = {
        f"{module.__name__}.{name}": opaque.get(name) or describe(getattr(module, name))
        for module in (vsched, vsched.framework)
        for name in module.__all__
    }
    commands = {
        f"vsched {name}": [flag for each in command.params for flag in each.opts + each.secondary_opts]
        for name, command in typer.main.get_command(app).commands.items()
    }
    return names | commands


def test_the_surface_is_as_recorded():
    assert surface() == json.loads((FIXTURES / "surface.json").read_text())


def test_a_private_name_is_not_exported():
    with pytest.raises(AttributeError):
        _ = vsched.Engine


def test_a_snapshot_of_version_1_still_gives_its_plan(tmp_path):
    out = tmp_path / "plan.json"
    app(["schedule", str(FIXTURES / "snapshot-v1.parquet"), "--out", str(out)], standalone_mode=False)
    plan, recorded = (json.loads(path.read_text()) for path in (out, FIXTURES / "plan-v1.json"))
    assert set(plan["summary"].pop("seconds")) >= set(recorded["summary"].pop("seconds"))
    assert plan["formatVersion"] == recorded["formatVersion"]
    assert plan["summary"].items() >= recorded["summary"].items()
    assert all(
        ours.items() >= theirs.items() for ours, theirs in zip(plan["pods"], recorded["pods"], strict=True)
    )
