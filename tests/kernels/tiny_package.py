"""A copy of the compiler with tiny kernels, which runs in processes of its own."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from vsched_kernels import compiler, gc_pause

CALLEE = """
from vsched_kernels.compiler import Column, Record, Struct, outline

STEP = 1


class Row(Record):
    first: int
    second: int


class Table(Struct):
    rows: Column[Row]


@outline
def item(table: Table, index: int) -> int:
    return max(table.rows[index].second, 0) + STEP
"""
CALLER = """
from vsched_kernels import callee
from vsched_kernels.compiler import entry, kernel


@kernel
def doubled(table: callee.Table, index: int) -> int:
    return 2 * callee.item(table, index)


@entry
def read(table: callee.Table, index: int) -> int:
    return doubled(table, index)


@entry
def unused(index: int) -> int:
    return index
"""
MAIN = """
import logging, sys
import numpy as np
from vsched_kernels import callee, caller

logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("vsched.kernels").setLevel(logging.DEBUG)
rows = np.zeros(3, callee.Row.dtype)
rows["second"] = 10, 20, 30
table = callee.Table()
table.rows = rows[:2]
try:
    print(caller.read(table, int(sys.argv[1])))
except IndexError:
    print("IndexError")
"""
COMPILED = "compiling read"


def python(code, *args, **settings):
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "0", "PYTHONDONTWRITEBYTECODE": "1", **settings}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Package:
    def __init__(self, folder):
        self.source, self.cache = folder / "vsched_kernels", folder / "cache"
        shutil.copytree(Path(compiler.__file__).parent, self.source / "compiler")
        shutil.copy(gc_pause.__file__, self.source)
        for name, text in {"__init__": "", "callee": CALLEE, "caller": CALLER}.items():
            (self.source / f"{name}.py").write_text(text)

    def edit(self, module, old, new):
        path = self.source / f"{module}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, index=1, code=MAIN, **settings):
        folders = {"PYTHONPATH": str(self.source.parent), "VSCHED_CACHE_DIR": str(self.cache)}
        return python(code, index, **folders, **settings).splitlines()
