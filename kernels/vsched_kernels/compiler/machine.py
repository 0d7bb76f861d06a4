"""Turns LLVM modules into machine code, and loads that into this process."""

import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any

from llvmlite import binding as llvm

# The functions that kernels may call outside their own code. Every Python process has them.
_C_LIBRARY = ("log", "sqrt", "sqrtf")


@functools.cache
def processor() -> str:
    """Return a short name for the set of instructions that the code may use."""
    return hashlib.sha256(repr(_target()).encode()).hexdigest()[:12]


def simplify(module: Any, symbol: str) -> bytes:
    """Return one kernel's bitcode without the bulk that Numba generates, which would slow every entry."""
    module.verify()
    _hide_all_but(module, symbol)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, _pass_builder())
    return bytes(module.as_bitcode())


def link(modules: Sequence[Any], symbol: str) -> Any:
    """Merge modules into one optimized module that exports one symbol."""
    module, *others = modules
    for other in others:
        module.link_in(other)
    _hide_all_but(module, symbol)
    builder = _pass_builder()
    builder.getModulePassManager().run(module, builder)
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and not value.name.startswith("llvm.") and value.name not in _C_LIBRARY:
            raise TypeError(f"{symbol} needs {value.name}, which a process may lack unless it imports Numba")
    return module


def emit(module: Any) -> bytes:
    """Return a module's machine code, as an object file."""
    return bytes(_machine().emit_object(module))


def load(code: bytes, symbol: str) -> int:
    """Load an object file for good, and return the address of one of its symbols."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


@functools.cache
def _target() -> tuple[str, str, str]:
    """Return the target's triple, CPU and features. The environment variables mean what they do to Numba."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else _host_features()
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on every platform
        return ""


@functools.cache
def _machine() -> Any:
    """Return LLVM's description of the target."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = _target()
    target = llvm.Target.from_triple(triple)
    # What LLVM's loader of JIT code can relocate.
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(name, features, 3, relocation, "jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    """Return the loader of object files, which owns all loaded code."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _hide_all_but(module: Any, symbol: str) -> None:
    """Make every symbol that a module defines internal, except one."""
    # LLVM may drop an internal function, or change how it is called.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"


def _pass_builder() -> Any:
    """Return the builder of LLVM's optimization passes."""
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization, options.slp_vectorization = True, False
    # Vector loops are still interleaved. Unrolling the rest slows compilation and bloats the code.
    options.loop_unrolling = False
    return llvm.create_pass_builder(_machine(), options)
