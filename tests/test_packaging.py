"""vsched works when installed, away from its checkout."""

import json
import os
import platform
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import vsched
from vsched_kernels.compiler import processors
from vsched_kernels.compiler.cache import build_folder

ROOT = Path(__file__).parent.parent
# The dependencies and the build backend are the environment's, so nothing is downloaded.
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
ALL_ENTRIES = "kernels/vsched_kernels/all_entries.py"
SHIPPED = "in_queue_order"  # a small entry that scheduling calls


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def copy_project(folder):
    """Copy the working tree, with one small entry for a wheel to compile. All of them would take minutes."""
    for name in ("vsched", "kernels"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", *ROOT.glob("LICEN*")):
        shutil.copy(ROOT / name, folder)
    with (folder / ALL_ENTRIES).open("a") as module:
        module.write(f"ALL_ENTRIES = (entries.{SHIPPED},)\n")
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Build a wheel from an sdist, with settings that must not reach its code."""
    project, folder = copy_project(tmp_path_factory.mktemp("project")), tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", folder, cwd=project)
    (sdist,) = folder.glob("*.tar.gz")
    settings = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, sdist, env=settings)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture
def git_url(tmp_path):
    """Commit the working tree to a new repository, so that edits are tested before they are committed."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = copy_project(tmp_path / "repository")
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
    code = {name for name in names if name.startswith("vsched_kernels/machine_code/")}
    assert {name for name in names - code if not name.endswith(".py")} == others
    assert len(code) == len(processors.common())


def test_the_wheel_is_for_one_platform_and_any_python(wheel):
    *_, python, abi, system = wheel.stem.split("-")
    assert (python, abi) == ("py3", "none")
    assert system.endswith(platform.machine().lower())


def test_the_wheel_has_no_bounds_checks(wheel):
    with zipfile.ZipFile(wheel) as archive:
        code = b"".join(archive.read(name) for name in archive.namelist() if "/machine_code/" in name)
    assert SHIPPED.encode() in code
    assert b"IndexError" not in code


def test_kernels_that_do_not_compile_fail_the_build(tmp_path):
    project = copy_project(tmp_path / "project")
    (project / ALL_ENTRIES).write_text("raise TypeError('a broken kernel')")
    build = sys.executable, "-m", "hatchling", "build", "--target", "wheel"
    done = subprocess.run(build, cwd=project, capture_output=True, text=True)
    assert done.returncode != 0
    assert "a broken kernel" in done.stderr
    assert "kernels failed to compile" in done.stderr
    assert not list(project.glob("dist/*"))


def test_an_editable_install_shadows_no_package_named_kernels():
    assert not (ROOT / "kernels" / "__init__.py").exists()


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_copy_schedules_the_sample(request, tmp_path, source):
    target = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", target, request.getfixturevalue(source))
    # Without `site`, no .pth file leads back to the checkout.
    python = sys.executable, "-S"
    search_path = os.pathsep.join([str(target), *site.getsitepackages()])
    settings = {"PYTHONPATH": search_path, "VSCHED_CACHE_DIR": str(tmp_path / "cache")}
    away = {"cwd": tmp_path, "env": {**os.environ, **settings}}

    where = "import vsched, vsched_kernels; print(vsched.__path__[0], vsched_kernels.__path__[0], sep='\\n')"
    assert {Path(line).parent for line in run(*python, "-c", where, **away).stdout.splitlines()} == {target}

    # The checkout's code stands in for the entries that this wheel leaves out.
    vsched.warmup()
    where = "from vsched_kernels.compiler.cache import build_folder; print(build_folder())"
    cache = Path(run(*python, "-c", where, **away).stdout.strip())
    left_out = shutil.ignore_patterns("tmp*", "*.lowered", f"*.{SHIPPED}-*")
    shutil.copytree(build_folder(), cache, ignore=left_out, dirs_exist_ok=True)

    job = "schedule", ROOT / "data" / "sample.json.gz", "-o", "json"
    done = run(*python, target / "bin" / "vsched", *job, **away)
    assert "compiling" not in done.stderr
    assert not list(cache.glob(f"*.{SHIPPED}-*"))
    installed = json.loads(done.stdout)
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
