"""`vsched warmup`."""

import os
import shutil
import subprocess
import sys

import vsched
from vsched_kernels.compiler.cache import build_folder


def warmup(cache):
    environment = {**os.environ, "VSCHED_CACHE_DIR": str(cache)}
    return subprocess.run(
        [sys.executable, "-m", "vsched", "warmup"], env=environment, capture_output=True, text=True
    )


def test_a_kernel_that_cannot_be_stored_is_an_error(tmp_path):
    vsched.warmup()
    copy = shutil.copytree(
        build_folder(), tmp_path / build_folder().name, ignore=shutil.ignore_patterns("tmp*")
    )
    assert warmup(tmp_path).returncode == 0
    for path in copy.glob("*.in_queue_order-*"):
        path.unlink()
        path.mkdir()
    done = warmup(tmp_path)
    assert done.returncode == 2
    assert f"cannot store the compiled kernels in {copy}" in done.stderr


def test_a_cache_that_cannot_be_made_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    done = warmup(tmp_path / "file")
    assert (done.returncode, "VSCHED_CACHE_DIR" in done.stderr) == (2, True)
