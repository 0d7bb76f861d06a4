"""Turns LLVM modules into machine code, and loads that into this process."""

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import binding as llvm

from vsched_kernels.compiler.processors import Processor, native

# The functions that kernels may call outside their own code. Every Python process has them.
_C_LIBRARY = ("log", "sqrt", "sqrtf")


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
    passes.run(module, _pass_builder(native()))
    return bytes(module.as_bitcode())


def link(modules: Sequence[Any], symbol: str) -> Any:
    """Merge modules into one that exports one symbol."""
    module, *others = modules
    for other in others:
        module.link_in(other)
    _hide_all_but(module, symbol)
    return module


def optimize(module: Any, symbol: str, processor: Processor) -> Any:
    """Optimize a linked module for a processor, in place, and return it."""
    builder = _pass_builder(processor)
    builder.getModulePassManager().run(module, builder)
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and not value.name.startswith("llvm.") and value.name not in _C_LIBRARY:
            raise TypeError(f"{symbol} needs {value.name}, which a process may lack unless it imports Numba")
    return module


def emit(module: Any, processor: Processor) -> bytes:
    """Return an optimized module's machine code, as an object file."""
    return bytes(_machine(processor).emit_object(module))


def from_bitcode(bitcode: bytes, symbol: str, processor: Processor) -> bytes:
    """Return the machine code of a linked module that another process has sent as bitcode."""
    return emit(optimize(llvm.parse_bitcode(bitcode), symbol, processor), processor)


def load(code: bytes, symbol: str) -> int:
    """Load an object file for good, and return the address of one of its symbols."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


@functools.cache
def _machine(processor: Processor) -> Any:
    """Return LLVM's description of a processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # What LLVM's loader of JIT code can relocate.
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        processor.name, processor.features, 3, relocation, "jitdefault", jit=True
    )


@functools.cache
def _engine() -> Any:
    """Return the loader of object files, which owns all loaded code."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(native()))


def _hide_all_but(module: Any, symbol: str) -> None:
    """Make every symbol that a module defines internal, except one."""
    # LLVM may drop an internal function, or change how it is called.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"


def _pass_builder(processor: Processor) -> Any:
    """Return the builder of LLVM's optimization passes."""
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization, options.slp_vectorization = True, False
    # Vector loops are still interleaved. Unrolling the rest slows compilation and bloats the code.
    options.loop_unrolling = False
    return llvm.create_pass_builder(_machine(processor), options)
