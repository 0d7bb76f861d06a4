"""Imports go one way, the core names no plugin, and clients do not read the engine's state."""

import ast
from pathlib import Path

import pytest

from vsched.plugins import PLUGINS
from vsched_kernels.plugins.registry import MODULES

ROOT = Path(__file__).parent.parent
FOLDERS = {"vsched": ROOT / "vsched", "vsched_kernels": ROOT / "kernels" / "vsched_kernels"}

# The parts of each package, lowest first. A part imports only those before it.
LAYERS = {
    "vsched_kernels": "gc_pause compiler columns state nodesets resources queue podcounts plugins bounds "
    "framework cluster preemption scheduler entries quota replay all_entries prebuild",
    "vsched": "errors features objects cel validation io framework config columns controlplane plugins "
    "cluster engine api explanation whatif report live loading synthetic benchmark cli __main__",
    "vsched.live": "logs tasks api reading cache binding plan scheduler",
    "vsched.whatif": "bisection zones outcome manifests selection pickling reservations tasks executors "
    "simulator capacity drain rollout shrink size replay compare",
}


def sources(package):
    """Yield the name and the syntax tree of each module below a package."""
    top, *parts = package.split(".")
    paths = sorted(FOLDERS[top].joinpath(*parts).rglob("*.py"))
    assert paths
    for path in paths:
        yield (
            ".".join(path.relative_to(FOLDERS[top].parent).with_suffix("").parts),
            ast.parse(path.read_text()),
        )


def imports(tree):
    """Yield all that a module imports, also within functions and only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(name, package):
    """Return the part of a package that a dotted name is in, or None if it is outside the package."""
    return name.removeprefix(f"{package}.").split(".")[0] if f"{name}.".startswith(f"{package}.") else None


@pytest.mark.parametrize("package", LAYERS)
def test_a_part_imports_only_those_listed_before_it(package):
    layers = LAYERS[package].split()
    upward = []
    for module, tree in sources(package):
        own = part_of(module, package)
        if own == "__init__":
            continue
        for name in imports(tree):
            if used := part_of(name, package):
                # `vsched` itself stands for the public functions, the highest of which are in whatif.
                used = used if used in layers else "whatif"
                if layers.index(used) > layers.index(own):
                    upward.append(f"{module} imports {name}")
    assert upward == []


def test_kernels_never_import_vsched():
    importing = [
        module
        for module, tree in sources("vsched_kernels")
        if any(part_of(name, "vsched") for name in imports(tree))
    ]
    assert importing == []


def plugins_named_by(tree):
    """Return the built-in plugins whose modules a module imports, or whose names it has as strings."""
    modules = {
        part_of(name, package)
        for name in imports(tree)
        for package in ("vsched.plugins", "vsched_kernels.plugins")
    }
    # A kernel module can also ask the registry for a plugin's number.
    calls = [
        node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == "number"
    ]
    modules |= {ast.unparse(call.args[0]).strip("'") for call in calls}
    strings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    return modules & set(MODULES) | strings & {plugin.NAME for plugin in PLUGINS}


def test_the_kernels_core_names_only_the_two_resource_scores_and_only_in_its_bounds():
    named = {}
    for module, tree in sources("vsched_kernels"):
        if (part := part_of(module, "vsched_kernels")) != "plugins" and (plugins := plugins_named_by(tree)):
            named.setdefault(part, set()).update(plugins)
    assert named == {"bounds": {"noderesourcesfit", "noderesourcesbalancedallocation"}}


@pytest.mark.parametrize(
    "package", ["vsched.columns", "vsched.engine", "vsched.explanation", "vsched.whatif"]
)
def test_the_engine_and_its_questions_name_no_plugin(package):
    assert {module: named for module, tree in sources(package) if (named := plugins_named_by(tree))} == {}


def test_only_the_engine_and_the_plugins_read_the_state():
    readers = [
        module
        for module, tree in sources("vsched")
        if part_of(module, "vsched") not in ("engine", "plugins")
        and any(isinstance(node, ast.Attribute) and node.attr == "state" for node in ast.walk(tree))
    ]
    assert readers == []
