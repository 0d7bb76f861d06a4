"""Compiles every entry for the common processors of this platform, into the folder that it is given.

`hatch_build.py` runs it to build a wheel.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from vsched_kernels.all_entries import ALL_ENTRIES
from vsched_kernels.compiler import machine, processors, shipped


def prebuild(folder: Path) -> None:
    """Lower each entry once, while other processes turn the earlier ones into code for each processor."""
    targets = processors.common()
    if not targets:
        print(f"no kernels are prebuilt for {processors.architecture()}: they compile on first use")
        return
    # llvmlite runs on one thread at a time.
    with ProcessPoolExecutor(len(targets), multiprocessing.get_context("spawn")) as pool:
        jobs = {}
        for entry in ALL_ENTRIES:
            bitcode = entry.lower().as_bitcode()
            for target in targets:
                jobs[target, entry.symbol] = pool.submit(machine.from_bitcode, bitcode, entry.symbol, target)
        for (target, symbol), job in jobs.items():
            shipped.write(folder, target, symbol, job.result())


if __name__ == "__main__":
    prebuild(Path(sys.argv[1]))
