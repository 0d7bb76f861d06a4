"""`vsched warmup`."""

from vsched.cli.terminal import load_kernels, say
from vsched.errors import VschedError


def warmup() -> None:
    """Compile the kernels now, so that no later run has to. For container images."""
    from vsched_kernels import entries
    from vsched_kernels.compiler.cache import build_folder

    if build_folder() is None:
        raise VschedError(
            "there is nowhere to keep compiled kernels; set VSCHED_CACHE_DIR to a writable folder"
        )
    load_kernels(entries.ALL)
    say(f"the kernels are ready in {build_folder()}")
