"""Says which processors code is compiled for, and which of that code this machine can run."""

import functools
import hashlib
import os
from typing import NamedTuple

from llvmlite import binding as llvm


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's words."""

    name: str
    features: str = ""  # those to add to the name's own or to take away, as in "+avx2,-fma"


# The levels of the x86-64 psABI. Every 64-bit x86 processor has what they need beyond these features.
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}

# By architecture: the processors that a wheel has code for, fastest first, and the features that each needs.
_COMMON: dict[str, dict[Processor, frozenset[str]]] = {
    "x86_64": {
        # With LLVM's usual preference for vectors of 256 bits, this level is hardly faster than the next.
        Processor("x86-64-v4", "-prefer-256-bit"): _V4,
        # A lower level is not worth its time in each build, since Polars' usual package needs this one.
        Processor("x86-64-v3"): _V3,
    },
    "aarch64": {Processor("generic"): frozenset()},
}


def architecture() -> str:
    """Return the architecture of this process."""
    name = str(llvm.get_process_triple()).partition("-")[0]
    return "aarch64" if name == "arm64" else name


def common() -> list[Processor]:
    """Return the processors that a wheel for this architecture has code for, fastest first."""
    return list(_COMMON.get(architecture(), {}))


@functools.cache
def runnable() -> list[Processor]:
    """Return the common processors whose code this machine can run, fastest first."""
    # The environment can take a feature away, but it cannot add one.
    present = _enabled(_host_features()) & _enabled(native().features)
    return [processor for processor, needs in _COMMON.get(architecture(), {}).items() if needs <= present]


@functools.cache
def native() -> Processor:
    """Return this machine's own processor. The environment variables mean what they do to Numba."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else _host_features()
    return Processor(name or llvm.get_host_cpu_name(), features)


@functools.cache
def native_digest() -> str:
    """Return a short name for the set of instructions that native code may use."""
    return hashlib.sha256(repr((llvm.get_process_triple(), native())).encode()).hexdigest()[:12]


def _host_features() -> str:
    """Return this machine's features. One that the operating system does not support is turned off."""
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on every platform
        return ""


def _enabled(features: str) -> set[str]:
    """Return the names that a list such as "+avx2,-fma" turns on and does not turn off."""
    items = features.split(",")
    return {item[1:] for item in items if item.startswith("+") and f"-{item[1:]}" not in items}
