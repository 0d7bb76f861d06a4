"""Write output so that a file is replaced whole or not at all."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from vsched.errors import InputError


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path`, or standard output for None. A file changes only if the block ends without an exception.

    Any OSError becomes InputError, except BrokenPipeError: `| head` is no fault of the input.
    """
    try:
        if path is None:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with open(path, "ab") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(path))) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path or 'standard output'}: cannot write: {error.strerror or error}") from None


def _is_stream(path: Path) -> bool:
    """Return whether a path must be written in place, as a pipe or a device must."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    # These may lead to a regular file, but one that the shell has open and would go on writing to.
    return not stat.S_ISREG(mode) or str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a temporary file beside `target`, and rename it to `target` if the block succeeds."""
    # tempfile is no use here, since its files are private whatever the umask.
    temporary = target.with_name(f".vsched-{secrets.token_hex(8)}.tmp")
    try:
        old = target.stat() if target.exists() else None
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as stream:
            if old:
                temporary.chmod(stat.S_IMODE(old.st_mode))
                # Under sudo, a private file would otherwise be lost to its owner.
                if temporary.stat().st_uid != old.st_uid:
                    with suppress(OSError):
                        os.chown(temporary, old.st_uid, old.st_gid)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
