"""`vsched warmup`, which fills the cache of compiled kernels."""

from vsched.cli.terminal import say
from vsched.errors import VschedError


def warmup() -> None:
    """Compile the kernels for this very processor, for later runs to use."""
    from vsched_kernels.all_entries import ALL_ENTRIES
    from vsched_kernels.compiler.cache import build_folder

    folder = build_folder()
    fix = "set VSCHED_CACHE_DIR to a writable folder"
    if folder is None:
        raise VschedError(f"there is nowhere to keep compiled kernels; {fix}")
    if not all(entry.stored for entry in ALL_ENTRIES):
        say("compiling the kernels for this processor; this can take a minute")
    for entry in ALL_ENTRIES:
        entry.warm_up()
    if not all(entry.stored for entry in ALL_ENTRIES):
        raise VschedError(f"cannot store the compiled kernels in {folder}; make room there, or {fix}")
    say(f"the kernels are ready in {folder}")
