"""vsched works when installed, away from its checkout."""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# The dependencies and the build backend are the environment's, so nothing is downloaded.
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture
def git_url(tmp_path):
    """Commit the working tree to a new repository, so that edits are tested before they are committed."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = tmp_path / "repository"
    for name in ("vsched", "kernels"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", *(path.name for path in ROOT.glob("LICEN*"))):
        shutil.copy(ROOT / name, repository)
    # Under a git hook, GIT_DIR would point these commands at the checkout.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--message=Test"]):
        run("git", *identity, *command, cwd=repository, env=environment)
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_the_two_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.split("/")[0] for name in names} == {"vsched", "vsched_kernels"}
    others = {"vsched/py.typed", "vsched_kernels/py.typed", "vsched/report/templates/page.html"}
    assert {name for name in names if not name.endswith(".py")} == others


def test_an_editable_install_shadows_no_package_named_kernels():
    assert not (ROOT / "kernels" / "__init__.py").exists()


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_copy_schedules_the_sample(request, tmp_path, source):
    target = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", target, request.getfixturevalue(source))
    # Without `site`, no .pth file leads back to the checkout.
    python = sys.executable, "-S"
    search_path = os.pathsep.join([str(target), *site.getsitepackages()])
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": search_path}}

    where = "import vsched, vsched_kernels; print(vsched.__path__[0], vsched_kernels.__path__[0], sep='\\n')"
    assert {Path(line).parent for line in run(*python, "-c", where, **away).stdout.splitlines()} == {target}

    job = "schedule", ROOT / "data" / "sample.json.gz", "-o", "json"
    installed = json.loads(run(*python, target / "bin" / "vsched", *job, **away).stdout)
    assert installed["summary"]["scheduled"] > 0
    assert installed["pods"] == json.loads(run(sys.executable, "-m", "vsched", *job).stdout)["pods"]


def imports(*words):
    """Run a vsched command, and return the names of the modules that it imported."""
    done = run(sys.executable, "-X", "importtime", "-m", "vsched", *words)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["schedule"], ["bench"]], ids=lambda words: " ".join(words))
def test_help_imports_no_heavy_library(command):
    imported = imports(*command, "--help")
    assert "typer" in imported
    assert not imported & {"llvmlite", "numba", "numpy", "polars"}


@pytest.mark.parametrize(
    "command", [["warmup"], ["schedule", ROOT / "data" / "sample.json.gz"]], ids=["warmup", "schedule"]
)
def test_cached_kernels_run_without_numba(command):
    imports(*command)
    imported = imports(*command)
    assert "llvmlite" in imported
    assert "numba" not in imported
