"""`vsched warmup`, which fills the cache of compiled kernels."""

from vsched.cli.terminal import load_kernels, say
from vsched.errors import VschedError


def warmup() -> None:
    """Compile the kernels now, so that no later run has to. For container images."""
    from vsched_kernels.all_entries import ALL_ENTRIES
    from vsched_kernels.compiler.cache import build_folder

    folder = build_folder()
    fix = "set VSCHED_CACHE_DIR to a writable folder"
    if folder is None:
        raise VschedError(f"there is nowhere to keep compiled kernels; {fix}")
    load_kernels(ALL_ENTRIES)
    if not all(entry.stored for entry in ALL_ENTRIES):
        raise VschedError(f"cannot store the compiled kernels in {folder}; make room there, or {fix}")
    say(f"the kernels are ready in {folder}")
