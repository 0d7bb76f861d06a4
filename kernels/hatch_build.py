"""The build backend, which is Hatchling's, and its hook, which puts compiled kernels into the wheel."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement
from packaging.tags import platform_tags

_ROOT = Path(__file__).parent.parent
_NEEDED_TO_COMPILE = ("llvmlite", "numba", "numpy")


def __getattr__(name: str) -> Any:
    """Leave the backend's other functions to Hatchling."""
    return getattr(hatchling.build, name)


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Ask for the compiler here. As a hook's dependency, an editable install would fetch it too."""
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    compiler = [text for text in project["dependencies"] if Requirement(text).name in _NEEDED_TO_COMPILE]
    return [*hatchling.build.get_requires_for_build_wheel(config_settings), *compiler]


class KernelsHook(BuildHookInterface):  # type: ignore[type-arg]
    """Compiles the kernels for a wheel, and tags that with its platform."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        code = Path(self._scratch.name, "code")
        _prebuild(code, cache=Path(self._scratch.name, "cache"))
        if code.exists():  # it does not on a rare architecture
            build_data["force_include"][str(code)] = "vsched_kernels/machine_code"
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-{_platform()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _prebuild(code: Path, cache: Path) -> None:
    """Compile the kernels into a folder, whatever this machine's processor, settings and cache are."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_CPU_NAME": "generic", "VSCHED_CACHE_DIR": str(cache)}
    # The frontend's own PYTHONPATH leads to the build's dependencies.
    search_path = [str(_ROOT / "kernels"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment["PYTHONPATH"] = os.pathsep.join(search_path)
    command = [sys.executable, "-m", "vsched_kernels.prebuild", str(code)]
    if status := subprocess.run(command, env=environment).returncode:
        raise SystemExit(
            f"vsched's kernels failed to compile (exit status {status}), so no wheel was built. "
            "Any error of the compiler's is above."
        )


def _platform() -> str:
    """Return this platform's tag. On Linux it names no C library, since the code runs with any."""
    return next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))
