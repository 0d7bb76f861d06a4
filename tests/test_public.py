"""What programs and stored files rely on. Things may be added here, but never taken away or changed.

After an addition, `python -m tests.test_public` records it.
"""

import contextlib
import inspect
import json
import tempfile
from pathlib import Path

import polars as pl
import pytest
import typer.main

import vsched
import vsched.framework
from tests.engine.builders import load, pod
from tests.whatif.builders import ZONE, bound, budget, claim_spec, owned, storage_class, volume, write, zoned
from vsched.cli.main import app

FIXTURES = Path(__file__).parent / "public"
# With something for every list of every output.
CLUSTER = [
    zoned("n1", "a"),
    zoned("n2", "b"),
    owned("web-0", on="n1"),
    owned("db-0", on="n1", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    *bound("data", "n1"),
    owned("logs-0", "0", kind="DaemonSet", on="n1"),
    pod("bare", on="n1"),
    budget("web", {"matchLabels": {"app": "web"}}, 0),
    pod("new", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "fresh"}}]),
    {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "fresh"},
        "spec": claim_spec(),
    },
    storage_class(),
    volume("spare", "n2"),
    pod("big", "9"),
    pod("huge", "99"),
]
COMMANDS = {
    "schedule": "schedule",
    "explain (placed)": "explain new",
    "explain (unplaced)": "explain big",
    "capacity": "capacity --pod pod.json",
    "drain": "drain --node n1",
    "drain --each": f"drain --each {ZONE}",
    "shrink": "shrink",
    "size": "size --node-type type.json",
    "compare": "compare --cluster pod.json --cluster type.json",
    "replay": "replay --default-duration 60",
    "compare --order": "compare --order greedy --order fifo --default-duration 60",
}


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


def paths(value, path=""):
    """To every key of a document."""
    if isinstance(value, list):
        return {found for each in value for found in paths(each, f"{path}[]")} or {path}
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in paths(each, f"{path}.{key}")}
    return {path}


def documents():
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write(Path("cluster.json"), CLUSTER)
        write(Path("pod.json"), [pod("copy")])
        write(Path("type.json"), [zoned("m", "a", "9")])
        for name, words in COMMANDS.items():
            app([*words.split(), "cluster.json", "--out", "out.json"], standalone_mode=False)
            found[f"vsched {name}"] = sorted(paths(json.loads(Path("out.json").read_text())))
    return found


def frames():
    cluster = load(CLUSTER)
    results = (
        vsched.schedule(cluster),
        vsched.explain(cluster, "default/new"),
        vsched.capacity(cluster, pod=pod("copy")),
        vsched.drain(cluster, nodes="n1"),
        vsched.drain_each(cluster),
        vsched.size(cluster, like="n1"),
        vsched.shrink(cluster),
        vsched.compare(cluster, seeds=[1, 2]),
        vsched.replay(cluster, default_duration=60),
        vsched.compare_replays(cluster, seeds=[1, 2], default_duration=60),
    )
    return {
        f"vsched.{type(result).__name__}.{name}": frame.columns
        for result in results
        for name in describe(type(result))
        if isinstance(frame := getattr(result, name), pl.DataFrame)
    }


def outputs():
    return documents() | frames()


def test_the_surface_is_as_recorded():
    assert surface() == json.loads((FIXTURES / "surface.json").read_text())


def test_the_keys_and_columns_of_outputs_are_as_recorded():
    assert outputs() == json.loads((FIXTURES / "outputs.json").read_text())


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


if __name__ == "__main__":
    for record in (surface, outputs):
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record().items())
        (FIXTURES / f"{record.__name__}.json").write_text(f"{{\n{lines}\n}}\n")
