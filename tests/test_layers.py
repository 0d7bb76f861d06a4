"""Imports go one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    *("errors", "objects", "validation", "io", "framework", "config", "columns", "controlplane", "plugins"),
    *("cluster", "engine", "loading"),
    *("api", "explanation", "whatif", "report", "live", "synthetic", "benchmark", "cli", "__main__"),
]


def imports(node):
    """All that a module imports when it runs, which leaves out what only a type checker sees."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def own_imports(path):
    return [
        name.split(".") for name in imports(ast.parse(path.read_text())) if name.split(".")[0] == "vsched"
    ]


def test_a_package_imports_only_those_below_it():
    upward = []
    for path in (ROOT / "vsched").rglob("*.py"):
        layer = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in own_imports(path) if layer != "__init__" else ():
            # `vsched` itself stands for the public functions.
            used = name[1] if len(name) > 1 and name[1] in LAYERS else "whatif"
            if LAYERS.index(used) > LAYERS.index(layer):
                upward.append(f"{path.relative_to(ROOT)} imports {'.'.join(name)}")
    assert upward == []


def test_kernels_never_import_vsched():
    sources = list((ROOT / "kernels").rglob("*.py"))
    assert sources
    assert [path for path in sources if own_imports(path)] == []
