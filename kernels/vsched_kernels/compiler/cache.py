"""Keeps compiled kernels on disk between runs."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import llvmlite

BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")

_BUILDS = "build-" + "[0-9a-f]" * 20
_KEPT_BUILDS = 8
_DIGEST_BYTES = hashlib.sha256().digest_size


def _digest_of_sources(folder: Path) -> bytes:
    """Return a digest of every Python file below a folder."""
    return hashlib.sha256(b"".join(source.read_bytes() for source in sorted(folder.rglob("*.py")))).digest()


# Taken at import: after a later edit, the code that was imported would be stored under the new name.
_COMPILER_DIGEST = _digest_of_sources(Path(__file__).parent)
PACKAGE_DIGEST = _digest_of_sources(Path(__file__).parent.parent)


def read(name: str) -> bytes | None:
    """Return what `write` stored for this build, or None if it is missing or damaged."""
    folder = build_folder()
    return read_verified(folder / name) if folder else None


def read_all_builds(pattern: str) -> list[bytes]:
    """Return the intact files with matching names, of this build and of the others that are kept."""
    folder = build_folder()
    paths = folder.parent.glob(f"{_BUILDS}/{pattern}") if folder else ()
    return list(filter(None, map(read_verified, paths)))


def write(name: str, content: bytes) -> None:
    """Store a file for this build, if there is a place for it."""
    folder = build_folder()
    if folder is None:
        return
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
        # Another process sees all of the file or none of it.
        draft = Path(scratch, name)
        write_verified(draft, content)
        draft.chmod(0o644)
        draft.replace(folder / name)


def write_verified(path: Path, content: bytes) -> None:
    """Write a file that starts with a digest of its content."""
    path.write_bytes(hashlib.sha256(content).digest() + content)


def read_verified(path: Path) -> bytes | None:
    """Return a file's content without the digest that it starts with, or None if they do not agree."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    # LLVM would abort on damaged code, or run it.
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


@functools.cache
def build_folder() -> Path | None:
    """Return the folder for this exact build of the kernels, or None if there is nowhere to keep it.

    Its name is a digest of all that shapes the machine code, so any edit to any kernel gives a new folder.
    """
    digest = hashlib.sha256(toolchain() + PACKAGE_DIGEST)
    name = f"build-{digest.hexdigest()[:20]}"
    folders = [root / name for root in _roots()]
    # A folder that is filled already serves even if it is read-only, as in a container image.
    for folder in folders:
        if os.access(folder, os.R_OK | os.X_OK):
            with contextlib.suppress(OSError):
                os.utime(folder)
            return folder
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            _prune(folder.parent)
            return folder
    return None


@functools.cache
def toolchain() -> bytes:
    """Return a digest of all that shapes the machine code, other than the kernels themselves."""
    versions = _numba_version(), llvmlite.__version__, sys.version
    return hashlib.sha256(repr((versions, BOUNDS_CHECKED)).encode() + _COMPILER_DIGEST).digest()


def _numba_version() -> bytes:
    """Return the text of Numba's version file. Importing Numba would be a third of a warm start."""
    found = importlib.util.find_spec("numba")
    if found is None or found.origin is None:
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    return Path(found.origin).with_name("_version.py").read_bytes()


def _roots() -> list[Path]:
    """Return the folders in which builds may be kept, best first."""
    if chosen := os.environ.get("VSCHED_CACHE_DIR"):
        return [Path(chosen)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    roots = [Path(user_cache, "vsched")]
    with contextlib.suppress(OSError, AttributeError):
        # Compiled code is loaded from here, so it must be a folder that no other user can write to.
        private = Path(tempfile.gettempdir(), f"vsched-{os.getuid()}")
        if not os.access(user_cache, os.W_OK) and not os.access(Path(user_cache).parent, os.W_OK):
            private.mkdir(mode=0o700, exist_ok=True)
        status = private.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            roots.append(private)
    return roots


def _prune(root: Path) -> None:
    """Delete all but the most recently used builds."""
    builds = sorted(root.glob(_BUILDS), key=os.path.getmtime, reverse=True)
    for stale in builds[_KEPT_BUILDS:]:
        shutil.rmtree(stale, ignore_errors=True)
